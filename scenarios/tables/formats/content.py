"""Hand a file's bytes to the reader of its format, or say what the file is."""

import re

from estimators.errors import InputError
from scenarios.tables.files import decode
from scenarios.tables.formats.delimited import read_delimited
from scenarios.tables.headers import RawTable, Vocabulary

# XLSX, XLSB and ODS files are zip archives; XLS files are compound documents.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Each format by how its files start.
_DATA_FILES = {
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "Parquet": rb"PAR1[\x00-\x1f]",
    "R": rb"RD[XAB][23]\n|X\n\x00\x00\x00[\x02\x03]",
}
_NO_TABLES = {
    "a PDF document": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*",
    "an SQLite database": rb"SQLite format 3\x00",
    "a DuckDB database": rb"(?s).{8}DUCK[\x00-\x7f]\x00",
    "an Access database": rb"\x00\x01\x00\x00Standard (?:Jet|ACE)",
    "an Arrow or Feather file": rb"ARROW1\x00|FEA1\x00",
    "an HDF5 file": rb"\x89HDF",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a SAS transport file": rb"HEADER RECORD\*{7}LIB",
    "a 7z, RAR, tar or zstd archive": rb"(?s)7z\xbc\xaf|Rar!\x1a|\(\xb5/\xfd|.{257}ustar[\x00 ]",
    "a RevMan review": rb"(?s).{0,200}<COCHRANE_REVIEW",
    "a web page or an XML document": rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)",
    "a rich text document": rb"\{\\rtf",
    "a JSON file": rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:',
}
# Text holds few control characters, whatever its encoding.
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_HEAD = 2048


def read_content(content: bytes, name: str, part: str, vocabulary: Vocabulary) -> RawTable:
    """Read the table in a file. `part` names a sheet of a workbook, or a frame of an R file."""
    head = content[:_HEAD]
    for program, start in _DATA_FILES.items():
        if re.match(start, head):
            from scenarios.tables.formats.data_files import read_data_file

            return read_data_file(content, program, name, part)
    if head.startswith(_WORKBOOKS):
        from scenarios.tables.formats.workbook import read_workbook

        return read_workbook(content, name, part, vocabulary)
    what = next((what for what, start in _NO_TABLES.items() if re.match(start, head)), None)
    if not head.startswith(_UTF16_MARKS) and len(_CONTROL.findall(head)) > 1 + len(head) / 50:
        what = what or "a binary file"
    if what:
        raise InputError(f"{name} is {what}, not a table. Export its table as CSV or XLSX.")
    if part:
        raise InputError(f"{name} is a text file, and has no sheet '{part}'. Leave that out.")
    text = decode(content, name)
    del content
    return read_delimited(text, name, vocabulary)
