"""The planning problem as a mixed-integer second-order-cone program, for SCIP.

It covers what the catalogues use: single copies, prerequisites and sized experiments.
"""

from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np
from pyscipopt import Model, quicksum

from planner.solvers.model.problem import Purchase
from scenarios import Scenario


class ScipPlan(NamedTuple):
    purchases: list[Purchase]
    proven: bool
    solving_seconds: float


def solve_with_scip(scenario: Scenario, gap: float, time_limit: float) -> ScipPlan:
    model = Model()
    model.hideOutput()
    model.setParams({"limits/gap": gap, "limits/time": time_limit})
    entries = (*scenario.studies, *scenario.setups)
    funded = {entry.name: model.addVar(vtype="B") for entry in entries}
    spend = [entry.cost * funded[entry.name] for entry in entries]
    for entry in entries:
        for need in entry.requires:
            model.addCons(funded[entry.name] <= funded[need])
    # Weights near 1 suit SCIP's tolerances.
    unit = float(np.median([study.se for study in scenario.studies if study.se])) ** 2

    def in_series(first, second):
        """A variable t ≤ 1/(1/first + 1/second), as the cone t² ≤ (first − t)(second − t)."""
        joint, left, right = model.addVar(), model.addVar(), model.addVar()
        model.addCons(left == first - joint)
        model.addCons(right == second - joint)
        model.addCons(joint * joint <= left * right)
        return joint

    parts, units, sides = [], {}, {}
    for study in scenario.studies:
        chosen = funded[study.name]
        if study.se is None:
            size = units[study.name] = model.addVar(vtype="I", ub=study.max_units)
            model.addCons(size <= study.max_units * chosen)
            model.addCons(size >= study.min_units * chosen)
            spend.append(study.unit_cost * size)
            ceiling = unit / scenario.experiment_sd**2 * chosen
            parts.append(in_series(unit / study.unit_sd**2 * size, ceiling))
        elif study.kind == "experiment":
            parts.append(unit / (study.se**2 + scenario.experiment_sd**2) * chosen)
        else:
            weight = unit / (study.se**2 + scenario.families[study.family].bias_sd ** 2)
            sides.setdefault((study.family, study.kind), []).append(weight * chosen)
    for name, family in scenario.families.items():
        part = in_series(
            *(quicksum(sides.get((name, kind), [])) for kind in ("observational", "calibration"))
        )
        parts.append(in_series(part, unit / family.mismatch_sd**2) if family.mismatch_sd else part)
    model.addCons(quicksum(spend) <= scenario.budget)
    model.setObjective(quicksum(parts), "maximize")
    # Ipopt's default ordering, METIS, corrupts memory on large models (SCIP's issue 211).
    with NamedTemporaryFile("w") as options:
        print("mumps_pivot_order 0", file=options, flush=True)
        model.setParam("nlpi/ipopt/optfile", options.name)
        model.optimize()

    purchases = []
    if model.getNSols():
        for study in scenario.studies:
            if model.getVal(funded[study.name]) > 0.5:
                size = round(model.getVal(units[study.name])) if study.se is None else None
                purchases.append(Purchase(study.name, 1, size))
    return ScipPlan(purchases, model.getStatus() in ("optimal", "gaplimit"), model.getSolvingTime())
