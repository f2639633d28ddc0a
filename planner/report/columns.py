"""Fitting a table's columns into the room there is, in characters."""

from collections.abc import Sequence

GAP = 2


def _spare(widths: Sequence[int], room: int) -> int:
    return room - sum(widths) - GAP * (len(widths) - 1)


def split(least: Sequence[int], room: int) -> list[list[int]]:
    """Split the columns into tables that fit, each led by the first column."""
    parts = [[0]]
    for i in range(1, len(least)):
        if len(parts[-1]) > 1 and _spare([least[j] for j in (*parts[-1], i)], room) < 0:
            parts.append([0])
        parts[-1].append(i)
    return parts


def grow(widths: Sequence[int], wanted: Sequence[int], room: int) -> list[int]:
    """Share the spare room evenly among the columns that want more."""
    grown = list(widths)
    modest_first = sorted(range(len(grown)), key=lambda i: wanted[i] - grown[i])
    for served, i in enumerate(modest_first):
        share = _spare(grown, room) // (len(grown) - served)
        grown[i] += max(0, min(wanted[i] - grown[i], share))
    return grown
