"""The table and the pictures of false positives and power against missed bias."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from planner.analysis.planning.words import level
from planner.analysis.simulate.result import MissedBiasRow, SimulationData
from planner.analysis.simulate.view.methods import PLANS
from planner.report.document import Block, Column, Figure, Table
from planner.report.drawing import COLOURS
from planner.report.numbers import count, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Only the first questions get pictures.
MAX_DRAWN = 3


def bias_tables(simulation: SimulationData) -> Iterator[Block]:
    """Yield a table for each question."""
    by_question = defaultdict(list)
    for row in simulation.bias_table:
        by_question[row.question].append(row)
    for index, (name, rows) in enumerate(by_question.items()):
        suffix = f": {name}" if len(simulation.questions) > 1 else ""
        yield _table(simulation, name, rows, f"If the controls miss a bias{suffix}")
        if index < MAX_DRAWN:
            axis = "Missed bias" + (" (log)" if simulation.plan.scenario.scale == "ratio" else "")
            for title, key in (("False positives", "false_positives"), ("Power", "power")):
                draw = partial(_draw, rows, key, axis)
                yield Figure(f"{title} against missed bias{suffix}", draw, 3.0)


def _table(
    simulation: SimulationData, name: str, rows: Sequence[MissedBiasRow], title: str
) -> Table:
    scenario, question = simulation.plan.scenario, simulation.questions[name]
    own = [row for row in rows if row.plan == "plan"]
    rival = {row.missed_bias: row for row in rows if row.plan != "plan"}
    columns = [Column("Missed bias", numeric=False), Column("False positives"), Column("Power")]
    if rival:
        columns += [Column("Experiments only: false positives"), Column("Experiments only: power")]
    cells = []
    for row in own:
        bias = level(scenario, row.missed_bias, name)
        line = [f"× {bias}" if scenario.scale == "ratio" else bias, *_rates(row)]
        cells.append(line + _rates(rival.get(row.missed_bias)) if rival else line)
    error = max(max(row.false_positives_mc_se, row.power_mc_se) for row in rows)
    threshold, effect = (level(scenario, x, name) for x in (question.threshold, question.effect))
    clears = f"lies {question.side} {threshold}" if question.side else f"excludes {threshold}"
    runs = count(min(row.reps for row in rows), "run")
    note = (
        f"A false positive is an interval that {clears} when that is the truth. "
        f"Power counts those on the right side of it when the truth is {effect}. "
        f"Each figure is from {runs}, with a Monte Carlo error "
        f"of at most {100 * error:.1f} points."
    )
    return Table(title, columns, cells, note=note)


def _rates(row: MissedBiasRow | None) -> list[str]:
    return [percent(row.false_positives, 1), percent(row.power, 1)] if row else ["", ""]


def _draw(rows: Sequence[MissedBiasRow], key: str, axis: str, ax: "Axes") -> None:
    for plan, colour in zip(dict.fromkeys(row.plan for row in rows), COLOURS, strict=False):
        points = [(row.missed_bias, getattr(row, key)) for row in rows if row.plan == plan]
        ax.plot(*zip(*points, strict=True), marker="o", color=colour, label=PLANS[plan])
    ax.set(xlabel=axis, ylim=(0, None))
    ax.yaxis.set_major_formatter(lambda share, _: percent(share, 0))
    ax.legend()
