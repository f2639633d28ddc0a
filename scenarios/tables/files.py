"""From a path to bytes and to text."""

import os
import re
import zlib
from importlib import import_module
from lzma import LZMAError
from typing import IO, Any

from estimators.errors import InputError, suggestion
from scenarios.tables import limits

PathLike = str | os.PathLike[str]

# R compresses its data files in any of these ways.
_COMPRESSED = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d1AY&SY", "lzma": rb"\xfd7zXZ"}
_BLOCK = 1 << 22


def read_text(path: PathLike) -> str:
    """Return the text of a UTF-8, UTF-16 or Windows-1252 file, with Unix line ends."""
    return decode(read_bytes(path), os.fspath(path)).replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: PathLike) -> bytes:
    """Return the content of a file or pipe, unpacked if it is compressed."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            check_bytes(name, os.fstat(file.fileno()).st_size)
            return unpacked(file, name)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. {_nearest_file(name)}") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a file in it.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None


def unpacked(stream: Any, name: str) -> bytes:
    """Read a buffered stream up to the limit of size, through its decompressor if it needs one."""
    head = stream.peek(10)
    module = next((module for module, start in _COMPRESSED.items() if re.match(start, head)), None)
    if module is None:
        return _read_blocks(stream, name)
    try:
        return _read_blocks(import_module(module).open(stream), name)
    except (OSError, EOFError, zlib.error, LZMAError, MemoryError):
        raise InputError(
            f"{name} is a damaged or unfinished {module} file. Save it again."
        ) from None


def _read_blocks(stream: IO[bytes], name: str) -> bytes:
    blocks, size = [], 0
    while block := stream.read(_BLOCK):
        blocks.append(block)
        size += len(block)
        check_bytes(name, size)
    return b"".join(blocks)


def check_bytes(name: str, size: int) -> None:
    if size > limits.MAX_BYTES:
        raise InputError(
            f"{name} holds more than {limits.MAX_BYTES / 1e6:,g} MB, which is the limit. "
            "Keep only the rows and columns that you need."
        )


def decode(content: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # With no sample to judge, the first encoding that fits wins. The library's guess at
    # which text looks most natural garbles short tables.
    match = from_bytes(
        content,
        steps=1,
        chunk_size=0,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    return str(match)


def _nearest_file(name: str) -> str:
    folder, file = os.path.split(name)
    try:
        hint = suggestion(file, os.listdir(folder or "."))
    except OSError:
        return "Nor does its folder."
    return hint if hint.endswith("?") else "Check the path."
