"""The least weighted variance of several questions as a cone program, for SCIP.

Each question's estimate is a weighted sum of its belief, the pooled studies of every question
that shares a family with it, and the controls. Its variance is a sum of weight²/information. The
model covers what `decisions.programme` makes, and shares no formula with the planner.
"""

from collections import defaultdict
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from pyscipopt import Model, quicksum

from scenarios import Scenario

# Variances near 1 suit SCIP's tolerances.
UNIT = 0.01


class ScipVariance(NamedTuple):
    variance: float | None
    gap: float
    seconds: float


def least_variance(
    scenario: Scenario, gap: float, time_limit: float, *, benchmarks: bool = True
) -> ScipVariance:
    """Solve the program. Without `benchmarks`, a question takes nothing from the others."""
    model = Model()
    model.hideOutput()
    model.setParams({"limits/gap": gap, "limits/time": time_limit})
    sums = _sums(model, scenario)
    families = {q: [f for f in scenario.families if (q, f) in sums] for q in scenario.questions}
    total = []
    for target in scenario.questions:
        linked = [q for q in families if set(families[q]) & set(families[target])]
        asked = {q: families[q] for q in (linked if benchmarks else [target])}
        parts = _variance(model, scenario, sums, target, asked)
        total.append(scenario.questions[target].weight * quicksum(parts))
    model.setObjective(quicksum(total))
    # Ipopt's default ordering, METIS, corrupts memory on large models (SCIP's issue 211).
    with NamedTemporaryFile("w") as options:
        print("mumps_pivot_order 0", file=options, flush=True)
        model.setParam("nlpi/ipopt/optfile", options.name)
        model.optimize()
    variance = model.getObjVal() * UNIT if model.getNSols() else None
    return ScipVariance(variance, model.getGap(), model.getSolvingTime())


def _sums(model: Model, scenario: Scenario) -> dict:
    """Add the choices and rules, and return a variable for each (question, family) of studies."""
    chosen = {setup.name: model.addVar(vtype="B") for setup in scenario.setups}
    terms = defaultdict(list)
    for study in scenario.studies:
        copies = chosen[study.name] = model.addVar(vtype="I", ub=study.most_copies)
        for need in study.requires:
            model.addCons(copies <= study.most_copies * chosen[need])
        own = scenario.families[study.family].bias_sd ** 2 if study.family else 0.0
        if study.kind == "observational":
            own *= 1 - scenario.bias_correlation
        terms[study.question, study.family].append(UNIT / (study.se**2 + own) * copies)
    entries = (*scenario.studies, *scenario.setups)
    model.addCons(quicksum(e.cost * chosen[e.name] for e in entries) <= scenario.budget)
    for name, limit in scenario.limits.items():
        uses = (study.uses.get(name, 0) * chosen[study.name] for study in scenario.studies)
        model.addCons(quicksum(uses) <= limit.max)
    sums = {key: model.addVar() for key in terms}
    for key, total in sums.items():
        model.addCons(total == quicksum(terms[key]))
    return sums


def _variance(model: Model, scenario: Scenario, sums: dict, target: str, asked: dict) -> list:
    """Return the terms of one question's variance, at weights that leave it unbiased."""

    def ratio(weight: object, information: object = None) -> object:
        """Return a variable that is at least weight²/information."""
        top, result = model.addVar(lb=None), model.addVar()
        model.addCons(top == weight)
        model.addCons(top * top <= (result if information is None else result * information))
        return result

    rho, parts, on_means = scenario.bias_correlation, [], defaultdict(list)
    for question, names in asked.items():
        weights = {f: model.addVar(lb=0.0 if question == target else None) for f in names}
        on_trials = -quicksum(weights.values())
        if question == target:
            on_belief = model.addVar()
            parts.append(scenario.decision(target).sd ** 2 / UNIT * ratio(on_belief))
            on_trials += 1 - on_belief
        parts.append(ratio(on_trials, sums[question, None]))
        for name, weight in weights.items():
            on_means[name].append(weight)
            parts.append(ratio(weight, sums[question, name]))
            parts.append(
                (1 - rho) * scenario.families[name].mismatch_sd ** 2 / UNIT * ratio(weight)
            )
        for key in ("bias_sd", "mismatch_sd"):
            loads = (getattr(scenario.families[f], key) * w for f, w in weights.items())
            parts.append(rho * ratio(quicksum(loads) / UNIT**0.5))
    return parts + [ratio(quicksum(w), sums[None, name]) for name, w in on_means.items()]
