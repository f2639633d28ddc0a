"""What an XLSX file's XML shows and calamine does not: a sheet's reach, and unsaved formulas."""

import html
import re
import zipfile
from xml.etree import ElementTree

from scenarios.tables import limits

_DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,7})"')
_FILLED = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)><(?!/c)')
# Programs that write formulas leave them without a value. A formula whose value is "" is text.
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,7})"(?![^<>]*t="str")[^<>]*><f[^<>]*(?:/>|>([^<]*)</f>)'
    rb"(?:<v ?/>|<v></v>)?</c>"
)


def sheet_xml(archive: zipfile.ZipFile, title: str) -> bytes:
    """A sheet's XML, or nothing if the workbook is of another format."""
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
    """At least the rows and columns up to the last filled cell."""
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


def uncalculated(xml: bytes) -> dict[tuple[int, int], str]:
    """Each formula that has no saved value, by its row and column from 0."""
    return {
        (int(row) - 1, _column_number(letters) - 1): "=" + html.unescape(formula.decode())
        for letters, row, formula in (_UNCALCULATED.findall(xml) if b"<f" in xml else ())
    }


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
