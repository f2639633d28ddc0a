"""The pictures of `estimate` and `bias`: forests, controls in their band, and densities."""

from collections.abc import Callable, Mapping, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from estimators.arrays import Floats
from estimators.distributions import normal_quantile
from planner.analysis.groups.bands import Band
from planner.analysis.groups.view import Display
from planner.report.document import Figure, Span
from planner.report.drawing import COLOURS, GREY, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Past this many points, a vector file would be slow to open.
MOST_VECTOR_POINTS = 3_000
# Logs outside this range are drawn as logs, since no axis of ratios can show them.
NARROWEST_LOG, WIDEST_LOG = 1e-4, 25.0
# For each inch of a forest plot, its labels may take this many characters: about 70% of it.
LABEL_CHARACTERS_AN_INCH = 9
DARK = "#3c4450"


def _axis(
    ax: "Axes", display: Display, noun: str, low: float, high: float
) -> Callable[..., Floats]:
    """Set up the horizontal axis, and return the map from the analysis scale to it."""
    margin = max(0.05 * (high - low), 1e-9 * max(-low, high))
    as_ratio = display.ratio and max(-low, high) < WIDEST_LOG and high - low > NARROWEST_LOG

    def place(x: Floats | Sequence[float] | float) -> Floats:
        if as_ratio:
            return np.exp(np.clip(x, -2 * WIDEST_LOG, 2 * WIDEST_LOG))
        return np.multiply(x, display.factor)

    if as_ratio:
        ax.set_xscale("log")
    elif display.ratio:
        noun = f"log of the {noun}"
    ax.set_xlim(*place([low - margin, high + margin]))
    ax.set_xlabel(noun.capitalize() + (f" ({display.unit})" if display.unit else ""))
    ax.axvline(float(place(0.0)), color=GREY, linewidth=0.8, zorder=1)
    return place


def forest(
    title: str, spans: Sequence[Span], display: Display, noun: str = "", threshold: float = 0.0
) -> Figure:
    def draw(ax: "Axes") -> None:
        ends = [0.0, threshold, *(end for span in spans for end in (span.start, span.end))]
        place = _axis(ax, display, noun or display.noun, min(ends), max(ends))
        if threshold:
            ax.axvline(float(place(threshold)), color=COLOURS[1], linestyle="--", linewidth=1.0)
            ax.set_xlabel(f"{ax.get_xlabel()}; dashed: the threshold")
        for row, span in enumerate(spans):
            colour, width, marker, size = (DARK, 1.2, "s", 4)
            if span.strong:
                colour, width, marker, size = (COLOURS[0], 2.4, "D", 7)
            ax.plot(place([span.start, span.end]), [row, row], color=colour, linewidth=width)
            ax.plot(place(span.mark), row, marker, color=colour, markersize=size)
        ax.set_ylim(len(spans) - 0.5, -0.5)
        _label_rows(ax, spans)

    return Figure(title, draw, height=1.1 + 0.27 * len(spans))


def _label_rows(ax: "Axes", spans: Sequence[Span]) -> None:
    """Write the names on the left and, if that leaves room to draw, the values on the right."""
    names, values = [label(span.label) for span in spans], [span.value for span in spans]
    room = int(ax.figure.bbox.width / ax.figure.dpi * LABEL_CHARACTERS_AN_INCH)
    sides: dict[str, tuple[Any, list[str]]] = {"left": (ax, names)}
    if max(map(len, names)) + max(map(len, values)) <= room:
        sides["right"] = ax.secondary_yaxis("right"), values
    elif max(map(len, names)) > room * 3 // 4:
        names[:] = [fill(name, room * 3 // 4, max_lines=2, placeholder="…") for name in names]
        ax.tick_params(axis="y", labelsize=7.5)
    for spine, (side, texts) in sides.items():
        side.set_yticks(range(len(spans)), texts)
        side.tick_params(axis="y", length=0)
        side.spines[spine].set_visible(False)
        for text, span in zip(side.get_yticklabels(), spans, strict=True):
            text.set_fontweight("bold" if span.strong else "normal")


def controls_band(band: Band, display: Display) -> Figure:
    """Draw estimates against their SEs, in the band where the controls put a true null."""

    def draw(ax: "Axes") -> None:
        (y, se), (other_y, other_se) = band.controls, band.studies
        top, heights = band.heights[-1], display.factor * band.heights
        seen = np.concatenate([y[se <= top], other_y, band.low, band.high, [0.0]])
        place = _axis(ax, display, display.noun, seen.min(), seen.max())
        ax.fill_betweenx(
            heights,
            place(band.low),
            place(band.high),
            color=COLOURS[0],
            alpha=0.15,
            linewidth=0,
            label=f"No effect, calibrated ({100 * display.level:.10g}%)",
        )
        ax.plot(place(band.middle), heights, color=COLOURS[0], linewidth=0.8)
        reach = normal_quantile((1.0 + display.level) / 2) * band.heights
        for side, name in ((-1, "No effect, if unbiased"), (1, None)):
            ax.plot(place(side * reach), heights, "--", color=GREY, linewidth=0.9, label=name)
        name = f"Controls ({(se > top).sum():,} off the top)" if (se > top).any() else "Controls"
        many = len(y) + len(other_y) > MOST_VECTOR_POINTS
        style: dict[str, Any] = {"rasterized": many, "alpha": 0.3 if many else 0.8}
        ax.plot(place(y), display.factor * se, "o", ms=2 if many else 4, label=name, **style)
        if len(other_y):
            other = place(other_y), display.factor * other_se
            ax.plot(*other, "D", ms=2 if many else 6, label="Observational studies", **style)
        ax.set_ylim(0.0, heights[-1])
        ax.set_ylabel("Standard error of the log" if display.ratio else "Standard error")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)

    title = "The controls and their fitted bias"
    return Figure(f"{title}: {band.name}" if band.name else title, draw, height=4.2)


def densities(effects: Floats, curves: Mapping[str, Floats], display: Display) -> Figure:
    def draw(ax: "Axes") -> None:
        place = _axis(ax, display, display.noun, effects[0], effects[-1])
        for index, (method, heights) in enumerate(curves.items()):
            colour, width = (*COLOURS, GREY)[index], 1.2 if index else 2.4
            ax.plot(place(effects), heights, color=colour, linewidth=width, label=method)
        ax.set_ylim(bottom=0.0)
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
        ax.legend(loc="upper left", bbox_to_anchor=(1.0, 1.0))

    return Figure("What each method believes about the effect", draw, height=3.2)
