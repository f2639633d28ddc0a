"""A chart's spans on their common axis: as shares of it, and drawn in characters."""

import math
from collections.abc import Callable

from planner.report.document import Chart, Span


def axis(chart: Chart) -> Callable[[float], float]:
    """Map a value to its place from 0 to 1. Infinite values fall on the ends."""
    points = [x for span in chart.spans for x in (span.start, span.end, span.mark)]
    finite = [x / 2 for x in (*points, chart.reference) if x is not None and math.isfinite(x)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    # Halves, so that the range of two huge values does not overflow.
    return lambda x: min(max((x / 2 - low) / (high - low or 1.0), 0.0), 1.0)


def is_drawn(span: Span) -> bool:
    return not any(x is not None and math.isnan(x) for x in (span.start, span.end, span.mark))


def draw(chart: Chart, width: int) -> list[str]:
    """One string of `width` characters for each span."""
    place = axis(chart)

    def cell(x: float) -> int:
        return round(place(x) * (width - 1))

    background = [" "] * width
    if chart.reference is not None:
        background[cell(chart.reference)] = "│"
    drawn = []
    for span in chart.spans:
        cells = background.copy()
        if is_drawn(span):
            start, end = sorted((span.start, span.end))
            if span.mark is not None:
                for i in range(cell(start), cell(end) + 1):
                    cells[i] = "│" if cells[i] == "│" else "━" if span.strong else "─"
                cells[cell(span.mark)] = "●"
            elif start < end:
                first = min(round(place(start) * width), width - 1)
                length = round(place(end) * width) - first
                cells[first : first + max(length, 1)] = "█" * length or "▌"
            if start == -math.inf:
                cells[0] = "◀"
            if end == math.inf:
                cells[-1] = "▶"
        drawn.append("".join(cells))
    return drawn
