"""What a workbook's XML shows and calamine does not: its reach, and formulas with no value."""

import html
import re
import zipfile
from xml.etree import ElementTree

from scenarios.tables import limits

_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,7})"')
_CELL = rb'<(?:\w+:)?c(?= )(?=[^<>]* r="([A-Z]{1,3})(\d{1,7})")[^<>]*(?<!/)>'
_FILLED = re.compile(_CELL + rb"\s*<(?!/)")
_FORMULA = re.compile(
    _CELL + rb"\s*<(?:\w+:)?f\b[^<>]*?(?:/>|>([^<]*)</(?:\w+:)?f>)"
    rb"\s*(<(?:\w+:)?v\b[^<>]*>([^<]*))?"
)
_RECALCULATE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_MANUAL = re.compile(rb'calcMode="manual"')
# An ODS cell with a formula, but neither a value nor a place for text.
_BARE_ODS_FORMULA = re.compile(rb"<table:table-cell(?![^<>]*value)[^<>]* table:formula=[^<>]*/>")


def sheet_xml(archive: zipfile.ZipFile, title: str) -> bytes:
    """Return a sheet's XML, or nothing if the workbook is of another format."""
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = {s.get("name"): s for s in book.iterfind(".//{*}sheet")}[title]
        link = {name.rpartition("}")[2]: value for name, value in sheet.items()}["id"]
        target = {found.get("Id"): found.attrib["Target"] for found in links}[link]
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (KeyError, ElementTree.ParseError):
        return b""


def reach(xml: bytes) -> tuple[int, int]:
    """Return at least the rows and columns up to the last filled cell."""
    if stated := _DIMENSION.search(xml, 0, 2000):
        rows, columns = int(stated[2]), _column_number(stated[1])
        # Formatting alone can stretch the stated size, so a large one is not taken on trust.
        if rows * columns <= limits.MAX_SHEET_CELLS:
            return rows, columns
    rows, letters = 0, set()
    for cell in _FILLED.finditer(xml):
        rows = max(rows, int(cell[2]))
        letters.add(cell[1])
    return rows, max(map(_column_number, letters), default=0)


def uncalculated(archive: zipfile.ZipFile, xml: bytes) -> dict[tuple[int, int], str]:
    """Return each formula of a sheet that was never calculated, by its row and column from 0.

    Libraries that write formulas save no value (openpyxl, openxlsx), or a stand-in: XlsxWriter
    saves 0 and asks for a recalculation, and others save empty text.
    """
    formulas = list(_FORMULA.finditer(xml)) if re.search(rb"[<:]f[ >]", xml) else []
    if not formulas:
        return {}
    book = archive.read("xl/workbook.xml")
    has_chain = "xl/calcChain.xml" in archive.namelist()
    # When told to calculate manually, XlsxWriter asks for no recalculation. Excel saves a chain.
    asks_to_recalculate = _RECALCULATE.search(book) or (_MANUAL.search(book) and not has_chain)
    has_values = has_chain or any(match[5] for match in formulas)
    found = {}
    for match in formulas:
        letters, row, formula, element, value = match.groups(b"")
        if value.strip():
            stands_in = bool(asks_to_recalculate) and value.strip() in (b"0", b"0.0")
        else:
            # A formula such as IF(A1>0, A1, "") can really give empty text.
            is_text = bool(element) and b't="str"' in match[0]
            may_be_empty = has_values or b'""' in formula or b"&quot;&quot;" in formula
            stands_in = bool(asks_to_recalculate) or not (is_text and may_be_empty)
        if stands_in:
            place = int(row) - 1, _column_number(letters) - 1
            found[place] = "=" + html.unescape(formula.decode())
    return found


def has_bare_ods_formula(archive: zipfile.ZipFile) -> bool:
    is_ods = "content.xml" in archive.namelist()
    return is_ods and _BARE_ODS_FORMULA.search(archive.read("content.xml")) is not None


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
