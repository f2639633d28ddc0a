"""The one reader of tables: files as people and programs save them, and frames."""

from scenarios.tables.choices import ColumnChoices
from scenarios.tables.files import read_text
from scenarios.tables.reader import TableSource, check_choices, read_table
from scenarios.tables.table import InputTable
from scenarios.tables.wording import listed, unread_by_source, unread_sentence

__all__ = [
    "ColumnChoices",
    "InputTable",
    "TableSource",
    "check_choices",
    "listed",
    "read_table",
    "read_text",
    "unread_by_source",
    "unread_sentence",
]
