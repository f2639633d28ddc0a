"""What a search promises whatever its objective: its steps, its clock and its kinds of goal."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from planner.solvers import steps
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal
from planner.solvers.model.build import build_problem
from planner.solvers.solve import optimise
from scenarios import load
from tests.support.enumeration import random_scenario


@pytest.fixture(scope="module")
def programme():
    problem = build_problem(load(Path(__file__).parents[2] / "cases/solvers/programme40.toml"))
    return problem, optimise(problem, Goal(gap=1e-4))


@pytest.mark.parametrize("seed", [0, 22, 31, 40])
def test_opening_or_closing_a_family_finds_what_no_swap_does(seed, monkeypatch):
    problem = build_problem(random_scenario(seed, rules=seed % 2, size=3000))
    flipped = optimise(problem, Goal("local"))
    monkeypatch.setattr(steps, "flip", lambda *_: None)
    assert flipped.value > 1.1 * optimise(problem, Goal("local")).value


@pytest.mark.parametrize("solver", ["exact", "greedy", "local", "milp"])
def test_no_time_at_all_still_gives_a_fair_plan_and_a_true_bound(programme, solver):
    problem, best = programme
    found = optimise(problem, Goal(solver, 1e-4), Clock(0))
    assert problem.fits(found.counts)
    assert 0.5 * best.value < found.value <= best.bound
    assert found.bound >= best.value


def test_progress_reports_a_gap_that_only_narrows(programme):
    gaps = []
    found = optimise(programme[0], Goal(gap=1e-4), Clock(progress=gaps.append))
    assert len(gaps) > 2 and gaps == sorted(gaps, reverse=True)
    assert gaps[-1] == pytest.approx(found.gap)


def test_a_value_to_beat_is_either_beaten_or_ruled_out(programme):
    problem, best = programme
    nothing = np.zeros(len(best.counts))
    low, high = 0.99 * best.value, 1.001 * best.value
    assert optimise(problem, Goal(to_beat=low), start=nothing).value > low
    assert best.value <= optimise(problem, Goal(to_beat=high), start=nothing).bound <= high


def test_a_cost_to_beat_is_either_beaten_or_ruled_out(programme):
    problem, best = programme
    goal = Goal(gap=1e-4, target=0.8 * best.value)
    least = problem.cost(optimise(problem, goal).counts)
    beaten = optimise(problem, replace(goal, to_beat=1.01 * least), start=best)
    assert problem.cost(beaten.counts) < 1.01 * least
    bound = optimise(problem, replace(goal, to_beat=0.99 * least), start=best).bound
    assert 0.99 * least - 1 <= bound <= least
