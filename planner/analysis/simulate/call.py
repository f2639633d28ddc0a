"""`planner.simulate`: run a plan many times, and compare what it delivers with what it predicts."""

import math
from collections.abc import Hashable, Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal, overload

import numpy as np

from estimators.arrays import LARGEST, Floats
from estimators.errors import InputError, NoAnswerError, option
from planner.analysis.parallel import Progress
from planner.analysis.plan import call as planning
from planner.analysis.plan.call import Plan
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.settings import stated_effect
from planner.analysis.result import CommandResult, View
from planner.analysis.simulate import missed_bias as missed
from planner.analysis.simulate import sizes, view
from planner.analysis.simulate.replications import Run, run_all
from planner.analysis.simulate.result import (
    MAX_STUDIES,
    Prediction,
    Simulated,
    SimulatedQuestion,
    SimulationData,
)
from planner.analysis.simulate.scoring import Block, claimed_side, money_gained, performances
from planner.analysis.simulate.trial import DEFAULT
from planner.analysis.simulate.truth import ByFamily, Truth
from scenarios.loader import ScenarioSource, load

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from planner.analysis.stages.call import StagedPlan
    from planner.analysis.stages.simulation import StagedSimulation

# The effect, in SEs, at which a normal interval has a power of 80%.
NOMINAL_DETECTABLE = 2.8


class Simulation(SimulationData, CommandResult):
    """The result of `simulate`."""

    view: ClassVar[View] = view


@overload
def simulate(
    scenario: ScenarioSource | Plan, *, stages: Literal[1] = 1, **options: Any
) -> Simulation: ...
@overload
def simulate(
    scenario: "ScenarioSource | StagedPlan", *, stages: int = 2, **options: Any
) -> "Simulation | StagedSimulation": ...
def simulate(
    scenario: "ScenarioSource | Plan | StagedPlan",
    *,
    reps: int | None = None,
    rng: int | np.random.Generator = 0,
    effect: float | None = None,
    ratio: float | None = None,
    true_bias_sd: ByFamily = None,
    true_mismatch_sd: ByFamily = None,
    true_experiment_sd: float | None = None,
    true_bias_correlation: float | None = None,
    missed_bias: float = 0.0,
    bias_shape: str = "normal",
    bias_table: bool | Sequence[float] = False,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
    **plan_options: Any,
) -> "Simulation | StagedSimulation":
    """Draw a plan's results many times, and analyse each set as `estimate` would.

    Completed results are kept as they are, and the unknowns are drawn from their posterior.

    Parameters
    ----------
    scenario
        A scenario or its path, which is planned first with `plan_options`, those of
        `planner.plan`. Or a plan that is already made. With `power`, the plan is sized for
        `effect`. With `stages=2`, the whole policy is followed.
    reps
        By default 10,000, and fewer for a large plan.
    rng
        A seed, or a Generator from which one is drawn. The figures do not depend on the executor.
    effect, ratio
        The true effect at which power is measured (a log, for ratios), or the true ratio. By
        default the target's, or against a margin no effect, or else the one with 80% power.
    true_bias_sd, true_mismatch_sd, true_experiment_sd, true_bias_correlation
        Values to draw from in place of the scenario's, which the plan and the analysis keep.
        The first two take one value, or a mapping from families' names.
    missed_bias
        A fixed bias in every observational study of a question of interest, and in no control.
    bias_shape
        `normal`, `skewed` (exponential) or `heavy-tailed` (Student's t, 3 degrees of freedom).
    bias_table
        Missed biases at which to table false positives and power, or True for a default range.
    executor, progress
        Where to run the blocks of replications, and a function of how many are done and in all.
    """
    if isinstance(scenario, Portfolio):
        if plan_options:
            raise InputError(f"The plan is already made, so '{min(plan_options)}' cannot apply.")
        loaded = scenario.scenario
    else:
        loaded = load(scenario, columns=plan_options.pop("columns", None))
    truth = Truth(
        bias_sd=true_bias_sd,
        mismatch_sd=true_mismatch_sd,
        experiment_sd=true_experiment_sd,
        bias_correlation=true_bias_correlation,
        missed_bias=missed_bias,
        bias_shape=bias_shape,
    )
    seed = int(rng.integers(2**53)) if isinstance(rng, np.random.Generator) else rng
    biases = [] if isinstance(bias_table, bool) else sorted(set(map(float, bias_table)))
    if faults := [*_faults(reps, seed, effect, biases), *truth.faults(list(loaded.all_families))]:
        raise InputError(*faults)
    if ratio is not None:
        # No effect is a truth that can be simulated, though no plan can be asked to detect it.
        is_null = ratio == 1 and effect is None and loaded.scale == "ratio"
        effect = 0.0 if is_null else stated_effect(loaded, effect, ratio)
    if plan_options.get("power") is not None:
        plan_options |= {"ratio": ratio} if ratio and effect else {"effect": effect}
    is_staged = isinstance(scenario, Portfolio) and not isinstance(scenario, Plan)
    if plan_options.get("stages", 1) != 1:
        plan_options |= {"rng": seed, "executor": executor, "stage_progress": progress}
        is_staged = True
    if is_staged and (bias_table is True or biases):
        raise InputError(
            f"A table of missed biases is for one stage. With two, give {option('missed_bias')}."
        )
    plan = scenario if isinstance(scenario, Portfolio) else planning.plan(loaded, **plan_options)
    if isinstance(plan, Plan):
        table = bias_table is True or biases
        return _one_stage(plan, truth, reps, seed, effect, table, executor, progress)
    from planner.analysis.stages.simulation import simulate_stages

    return simulate_stages(plan, truth, reps, seed, effect, executor, progress)


def _one_stage(
    plan: Plan,
    truth: Truth,
    reps: int | None,
    seed: int,
    effect: float | None,
    bias_table: bool | list[float],
    executor: "Executor | None",
    progress: Progress | None,
) -> Simulation:
    _check_answerable(plan)
    scenario = plan.scenario
    portfolios = _portfolios(plan)
    effects = _tested_effects(plan, effect)
    runs = {
        name: Run(
            trial=truth.trial(portfolios[name].programme, scenario),
            reps=allowed,
            tested=effects[None],
            every_method=len(effects) == 1,
            valued=scenario.has_stakes,
        )
        for name, allowed in sizes.replications(portfolios, reps).items()
    }
    biases = bias_table
    if isinstance(biases, bool):
        rival = portfolios.get("experiments_only", plan)
        biases = missed.default_biases([prospect.se for prospect in rival.prospects.values()])
    every_run: dict[Hashable, Run] = dict(runs.items())
    every_run.update(missed.biased_runs(runs, biases, reps or sizes.TABLE_REPS).items())
    blocks, interrupted = run_all(every_run, seed, executor, progress)
    if "plan" not in blocks:
        raise KeyboardInterrupt

    finished = [name for name in runs if name in blocks]
    plans = {name: _simulated(portfolios[name], runs[name], blocks[name]) for name in finished}
    answered = any(DEFAULT in each.methods for each in plans["plan"].questions.values())
    if not (answered or scenario.has_stakes):
        raise NoAnswerError("The default estimator has no answer for this plan's results.")
    return Simulation(
        plan=plan,
        truth=truth,
        seed=seed,
        plans=plans,
        bias_table=missed.table_rows(runs, biases, blocks),
        too_large=tuple(
            name for name in portfolios if sizes.studies(portfolios[name]) > MAX_STUDIES
        ),
        interrupted=interrupted,
        inputs=plan.inputs,
    )


def _faults(
    reps: int | None, seed: int, effect: float | None, biases: Sequence[float]
) -> Iterator[str]:
    least, most = sizes.MIN_REPS, sizes.MAX_REPS
    if reps is not None and not (isinstance(reps, Integral) and least <= reps <= most):
        yield f"{option('reps')} is {reps}. Give a whole number from {least} to {most:,}."
    if not (isinstance(seed, Integral) and seed >= 0):
        yield f"The seed is {seed}. Give a whole number of at least 0."
    if effect is not None and not abs(effect) <= LARGEST:
        yield f"The effect is {effect:g}. Keep it within ±{LARGEST:g}."
    if len(biases) > missed.MAX_BIASES or not all(abs(bias) <= LARGEST for bias in biases):
        yield f"A table takes at most {missed.MAX_BIASES} missed biases, each within ±{LARGEST:g}."


def _check_answerable(plan: Plan) -> None:
    widths = [prospect.width for prospect in plan.prospects.values()]
    if min(widths) == math.inf and not plan.scenario.has_stakes:
        raise NoAnswerError(
            "This plan has too few studies to learn the spread of the biases, so `estimate` would "
            f"give no answer. Use {option('objective', 'interval')}, or raise the budget."
        )


def _portfolios(plan: Plan) -> dict[str, Portfolio]:
    """Return the plan, and each of its rivals that has a study."""
    rivals = {
        "experiments_only": plan.experiments_only,
        "published": plan.published,
        "against": plan.own,
    }
    return {"plan": plan} | {
        name: each for name, each in rivals.items() if each and sizes.studies(each)
    }


def _tested_effects(plan: Plan, effect: float | None) -> Floats:
    """Return the effect at which each question's power is measured.

    By default it is the target's, or against a margin no effect. Otherwise it is the detectable
    one, on the side of the threshold where the effect is expected.
    """
    if effect is None and plan.target:
        effect = plan.target.effect
    if effect is not None:
        return np.full(len(plan.prospects), effect)
    effects = []
    for name, prospect in plan.prospects.items():
        if prospect.threshold and not plan.scenario.has_stakes:
            effects.append(0.0)
            continue
        curve = prospect.power_curve
        is_below = bool(name) and plan.scenario.decision(name).mean < curve.threshold
        distance = curve.detectable_effect(0.8, "below" if is_below else None)
        if not 0 < distance < math.inf:
            distance = NOMINAL_DETECTABLE * prospect.se if prospect.se < math.inf else 0.0
        effects.append(curve.threshold + (-distance if is_below else distance))
    return np.array(effects)


def _simulated(portfolio: Portfolio, run: Run, blocks: list[Block]) -> Simulated:
    questions = {}
    for index, (name, prospect) in enumerate(portfolio.prospects.items()):
        effect = float(run.tested[0, index])
        side = claimed_side(effect, prospect.threshold)
        power = float(prospect.power_curve.power(effect, side))
        questions[name] = SimulatedQuestion(
            effect=effect,
            threshold=run.trial.decisions[index].threshold,
            predicted=Prediction(prospect.se, prospect.width, power, prospect.value),
            methods=performances(blocks, index, side=side),
            gain=money_gained(blocks, index),
        )
    reps = sum(block.reps for block in blocks)
    return Simulated(portfolio, reps, questions, money_gained(blocks))
