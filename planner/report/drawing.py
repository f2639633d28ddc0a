"""Colours and labels for figures. It does not import matplotlib, so any report may use it."""

from planner.report.text import one_line

# From Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
GREY = "#7b8592"
LONGEST_LABEL = 40


def label(words: str) -> str:
    """A name short enough for an axis or a legend. Names often differ only at their ends."""
    words = one_line(words)
    half = LONGEST_LABEL // 2
    return words if len(words) <= LONGEST_LABEL else f"{words[: half - 1]}…{words[-half:]}"


def tick(x: float, _position: object = None) -> str:
    """A tick label with no spare zeros: 0.25, 1,500, 250k, 1.5M."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if size <= abs(x) < 1000 * size:
            return f"{x / size:g}{suffix}"
    return f"{x / 1000:g}k" if 1e4 <= abs(x) < 1e6 else f"{x:z,g}"
