"""Robust plans, cross tables and frontiers against the enumeration of small scenarios."""

import math

import numpy as np
import pytest

import planner
from estimators.errors import InputError, NoAnswerError
from planner.solvers.heuristics.all_plans import all_plans
from planner.solvers.heuristics.interval import widths
from tests.support.enumeration import Judge, as_plan, exact, noisy_scenario, random_scenario
from tests.support.questions import QuestionsJudge, random_questions

SEEDS = range(13)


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
        correlation = float(rng.choice([0, 0.5, 0.9]))
        families = {name: f.replace(bias_correlation=None) for name, f in families.items()}
        limits = base.limits | ({"calibration": 2} if rng.random() < 0.2 else {})
        world = {"name": f"world {len(worlds)}", "weight": int(rng.integers(1, 4))}
        world |= {"budget": base.budget + int(rng.integers(-3, 10)), "limits": limits}
        world["bias_correlation"] = correlation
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


def question_worlds(seed, stakes):
    """Three worlds that differ in prices, spreads and what each question counts for."""
    rng = np.random.default_rng([seed, 2])
    base = random_questions(seed, stakes=stakes, size=60)
    field = "stake" if stakes else "weight"
    worlds = []
    for index in range(3):
        questions = {
            name: question.replace(**{field: getattr(question, field) * rng.choice([0.3, 1, 3])})
            for name, question in base.questions.items()
        }
        families = {n: f.replace(bias_sd=rng.uniform(0, 0.4)) for n, f in base.families.items()}
        studies = [s.replace(cost=s.cost * int(rng.choice([1, 1, 2]))) for s in base.studies]
        changes = {"questions": questions, "families": families, "studies": studies}
        worlds.append(base.replace(name=f"world {index}", weight=index + 1, **changes))
    return worlds


@pytest.mark.parametrize("objective", ["value", "variance"])
@pytest.mark.parametrize("seed", [2, 3, 5, 6])
def test_compromises_over_questions_equal_enumeration(seed, objective):
    worlds = question_worlds(seed, stakes=objective == "value")
    judges = [QuestionsJudge(world) for world in worlds]
    tables = [{key(p): judge.score(p, objective) for p, _ in judge.plans()} for judge in judges]
    common = set.intersection(*map(set, tables))
    result = planner.compare(worlds, objective=objective, gap=0)
    best = np.array([max(table.values()) for table in tables])
    scores = {plan: np.array([table[plan] for table in tables]) for plan in common}
    weights = np.array([1, 2, 3]) / 6
    if objective == "value":
        regrets = [best - score for score in scores.values()]
        close = {"abs": 1e-4 * max(best.max(), 1)}
        assert result.robust.worst_regret == pytest.approx(min(map(max, regrets)), **close)
        assert result.expected.expected_regret == pytest.approx(min(regrets @ weights), **close)
        own = best - scores[key(as_plan(result.robust.selected))]
        assert result.robust.regrets == pytest.approx(own, **close)
    else:
        ratios = [score / best for score in scores.values()]
        assert result.robust.worst_efficiency == pytest.approx(1 / min(map(max, ratios)))
        assert result.expected.expected_efficiency == pytest.approx(1 / min(ratios @ weights))
    assert result.robust.status == result.expected.status == "optimal"


@pytest.mark.parametrize("seed", [0, 3, 6])
def test_a_frontier_by_value_and_its_best_budget_equal_enumeration(seed):
    scenario = random_questions(seed, stakes=True, size=60)
    capped = [s.replace(max_count=2) if s.most_copies > 2 else s for s in scenario.studies]
    scenario = scenario.replace(studies=[s for s in capped if s.se is not None or s.max_units])
    judge = QuestionsJudge(scenario)
    plans = [(judge.score(plan, "value"), float(cost)) for plan, cost in judge.plans(10**4)]
    result = planner.frontier(scenario, start=0, steps=6, gap=0)
    for point in result.points:
        top = max(value for value, cost in plans if cost <= point.budget)
        assert point.plan.net_value == pytest.approx(top, rel=1e-4, abs=1e-6)
    top, cost = max(plans)
    assert result.plateau.plan.net_value == pytest.approx(top, rel=1e-4, abs=1e-6)
    assert result.plateau.plan.cost == pytest.approx(cost)


def test_a_robust_plan_with_wide_intervals_equals_enumeration_of_the_real_ones(monkeypatch):
    # Without the scenarios' own plans to start from, only the search can find it.
    monkeypatch.setattr("planner.analysis.compare.compromises._MOST_STARTS", 0)
    scenario = noisy_scenario(1, correlation=None)
    vary = {"bias_sd": [0.02, 0.2], "cost_factor.calibration": [1, 2]}
    result = planner.compare(scenario, vary=vary)
    plans = [each.plan for each in result.scenarios]
    dearest = plans[-1].problem.subproblem
    counts = np.array([dearest.expand(plan) for plan in all_plans(dearest, 100_000)])
    worst = np.max([widths(plan.problem, counts) / plan.width for plan in plans], axis=0)
    found = max(result.robust.shown[j].width / plan.width for j, plan in enumerate(plans))
    assert found == pytest.approx(worst.min(), rel=1e-3)
    assert result.robust.given_up is not None and result.robust.portfolio.buys_observational
