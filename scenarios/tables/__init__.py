"""The one reader of tables: CSV, TSV and workbooks as people save them, and frames."""

from scenarios.tables.files import read_text
from scenarios.tables.reader import TableSource, read_table
from scenarios.tables.table import Table

__all__ = ["Table", "TableSource", "read_table", "read_text"]
