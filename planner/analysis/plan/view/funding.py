"""What a plan funds, as tables: for the first screen, by question, and in full."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from planner.analysis.plan.result import Breakdown, Checks, Contribution, PlanData, Schedule
from planner.analysis.planning.funded import Funded
from planner.analysis.planning.words import size, within, worth
from planner.report.document import Block, Chart, Column, Span, Table
from planner.report.numbers import count, money, number, percent
from planner.solvers.model.scenario_rules import plain

# The most rows of a table on the first screen, and in the details.
FIRST_ROWS, MOST_ROWS = 9, 50
_MOST_GROUPS = 20
_MOST_NAMED = 3
_SETUP = "set-up"
_KINDS = {"experiment": "experiment", "observational": "observational", "calibration": "control"}


def shopping_list(plan: PlanData) -> Iterator[Block]:
    """Yield the funded studies and set-ups, the dearest first, in a few rows."""
    if not plan.selected:
        return
    lines = sorted(zip(plan.studies, plan.funded, strict=True), key=lambda pair: -pair[1].cost)
    setups = plan.setup_costs
    if len(setups) > 1 and len(lines) + len(setups) > FIRST_ROWS:
        setups = {count(len(setups), "set-up"): sum(setups.values())}
    room = FIRST_ROWS - len(setups)
    shown = lines if len(lines) <= room else lines[: room - 1]
    factor = plan.scenario.unit_of()[0]
    rows = [
        [line.name, size(study, line), _se(line, factor), money(line.cost)] for study, line in shown
    ]
    if rest := lines[len(shown) :]:
        cost = sum(line.cost for _, line in rest)
        rows.append([f"{len(rest):,} more studies", "", "", money(cost)])
    rows += [[name, "", "", money(cost)] for name, cost in setups.items()]
    se = "SE" if factor == 1 else "SE, points"
    columns = [Column("Fund", False), Column("How many", False), Column(se), Column("Cost")]
    table = Table("", columns, rows)
    # An SE that the user typed is no news.
    yield table if any(study.measure for study in plan.studies) else _without(table, se)


def _without(table: Table, *titles: str) -> Table:
    kept = [i for i, column in enumerate(table.columns) if column.title not in titles]
    return replace(
        table,
        columns=[table.columns[i] for i in kept],
        rows=[[row[i] for i in kept] for row in table.rows],
        total=table.total and [table.total[i] for i in kept],
    )


def _se(line: Funded, factor: float = 1.0) -> str:
    ses = line.se.values() if isinstance(line.se, dict) else [line.se]
    return "; ".join(number(factor * se) for se in ses)


def by_question(plan: PlanData, checks: Checks, *, whole: bool, now: bool = True) -> Table:
    """Return a row for each question: what it gets, its interval `now` and then, and its value."""
    scenario = plan.scenario
    own: dict[str, list[Funded]] = defaultdict(list)
    shared: list[Funded] = []
    for line in plan.funded:
        (own[line.questions[0]] if len(line.questions) == 1 else shared).append(line)
    prospects = list(plan.prospects.values())
    if len(prospects) >= FIRST_ROWS:
        prospects.sort(key=lambda prospect: -sum(line.cost for line in own[prospect.question]))
    prospects.sort(key=lambda prospect: -(prospect.value or 0.0))
    margins = plan.has_margins
    effect = (plan.target.effect if plan.target else None) or 0.0
    most = len(prospects) if whole or len(prospects) < FIRST_ROWS else FIRST_ROWS - 2
    rows = []
    for prospect in prospects[:most]:
        name = prospect.question
        bought = _named(plan, own[name], whole) or "what all share"
        if name in checks.unanswered:
            bought = f"nothing: {checks.unanswered[name]}"
        widths = (prospect.width_before, prospect.width_after)
        row = [name, bought, _cost(own[name])]
        row += [within(scenario, width, name, cell=True) for width in widths]
        if prospect.value is not None:
            row.append(worth(prospect.value))
        if margins:
            row.append(percent(prospect.power(effect), 0) if prospect.threshold != effect else "")
        rows.append(row)
    columns = [
        Column("Question", False),
        Column("Fund", False),
        *map(Column, ("Cost", "Now", "Then")),
    ]
    if plan.value is not None:
        columns.append(Column("Worth"))
    if margins:
        columns.append(Column("Power"))
    if rest := prospects[most:]:
        lines = [line for prospect in rest for line in own[prospect.question]]
        rows.append([f"{len(rest):,} more", count(len(lines), "study", "studies"), _cost(lines)])
        if plan.value is not None:
            rows[-1] += ["", "", worth(sum(prospect.value or 0.0 for prospect in rest))]
    if shared or plan.setups:
        cost = sum(line.cost for line in shared) + sum(plan.setup_costs.values())
        rows.append(["Shared", _named(plan, shared, whole, plan.setups), money(cost)])
    rows = [row + [""] * (len(columns) - len(row)) for row in rows]
    knows_now = now and any(math.isfinite(prospect.width_before) for prospect in prospects)
    note = ("Now, Then" if knows_now else "Then") + _legend(plan, margins, effect)
    table = Table("By question" if whole else "", columns, rows, note=note)
    return table if knows_now else _without(table, "Now")


def _named(
    plan: PlanData, lines: list[Funded], whole: bool, setups: list[str] | None = None
) -> str:
    sized = {study.name: study for study in plan.studies if study.is_sized}
    names = []
    for line in sorted(lines, key=lambda line: -line.cost):
        if study := sized.get(line.name):
            names.append(f"{line.name} ({size(study, line, events=False)})")
        else:
            names.append(line.name if line.copies == 1 else f"{line.copies:,} × {line.name}")
    names += setups or []
    if not whole and len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1:,} more"]
    return "; ".join(names)


def _cost(lines: list[Funded]) -> str:
    return money(sum(line.cost for line in lines)) if lines else ""


def _legend(plan: PlanData, margins: bool, effect: float) -> str:
    words = ": the 95% range"
    words += ", with your belief." if any(p.belief for p in plan.prospects.values()) else "."
    if margins:
        truth = "at the stated effect" if effect else "if there is no effect"
        words += f" Power: to clear the threshold, {truth}."
    return words


def subtotals(plan: PlanData, parts: Breakdown) -> Iterator[Block]:
    """Yield the sums by kind and by family, where they say more than the list of studies."""
    if 1 < len(parts.kinds) < len(parts.items):
        yield _spending(plan, "Kind", parts.kinds)
    if len(parts.families) > 1:
        note = "A family's cost includes the set-ups that serve it alone." if plan.setups else ""
        yield _spending(plan, "Family", parts.families[:_MOST_GROUPS], note)


def every_study(plan: PlanData, parts: Breakdown) -> Table:
    """Return every funded study and set-up, with what each gives, to fit a terminal."""
    return _without(_studies(plan, parts, events=False), "Kind")


def purchases(plan: PlanData, parts: Breakdown) -> Table:
    """Return what is bought, in few enough columns for a phone."""
    table = _without(_studies(plan, parts, events=True), "Kind", "SE", "Share", "If dropped")
    return replace(table, rows=[row for row in table.rows if row[1]], note="")


def contributions(plan: PlanData, parts: Breakdown) -> Table:
    """Return what each study gives: the columns that `purchases` leaves out."""
    table = _without(_studies(plan, parts, events=False), "Cost", "How many")
    rows = [row for row in table.rows if row[1] != _SETUP]
    return replace(table, title="What each study gives", rows=rows, total=None)


def _studies(plan: PlanData, parts: Breakdown, *, events: bool) -> Table:
    items = parts.items
    lines = {
        line.name: (study, line) for study, line in zip(plan.studies, plan.funded, strict=True)
    }
    rows = []
    for item in items[:MOST_ROWS]:
        if item.name not in lines:
            rows.append([item.name, money(item.cost), _SETUP, _SETUP, "", "", ""])
            continue
        study, line = lines[item.name]
        figures = (_se(line), percent(item.share), f"-{percent(item.loss)}")
        rows.append(
            [
                item.name,
                money(item.cost),
                size(study, line, events=events),
                _KINDS[line.kind],
                *figures,
            ]
        )
    gain = "value" if plan.by_value else "precision"
    note = f"If dropped: the {gain} lost without the study."
    if rest := items[MOST_ROWS:]:
        spend, share = sum(item.cost for item in rest), sum(item.share for item in rest)
        rows.append([f"{len(rest):,} more", money(spend), "", "", "", percent(share), ""])
        note += " A saved table lists them all."
    if (earlier := 1 - sum(item.share for item in items)) > 5e-5 and parts.has_shares:
        source = "results so far" if plan.scenario.results else "the prior on the bias"
        rows.append([f"({source})", "", "", "", "", percent(earlier), ""])
    columns = [
        Column("Study", False),
        Column("Cost"),
        Column("How many", False),
        Column("Kind", False),
    ]
    columns += map(Column, ("SE", "Share", "If dropped"))
    total = ["Total", money(plan.cost), "", "", "", "100%", ""]
    if parts.has_shares:
        note = f"Share: of the precision. {note}"
    table = Table("What to fund", columns, rows, total, note)
    return table if parts.has_shares else _without(table, "Share")


def _spending(plan: PlanData, title: str, groups: list[Contribution], note: str = "") -> Table:
    columns = [Column(title, False), Column("Cost"), Column("Of the cost")]
    rows = [[g.name, money(g.cost), percent(g.cost / (plan.cost or 1))] for g in groups]
    if any(group.share for group in groups):
        columns.append(Column("Of the precision"))
        for row, group in zip(rows, groups, strict=True):
            row.append(percent(group.share) if group.share else "")
    return Table(f"By {title.lower()}", columns, rows, note=note)


def schedule(plan: PlanData, timing: Schedule | None) -> Iterator[Block]:
    if timing is None:
        return
    critical = set(timing.critical_path)
    ranked = sorted(timing.tasks, key=lambda task: (task.name not in critical, -task.end))
    shown = set(ranked[:MOST_ROWS])
    spans = [
        Span(name, start, end, f"{plain(start)} to {plain(end)}", strong=name in critical)
        for name, start, end in filter(shown.__contains__, timing.tasks)
    ]
    note = f"Critical path: {', then '.join(timing.critical_path)}. "
    note += f"It ends in month {plain(timing.months)}"
    if plan.scenario.deadline_months is not None:
        note += f" of {plain(plan.scenario.deadline_months)}"
    yield Chart("Schedule, in months", spans, note=f"{note}.")
