"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress, islice

import numpy as np

from estimators.arrays import Ints
from estimators.errors import MAX_FAULTS_SHOWN, InputError
from scenarios.tables import limits
from scenarios.tables.column import END, PackedColumn
from scenarios.tables.headers import HeaderRow, RawTable, Vocabulary

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}
_HEAD_CHARACTERS = 200_000
# Few enough rows to stay in the processor's cache and out of the garbage collector's way.
_CHUNK = 500
_BLOCK_CHARACTERS = 32_000
_SPLIT_NUMBER = re.compile(r"(?:^|,)[^\w,]*\d+,\d[\d.]*(?:,|$)")


def read_delimited(text: str, source: str, vocabulary: Vocabulary) -> RawTable:
    text = text.replace(END, "")
    separator, header = _layout(text[:_HEAD_CHARACTERS], vocabulary)
    if not header.filled:
        raise InputError(f"{source} is empty. It needs a header row and a row for each entry.")
    # One endless line would otherwise be split whole before any row is counted.
    limits.check_size(source, cells=text.count(separator))
    # StringIO would hold four bytes a character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")
    rows = _rows(lines, separator, strict=False)
    caption = " ".join(" ".join(row) for row in islice(rows, header.row))
    headers = next(rows, [])
    limits.check_size(source, columns=len(headers))
    if _has_row_names(text[:_HEAD_CHARACTERS], separator, header.row):
        headers.insert(0, "")

    body = _Body(source, separator, len(headers), first_line=header.row + 2)
    if '"' in text or separator == " ":
        body.add_rows(lines)
    else:
        # Without quotes no cell spans lines, so blocks of lines can be taken apart separately.
        while block := lines.read(_BLOCK_CHARACTERS) + lines.readline():
            if not body.add_even_block(block):
                body.add_rows(io.StringIO(block))
    if body.faults:
        raise InputError(*body.faults)
    columns = [PackedColumn.of_text(body.parts.pop(0)) for _ in headers]
    # Where the comma is the decimal mark, spreadsheets separate cells by something else.
    decimal = "." if separator == "," else None
    return RawTable(source, headers, columns, np.concatenate(body.lines), decimal, caption=caption)


class _Body:
    """The rows under a header. `parts` holds each column's cells in runs, joined by `END`."""

    def __init__(self, source: str, separator: str, width: int, first_line: int) -> None:
        self.source, self.separator, self.width = source, separator, width
        self.first_line = self.next_line = first_line
        self.parts: list[list[str]] = [[] for _ in range(width)]
        self.lines = [np.zeros(0, np.int64)]
        self.faults: list[str] = []

    def add_even_block(self, block: str) -> bool:
        """Add lines without quotes by one split, if each is a full row. Return whether they are."""
        separator, step, rows = self.separator, self.width + 1, block.count("\n")
        if len(block) > 2 * _BLOCK_CHARACTERS or f"{separator} " in block:
            return False
        cells = block.replace("\n", f"{separator}\n{separator}").split(separator)
        if cells.pop() or len(cells) != rows * step or cells[self.width :: step] != ["\n"] * rows:
            return False
        if not all(map(str.strip, cells[::step])):
            return False
        self.lines.append(self._take_lines(rows))
        for i, part in enumerate(self.parts):
            part.append(END.join(cells[i::step]))
        return True

    def add_rows(self, lines: Iterable[str]) -> None:
        """Parse lines as CSV. Empty rows are passed over, and short ones are filled."""
        rows = _rows(lines, self.separator, strict=True)
        for chunk in _chunks(rows, self.source, self.next_line):
            kept = self._take_lines(len(chunk))
            filled = list(map(bool, map(str.strip, map("".join, chunk))))
            if not all(filled):
                chunk, kept = list(compress(chunk, filled)), kept[filled]
            if set(map(len, chunk)) - {self.width}:
                self._refuse_long_rows(chunk, kept)
                chunk = [row + [""] * (self.width - len(row)) for row in chunk]
            self.lines.append(kept)
            for part, cells in zip(self.parts, zip(*chunk, strict=False), strict=False):
                part.append(END.join(cells))

    def _take_lines(self, count: int) -> Ints:
        self.next_line += count
        limits.check_size(self.source, self.next_line - self.first_line, self.width)
        return np.arange(self.next_line - count, self.next_line)

    def _refuse_long_rows(self, chunk: list[list[str]], lines: Ints) -> None:
        self.faults += [
            f"{self.source}, row {lines[i]} has {len(chunk[i])} cells, but the header has "
            f"{self.width}. Put quotes around any value that holds a "
            f"{_SEPARATORS[self.separator]}, or name the extra column."
            for i in _overflowing(chunk, self.width, self.separator)
        ]
        if len(self.faults) >= MAX_FAULTS_SHOWN:
            raise InputError(*self.faults[:MAX_FAULTS_SHOWN])


def _rows(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _first_rows(head: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        lines = io.StringIO(head, newline=None)
        rows.extend(islice(_rows(lines, separator, strict=False), limits.HEADER_ROWS))
    return rows


def _has_row_names(head: str, separator: str, top: int) -> bool:
    """Return whether R's `write.table` wrote this: its header has no cell for the rows' names."""
    header, *body = _first_rows(head, separator)[top:] or [[]]
    # The head may end in the middle of a row.
    body = [row for row in body[: -1 if len(head) == _HEAD_CHARACTERS else None] if row]
    if {len(row) for row in body} != {len(header) + 1} or not any(row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    # An unquoted comma or space in every row also adds a cell.
    quoted = separator != "," and f'\n"{names[0]}"{separator}' in head
    numbered = f'\n"1"{separator}' in head or (len(body) > 1 and separator != ",")
    numbered &= names == [str(number + 1) for number in range(len(body))]
    return len(set(names)) == len(names) and (separator == "\t" or quoted or numbered)


def _layout(head: str, vocabulary: Vocabulary) -> tuple[str, HeaderRow]:
    """Return the separator under which a row names the most known columns, and that row."""
    found: dict[str, HeaderRow] = {}
    for separator in _SEPARATORS:
        # Any title splits at its spaces, so they separate only when nothing else does.
        if separator == " " and any(h.known or h.filled > 1 for h in found.values()):
            continue
        if separator == "," or separator in head:
            found[separator] = vocabulary.find_header(_first_rows(head, separator))
    return max(found.items(), key=lambda item: item[1].rank)


def _chunks(rows: Iterator[list[str]], source: str, line: int) -> Iterator[list[list[str]]]:
    while True:
        chunk: list[list[str]] = []
        try:
            chunk.extend(islice(rows, _CHUNK))
        except csv.Error as error:
            cause = "a quotation mark that does not close at the end of its cell"
            if "limit" in str(error):
                cause = f"a cell of more than {csv.field_size_limit():,} characters, or {cause}"
            raise InputError(
                f"{source}, row {line + len(chunk)} has {cause}. "
                'Quote the whole cell, and write "" for a quotation mark inside it.'
            ) from None
        if not chunk:
            return
        line += len(chunk)
        yield chunk


def _overflowing(rows: list[list[str]], width: int, separator: str) -> Iterator[int]:
    """Yield the rows whose cells cannot be matched to the header's.

    Empty cells past the header are harmless, unless an unquoted 0,5 or 1,200 may have pushed
    an empty last cell out there.
    """
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    for i, row in enumerate(rows):
        if len(row) > width and (
            "".join(row[width:]).strip()
            or (separator == "," and len(row) != usual and _SPLIT_NUMBER.search(",".join(row)))
        ):
            yield i
