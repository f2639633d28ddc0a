"""A plan in two stages as report blocks, JSON and rows."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from estimators.distributions import NOMINAL_SES
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.portfolio import Funded, Portfolio
from planner.analysis.planning.words import amount, entries, figures, mix, size, within, worth
from planner.analysis.stages.result import Branch, Expectation, StagedData
from planner.report.document import Block, Column, Facts, Figure, Report, Table, Text
from planner.report.drawing import COLOURS, GREY, tick
from planner.report.numbers import count, money, number, percent
from scenarios.readers.plans import PLAN_FORMAT

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEXT = "Keep this plan (--output FILE.json), to give to --after with the first results."
_NAMED_NOW, _NAMED_LATER = 8, 3


def report(plan: StagedData) -> Report:
    blocks: list[Block] = [Text(_advice(plan), "lead")]
    if plan.stopped:
        reason = "was interrupted" if plan.stopped == "interrupted" else "reached its time limit"
        blocks.append(Text(f"The search {reason}. This is the best plan so far.", "warning"))
    if plan.is_staged:
        height = 1.3 + 0.45 * len(plan.branches)
        blocks.append(Figure("What each branch costs in all", partial(_draw, plan), height))
    blocks.append(Facts("", list(_steps(plan))))
    blocks.append(Facts("", list(_facts(plan))))
    blocks += [Text(note, "note") for note in plan.scenario.notes[:2]]
    details: list[Block] = [_purchases(plan)] if rows(plan) else []
    details += [Text(note, "note") for note in (*plan.scenario.notes[2:], *plan.revisions)]
    return Report(plan.scenario.name, blocks, assumptions(plan), details)


def payload(plan: StagedData) -> dict[str, Any]:
    single = figures(plan.single_stage) | _expected(plan.single_expected)
    uses: dict[str, float] = {}
    for study, line in zip(plan.studies, plan.funded, strict=True):
        for resource, each in study.uses.items():
            uses[resource] = uses.get(resource, 0.0) + each * line.copies
    return {
        "format": PLAN_FORMAT,
        "name": plan.scenario.name,
        "status": plan.status,
        "objective": plan.settings.objective,
        "budget": plan.budget,
        **figures(plan),
        "seconds": plan.seconds,
        "stopped": plan.stopped,
        "bias_sd": plan.bias_sds,
        "bias_correlation": plan.bias_correlation,
        "target": plan.target and vars(plan.target),
        "notes": [*plan.scenario.notes, *plan.revisions],
        "stages": {
            **_expected(plan.expected),
            "single_stage": single | {"gap": plan.single_gap},
            "gain": plan.gain,
            "gain_mc_se": plan.gain_mc_se,
            "months": plan.months,
            "uses": uses,
            "branches": [_branch_fields(branch) for branch in plan.branches],
            "rules": _rule_fields(plan),
            "first_parts": plan.first_parts,
            "listed": plan.listed,
            "seed": plan.seed,
        },
    }


def rows(plan: StagedData) -> list[dict[str, Any]]:
    """Return a row for each study and set-up of the first stage, and then of each branch."""
    setups = {setup.name: setup.cost for setup in plan.scenario.setups}
    parts = [("now", 1.0, plan.funded, plan.setups)]
    parts += [(each.when, each.probability, each.funded, each.setups) for each in plan.branches]
    found = []
    for when, probability, funded, paid in parts:
        lines = [(line.name, line.kind, line.copies, line.units, line.cost) for line in funded]
        lines += [(name, "setup", 1, None, setups[name]) for name in paid]
        for line in lines:
            row = dict(zip(("name", "kind", "count", "units", "cost"), line, strict=True))
            found.append({"when": when, "probability": probability} | row)
    return found


def _advice(plan: StagedData) -> str:
    scenario = plan.scenario
    funding = f"{mix(plan)} for {amount(scenario, plan.cost)}" if plan.selected else "nothing"
    if not plan.is_staged:
        return f"Staging gains nothing here, so buy in one go. Fund {funding}."
    return f"Fund {funding} now, and look before you buy more. {_gain(plan)}"


def _gain(plan: StagedData) -> str:
    staged, single = plan.expected, plan.single_expected
    error = worth(float(f"{plan.gain_mc_se:.1g}"))
    if staged.net_value is not None:
        return (
            f"The expected net value is {worth(staged.net_value)}, which is {worth(plan.gain)} "
            f"(±{error}) more than that of the best plan in one stage."
        )
    if staged.variance is not None and single.variance is not None:
        return (
            f"The variance is on average {percent(plan.gain / single.variance)} "
            f"(±{percent(plan.gain_mc_se / single.variance)}) lower than in one stage."
        )
    return (
        f"Reaching the target costs {worth(staged.cost)} on average, which is {worth(plan.gain)} "
        f"(±{error}), or {percent(plan.gain / single.cost)}, less than in one stage."
    )


def _steps(plan: StagedData) -> Iterator[tuple[str, str]]:
    if plan.selected:
        yield "Now", f"Buy {_bought(plan, plan.funded, plan.setups, _NAMED_NOW)}."
    for index, branch in enumerate(plan.branches if plan.is_staged else (), start=1):
        action = "stop"
        if branch.funded:
            bought = _bought(branch.whole, branch.funded, branch.setups, _NAMED_LATER)
            action = f"buy {bought}, for {money(branch.cost)}"
        when = branch.when[0].upper() + branch.when[1:]
        yield f"Then {index}", f"{when}, as in {percent(branch.probability)} of cases, {action}."


def _bought(whole: Portfolio, funded: list[Funded], setups: list[str], most: int) -> str:
    """Name the dearest studies of one part of a plan, with their sizes."""
    studies = {study.name: study for study in whole.studies}
    names = []
    for line in sorted(funded, key=lambda line: -line.cost):
        name = line.name if line.copies == 1 else f"{line.copies:,} × {line.name}"
        if studies[line.name].is_sized:
            name += f" ({size(studies[line.name], line)})"
        names.append(name)
    names += setups
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most:,} more"]
    return "; ".join(names)


def _facts(plan: StagedData) -> Iterator[tuple[str, str]]:
    if plan.is_staged:
        dearest = plan.cost + max(branch.cost for branch in plan.branches)
        spend = f"{worth(plan.expected.cost)} on average, and at most {money(dearest)}"
        yield "Staged", f"Costs {spend}{_outcome(plan, plan.expected)}."
        single = f"Costs {money(plan.single_stage.cost)}{_outcome(plan, plan.single_expected)}."
        yield "At once", single
    else:
        yield "Gives", f"It costs {money(plan.cost)}{_outcome(plan, plan.expected)}."
    if last := max(branch.months for branch in plan.branches):
        look = f"The first results are due in month {plan.months:g}. " if plan.is_staged else ""
        yield "Takes", f"{look}All ends by month {last:g}."
    yield "Proof", _proof(plan)
    if plan.is_staged:
        yield "Next", _NEXT


def _outcome(plan: StagedData, expected: Expectation) -> str:
    if expected.net_value is not None:
        return f", for a net value of {worth(expected.net_value)}"
    if expected.reaches is not None:
        return f", and reaches the target in {percent(expected.reaches)} of cases"
    width = NOMINAL_SES * math.sqrt(expected.variance or 0.0)
    question = plan.prospect.question if len(plan.prospects) == 1 else ""
    return f", for a typical interval of {within(plan.scenario, width, question)}"


def _proof(plan: StagedData) -> str:
    kept = "the budget and the rules" if math.isfinite(plan.budget) else "the rules"
    sentences = [f"Every branch keeps {kept}."] if plan.is_staged else []
    if plan.single_gap is None:
        sentences.append("The plan in one stage is the best found over the spread's range.")
    elif plan.single_gap <= plan.settings.gap:
        sentences.append("The plan in one stage is proven best.")
    else:
        sentences.append(f"The plan in one stage is within {percent(plan.single_gap)} of the best.")
    if not plan.first_parts:
        if not plan.stopped:
            sentences.append("No first result could change what to buy next.")
        return " ".join(sentences)
    tried = f"all {plan.first_parts:,}" if plan.listed else f"{plan.first_parts:,}"
    sentences.append(f"Staging is searched, not proven: {tried} first parts were tried.")
    if plan.is_staged:
        sentences.append(f"Averages are from {count(plan.draws, 'fresh draw')}; ± is their SE.")
    return " ".join(sentences)


def _purchases(plan: StagedData) -> Table:
    columns = [Column("When", False), Column("Buy", False), Column("Count"), Column("Units")]
    labels = {branch.when: f"then {n}" for n, branch in enumerate(plan.branches, start=1)}
    cells = [
        [
            labels.get(row["when"], row["when"]),
            row["name"],
            f"{row['count']:,}",
            number(row["units"], 1) if row["units"] else "",
            money(row["cost"]),
        ]
        for row in rows(plan)
    ]
    return Table("Every purchase", [*columns, Column("Cost")], cells)


def _draw(plan: StagedData, axes: "Axes") -> None:
    places = range(len(plan.branches))
    second = [branch.cost for branch in plan.branches]
    axes.barh(places, plan.cost, color=COLOURS[0], label="now")
    axes.barh(places, second, left=plan.cost, color=COLOURS[1], label="then")
    axes.axvline(plan.single_stage.cost, color=GREY, linestyle="--", label="all at once")
    labels = [
        f"{'Then' if branch.funded else 'Stop'} {n}: {percent(branch.probability)}"
        for n, branch in enumerate(plan.branches, start=1)
    ]
    axes.set_yticks(places, labels)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(tick)
    axes.set_xlabel(plan.scenario.currency or "Cost")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1.0), ncols=3)


def _expected(expected: Expectation) -> dict[str, float]:
    fields = {
        "expected_cost": expected.cost,
        "expected_net_value": expected.net_value,
        "expected_variance": expected.variance,
        "reaches_target": expected.reaches,
    }
    return {key: value for key, value in fields.items() if value is not None}


def _branch_fields(branch: Branch) -> dict[str, Any]:
    return {
        "when": branch.when,
        "probability": branch.probability,
        "selected": entries(branch.funded),
        "setups": branch.setups,
        "cost": branch.cost,
        "months": branch.months,
    }


def _rule_fields(plan: StagedData) -> list[dict[str, Any]]:
    """Return the decision list. The first entry whose conditions all hold names the branch."""
    boxes = [*(clause.box for clause in plan.rules.clauses), {}]
    return [
        {
            "branch": branch,
            "conditions": [
                plan.signals[signal]._asdict() | {"from": low, "below": high}
                for signal, (low, high) in box.items()
            ],
        }
        for box, branch in zip(boxes, plan.rules.options, strict=True)
    ]
