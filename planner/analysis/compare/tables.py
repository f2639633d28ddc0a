"""The tables of a comparison. A few scenarios stand side by side; a large sweep is summed up."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from planner.analysis.compare.result import MOST_SIDE_BY_SIDE, ComparisonData, Compromise, Score
from planner.analysis.planning.refusals import listed
from planner.analysis.planning.words import worth
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.view import mix_words, size
from planner.report.document import Block, Column, Table, Text
from planner.report.numbers import count, money, number, percent

# The most rows of a table on the first screen, and among the details.
FIRST_ROWS, MOST_ROWS = 10, 50
# With more scenarios than this, the first screen lists only what the robust plan funds.
_FIRST_SIDE_BY_SIDE = 4
# Longer names would make the columns too wide, so those scenarios go by number.
_LONGEST_HEADING_WORD = 14


def first_tables(result: ComparisonData) -> Iterator[Block]:
    """Yield what to fund, and how that does in each of several scenarios."""
    shared = _shared_plans(result)
    if _is_side_by_side(result):
        yield _allocations("What each plan funds", [*_own_plans(result), *shared], FIRST_ROWS)
    elif shared:
        yield _allocations("What to fund", shared, FIRST_ROWS)
    if len(result.scenarios) == 1:
        return
    if result.robust:
        yield _outcomes(result, "robust", result.robust)
    elif len(result.scenarios) > MOST_SIDE_BY_SIDE:
        yield _winners(result)
    else:
        yield _scenarios(result)


def detailed_tables(result: ComparisonData) -> Iterator[Block]:
    several, few = len(result.scenarios) > 1, len(result.scenarios) <= MOST_SIDE_BY_SIDE
    # A grid of two keys or more is better shown by its map.
    listable = len(result.scenarios) <= MOST_ROWS and len(result.grid.axes) < 2
    if result.robust and not few:
        yield _winners(result)
    if (few and several and result.robust) or (listable and not few):
        yield _scenarios(result)
    plans = [*(_own_plans(result) if few else []), *_shared_plans(result)]
    funded = _allocations("Every study that is funded", plans, MOST_ROWS)
    if funded.rows and not (_is_side_by_side(result) and len(funded.rows) <= FIRST_ROWS):
        yield funded
    if not several:
        return
    always = listed([f"'{purchase.name}'" for purchase in result.always_funded])
    every = "every scenario's own plan"
    yield Text(f"Funded by {every}: {always}." if always else f"No study is in {every}.")
    if result.side_by_side:
        yield from _cross(result)
    if found := result.compromises.get("best expected"):
        yield _outcomes(result, "best expected", found)
    for name, found in result.compromises.items():
        yield Text(_proof(result, name, found), "note")


def _is_side_by_side(result: ComparisonData) -> bool:
    return 1 < len(result.scenarios) <= _FIRST_SIDE_BY_SIDE and not _numbered(result)


def _own_plans(result: ComparisonData) -> list[tuple[str, Summary]]:
    own = zip(_headings(result), result.scenarios, strict=True)
    return [(name, each.summary) for name, each in own if each.summary]


def _shared_plans(result: ComparisonData) -> list[tuple[str, Summary]]:
    return [(name.capitalize(), found.summary) for name, found in result.compromises.items()]


def _numbered(result: ComparisonData) -> bool:
    words = (word for outcome in result.scenarios for word in outcome.cell.label.split())
    return len(result.scenarios) > 1 and max(map(len, words)) > _LONGEST_HEADING_WORD


def _headings(result: ComparisonData) -> list[str]:
    names = [outcome.cell.label for outcome in result.scenarios]
    return [f"#{i + 1}" for i in range(len(names))] if _numbered(result) else names


def _names_families(result: ComparisonData) -> bool:
    return any(len(base.all_families) > 1 for base in result.grid.bases)


def _scenarios(result: ComparisonData) -> Table:
    gauge = result.gauge
    numbered = _numbered(result) and len(result.scenarios) <= MOST_SIDE_BY_SIDE
    titles = ["Cost", gauge.title]
    if result.scenarios[0].cell.weight is not None:
        titles.insert(0, "Weight")
    if gauge.has_se:
        titles = list(dict.fromkeys([*titles, "SE", "95% width"]))
    rows = []
    for index, each in enumerate(result.scenarios):
        cells = defaultdict(str, Weight=percent(each.cell.weight))
        if plan := each.summary:
            cells["Cost"] = money(plan.cost)
            cells["SE"] = number(plan.se)
            cells["95% width"] = number(plan.width)
            cells[gauge.title] = gauge.cell(gauge.read(plan))
        name = f"#{index + 1} {each.cell.label}" if numbered else each.cell.label
        mix = mix_words(each.mix, named=_names_families(result))
        rows.append([name, *(cells[title] for title in titles), mix])
    columns = [Column("Scenario", False), *map(Column, titles), Column("Mix", False)]
    currencies = {base.currency for base in result.grid.bases}
    note = f"Money is in {unit}." if len(currencies) == 1 and (unit := currencies.pop()) else ""
    return Table("Each scenario's own plan", columns, rows, note=note)


def _allocations(title: str, plans: Sequence[tuple[str, Summary]], most: int) -> Table:
    bought = []
    for _, plan in plans:
        sizes = {f"{p.name} (units)" if p.units else p.name: size(p) for p in plan.selected}
        bought.append(sizes | {f"{name} (set-up)": 1 for name in plan.setups})
    amounts = {name: [own.get(name, 0) for own in bought] for name in sorted(set().union(*bought))}
    names = list(amounts)
    if len(names) > most:
        # Where not all can be shown, those that change are the ones to keep.
        names.sort(key=lambda name: len(set(amounts[name])) == 1)
    rows = [[name, *(f"{n:,}" for n in amounts[name])] for name in names[:most]]
    marked = {
        (i, j + 1)
        for i, name in enumerate(names[:most])
        for j, amount in enumerate(amounts[name])
        if amount != amounts[name][0]
    }
    notes = ["* Differs from the first plan."] if marked else []
    if more := len(names[most:]):
        where = "--details" if most < MOST_ROWS else "--output FILE.csv"
        notes.append(f"{more:,} more are in {where}.")
    columns = [Column("Study", False), *(Column(name) for name, _ in plans)]
    return Table(title, columns, rows, note=" ".join(notes), marked=marked)


def _outcomes(result: ComparisonData, name: str, found: Compromise) -> Table:
    """Set a plan for all scenarios beside each scenario's own."""
    gauge = result.gauge
    rows = []
    for index, plan in found.shown.items():
        each = result.scenarios[index]
        shortfall = percent(found.efficiencies[index], 1)
        if gauge.in_money:
            shortfall = worth(max(found.regrets[index], 0.0))
        figures = (gauge.cell(gauge.read(one)) for one in (plan, each.summary))
        rows.append([each.cell.label, money(plan.cost), *figures, shortfall])
    last, meaning = "Precision kept", "Precision is 1/SE², beside that of the scenario's own plan."
    if gauge.in_money:
        last, meaning = "Regret", "Regret: what the scenario's own plan would add to that."
    columns = [Column("Scenario", False), *map(Column, ("Cost", gauge.title, "Own plan", last))]
    where = "its worst scenarios" if len(result.scenarios) > MOST_SIDE_BY_SIDE else "each scenario"
    note = f"{gauge.legend} {meaning}".strip()
    return Table(f"The {name} plan in {where}", columns, rows, note=note)


def _proof(result: ComparisonData, name: str, found: Compromise) -> str:
    goal = "a worst" if found is result.robust else "an expected"
    if not math.isfinite(found.bound):
        words = f"The {name} plan is the best that was found, without a proof."
    else:
        # Rounded outward, since the sentence is a guarantee.
        limit = f"efficiency above {percent(math.ceil(found.bound * 1e4 - 1e-6) / 1e4, 2)}"
        if result.gauge.in_money:
            limit = f"regret below {worth(max(math.floor(found.bound), 0))}"
        verdict = "is optimal:" if found.status == "optimal" else "is not proven best, but"
        words = f"The {name} plan {verdict} no plan that fits has {goal} {limit}."
    if found.expected_efficiency is not None:
        words += f" Its expected efficiency is {percent(found.expected_efficiency, 1)}."
    if found.expected_regret is not None:
        words += f" Its expected regret is {worth(max(found.expected_regret, 0.0))}."
    if result.expected and "best expected" not in result.compromises:
        words += " No plan was found that does better on average."
    if found.given_up is not None:
        words += (
            f" Another reaches an efficiency of {percent(found.given_up)}, but has too little from "
            "which to learn the spread of the bias. This one's real intervals are narrower."
        )
    return words


def _winners(result: ComparisonData) -> Table:
    gauge = result.gauge
    figures = defaultdict(list)
    for each in result.scenarios:
        figures[mix_words(each.mix, named=_names_families(result))].append(gauge.read(each.summary))
    rows = []
    for words, own in sorted(figures.items(), key=lambda item: -len(item[1]))[:FIRST_ROWS]:
        spread = np.quantile(own, [0, 0.5, 1], method="nearest").tolist()
        rows.append([words, f"{len(own):,}", *map(gauge.cell, spread)])
    titles = ("Scenarios", f"Least {gauge.noun}", "Median", "Most")
    total = count(len(result.scenarios), "scenario")
    note = f"--output FILE.csv has a row for each of the {total}."
    return Table("Which mix wins", [Column("Mix", False), *map(Column, titles)], rows, note=note)


def _cross(result: ComparisonData) -> Iterator[Block]:
    gauge, headings = result.gauge, _headings(result)
    own = zip(headings, result.side_by_side, result.scenarios, strict=True)
    plans: list[tuple[str, Sequence[Score]]] = [(n, row) for n, row, each in own if each.summary]
    plans += [(name.capitalize(), found.scores) for name, found in result.compromises.items()]
    columns = [Column("Plan", False), *map(Column, headings)]
    cells = {(i, j + 1): score for i, (_, row) in enumerate(plans) for j, score in enumerate(row)}

    def figure(score: Score) -> str:
        if gauge.in_money:
            return gauge.cell(math.nan if score.net_value is None else score.net_value)
        return number(score.se)

    unfit = {place for place, score in cells.items() if not score.feasible and score.cost >= 0}
    rows = [[name, *map(figure, row)] for name, row in plans]
    note = "* Over the budget there, or against a rule." if unfit else ""
    measure = "Net value" if gauge.in_money else "SE" if gauge.has_se else "Average SE"
    title = f"{measure} of each plan (rows) in each scenario (columns)"
    yield Table(title, columns, rows, note=note, marked=unfit)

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
