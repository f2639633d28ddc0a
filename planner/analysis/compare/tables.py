"""The tables of a comparison. A few scenarios stand side by side; a large sweep is summed up."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from planner.analysis.compare.result import MOST_SIDE_BY_SIDE, ComparisonData, Compromise, Score
from planner.analysis.planning.refusals import listed
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.view import mix_words, size
from planner.report.document import Block, Column, Table, Text
from planner.report.numbers import count, money, number, percent

MOST_ROWS = 50
# Longer names would make the columns too wide, so those scenarios go by number.
_LONGEST_HEADING_WORD = 14


def compromises(result: ComparisonData) -> dict[str, Compromise]:
    """The plans for all scenarios, each once."""
    found = {"robust": result.robust}
    if not _same(result):
        found["best expected"] = result.expected
    return {name: plan for name, plan in found.items() if plan and len(result.scenarios) > 1}


def _same(result: ComparisonData) -> bool:
    robust, expected = result.robust, result.expected
    return robust is not None and expected is not None and robust.selected == expected.selected


def portfolios(result: ComparisonData) -> list[tuple[str, Summary]]:
    """Each scenario's plan and then the compromises, under their headings."""
    own = zip(_headings(result), result.scenarios, strict=True)
    plans: list[tuple[str, Summary]] = [(name, o.summary) for name, o in own if o.summary]
    return plans + [
        (name.capitalize(), Summary.of(c.portfolio)) for name, c in compromises(result).items()
    ]


def tables(result: ComparisonData) -> Iterator[Block]:
    if len(result.scenarios) > MOST_SIDE_BY_SIDE:
        yield from _sweep(result)
    else:
        if len(result.scenarios) > 1:
            yield _scenarios(result)
        yield _allocations(portfolios(result))
    if len(result.scenarios) > 1:
        always = [f"'{purchase.name}'" for purchase in result.always_funded]
        every = "every scenario's own plan"
        yield Text(
            f"Funded by {every}: {listed(always)}." if always else f"No study is in {every}."
        )
    if 1 < len(result.scenarios) <= MOST_SIDE_BY_SIDE:
        yield from _cross(result)
    for name, found in compromises(result).items():
        yield _efficiencies(result, name, found)


def _numbered(result: ComparisonData) -> bool:
    words = (word for outcome in result.scenarios for word in outcome.cell.label.split())
    return len(result.scenarios) > 1 and max(map(len, words)) > _LONGEST_HEADING_WORD


def _headings(result: ComparisonData) -> list[str]:
    names = [outcome.cell.label for outcome in result.scenarios]
    return [f"#{i + 1}" for i in range(len(names))] if _numbered(result) else names


def _scenarios(result: ComparisonData) -> Table:
    grid, named = result.grid, any(len(base.all_families) > 1 for base in result.grid.bases)
    weighted = result.scenarios[0].cell.weight is not None
    numbered = _numbered(result) and len(result.scenarios) <= MOST_SIDE_BY_SIDE
    rows = []
    for i, outcome in enumerate(result.scenarios):
        figures = [""] * 3 + ["no plan"]
        if plan := outcome.summary:
            figures = [money(plan.cost), number(plan.se), number(plan.width)]
            figures.append(mix_words(outcome.mix, named=named))
        name = f"#{i + 1} {outcome.cell.label}" if numbered else outcome.cell.label
        rows.append([name, *[percent(outcome.cell.weight)] * weighted, *figures])
    columns = [Column("Scenario", False), *[Column("Weight")] * weighted]
    columns += [*map(Column, ("Cost", "SE", "95% width")), Column("Mix", False)]
    currencies = {base.currency for base in grid.bases}
    note = f"Money is in {unit}." if len(currencies) == 1 and (unit := currencies.pop()) else ""
    return Table("Each scenario's own plan", columns, rows, note=note)


def _allocations(
    plans: Sequence[tuple[str, Summary]], title: str = "What each plan funds"
) -> Table:
    sizes = [
        {p.name + " (units)" * bool(p.units): size(p) for p in plan.selected}
        | {f"{name} (set-up)": 1 for name in plan.setups}
        for _, plan in plans
    ]
    amounts = {name: [own.get(name, 0) for own in sizes] for name in sorted(set().union(*sizes))}
    # Where not all can be shown, those that change are the ones to keep.
    names = sorted(amounts, key=lambda n: len(amounts) > MOST_ROWS and len(set(amounts[n])) == 1)
    rows = [[name, *(f"{n:,}" for n in amounts[name])] for name in names[:MOST_ROWS]]
    marked = {
        (i, j + 1)
        for i, name in enumerate(names[:MOST_ROWS])
        for j, n in enumerate(amounts[name])
        if n != amounts[name][0]
    }
    notes = ["* Differs from the first plan."] if marked else []
    if more := len(names[MOST_ROWS:]):
        notes.append(f"{more:,} more are in --output FILE.csv.")
    columns = [Column("Study", False), *(Column(name) for name, _ in plans)]
    return Table(title, columns, rows, note=" ".join(notes), marked=marked)


def _cross(result: ComparisonData) -> Iterator[Block]:
    headings = _headings(result)
    own = zip(headings, result.side_by_side, result.scenarios, strict=True)
    plans: list[tuple[str, Sequence[Score]]] = [(n, row) for n, row, o in own if o.summary]
    plans += [(name.capitalize(), found.scores) for name, found in compromises(result).items()]
    columns = [Column("Plan", False), *map(Column, headings)]
    cells = {(i, j + 1): score for i, (_, row) in enumerate(plans) for j, score in enumerate(row)}

    unfit = {place for place, score in cells.items() if not score.feasible and score.se > 0}
    rows = [[name, *(number(score.se) for score in row)] for name, row in plans]
    note = "* Over the budget there, or against a rule." if unfit else ""
    yield Table(
        "SE of each plan (rows) in each scenario (columns)", columns, rows, note=note, marked=unfit
    )

    over = {place for place, score in cells.items() if score.cost > 0 and not score.within_budget}
    rows = [[name, *(money(score.cost) for score in row)] for name, row in plans]
    budgets = [money(budget) for budget in result.budgets]
    notes = ["* Over the budget."] if over else []
    broken = [
        f"The plan '{plans[i][0]}' does not fit '{headings[j - 1]}': {'; '.join(s.broken[:3])}."
        for (i, j), s in cells.items()
        if s.broken
    ]
    if len(broken) > 6:
        broken[6:] = [f"--json has {len(broken) - 6:,} more such cases."]
    title, total = "Cost of each plan in each scenario", ["Budget", *budgets]
    yield Table(title, columns, rows, total, "\n".join(notes + broken), over)


def _efficiencies(result: ComparisonData, name: str, found: Compromise) -> Table:
    few = len(result.scenarios) > MOST_SIDE_BY_SIDE
    rows = []
    for i, width in found.widths.items():
        outcome, score = result.scenarios[i], found.scores[i]
        assert outcome.summary is not None
        figures = map(number, (outcome.summary.se, score.se, width))
        heading = outcome.cell.label if few else _headings(result)[i]
        rows.append([heading, money(score.cost), *figures, percent(found.efficiencies[i], 1)])
    titles = ("Cost", "Own plan's SE", "SE", "95% width", "Efficiency")
    goal = "a worst" if found is result.robust else "an expected"
    notes = ["Efficiency: its precision, 1/SE², over that of the scenario's own plan."]
    if found.expected_efficiency is not None:
        best = ", which is also the best found" * _same(result)
        notes.append(f"Expected efficiency: {percent(found.expected_efficiency, 1)}{best}.")
    if math.isfinite(found.bound):
        bound = percent(math.ceil(found.bound * 1e4 - 1e-6) / 1e4, 2)
        proof = f"no plan that fits has {goal} efficiency above {bound}."
        notes.append(("Optimal: " if found.status == "optimal" else "Bound: ") + proof)
    else:
        notes.append("It is the best that was found, without a proof.")
    title = f"The {name} plan in {'its worst scenarios' if few else 'each scenario'}"
    return Table(
        title, [Column("Scenario", False), *map(Column, titles)], rows, note=" ".join(notes)
    )


def _sweep(result: ComparisonData) -> Iterator[Block]:
    # A grid of two keys or more is better shown by its map.
    if len(result.scenarios) <= MOST_ROWS and len(result.grid.axes) < 2:
        yield _scenarios(result)
    named = any(len(base.all_families) > 1 for base in result.grid.bases)
    errors: dict[str, list[float]] = {}
    for outcome in result.scenarios:
        plan = outcome.summary
        words = mix_words(outcome.mix, named=named)
        errors.setdefault(words, []).append(plan.se if plan else math.nan)
    rows = [
        [words, f"{len(ses):,}", *map(number, np.quantile(ses, [0, 0.5, 1]).tolist())]
        for words, ses in sorted(errors.items(), key=lambda item: -len(item[1]))[:MOST_ROWS]
    ]
    columns = [Column("Mix", False), *map(Column, ("Scenarios", "Least SE", "Median", "Most"))]
    note = (
        f"--output FILE.csv has a row for each of the {count(len(result.scenarios), 'scenario')}."
    )
    yield Table("Which mix wins", columns, rows, note=note)
    if shared := portfolios(result)[sum(bool(o.summary) for o in result.scenarios) :]:
        yield _allocations(shared, "What to fund")
