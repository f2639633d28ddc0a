"""The planning problem as a mixed-integer second-order-cone program, for SCIP.

It covers what the catalogues and the programmes use: copies, prerequisites, sized studies, pairs,
resource limits and a deadline. It shares no formula with the planner.
"""

import math
from collections import defaultdict
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np
from pyscipopt import Model, quicksum

from estimators.design import DEFAULT_CORRELATION
from planner.solvers.model.problem import Purchase
from scenarios import Scenario
from scenarios.prerequisites import Prerequisites


class ScipPlan(NamedTuple):
    purchases: list[Purchase]
    precision: float
    proven: bool
    solving_seconds: float
    nodes: int


def solve_with_scip(scenario: Scenario, gap: float, time_limit: float) -> ScipPlan:
    model = Model()
    model.hideOutput()
    model.setParams({"limits/gap": gap, "limits/time": time_limit})
    copies, units = _choices(model, scenario)
    # Weights near 1 suit SCIP's tolerances.
    unit = float(np.median([study.se for study in scenario.studies if study.se])) ** 2
    given = scenario.bias_correlation
    correlation = DEFAULT_CORRELATION if given is None else given
    sums = _sums(model, scenario, copies, units, correlation, unit)
    parts = [sums[None, "direct"]]
    if correlation:
        parts.append(_shared_families(model, scenario, sums, correlation, unit))
    else:
        parts += [_family(model, scenario, name, sums, unit) for name in scenario.families]
    model.setObjective(quicksum(parts), "maximize")
    # Ipopt's default ordering, METIS, corrupts memory on large models (SCIP's issue 211).
    with NamedTemporaryFile("w") as options:
        print("mumps_pivot_order 0", file=options, flush=True)
        model.setParam("nlpi/ipopt/optfile", options.name)
        model.optimize()

    purchases = []
    for study in scenario.studies if model.getNSols() else ():
        if funded := round(model.getVal(copies[study.name])):
            size = round(model.getVal(units[study.name])) if study.name in units else None
            purchases.append(Purchase(study.name, funded, size))
    return ScipPlan(
        purchases=purchases,
        precision=model.getObjVal() / unit if model.getNSols() else 0.0,
        proven=model.getStatus() in ("optimal", "gaplimit"),
        solving_seconds=model.getSolvingTime(),
        nodes=model.getNTotalNodes(),
    )


def _choices(model: Model, scenario: Scenario) -> tuple[dict, dict]:
    """Add the copies of each study and set-up, the units of each sized study, and the rules."""
    most = {setup.name: 1 for setup in scenario.setups}
    most |= {study.name: study.most_copies for study in scenario.studies}
    if scenario.deadline_months is not None:
        finish = Prerequisites(scenario).finish
        most = {
            name: cap * (finish(name) <= scenario.deadline_months) for name, cap in most.items()
        }
    copies = {
        name: model.addVar(vtype="B" if cap == 1 else "I", ub=cap) for name, cap in most.items()
    }
    units, spend = {}, []
    for entry in (*scenario.studies, *scenario.setups):
        chosen = copies[entry.name]
        spend.append(entry.cost * chosen)
        for need in getattr(entry, "needs", entry.requires):
            model.addCons(chosen <= most[entry.name] * copies[need])
        if getattr(entry, "unit_sd", None):
            size = units[entry.name] = model.addVar(vtype="I", ub=entry.max_units)
            model.addCons(size <= entry.max_units * chosen)
            model.addCons(size >= entry.min_units * chosen)
            spend.append(entry.unit_cost * size)
    model.addCons(quicksum(spend) <= scenario.budget)
    for name, limit in scenario.limits.items():
        uses = (study.uses.get(name, 0) * copies[study.name] for study in scenario.studies)
        model.addCons(quicksum(uses) <= limit.max)
    return copies, units


def _sums(
    model: Model, scenario: Scenario, copies: dict, units: dict, correlation: float, unit: float
) -> dict:
    """Return each family's observed, control, direct and paired weights. Experiments are None."""
    terms = defaultdict(list)
    ses = {study.name: study.se for study in scenario.studies}
    for study in scenario.studies:
        chosen, family = copies[study.name], study.family
        if study.kind == "experiment":
            part, own = "direct", scenario.experiment_sd**2
        elif study.kind == "calibration" and not study.pairs_with:
            part, own = "control", scenario.families[family].bias_sd ** 2
        else:
            part, own = "observed", (1 - correlation) * scenario.families[family].bias_sd ** 2
        if study.pairs_with:
            slope = own / (ses[study.pairs_with] ** 2 + own)
            weight = unit / (study.se**2 + slope * ses[study.pairs_with] ** 2) * chosen
            terms[family, "observed"].append(-slope * (1 - slope) * weight)
            terms[family, "paired"].append((1 - slope) * weight)
            terms[family, "direct"].append(slope * weight)
        elif study.se:
            terms[family, part].append(unit / (study.se**2 + own) * chosen)
        else:
            sampled = unit / study.unit_sd**2 * units[study.name]
            terms[family, part].append(_in_series(model, sampled, unit / own * chosen))
    return defaultdict(int, {key: quicksum(values) for key, values in terms.items()})


def _in_series(model: Model, first: object, second: object) -> object:
    """Return a variable t ≤ 1/(1/first + 1/second), as the cone t² ≤ (first − t)(second − t)."""
    joint, left, right = model.addVar(), model.addVar(), model.addVar()
    model.addCons(left == first - joint)
    model.addCons(right == second - joint)
    model.addCons(joint * joint <= left * right)
    return joint


def _family(model: Model, scenario: Scenario, name: str, sums: dict, unit: float) -> object:
    """Return the precision of a family whose studies have independent biases."""
    controls = sums[name, "control"] + sums[name, "paired"]
    part = _in_series(model, sums[name, "observed"], controls) + sums[name, "direct"]
    mismatch_sd = scenario.families[name].mismatch_sd
    return _in_series(model, part, unit / mismatch_sd**2) if mismatch_sd else part


def _shared_families(
    model: Model, scenario: Scenario, sums: dict, correlation: float, unit: float
) -> object:
    """Return the precision of all families: twice their weights, less the variance that follows."""

    def variance(weight: object, information: object) -> object:
        """Return a variable that is at least weight²/information."""
        top, bottom, ratio = model.addVar(lb=None), model.addVar(), model.addVar()
        model.addCons(top == weight)
        model.addCons(bottom == information)
        model.addCons(top * top <= bottom * ratio)
        return ratio

    parts, biases, mismatches = [], [], []
    for name, family in scenario.families.items():
        weight = rest = model.addVar()
        parts.append(2 * weight)
        for bypass, through in (("direct", "observed"), ("paired", "control")):
            if (name, bypass) in sums:
                share = model.addVar(lb=None)
                parts.append(-variance(share, sums[name, bypass]))
                rest = rest - share
            parts.append(-variance(rest, sums[name, through]))
        biases.append(family.bias_sd / math.sqrt(unit) * rest)
        if family.mismatch_sd:
            mismatches.append(family.mismatch_sd / math.sqrt(unit) * weight)
            parts.append(-(1 - correlation) * variance(mismatches[-1], 1))
    parts += [
        -correlation * variance(quicksum(terms), 1) for terms in (biases, mismatches) if terms
    ]
    return quicksum(parts)
