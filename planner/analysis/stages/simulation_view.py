"""A simulation of a plan in two stages as report blocks, JSON and rows."""

from typing import Any

from planner.analysis.planning.words import within, worth
from planner.analysis.simulate.scoring import Mean
from planner.analysis.stages import view
from planner.analysis.stages.result import StagedAnswers, StagedSimulationData
from planner.report.document import Block, Column, Report, Table, Text
from planner.report.numbers import count, percent

_FIRST_QUESTIONS = 10


def report(data: StagedSimulationData) -> Report:
    plan, staged = data.plan, view.report(data.plan)
    blocks: list[Block] = [Text(_finding(data), "lead")]
    if data.interrupted:
        blocks.append(Text("Interrupted: these figures are from the runs that ended.", "warning"))
    if not data.as_assumed:
        blocks.append(Text("The results were drawn under other assumptions than the plan's."))
    names = list(data.questions)
    blocks += [_beside_stated(data), _intervals(data, names[:_FIRST_QUESTIONS])]
    blocks += [Text(note, "note") for note in plan.scenario.notes[:2]]
    more = [_intervals(data, names[_FIRST_QUESTIONS:])] if len(names) > _FIRST_QUESTIONS else []
    details = [*more, Text("The plan", "heading"), *staged.blocks]
    return Report(plan.scenario.name, blocks, staged.assumptions, details)


def payload(data: StagedSimulationData) -> dict[str, Any]:
    questions = {name: _question_fields(each) for name, each in data.questions.items()}
    measured = _fields(expected_cost=data.cost, expected_net_value=data.net_value)
    fields = {
        "name": data.plan.scenario.name,
        "reps": data.reps,
        "seed": data.seed,
        "effect": data.effect,
        "interrupted": data.interrupted,
        **_fields(cost=data.cost, value=data.value, net_value=data.net_value),
        "stages": measured | {"probabilities": data.shares},
        "questions": questions if data.plan.scenario.questions else {},
        "plan": view.payload(data.plan),
    }
    if len(questions) == 1:
        fields |= next(iter(questions.values()))
    return fields


def rows(data: StagedSimulationData) -> list[dict[str, Any]]:
    """Return a row for each question."""
    shared = _fields(cost=data.cost, value=data.value, net_value=data.net_value)
    return [
        {"question": name, "reps": data.reps} | _question_fields(each) | shared
        for name, each in data.questions.items()
    ]


def _finding(data: StagedSimulationData) -> str:
    stated = data.plan.expected
    words = f"In {count(data.reps, 'run')} the plan cost {worth(data.cost.value)} on average"
    if data.net_value and stated.net_value is not None:
        words += f", and its net value was {worth(data.net_value.value)}"
    answered = [each for each in data.questions.values() if each.answered]
    if not answered:
        return f"{words}. It buys too little for an interval."
    least = "at least " if len(answered) > 1 else ""
    coverage = percent(min(each.coverage.value for each in answered), 1)
    return f"{words}. The final 95% interval held the truth in {least}{coverage} of runs."


def _beside_stated(data: StagedSimulationData) -> Table:
    plan = data.plan
    cells = [["Cost", worth(plan.expected.cost), *_with_error(data.cost)]]
    if data.net_value and plan.expected.net_value is not None:
        cells.append(["Net value", worth(plan.expected.net_value), *_with_error(data.net_value)])
    branches = zip(plan.branches, data.shares, strict=True) if plan.is_staged else ()
    for number, (branch, share) in enumerate(branches, start=1):
        cells.append([f"Takes branch {number}", percent(branch.probability), percent(share), ""])
    columns = [Column("On average", False), Column("Stated"), Column("Simulated"), Column("Its SE")]
    return Table("", columns, cells)


def _with_error(mean: Mean) -> list[str]:
    return [worth(mean.value), worth(float(f"{mean.mc_se:.2g}"))]


def _intervals(data: StagedSimulationData, names: list[str]) -> Table:
    titles = ["Interval", "Coverage", "False positives", *["Power"] * (data.effect is not None)]
    cells = []
    for name in names:
        each = data.questions[name]
        shares = [each.coverage, each.false_positives, *filter(None, [each.power])]
        width = within(data.plan.scenario, each.median_width, name, cell=True)
        cells.append([name or "the effect", width, *(percent(share.value, 1) for share in shares)])
    note = (
        "A look at the first results can bend an interval. Unbent, it covers 95% and has 5% false "
        "positives, which are counted with the effect on its threshold."
    )
    return Table("", [Column("Question", False), *map(Column, titles)], cells, note=note)


def _question_fields(each: StagedAnswers) -> dict[str, Any]:
    shares = _fields(coverage=each.coverage, false_positives=each.false_positives, power=each.power)
    return {
        "answered": each.answered,
        "rmse": each.rmse,
        "median_width": each.median_width,
    } | shares


def _fields(**means: Mean | None) -> dict[str, float]:
    """Return each mean under its name, with its Monte Carlo SE beside it."""
    fields: dict[str, float] = {}
    for name, mean in means.items():
        if mean is not None:
            fields |= {name: mean.value, f"{name}_mc_se": mean.mc_se}
    return fields
