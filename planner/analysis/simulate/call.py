"""`planner.simulate`: run a plan many times, and compare what it delivers with what it predicts."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from estimators.arrays import LARGEST
from estimators.errors import InputError, NoAnswerError, option
from planner.analysis.parallel import Progress, sweep
from planner.analysis.plan import call as planning
from planner.analysis.plan.call import Plan
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.settings import stated_effect
from planner.analysis.result import CommandResult
from planner.analysis.simulate import view
from planner.analysis.simulate.replications import DEFAULT, Trial, replicate
from planner.analysis.simulate.result import MAX_STUDIES, Prediction, Simulated, SimulationData
from planner.analysis.simulate.scoring import Performance, Tally
from planner.analysis.simulate.truth import ByFamily, Truth
from scenarios.loader import ScenarioSource, load

if TYPE_CHECKING:
    from concurrent.futures import Executor

MIN_REPS, DEFAULT_REPS, MAX_REPS = 2, 10_000, 1_000_000
# In results, which are replications times studies: for one plan by default, and at most.
DEFAULT_RESULTS, MAX_RESULTS = 20_000_000, 2_000_000_000
# The most replications, and the most results, in one job.
BLOCK_REPS, BLOCK_RESULTS = 1_000, 2**21
# However large the plan, it is run this often by default.
FEWEST_DEFAULT_REPS = 100


class Simulation(SimulationData, CommandResult):
    """The result of `simulate`."""

    view = view


class _Job(NamedTuple):
    plan: str
    block: int
    reps: int


def simulate(
    scenario: ScenarioSource | Plan,
    *,
    reps: int | None = None,
    rng: int | np.random.Generator = 0,
    effect: float | None = None,
    ratio: float | None = None,
    true_bias_sd: ByFamily = None,
    true_mismatch_sd: ByFamily = None,
    true_experiment_sd: float | None = None,
    missed_bias: float = 0.0,
    bias_shape: str = "normal",
    executor: "Executor | None" = None,
    progress: Progress | None = None,
    **plan_options: Any,
) -> Simulation:
    """Draw a plan's results many times, and analyse each set as `estimate` would.

    Parameters
    ----------
    scenario
        A scenario or its path, which is planned first with `plan_options`, those of
        `planner.plan`. Or a plan that is already made.
    reps
        By default 10,000, and fewer for a plan of over 2,000 studies.
    rng
        A seed, or a Generator from which one is drawn. The figures do not depend on the executor.
    effect, ratio
        The true effect (a log, for ratios), or the true ratio. By default the plan's detectable
        effect, at which its power should be 80%.
    true_bias_sd, true_mismatch_sd, true_experiment_sd
        Spreads to draw from in place of the scenario's, which the plan and the analysis keep.
        The first two take one value, or a mapping from families' names.
    missed_bias
        A fixed bias in every observational study and in no control.
    bias_shape
        `normal`, `skewed` (exponential) or `heavy-tailed` (Student's t, 3 degrees of freedom).
    executor, progress
        Where to run the blocks of replications, and a function of how many are done and in all.
    """
    if isinstance(scenario, Plan) and plan_options:
        raise InputError(f"The plan is already made, so '{min(plan_options)}' cannot apply.")
    loaded = scenario.scenario if isinstance(scenario, Plan) else load(scenario)
    truth = Truth(true_bias_sd, true_mismatch_sd, true_experiment_sd, missed_bias, bias_shape)
    seed = int(rng.integers(2**53)) if isinstance(rng, np.random.Generator) else rng
    if faults := [*_faults(reps, seed, effect), *truth.faults(list(loaded.all_families))]:
        raise InputError(*faults)
    if ratio is not None:
        effect = stated_effect(loaded, effect, ratio)
    plan = scenario if isinstance(scenario, Plan) else planning.plan(loaded, **plan_options)

    size = _size(plan)
    if reps is None:
        reps = max(min(DEFAULT_REPS, DEFAULT_RESULTS // size), FEWEST_DEFAULT_REPS)
    _check(plan, reps)
    effect = plan.detectable_effect if effect is None else effect
    rivals = {"experiments_only": plan.experiments_only, "published": plan.published}
    portfolios = {
        name: portfolio
        for name, portfolio in {"plan": plan, **rivals, "against": plan.own}.items()
        if portfolio is not None and portfolio.design.count.any()
    }
    # A rival of many cheap studies is run less often, so that it cannot hold up the plan.
    allowed = max(reps * size, DEFAULT_RESULTS)
    runs = {name: min(reps, allowed // _size(each)) for name, each in portfolios.items()}
    too_large = [name for name, each in portfolios.items() if _size(each) > MAX_STUDIES]
    families = plan.families
    trials = {
        name: Trial(
            each.design, truth.design(each.design, families), bias_shape, missed_bias, effect
        )
        for name, each in portfolios.items()
        if name not in too_large
    }
    jobs = [job for name in trials for job in _jobs(name, _size(portfolios[name]), runs[name])]
    # Plans take turns, so that each has some runs after Ctrl-C.
    jobs.sort(key=lambda job: job.block)
    done = sweep(partial(_run, trials, seed), jobs, executor=executor, progress=progress)

    blocks: dict[str, list[tuple[int, dict[str, Tally]]]] = defaultdict(list)
    for index, tallies in done.results.items():
        blocks[jobs[index].plan].append((jobs[index].reps, tallies))
    if "plan" not in blocks:
        raise KeyboardInterrupt
    plans = {name: _simulated(portfolios[name], blocks[name], effect) for name in blocks}
    if DEFAULT not in plans["plan"].methods:
        raise NoAnswerError("The default estimator has no answer for this plan's results.")
    return Simulation(
        plan=plan,
        truth=truth,
        effect=effect,
        seed=seed,
        plans=plans,
        too_large=tuple(too_large),
        interrupted=done.interrupted,
        inputs=plan.inputs,
    )


def _faults(reps: int | None, rng: int, effect: float | None) -> Iterator[str]:
    if reps is not None and not (isinstance(reps, Integral) and MIN_REPS <= reps <= MAX_REPS):
        yield f"{option('reps')} is {reps}. Give a whole number from {MIN_REPS} to {MAX_REPS:,}."
    if not (isinstance(rng, Integral) and rng >= 0):
        yield f"The seed is {rng}. Give a whole number of at least 0."
    if effect is not None and not abs(effect) <= LARGEST:
        yield f"The effect is {effect:g}. Keep it within ±{LARGEST:g}."


def _size(portfolio: Portfolio) -> int:
    return int(portfolio.design.count.sum())


def _check(plan: Plan, reps: int) -> None:
    if not math.isfinite(plan.width):
        raise NoAnswerError(
            "This plan has too few studies to learn the spread of the biases, so `estimate` would "
            f"give no answer. Use {option('objective', 'interval')}, or raise the budget."
        )
    if (size := _size(plan)) > MAX_STUDIES:
        raise InputError(
            f"The plan has {size:,} studies, and at most {MAX_STUDIES:,} can be simulated. "
            "Lower the budget, or set max_count."
        )
    if reps * size > MAX_RESULTS:
        raise InputError(
            f"{reps:,} replications of {size:,} studies are over {MAX_RESULTS:,} results. "
            f"Ask for at most {MAX_RESULTS // size:,}."
        )


def _jobs(plan: str, size: int, reps: int) -> Iterator[_Job]:
    step = max(min(BLOCK_REPS, BLOCK_RESULTS // size), 1)
    for block, start in enumerate(range(0, reps, step)):
        yield _Job(plan, block, min(step, reps - start))


def _run(trials: Mapping[str, Trial], seed: int, job: _Job) -> dict[str, Tally]:
    return replicate(trials[job.plan], job.reps, (seed, job.block))


def _simulated(
    portfolio: Portfolio, blocks: list[tuple[int, dict[str, Tally]]], effect: float
) -> Simulated:
    reps, tallies = zip(*blocks, strict=True)
    methods = {name: Performance.of([block[name] for block in tallies]) for name in tallies[0]}
    predicted = Prediction(portfolio.se, portfolio.width, portfolio.power(effect))
    return Simulated(portfolio, sum(reps), predicted, methods)
