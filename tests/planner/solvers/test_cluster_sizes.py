"""Plans that choose cluster sizes, beside a list of every size and number of clusters."""

import itertools
import math

import numpy as np
import pytest

from estimators import Design
from planner.solvers.decisions.objective import for_decisions
from planner.solvers.goal import Goal
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Purchase
from planner.solvers.solve import optimise
from scenarios import Scenario
from tests.support.oracle import dense_precision


def clustered(seed):
    rng = np.random.default_rng(seed)
    studies = []
    for index, kind in enumerate(["experiment", rng.choice(["experiment", "observational"])]):
        smallest = int(rng.integers(1, 5))
        study = {
            "name": f"study {index}",
            "kind": str(kind),
            "cost": int(rng.integers(0, 30)),
            "measure": "mean",
            "sd": float(rng.uniform(0.4, 1.2)),
            "icc": float(rng.uniform(0.05, 0.4)),
            "unit_cost": int(rng.integers(1, 4)),
            "cluster_cost": int(rng.integers(5, 15)),
            "cluster_size": (smallest, smallest + int(rng.integers(1, 7))),
        }
        limits = [{}, {"max_units": 24}, {"min_units": 20}, {"units": 18}]
        studies.append(study | limits[rng.integers(4)])
    studies.append({"name": "trial", "kind": "experiment", "se": 0.4, "cost": 40})
    return Scenario(
        budget=int(rng.integers(70, 190)),
        experiment_sd=float(rng.choice([0.0, 0.3])),
        families={"claims": {"bias_sd": 0.1, "bias_mean_se": 0.1, "mismatch_sd": 0.05}},
        studies=studies,
    )


def options(study, budget):
    """Each (cost, SE) that a study can have, from the textbook design effect; None is unfunded."""
    yield 0, None
    if study.se:
        yield study.cost, study.se
        return
    for size in range(study.cluster_size[0], study.cluster_size[1] + 1):
        for clusters in itertools.count(4):
            units = size * clusters
            cost = study.cost + clusters * study.cluster_cost + units * study.unit_cost
            if cost > budget or units > (study.max_units or math.inf):
                break
            if units >= (study.min_units or 0) and clusters == math.ceil(
                (study.units or units) / size
            ):
                yield cost, 2 * study.sd * math.sqrt((1 + (size - 1) * study.icc) / units)


def enumerated(scenario):
    """The precision and cost of every plan. One family and the experiments simply add."""
    scored = []
    for study in scenario.studies:
        parts = {"families": [scenario.families["claims"].bias_model()]}
        parts |= {"experiment_sd": scenario.experiment_sd, "family": -(study.kind == "experiment")}
        scored.append(
            [
                (dense_precision(Design([study.kind], [se], **parts)) if se else 0.0, cost)
                for cost, se in options(study, scenario.budget)
            ]
        )
    plans = np.array([np.sum(choice, axis=0) for choice in itertools.product(*scored)])
    return plans[plans[:, 1] <= scenario.budget]


@pytest.mark.parametrize("seed", range(14))
def test_cluster_sizes_equal_enumeration(seed):
    scenario = clustered(seed)
    problem, plans = build_problem(scenario), enumerated(scenario)
    best = plans[:, 0].max()
    found = optimise(problem, Goal())
    assert (found.value, found.gap) == (pytest.approx(best, rel=1e-9), 0)
    assert dense_precision(problem.design(found.counts)) == pytest.approx(best, rel=1e-9)
    assert (problem.counts(problem.purchases(found.counts)) == found.counts).all()

    other = optimise(problem, Goal(["milp", "greedy", "local"][seed % 3]))
    assert other.value <= best * (1 + 1e-9) <= other.bound * (1 + 2e-9)
    cheapest = optimise(problem, Goal(target=0.7 * best))
    assert problem.cost(cheapest.counts) == plans[plans[:, 0] >= 0.7 * best, 1].min()


def test_a_purchase_names_its_clusters_and_their_degrees_of_freedom():
    village = {"name": "villages", "kind": "experiment", "cost": 0, "measure": "mean", "sd": 1.0}
    village |= {"icc": 0.1, "unit_cost": 1, "cluster_cost": 25, "cluster_size": (5, 60)}
    problem = build_problem(Scenario(budget=4_000, studies=[village]))
    counts = optimise(problem, Goal()).counts
    # √(25 × 0.9 / 0.1) = 15, and a cluster of 15 costs 40.
    assert problem.purchases(counts) == [Purchase("villages", 1, 1_500, 100, 15)]
    assert problem.design(counts).dof[0] == pytest.approx(98)

    welch = (1 / 3 + 1 / 4) ** 2 / (1 / (9 * 2) + 1 / (16 * 3))
    smaller = problem.counts([Purchase("villages", 1, 70, clusters=7)])
    design, rows_of_plans, _ = problem.designs(np.array([counts, smaller]))
    assert (
        rows_of_plans @ np.where(np.isfinite(design.dof), design.dof, 0)
    ).tolist() == pytest.approx([98, welch])


@pytest.mark.parametrize("objective", ["value", "variance"])
@pytest.mark.parametrize("seed", range(4))
def test_wide_ranges_of_cluster_size_for_two_questions_equal_enumeration(seed, objective):
    scenario = clustered(seed)
    changes = {"kind": "experiment", "cluster_size": (1, 30), "unit_cost": 1}
    studies = [
        s.replace(question=q, **changes) for s, q in zip(scenario.studies, "ab", strict=False)
    ]
    questions = {name: {"belief": (-1.0, 1.2), "stake": 900} for name in "ab"}
    scenario = scenario.replace(budget=200, studies=studies, questions=questions)
    problem = for_decisions(build_problem(scenario), objective)
    sized, choices = problem.layout.sized, []
    for column, name in enumerate(problem.layout.names):
        sizings = [sized.sizings[entry] for entry in sized.of(column)]
        purchases = [
            Purchase(name, 1, None, clusters, sizing.cluster_size)
            for sizing in sizings
            for clusters in range(sizing.min_steps, int(min(sizing.max_steps, 40)) + 1)
            if sizing.cost(clusters) <= scenario.budget
        ]
        choices.append(np.array([problem.counts(p) for p in [[], *([p] for p in purchases)]]))
    costs = [plans @ problem.prices.written for plans in choices]
    first, second = np.nonzero(costs[0][:, None] + costs[1] <= scenario.budget)
    best = problem.objective.values(choices[0][first] + choices[1][second]).max()
    found = optimise(problem, Goal(gap=1e-6, scale=problem.objective.scale))
    assert (found.value, found.status) == (pytest.approx(best, rel=2e-6), "optimal")
