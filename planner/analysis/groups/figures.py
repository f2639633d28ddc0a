"""The pictures of `estimate` and `bias`: forests, controls with their band, and posteriors."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated import ControlsPosterior
from estimators.distributions import normal_quantile
from planner.analysis.estimate.answers import Answer
from planner.analysis.groups.view import Scale
from planner.report.document import Figure, Span
from planner.report.drawing import COLOURS, GREY, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Past this many points, a vector file would be slow to open.
MOST_VECTOR_POINTS = 3_000
# Logs outside this range are drawn as logs, since no axis of ratios can show them.
NARROWEST_LOG, WIDEST_LOG = 1e-4, 25.0


def _axis(ax: "Axes", scale: Scale, noun: str, low: float, high: float) -> Callable[..., Floats]:
    """Set up the horizontal axis, and return the map from the analysis scale to it."""
    margin = max(0.05 * (high - low), 1e-9 * max(-low, high))
    as_ratio = scale.ratio and max(-low, high) < WIDEST_LOG and high - low > NARROWEST_LOG

    def place(x: Floats | Sequence[float] | float) -> Floats:
        return np.exp(np.clip(x, -2 * WIDEST_LOG, 2 * WIDEST_LOG)) if as_ratio else np.asarray(x)

    if as_ratio:
        ax.set_xscale("log")
    ax.set_xlim(*place([low - margin, high + margin]))
    ax.set_xlabel("Ratio" if as_ratio else "Log ratio" if scale.ratio else noun)
    ax.axvline(float(place(0.0)), color=GREY, linewidth=0.8, zorder=1)
    return place


def forest(title: str, spans: Sequence[Span], scale: Scale, noun: str = "Effect") -> Figure:
    def draw(ax: "Axes") -> None:
        ends = [0.0, *(end for span in spans for end in (span.start, span.end))]
        place = _axis(ax, scale, noun, min(ends), max(ends))
        for row, span in enumerate(spans):
            colour = COLOURS[0] if span.strong else "#3c4450"
            ax.plot(place([span.start, span.end]), [row, row], c=colour, lw=1.2 + 1.2 * span.strong)
            ax.plot(
                place(span.mark), row, "D" if span.strong else "s", c=colour, ms=4 + 3 * span.strong
            )
        ax.set_ylim(len(spans) - 0.5, -0.5)
        ax.set_yticks(range(len(spans)), [label(span.label) for span in spans])
        values = ax.secondary_yaxis("right")
        values.set_yticks(range(len(spans)), [span.value for span in spans])
        for side, spine in ((ax, "left"), (values, "right")):
            side.tick_params(axis="y", length=0)
            side.spines[spine].set_visible(False)
            for text, span in zip(side.get_yticklabels(), spans, strict=True):
                text.set_fontweight("bold" if span.strong else "normal")

    return Figure(title, draw, height=1.1 + 0.27 * len(spans))


def controls_band(
    title: str,
    controls: tuple[Floats, Floats],
    studies: tuple[Floats, Floats] | None,
    scale: Scale,
) -> Figure:
    """Estimates against their SEs, with the band in which two or more controls put a true null."""

    def draw(ax: "Axes") -> None:
        y, se = controls
        other_y, other_se = studies or (y[:0], se[:0])
        # A few controls with huge SEs say nothing, and would flatten all the rest.
        top = 1.08 * max(min(se.max(), 8 * np.median(se)), other_se.max(initial=0.0))
        heights, posterior = top * np.linspace(0.0, 1.0, 16) ** 1.5, ControlsPosterior(y, se)
        tails = (1.0 - scale.level) / 2, 0.5, (1.0 + scale.level) / 2
        low, middle, high = np.array([posterior.prediction_quantiles(tails, h) for h in heights]).T
        seen = np.concatenate([y[se <= top], other_y, low, high, [0.0]])
        place = _axis(ax, scale, "Estimate", seen.min(), seen.max())
        band = f"Calibrated {scale.interval_name} for no effect"
        ax.fill_betweenx(
            heights, place(low), place(high), color=COLOURS[0], alpha=0.15, linewidth=0, label=band
        )
        ax.plot(place(middle), heights, color=COLOURS[0], linewidth=0.8)
        z = normal_quantile(tails[2])
        for side, name in ((-1, "The same, if there were no bias"), (1, None)):
            ax.plot(place(side * z * heights), heights, "--", c=GREY, lw=0.9, label=name)
        beyond = f" ({(se > top).sum():,} above the plot)" * bool((se > top).any())
        many = len(y) + len(other_y) > MOST_VECTOR_POINTS
        style: dict[str, Any] = {"linestyle": "", "rasterized": many, "alpha": 0.3 if many else 0.8}
        ax.plot(place(y), se, marker="o", ms=2 if many else 4, label=f"Controls{beyond}", **style)
        if len(other_y):
            ax.plot(
                place(other_y),
                other_se,
                marker="D",
                ms=2 if many else 6,
                label="Observational studies",
                **style,
            )
        ax.set_ylim(0.0, top)
        ax.set_ylabel("Standard error" + " of the log" * scale.ratio)
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)

    return Figure(title, draw, height=4.2)


def posteriors(
    answers: Callable[[], Sequence[Answer]], density: Callable[[str, Floats], Floats], scale: Scale
) -> Figure:
    def draw(ax: "Axes") -> None:
        shown = answers()
        # Each curve gets points of its own, so that a narrow one beside a wide one stays smooth.
        grids = [a.estimate + a.se * np.linspace(-4.0, 4.0, 161) for a in shown]
        effects = np.unique(np.concatenate(grids))
        place = _axis(ax, scale, "Effect", effects[0], effects[-1])
        for index, answer in enumerate(shown):
            heights = density(answer.method, effects)
            colour = (*COLOURS, GREY)[index]
            ax.plot(
                place(effects), heights, c=colour, lw=1.2 if index else 2.4, label=answer.method
            )
        ax.set_ylim(bottom=0.0)
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
        ax.legend(loc="upper left", bbox_to_anchor=(1.0, 1.0))

    return Figure("What each method believes about the effect", draw, height=3.2)
