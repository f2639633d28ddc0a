"""How messages list names, and the columns that were not read."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

_MOST_NAMES, _LONGEST_NAME = 20, 80


def listed(names: Iterable[str], most: int = _MOST_NAMES, separator: str = ", ") -> str:
    """Join the first few names, and count the rest."""
    names = [name[:_LONGEST_NAME] for name in names]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + rest


def unread_sentence(source: str, headers: Sequence[str]) -> str:
    """Return the sentence that names the columns which a command did not read."""
    return f"Not read from {PurePath(source).name}: {listed(headers, 12)}."


def unread_by_source(source: str, headers: Sequence[str]) -> dict[str, list[str]]:
    """Return the same for a command's JSON."""
    return {source: list(headers)} if headers else {}
