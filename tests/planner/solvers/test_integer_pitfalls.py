"""The ways in which integer solvers go wrong, each put to ours."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading

import highspy
import numpy as np
import pytest

import planner
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal
from planner.solvers.milp import highs, integer
from planner.solvers.milp.linear import LinearModel
from planner.solvers.model.build import build_problem
from planner.solvers.model.rules import Rows
from planner.solvers.solve import optimise
from scenarios import Result, Scenario, Setup, Study
from tests.support.enumeration import Judge, as_plan

SUBSETS = np.array(list(itertools.product([0, 1], repeat=12)))
BOTH = pytest.mark.parametrize("solver", ["exact", "milp"])


def knapsack(costs, ses, budget, **more):
    studies = [
        Study(name=f"trial {i:02}", kind="experiment", cost=float(cost), se=float(se))
        for i, (cost, se) in enumerate(zip(costs, ses, strict=True))
    ]
    return Scenario(budget=float(budget), studies=studies, **more)


def hard_scenario():
    """Ten tight limits over 150 candidates: far beyond what any solver proves in a minute."""
    rng = np.random.default_rng(0)
    uses = rng.integers(1, 1000, (150, 10))
    studies = [
        {"name": f"trial {i}", "kind": "experiment", "cost": 1}
        | {"se": (row.mean() + 500 * rng.random()) ** -0.5}
        | {"uses": {f"r{j}": int(amount) for j, amount in enumerate(row)}}
        for i, row in enumerate(uses)
    ]
    limits = {f"r{j}": int(total // 4) for j, total in enumerate(uses.sum(axis=0))}
    return Scenario(budget=150, studies=studies, limits=limits)


@BOTH
@pytest.mark.parametrize("size", [1e-6, 1e3, 1e4])
def test_standard_errors_of_any_size(solver, size):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        costs, ses = rng.integers(10, 100, 12), size * rng.uniform(0.5, 2, 12)
        best = (SUBSETS @ ses**-2)[SUBSETS @ costs <= 250].max()
        plan = planner.plan(knapsack(costs, ses, 250), solver=solver, gap=0)
        assert plan.precision == pytest.approx(best, rel=1e-10)


@BOTH
@pytest.mark.parametrize("size", [10**7, 10**10, 10**13])
@pytest.mark.parametrize("short", [0, 1])
def test_a_budget_at_or_one_below_the_best_plans_cost(solver, size, short):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        costs, ses = rng.integers(size, 3 * size, 12), rng.uniform(0.5, 2, 12)
        spend, precision = SUBSETS @ costs, SUBSETS @ ses**-2
        budget = spend[np.argmax(precision * (spend <= 10 * size))] - short
        plan = planner.plan(knapsack(costs, ses, budget), solver=solver, gap=0)
        assert plan.cost <= budget
        assert plan.precision == pytest.approx(precision[spend <= budget].max(), rel=1e-10)
        assert plan.status == "optimal"


@BOTH
def test_many_near_misses_are_cut_off_at_once(solver):
    costs = 10**12 + np.arange(1, 31) / 100
    plan = planner.plan(knapsack(costs, [1] * 30, 10**13 + 0.54), solver=solver, gap=0)
    assert (len(plan.selected), plan.status) == (9, "optimal")


@pytest.mark.parametrize("solver", ["exact", "greedy", "local", "milp", "plug-in"])
def test_costs_of_a_tenth_and_two_tenths_fit_three_tenths(solver):
    plan = planner.plan(knapsack([0.1, 0.2], [1, 1], 0.3), solver=solver)
    assert (len(plan.selected), plan.cost, plan.money_left) == (2, 0.3, 0)


@BOTH
@pytest.mark.parametrize(("limit", "funded"), [(0.3, 2), (0.29999999999999, 1)])
def test_limits_are_exact_too(solver, limit, funded):
    studies = [
        Study(name=name, kind="experiment", se=1, cost=1, uses={"staff": staff})
        for name, staff in (("a", 0.1), ("b", 0.2))
    ]
    scenario = Scenario(budget=5, studies=studies, limits={"staff": limit})
    assert len(planner.plan(scenario, solver=solver, gap=0).selected) == funded


@BOTH
@pytest.mark.parametrize("limit", [0, 0.3])
def test_a_time_limit_gives_a_plan_that_is_not_called_optimal(solver, limit):
    plan = planner.plan(hard_scenario(), solver=solver, gap=0, time_limit=limit)
    assert (plan.status, plan.stopped) == ("feasible", "time limit")
    assert Judge(hard_scenario()).allowed(as_plan(plan.selected))
    assert plan.gap == pytest.approx(plan.bound / plan.precision - 1)
    assert plan.bound >= planner.plan(hard_scenario(), solver="local").precision


def test_ctrl_c_inside_highs_gives_the_best_plan_so_far(monkeypatch, capfd):
    run = highspy.Highs.run

    def interrupted_run(highs):
        if highs.getLp().integrality_:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        return run(highs)

    monkeypatch.setattr(highspy.Highs, "run", interrupted_run)
    plan = planner.plan(hard_scenario(), gap=0, time_limit=600)
    assert (plan.status, plan.stopped) == ("feasible", "interrupted")
    assert Judge(hard_scenario()).allowed(as_plan(plan.selected))
    assert 0 < plan.gap < 0.1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert capfd.readouterr().out == ""


def test_a_node_limit_is_no_proof(monkeypatch):
    monkeypatch.setitem(highs.INTEGER_OPTIONS, "mip_max_nodes", 1)
    monkeypatch.setattr(integer, "_MAX_ROUNDS", 2)
    assert planner.plan(hard_scenario(), solver="milp", gap=0).status == "feasible"


def test_the_bound_counts_what_is_completed():
    done = [Result(name="pilot", kind="experiment", estimate=0, se=0.01)]
    plan = planner.plan(knapsack([3, 4, 5], [1, 1, 0.5], 8, results=done), solver="milp", gap=0)
    assert plan.bound == pytest.approx(10_005, rel=1e-9)


def test_a_misspelt_option_is_never_ignored(monkeypatch):
    monkeypatch.setitem(highs.INTEGER_OPTIONS, "mip_rel_gapp", 0.0)
    with pytest.raises(RuntimeError, match="mip_rel_gapp"):
        planner.plan(knapsack([3, 4, 5], [1, 1, 0.5], 8), solver="milp")


def test_a_starting_plan_is_never_lost():
    problem = build_problem(hard_scenario())
    start = optimise(problem, Goal("local"))
    assert optimise(problem, Goal("milp"), Clock(0), start).value >= start.value


def test_another_users_thread_count_in_the_process_does_no_harm():
    highspy.Highs.resetGlobalScheduler(True)
    other = highspy.Highs()
    other.silent()
    other.setOptionValue("threads", 3)
    other.minimize(other.addIntegral(0, 1))
    plan = planner.plan(knapsack([3, 4, 5], [1, 1, 0.5], 8), solver="milp")
    highspy.Highs.resetGlobalScheduler(True)
    assert (plan.precision, plan.status) == (5, "optimal")


def test_any_names_solve_and_nothing_but_json_reaches_stdout(tmp_path):
    names = ["a b", "a-b", "a_b", "e1", "[x]+/>", "é" * 300]
    text = "budget = 9\n" + "".join(
        f'[[study]]\nname = "{name}"\nkind = "experiment"\nse = 1\ncost = {cost}\n'
        for cost, name in enumerate(names, start=1)
    )
    (tmp_path / "s.toml").write_text(text, encoding="utf-8")
    program = "from planner.cli.main import main; main()"
    command = [
        sys.executable,
        "-c",
        program,
        "plan",
        tmp_path / "s.toml",
        "--solver",
        "milp",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, check=True)
    assert [entry["name"] for entry in json.loads(done.stdout)["selected"]] == names[:3]


@BOTH
def test_links_are_as_tight_as_the_budget_allows(solver):
    study = Study(name="a", kind="experiment", se=1, cost=2, max_count=np.inf, requires="lab")
    scenario = Scenario(budget=2e7 + 5, studies=[study], setups=[Setup(name="lab", cost=5)])
    small = LinearModel.of(build_problem(scenario, 100).subproblem).rows()
    assert np.abs(small.value).max() <= 50
    plan = planner.plan(scenario, solver=solver, gap=0)
    assert (plan.selected[0].copies, plan.setups) == (10**7, ["lab"])


@pytest.mark.parametrize("whole", [False, True])
def test_numbers_that_highs_refuses_only_loosen_the_bound(whole):
    model = LinearModel(np.array([3.0, 3.0]))
    model.goal[:] = 1.0
    model.add_columns([-1e80], lower=[-2e80])
    model.add_limits(Rows(np.array([0, 0]), np.array([0, 1]), np.ones(2), np.array([4.0])))
    model.blocks.append(Rows(np.array([0]), np.array([0]), np.array([1e18]), np.array([1e19])))
    loaded = highs.HighsModel(model, Clock(), integer=whole)
    outcome = loaded.maximise(-np.inf, 0.0) if whole else loaded.relax()
    assert outcome.bound == pytest.approx(4.0)
