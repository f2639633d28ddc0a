"""The bundled scenarios. All their costs and standard errors are illustrative."""

import json
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from estimators.errors import InputError, suggestion

if TYPE_CHECKING:
    from scenarios.model import Scenario

DEFAULT_EXAMPLE = "starter"
EXAMPLES = (DEFAULT_EXAMPLE, "drug-safety", "advertising", "field-programme", "paper")


def example(name: str = DEFAULT_EXAMPLE) -> "Scenario":
    """A bundled scenario: starter, drug-safety, advertising, field-programme or paper."""
    from scenarios.loader import load

    return load(_source(name))


def write_example(path: str | PathLike[str], name: str = DEFAULT_EXAMPLE) -> list[Path]:
    """Copy a bundled scenario, and beside it its table of results if it has one.

    Returns the files written. If any of them exists already, none is written.
    """
    source, target = _source(name), Path(path)
    text = source.read_text(encoding="utf-8")
    files = {}
    if (results := source.with_name(f"{name}-results.csv")).exists():
        copy = target.parent / f"{target.stem}-results.csv"
        text = text.replace(f'"{results.name}"', json.dumps(copy.name, ensure_ascii=False))
        files[copy] = results.read_text(encoding="utf-8")
    files = {target: text} | files
    written: list[Path] = []
    try:
        for file, content in files.items():
            with file.open("x", encoding="utf-8", errors="replace") as stream:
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
