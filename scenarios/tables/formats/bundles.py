"""Folders and zip archives of tables."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath

import numpy as np

from estimators.errors import InputError, suggestion
from scenarios.tables import limits
from scenarios.tables.column import END, PackedColumn
from scenarios.tables.files import check_bytes, read_bytes, unpacked
from scenarios.tables.formats.content import read_content
from scenarios.tables.headers import RawTable, Vocabulary
from scenarios.tables.labels import word_key

_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".dta", ".sav", ".parquet", ".rds"}
# Members that make a zip archive a workbook, or another document.
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype", "xl/workbook.xml"}
_DOCUMENTS = {"word/": "a Word document", "ppt/": "a PowerPoint file", "Index/": "a Numbers file"}
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)

# Takes a bundle, the table that the user named ("" if none) and the reader's vocabulary.
# Returns None if the bundle is not of the kind that it joins.
Joiner = Callable[["Bundle", str, Vocabulary], RawTable | None]


def is_bundle(content: bytes) -> bool:
    """Return whether this is a zip archive other than a workbook."""
    if not content.startswith(b"PK"):
        return False
    try:
        names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except _DAMAGED:
        return False
    return _WORKBOOK_PARTS.isdisjoint(names) or any(n.startswith(tuple(_DOCUMENTS)) for n in names)


class Bundle:
    """The tables of a folder or zip, with those of the folders and zips inside it.

    Files of one name, such as each database's `cm_result.csv`, are parts of one table.

    Attributes
    ----------
    files
        The paths on disk that belong to it.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.files: list[str] = []
        self._members: dict[str, list[tuple[str, Callable[[], bytes]]]] = {}
        self._count = self._bytes = 0

    @classmethod
    def of_folder(cls, path: str) -> "Bundle":
        bundle = cls(os.path.normpath(path))
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for name in sorted(names):
                file = os.path.join(folder, name)
                if os.path.isfile(file) and bundle._add(file, partial(read_bytes, file), depth=0):
                    bundle.files.append(file)
        return bundle

    @classmethod
    def of_zip(cls, content: bytes, path: str) -> "Bundle":
        bundle = cls(path)
        bundle._add_zip(content, path, depth=1)
        return bundle

    @property
    def names(self) -> list[str]:
        """The tables, each by its file's name without the suffix."""
        return list(self._members)

    def gather(self, name: str, pattern: str) -> None:
        """Make the tables whose names match a regular expression parts of the table `name`."""
        for other in self.names:
            if other != name and re.fullmatch(pattern, other):
                self._members.setdefault(name, []).extend(self._members.pop(other))

    def table(self, part: str, vocabulary: Vocabulary, join: Joiner | None) -> RawTable:
        """Return the table that `join` makes, or the one that `part` names, or the only one."""
        part = _stem(part)
        if part and part not in self._members:
            raise InputError(f"{self.source} has no table '{part}'. {suggestion(part, self.names)}")
        if join and (joined := join(self, part, vocabulary)):
            return joined
        if not part and len(self._members) != 1:
            what = "a folder" if os.path.isdir(self.source) else "an archive"
            if not self._members:
                raise InputError(f"{self.source} is {what} that holds no table.")
            raise InputError(
                f"{self.source} is {what} of {len(self._members):,} tables. Name one, as in "
                f"'{self.source}#{self.names[0]}'."
            )
        return self.read(part or self.names[0], vocabulary)

    def read(self, name: str, vocabulary: Vocabulary) -> RawTable:
        """Return one table, with its parts stacked. A part that is a copy of another is skipped."""
        parts, seen, rows = [], set(), 0
        for place, load in self._members[name]:
            content = self._load(place, load)
            if content.strip() and (mark := (len(content), zlib.crc32(content))) not in seen:
                seen.add(mark)
                parts.append(read_content(content, place, "", vocabulary))
                rows += len(parts[-1].lines)
                limits.check_size(self.source, rows, len(parts[-1].headers))
        return _stacked(parts, f"{self.source}#{name}")

    def _add(self, place: str, load: Callable[[], bytes], depth: int) -> bool:
        """Add a member if it is a table or an archive, and return whether it is."""
        self._count += 1
        if self._count > limits.MAX_MEMBERS:
            raise InputError(
                f"{self.source} holds more than {limits.MAX_MEMBERS:,} files, which is the limit. "
                "Name the folder that holds the results."
            )
        name = PurePath(place).name.lower().removesuffix(".gz")
        if name.startswith((".", "~$")):
            return False
        if name.endswith(".zip") and depth < limits.MAX_NESTING:
            self._add_zip(self._load(place, load), place, depth + 1)
            return True
        if PurePath(name).suffix in _SUFFIXES:
            self._members.setdefault(_stem(name), []).append((place, load))
        return PurePath(name).suffix in _SUFFIXES

    def _add_zip(self, content: bytes, place: str, depth: int) -> None:
        try:
            archive = zipfile.ZipFile(io.BytesIO(content))
        except _DAMAGED:
            raise InputError(f"{place} is a damaged archive. Save it again.") from None
        for member in archive.infolist():
            for start, what in _DOCUMENTS.items():
                if member.filename.startswith(start):
                    raise InputError(f"{place} is {what}. Export its table as CSV or XLSX.")
            inside = f"{place}/{member.filename}"
            self._add(inside, partial(_unzipped, archive, member, inside), depth)

    def _load(self, place: str, load: Callable[[], bytes]) -> bytes:
        content = load()
        self._bytes += len(content)
        check_bytes(self.source, self._bytes)
        return content


def _stem(name: str) -> str:
    path = PurePath(name.lower().removesuffix(".gz"))
    return path.stem if path.suffix in _SUFFIXES else path.name


def _unzipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo, place: str) -> bytes:
    check_bytes(place, member.file_size)
    try:
        with archive.open(member) as stream:
            return unpacked(stream, place)
    except InputError:
        raise
    except _DAMAGED:
        raise InputError(f"{place} is damaged, or protected by a password.") from None


def _stacked(parts: Sequence[RawTable], source: str) -> RawTable:
    """Return the parts' rows as one table. Columns are matched by header."""
    if len(parts) == 1:
        return parts[0]
    headers = {word_key(header): header for part in parts for header in part.headers}
    sizes = [len(part.lines) for part in parts]
    limits.check_size(source, sum(sizes), len(headers))
    keyed = [dict(zip(map(word_key, part.headers), part.columns, strict=True)) for part in parts]
    empty = [PackedColumn(END * (size + 1)) for size in sizes]
    columns = [
        PackedColumn.join([own.get(key, none) for own, none in zip(keyed, empty, strict=True)])
        for key in headers
    ]
    decimal = "." if all(part.decimal == "." for part in parts) else None
    return RawTable(source, list(headers.values()), columns, np.arange(sum(sizes)) + 2, decimal)
