"""The bundled scenarios. All their costs and standard errors are illustrative."""

import json
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from estimators.errors import InputError, suggestion

if TYPE_CHECKING:
    from scenarios.model import Scenario

DEFAULT_EXAMPLE, SHEET_EXAMPLE = "starter", "sheet"
EXAMPLES = (
    *(DEFAULT_EXAMPLE, "drug-safety", "safety-margin", "advertising", "channels"),
    *("field-programme", "pilot-first", SHEET_EXAMPLE, "paper"),
)


def example(name: str = DEFAULT_EXAMPLE) -> "Scenario":
    """Return a bundled scenario, by one of the names in `EXAMPLES`."""
    from scenarios.loader import load

    return load(_source(name))


def write_example(path: str | PathLike[str], name: str = DEFAULT_EXAMPLE) -> list[Path]:
    """Copy a bundled scenario, and beside it its table of results if it has one.

    Returns the files written. If any of them exists already, none is written.
    """
    return write_new(example_files(Path(path), name))


def example_files(target: Path, name: str) -> dict[Path, bytes]:
    """Return the content of each file of a bundled scenario that is to be saved at `target`."""
    source = _source(name)
    text = source.read_text(encoding="utf-8")
    files = {}
    if (results := source.with_name(f"{name}-results.csv")).exists():
        copy = target.parent / f"{target.stem}-results.csv"
        text = text.replace(f'"{results.name}"', json.dumps(copy.name, ensure_ascii=False))
        files[copy] = results.read_bytes()
    return {target: text.encode(errors="replace")} | files


def write_new(files: dict[Path, bytes]) -> list[Path]:
    """Write all these files, or none if any exists already or cannot be written."""
    written: list[Path] = []
    try:
        for file, content in files.items():
            with file.open("xb") as stream:
                written.append(file)
                stream.write(content)
    except OSError as error:
        for part in written:
            part.unlink()
        exists = isinstance(error, FileExistsError)
        fault = "it exists already" if exists else str(error.strerror).lower()
        raise InputError(f"Cannot write {file}: {fault}. Choose another name.") from None
    return written


def _source(name: str) -> Path:
    if name not in EXAMPLES:
        raise InputError(f"There is no example '{name}'. {suggestion(name, EXAMPLES)}")
    return Path(__file__).with_name(f"{name}.toml")
