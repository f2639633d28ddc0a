"""The tornado chart of a sensitivity analysis."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from planner.analysis.sensitivity.result import Setting, Swing
from planner.analysis.sweeps.gauge import Gauge
from planner.report.drawing import COLOURS, label, tick
from planner.report.numbers import money

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def value_words(swing: Swing, value: float) -> str:
    """Return one value of an assumption, to three digits."""
    if swing.is_factor:
        return f"×{value:.3g}"
    return money(round(value)) if abs(value) >= 100 else f"{value:.3g}"


def draw_tornado(gauge: Gauge, swings: Sequence[Swing], present: float, axes: "Axes") -> None:
    """Draw a bar for each side of each swing. A side without a figure is hatched."""
    from matplotlib.patches import Patch

    def height(setting: Setting) -> float:
        return gauge.plotted(gauge.read(setting))

    now = gauge.plotted(present)
    heights = [height(end) for swing in swings for end in (swing.low, swing.high)]
    finite = [figure for figure in (now, *heights) if math.isfinite(figure)] or [0.0]
    least, most = min(finite), max(finite)
    margin = 0.2 * (most - least or abs(most) or 1.0)
    worst = least - margin / 2 if gauge.in_money else most + margin / 2
    keys = []
    for side, colour in (("low", COLOURS[0]), ("high", COLOURS[1])):
        keys.append(Patch(color=colour, label=f"{side} value"))
        for place, swing in enumerate(swings):
            setting: Setting = getattr(swing, side)
            words, end = value_words(swing, setting.value), height(setting)
            middle, thickness = float(place), 0.6
            if (height(swing.low) - now) * (height(swing.high) - now) > 0:
                # Two bars on one side share the row.
                middle, thickness = place + (-0.2 if side == "low" else 0.2), 0.4
            if math.isfinite(end):
                bar = axes.barh(middle, end - now, thickness, now, color=colour)
            else:
                words += ": no plan"
                end = worst
                bar = axes.barh(place, end - now, 0.6, now, fill=False, hatch="///", ec=colour)
            if abs(end - now) > margin / 50:
                axes.bar_label(bar, [words], padding=3, fontsize=8)
    axes.axvline(now, color="black", linewidth=0.8)
    axes.set_yticks(range(len(swings)), [label(swing.label) for swing in swings])
    axes.set_ylim(len(swings) - 0.4, -0.6)
    axes.set_xlim(least - margin if gauge.in_money else max(least - margin, 0), most + 2 * margin)
    axes.xaxis.set_major_formatter(tick)
    axes.set_xlabel(f"{gauge.axis} of the best plan")
    axes.legend(handles=keys, loc="lower right")
