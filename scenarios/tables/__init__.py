"""The one reader of tables: CSV, TSV and workbooks as people save them, and frames."""

from .files import read_text
from .reader import TableSource, read_table
from .table import Table

__all__ = ["Table", "TableSource", "read_table", "read_text"]
