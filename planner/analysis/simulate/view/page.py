"""The first screen of a simulation: whether the plan delivers what it states."""

from collections.abc import Iterator, Mapping

from estimators.errors import option
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.own_plan import OwnPlan
from planner.analysis.planning.words import amount, joined, level, mix, shift, within, worth
from planner.analysis.simulate.result import (
    MAX_STUDIES,
    Simulated,
    SimulatedQuestion,
    SimulationData,
)
from planner.analysis.simulate.trial import DEFAULT
from planner.analysis.simulate.view.methods import PLANS, details
from planner.analysis.simulate.view.missed_bias import bias_tables
from planner.report.document import Block, Column, Facts, Report, Table, Text
from planner.report.numbers import count, number, percent
from scenarios.model import Scenario

# A plan falls short if a figure passes one of these limits by more than two Monte Carlo errors.
LEAST_COVERAGE, MOST_EXTRA_WIDTH, MOST_LOST_POWER, MOST_LOST_VALUE = 0.935, 0.05, 0.02, 0.05
# Learning the spreads usually adds under a tenth to the SE, which takes them as known.
MOST_EXTRA_ERROR = 0.1
FEWEST_TO_CONFIRM = 1_000
MAX_QUESTIONS_SHOWN = 12

_TRUTHS = {
    "bias_sd": "Spread of the biases",
    "mismatch_sd": "Spread of the bias that controls miss",
    "experiment_sd": "Spread among experiments",
    "bias_correlation": "Correlation of the biases",
}


def report(simulation: SimulationData) -> Report:
    own = simulation.plans["plan"]
    blocks = [*_verdict(simulation)]
    if own.only and DEFAULT in own.methods:
        blocks.append(_one_question(simulation))
    elif not own.only:
        blocks.append(_several_questions(simulation))
    blocks += [*_world(simulation), *bias_tables(simulation), *_notes(simulation)]
    title = f"{simulation.plan.scenario.name} (simulation)"
    return Report(title, blocks, assumptions(simulation.plan), list(details(simulation)))


def _verdict(simulation: SimulationData) -> Iterator[Block]:
    plan, own = simulation.plan, simulation.plans["plan"]
    faults = list(dict.fromkeys(_shortfalls(own)))
    runs = f"In {count(own.reps, 'simulated run')}"
    if faults:
        yield Text(f"{runs}, the plan fell short of what it states: {joined(faults)}.", "lead")
    elif own.reps < FEWEST_TO_CONFIRM:
        yield Text(f"{runs}, too few to confirm the plan, nothing contradicted it.", "lead")
    else:
        yield Text(f"{runs}, the plan delivered what it states.", "lead")
    lines = [f"It funds {mix(plan) or 'no new study'}, for {amount(plan.scenario, plan.cost)}."]
    if own.gain and plan.value is not None:
        gained = f"{worth(own.gain.value)} {plan.scenario.currency}".rstrip()
        lines.append(
            f"Acting on its results gained {gained} on average (±{worth(own.gain.mc_se)}), "
            f"against a stated {worth(plan.value)}."
        )
    yield Text(" ".join(lines))
    if simulation.interrupted:
        yield Text("Interrupted: these figures are from the runs that had finished.", "warning")
    if faults and not simulation.truth.as_assumed:
        remedy = "If this truth is plausible, allow for it in the scenario and plan again."
        yield Text(remedy, "warning")
    elif faults and plan.revisions:
        yield Text(
            "Go by the final interval more than by the estimate. The final analysis starts from "
            "the scenario again, so write into it what the results changed: "
            + " ".join(plan.revisions),
            "warning",
        )
    elif faults and plan.buys_observational:
        yield Text("More controls, or fewer families, make the forecast safer.", "warning")


def _shortfalls(simulated: Simulated) -> Iterator[str]:
    for question in simulated.questions.values():
        if not (found := question.methods.get(DEFAULT)):
            continue
        stated = question.predicted
        if found.coverage + 2 * found.coverage_mc_se < LEAST_COVERAGE:
            yield "the interval misses the truth too often"
        if (
            found.median_width - 2 * found.median_width_mc_se
            > (1 + MOST_EXTRA_WIDTH) * stated.width
        ):
            yield "the interval is wider"
        if found.rmse - 2 * found.rmse_mc_se > (1 + MOST_EXTRA_ERROR) * stated.se:
            yield "the error is larger"
        lost = stated.power - found.power - 2 * found.power_mc_se
        if question.effect != question.threshold and lost > MOST_LOST_POWER:
            yield "the power is lower"
    gain, value = simulated.gain, simulated.portfolio.value
    if gain and value and gain.value + 2 * gain.mc_se < (1 - MOST_LOST_VALUE) * value:
        yield "less money is gained"


def _one_question(simulation: SimulationData) -> Table:
    """Return the stated figures beside the simulated ones, and beside those of the rivals."""
    scenario = simulation.plan.scenario
    [(name, question)] = simulation.questions.items()
    truth, threshold = (level(scenario, x, name) for x in (question.effect, question.threshold))
    clears = f"lies {question.side} {threshold}" if question.side else f"excludes {threshold}"
    is_null = question.effect == question.threshold
    labels = ["95% interval", "It held the truth", "False positives" if is_null else "Power"]
    se, width, power, _ = question.predicted
    figures = {"Stated": _cells(scenario, name, width, 0.95, power, se)}
    for key, title in {**PLANS, "plan": "Simulated"}.items():
        each = simulation.plans.get(key)
        if key == "published" or not each or not (found := each.methods.get(DEFAULT)):
            continue
        if key == "plan" or each.portfolio.selected != simulation.plan.selected:
            measured = found.median_width, found.coverage, found.power, found.rmse
            figures[title] = _cells(scenario, name, *measured)
    rows = list(zip([*labels, "Typical error"], *figures.values(), strict=True))
    note = f"Power is the chance that the interval {clears} when the truth is {truth}."
    if is_null:
        note = f"A false positive is an interval that {clears} when that is the truth."
    if scenario.scale != "ratio" and (unit := scenario.unit_of(name or None)[1]):
        note += f" Intervals and errors are in {unit}."
    columns = [Column("", numeric=False), *map(Column, figures)]
    return Table("What you will get", columns, rows, note=note)


def _cells(
    scenario: Scenario, name: str, width: float, coverage: float, power: float, error: float
) -> list[str]:
    typical = shift(scenario, error, name).replace("a factor of ", "×÷").split()[0]
    return [
        within(scenario, width, name, cell=True),
        percent(coverage, 1),
        percent(power, 1),
        typical,
    ]


def _several_questions(simulation: SimulationData) -> Table:
    scenario = simulation.plan.scenario
    titles = ["Stated interval", "Simulated", "Held the truth"]
    if scenario.has_stakes:
        titles += ["Stated value", "Gained"]
    else:
        titles += ["If the truth is", "Stated power", "Simulated"]
    shown = list(simulation.questions.items())[:MAX_QUESTIONS_SHOWN]
    rows = [_question_row(scenario, name, question) for name, question in shown]
    note = ""
    if hidden := len(simulation.questions) - len(shown):
        note = f"{option('details', True)} shows the other {hidden:,}."
    columns = [Column("Question", numeric=False), *map(Column, titles)]
    return Table("What you will get", columns, rows, note=note)


def _question_row(scenario: Scenario, name: str, question: SimulatedQuestion) -> list[str]:
    row = [name, within(scenario, question.predicted.width, name, cell=True), "", ""]
    if found := question.methods.get(DEFAULT):
        row[2:] = within(scenario, found.median_width, name, cell=True), percent(found.coverage, 1)
    if question.gain:
        row += [worth(question.predicted.value or 0.0), worth(question.gain.value)]
    else:
        powers = (question.predicted.power, found.power) if found else (0.0, 0.0)
        row += [level(scenario, question.effect, name).split()[0], *(percent(x, 1) for x in powers)]
    return row


def _world(simulation: SimulationData) -> Iterator[Block]:
    truth = simulation.truth
    if truth.as_assumed:
        return
    items = []
    for key, label in _TRUTHS.items():
        if isinstance(given := getattr(truth, key), Mapping):
            items += [(f"{label}, {family}", number(value)) for family, value in given.items()]
        elif given is not None:
            items.append((label, number(given)))
    if truth.missed_bias:
        items.append(("Bias that controls miss", number(truth.missed_bias)))
    if truth.bias_shape != "normal":
        items.append(("Shape of the biases", truth.bias_shape))
    yield Facts("The simulated truth", [*items, ("All else", "as the scenario assumes")])


def _notes(simulation: SimulationData) -> Iterator[Block]:
    plan = simulation.plan
    if isinstance(plan.own, OwnPlan) and plan.own.broken:
        yield Text(f"Your plan breaks a rule: {joined(plan.own.broken)}.", "warning")
    for name in ("experiments_only", "against"):
        each = simulation.plans.get(name)
        if each and each.gain and each.portfolio.selected != plan.selected:
            cost = amount(plan.scenario, each.portfolio.cost)
            yield Text(f"{PLANS[name]} gained {worth(each.gain.value)}, at a cost of {cost}.")
    if completed := len(plan.scenario.results):
        kept = count(completed, "completed result")
        yield Text(f"Every run keeps the {kept}, and draws only what is still unknown.", "note")
    for name in simulation.too_large:
        yield Text(
            f"{PLANS[name]} has over {MAX_STUDIES:,} studies, and was not simulated.", "note"
        )
    yield from (Text(note, "note") for note in plan.scenario.notes)
