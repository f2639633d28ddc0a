"""Robust plans, cross tables and frontiers against the enumeration of small scenarios."""

import math

import numpy as np
import pytest

import planner
from estimators.errors import InputError, NoAnswerError
from tests.support.enumeration import Judge, as_plan, exact, random_scenario

SEEDS = range(16)


def what_ifs(seed):
    """A scenario with rules, and others with other prices, spreads, limits, needs and studies."""
    rng = np.random.default_rng([seed, 1])
    base = random_scenario(seed, rules=seed % 3 > 0, unlimited=False)
    worlds = [base.replace(name="base", weight=1.0)]
    while len(worlds) < 3 + seed % 2:
        studies = []
        for study in base.studies:
            changes = {"cost": round(study.cost * rng.choice([0.5, 1, 1, 1.3]), 2)}
            if study.se:
                changes["se"] = study.se * rng.choice([0.4, 1, 2.5])
            if rng.random() < 0.05:
                changes["requires"] = []
            if rng.random() < 0.05 and study.se and not study.pairs_with:
                changes["max_count"] = int(rng.integers(0, 3))
            studies.append(study.replace(**changes))
        if rng.random() < 0.25:
            studies.pop(rng.integers(len(studies)))
        families = {
            name: family.replace(bias_sd=rng.uniform(0, 0.5), mismatch_sd=rng.choice([0, 0.2]))
            for name, family in base.families.items()
        }
        limits = base.limits | ({"calibration": 2} if rng.random() < 0.2 else {})
        world = {"name": f"world {len(worlds)}", "weight": int(rng.integers(1, 4))}
        world |= {"budget": base.budget + int(rng.integers(-3, 10)), "limits": limits}
        try:
            worlds.append(base.replace(studies=studies, families=families, **world))
        except InputError:
            continue
    return worlds


def key(plan):
    return frozenset((name, size) for name, size in plan.items() if size)


@pytest.mark.parametrize("seed", SEEDS)
def test_compromises_and_cross_table_equal_enumeration(seed):
    worlds = what_ifs(seed)
    judges = [Judge(world) for world in worlds]
    tables = [{key(plan): judge.precision(plan) for plan, _ in judge.plans()} for judge in judges]
    solvable = [i for i, table in enumerate(tables) if max(table.values(), default=0) > 0]
    if not solvable:
        with pytest.raises(NoAnswerError):
            planner.compare(worlds, gap=0)
        return
    result = planner.compare(worlds, gap=0)
    assert [i for i, outcome in enumerate(result.scenarios) if outcome.plan] == solvable

    best = [max(tables[i].values()) for i in solvable]
    weights = np.array([worlds[i].weight for i in solvable])
    efficiency = {
        plan: np.array([tables[i][plan] for i in solvable]) / best
        for plan in set.intersection(*(set(tables[i]) for i in solvable))
    }
    for found, criterion, field in (
        (result.robust, np.min, "worst_efficiency"),
        (result.expected, lambda shares: shares @ weights / weights.sum(), "expected_efficiency"),
    ):
        top = max(map(criterion, efficiency.values()), default=0)
        if top == 0:
            assert found is None and result.obstacle
            continue
        assert criterion(efficiency[key(as_plan(found.selected))]) == pytest.approx(top, rel=1e-8)
        assert getattr(found, field) == pytest.approx(top, rel=1e-8)
        assert found.bound == pytest.approx(top, rel=1e-6)

    for i in solvable:
        plan = as_plan(result.scenarios[i].plan.selected)
        for judge, table, score in zip(judges, tables, result.cross[i], strict=True):
            assert score.feasible == (key(plan) in table)
            if set(plan) - set(judge.studies):
                assert math.isnan(score.se) and "not on offer" in score.broken[0]
            elif judge.allowed(plan):
                assert score.precision == pytest.approx(judge.precision(plan), abs=1e-9)
                assert score.cost == float(judge.cost(plan))
                assert score.within_budget == (judge.cost(plan) <= exact(judge.scenario.budget))


@pytest.mark.parametrize("seed", SEEDS)
def test_frontier_points_equal_enumeration(seed):
    scenario = random_scenario(seed, rules=seed % 3 > 0, money=0.1)
    judge = Judge(scenario)
    plans = [(judge.precision(plan), cost, plan) for plan, cost in judge.plans(9)]
    if not any(precision for precision, _, _ in plans):
        with pytest.raises(NoAnswerError):
            planner.frontier(scenario, start=0, stop=9, steps=16, gap=0)
        return
    result = planner.frontier(scenario, start=0, stop=9, steps=16, gap=0)
    assert [point.budget for point in result.points] == [6 * i / 10 for i in range(16)]
    forced = any(study.min_count for study in scenario.studies) or scenario.limits
    for point in result.points:
        within = [entry for entry in plans if entry[1] <= exact(point.budget)]
        top = max((precision for precision, _, _ in within), default=0)
        if top == 0:
            assert point.plan is None and point.error
            continue
        assert point.plan.precision == pytest.approx(top, rel=1e-9)
        assert point.plan.cost == float(min(c for p, c, _ in within if p > top * (1 - 1e-11)))
        assert (point.plan.status, point.plan.budget) == ("optimal", point.budget)
        if not forced:
            trials = {study.name for study in scenario.studies if study.kind == "experiment"}
            rival = max(p for p, _, plan in within if {name for name, _ in key(plan)} <= trials)
            assert point.plan.experiments_only.precision == pytest.approx(rival, abs=1e-9)
