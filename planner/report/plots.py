"""A report's figures as PNG, SVG or PDF, in one style and without pyplot's global state."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib import ticker
from matplotlib.axis import Axis
from matplotlib.rcsetup import cycler

from estimators.errors import NoAnswerError
from planner.report import text
from planner.report.document import Figure, Report
from planner.report.drawing import COLOURS, tick

WIDTH, PHONE_WIDTH = 8.0, 4.4
DOTS_PER_INCH = 150
MAX_PIXELS_HIGH = 20_000

_STYLE: dict[Any, Any] = {
    # A dollar sign in a name or a currency is not the start of a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "studyfolio",
    "font.size": 9.5,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#e3e7ec",
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
}
# Without a date, the same result gives the same bytes.
_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def picture(report: Report, kind: str) -> bytes:
    """All of the report's figures, one above another."""
    figures = [block for block in report.blocks if isinstance(block, Figure)]
    if not figures:
        raise NoAnswerError("This result has nothing to plot. Its report says why.")
    return render(figures, kind)


def render(
    figures: Sequence[Figure], kind: str, *, titled: bool = True, width: float = WIDTH
) -> bytes:
    """The bytes of a png, svg or pdf file."""
    heights = [figure.height for figure in figures]
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # An SVG is shown in the reader's fonts, so what ours lack is no loss there.
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        # Labels that leave no room at a phone's width overlap there, which is no error.
        if width < WIDTH:
            warnings.filterwarnings("ignore", "constrained_layout not applied")
        canvas = matplotlib.figure.Figure(figsize=(width, sum(heights)), layout="constrained")
        # Each figure has margins of its own, so long labels in one do not squeeze the rest.
        panels = canvas.subfigures(len(figures), squeeze=False, height_ratios=heights)
        for figure, panel in zip(figures, panels.flat, strict=True):
            axes = panel.add_subplot()
            figure.draw(axes)
            if titled:
                panel.suptitle(text.one_line(figure.title), x=0.01, ha="left", weight="bold")
        for axes in canvas.axes:
            _plain_logarithms(axes.xaxis)
            _plain_logarithms(axes.yaxis)
        dpi = min(DOTS_PER_INCH, MAX_PIXELS_HIGH / sum(heights))
        canvas.savefig(buffer, format=kind, dpi=dpi, metadata=_METADATA.get(kind))
    if kind == "svg":
        # XML has no place for the control characters that a label may hold.
        return "\n".join(text.lines(buffer.getvalue().decode())).encode()
    return buffer.getvalue()


def _plain_logarithms(axis: Axis) -> None:
    """Label a log axis 0.5, 1, 2. Its own labels are formulas, which are switched off."""
    if not isinstance(axis.get_major_formatter(), ticker.LogFormatter):
        return
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log" and high < 300 * low:
        close = high < 4 * low
        axis.set_major_locator(ticker.AutoLocator() if close else ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(tick)
    axis.set_minor_formatter(ticker.NullFormatter())
