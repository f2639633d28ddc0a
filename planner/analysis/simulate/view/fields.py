"""A simulation as JSON, and as the rows of a table."""

from typing import Any

from planner.analysis.planning.portfolio import Claim
from planner.analysis.planning.words import selected
from planner.analysis.simulate.result import Simulated, SimulatedQuestion, SimulationData
from planner.analysis.simulate.scoring import Mean

_UNDEFINED = dict.fromkeys(["predicted_se", "predicted_width", "predicted_power"])


def payload(simulation: SimulationData) -> dict[str, Any]:
    plans = {name: _plan_fields(each) for name, each in simulation.plans.items()}
    return {
        "name": simulation.plan.scenario.name,
        "seed": simulation.seed,
        "effect": simulation.effect,
        "truth": vars(simulation.truth),
        **plans.pop("plan"),
        "plans": plans,
        "bias_table": [row._asdict() for row in simulation.bias_table],
        "too_large": list(simulation.too_large),
        "interrupted": simulation.interrupted,
    }


def rows(simulation: SimulationData) -> list[dict[str, Any]]:
    """Return a row for each plan, question and method; or the table of missed biases, if any."""
    if simulation.bias_table:
        return [row._asdict() for row in simulation.bias_table]
    return [
        {"plan": plan, "question": name, "method": method, "reps": each.reps, **vars(figures)}
        for plan, each in simulation.plans.items()
        for name, question in each.questions.items()
        for method, figures in question.methods.items()
    ]


def _plan_fields(simulated: Simulated) -> dict[str, Any]:
    portfolio = simulated.portfolio
    fields = {"reps": simulated.reps, "cost": portfolio.cost, "selected": selected(portfolio)}
    fields |= _answer_fields(simulated.only) if simulated.only else _UNDEFINED | {"methods": {}}
    fields |= _value_fields(portfolio.value, simulated.gain)
    if isinstance(portfolio, Claim):
        fields["claimed_se"] = portfolio.claimed_se
    if portfolio.scenario.questions:
        fields["questions"] = {
            name: {
                "effect": question.effect,
                "threshold": question.threshold,
                **_answer_fields(question),
                **_value_fields(question.predicted.value, question.gain),
            }
            for name, question in simulated.questions.items()
        }
    return fields


def _answer_fields(question: SimulatedQuestion) -> dict[str, Any]:
    return {
        "predicted_se": question.predicted.se,
        "predicted_width": question.predicted.width,
        "predicted_power": question.predicted.power,
        "methods": {name: vars(figures) for name, figures in question.methods.items()},
    }


def _value_fields(predicted: float | None, gain: Mean | None) -> dict[str, Any]:
    return {
        "predicted_value": predicted,
        "value": gain.value if gain else None,
        "value_mc_se": gain.mc_se if gain else None,
    }
