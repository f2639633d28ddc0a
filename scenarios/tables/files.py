"""From a path to bytes and to text."""

import gzip
import os
import zlib

from estimators.errors import InputError, suggestion
from scenarios.tables import limits

PathLike = str | os.PathLike[str]

_GZIP = b"\x1f\x8b"
_BLOCK = 1 << 22


def read_text(path: PathLike) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, with every line ended by a line feed."""
    return decode(read_bytes(path), os.fspath(path)).replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: PathLike) -> bytes:
    """The content of a file or pipe, unpacked if it is gzipped."""
    name = os.fspath(path)
    blocks, size = [], 0
    try:
        with open(name, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
            check_bytes(name, os.fstat(file.fileno()).st_size)
            while block := stream.read(_BLOCK):
                blocks.append(block)
                check_bytes(name, size := size + len(block))
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. {_nearest_file(name)}") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a file in it.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{name} is a damaged or unfinished gzip file. Save it again.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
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
