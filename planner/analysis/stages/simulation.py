"""`simulate --stages 2`: follow a whole policy through the real estimator, many times."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.calibrated.fit import Interval
from estimators.forecast.programme import Programme, Results
from planner.analysis.parallel import Progress, sweep
from planner.analysis.result import CommandResult, View
from planner.analysis.simulate.scoring import Mean
from planner.analysis.simulate.trial import Trial
from planner.analysis.simulate.truth import Truth
from planner.analysis.stages import simulation_view
from planner.analysis.stages.call import StagedPlan
from planner.analysis.stages.result import StagedAnswers, StagedSimulationData
from planner.analysis.stages.worlds import UnknownSpreads, is_lone_control, latin_hypercube

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_REPS = 10_000
# Each block of replications has its own unknown spreads, so there must be many blocks.
_BLOCKS_IF_UNKNOWN, _BLOCK_REPS = 100, 1_000


class StagedSimulation(StagedSimulationData, CommandResult):
    """The result of `simulate` for a plan in two stages."""

    view: ClassVar[View] = simulation_view


class _Outcomes(NamedTuple):
    """Replications of a policy. Effects and answers have the shape (replications, questions)."""

    effects: Floats
    branch: Ints
    answers: Interval

    @classmethod
    def joined(cls, blocks: "list[_Outcomes]") -> "_Outcomes":
        effects, branch, answers = zip(*blocks, strict=True)
        return cls(np.vstack(effects), np.hstack(branch), Interval(*np.hstack(answers)))

    def exclude(self, values: Floats) -> Bools:
        return (self.answers.lower > values) | (self.answers.upper < values)


@dataclass(frozen=True)
class _Rehearsal:
    """The studies that any branch may run, one row for each copy, and who runs which.

    Attributes
    ----------
    runs
        Shape (1 + branches, rows): the completed and first-stage studies, and then each branch's.
    tested
        Shape (cases, questions): fixed true effects at which to replicate too.
    """

    plan: StagedPlan
    truth: Truth
    programme: Programme
    runs: Bools
    tested: Floats

    def trial(self, spreads: Floats) -> Trial:
        """Return the trial in which the unknown spreads have these values."""
        programme = self.programme
        design = UnknownSpreads(self.plan.problem).with_spreads(programme.design, spreads)
        return self.truth.trial(programme.replace(design=design), self.plan.scenario)

    def replicate(self, seed: int, block: tuple[int, int, Floats]) -> list[_Outcomes]:
        """Run one block at effects drawn from the beliefs, and then at each tested case."""
        number, reps, spreads = block
        rng, trial = np.random.default_rng((seed, number)), self.trial(spreads)
        outcomes = [self._followed(trial, trial.believed_effects(reps, rng), rng)]
        for effects in self.tested:
            outcomes.append(
                self._followed(trial.at_effects(effects), np.tile(effects, (reps, 1)), rng)
            )
        return outcomes

    def _followed(self, trial: Trial, effects: Floats, rng: np.random.Generator) -> _Outcomes:
        """Draw all the results, take the branch that the first ones show, and analyse it."""
        results = trial.sampler.results(effects, rng)
        branch = self.plan.rules.choices(self._signals(trial, results))
        answers = np.empty((4, *effects.shape))
        for index in np.unique(branch).tolist():
            taken = branch == index
            se = results.se[taken] if results.se.ndim > 1 else results.se
            answers[:, taken] = trial.answers(Results(results.y[taken], se), self.runs[1 + index])
        return _Outcomes(effects, branch, Interval(*answers))

    def _signals(self, trial: Trial, results: Results) -> Floats:
        """Read the first stage's results as its owner would: shape (replications, signals)."""
        plan, design = self.plan, self.programme.analysis
        pool, unknown = plan.problem.pool, UnknownSpreads(plan.problem)
        values = np.empty((len(results.y), len(plan.signals)))
        if any(signal.of == "estimate" for signal in plan.signals):
            estimates = trial.answers(results, self.runs[0]).estimate
        controls = self.runs[0] & is_lone_control(design) & ~self.programme.completed
        for place, (of, name) in enumerate(plan.signals):
            if of == "estimate":
                values[:, place] = estimates[:, pool.questions.index(name)]
                continue
            family = pool.families.index(name)
            rows = controls & (design.family == family)
            values[:, place] = unknown.shown(family, results.y[:, rows], design.se[rows])
        return values


def simulate_stages(
    plan: StagedPlan,
    truth: Truth,
    reps: int | None,
    seed: int,
    effect: float | None = None,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
) -> StagedSimulation:
    """Draw spreads from their ranges and effects from the beliefs, and follow the plan.

    False positives are counted with every effect on its threshold, and power at `effect`, which is
    by default the target's.
    """
    scenario, unknown = plan.scenario, UnknownSpreads(plan.problem)
    if effect is None and plan.target:
        effect = plan.target.effect
    thresholds = np.array([prospect.threshold for prospect in plan.prospects.values()])
    tested = np.array([thresholds, *([] if effect is None else [0 * thresholds + effect])])
    rehearsal = _Rehearsal(plan, truth, *_every_study(plan), tested)

    reps = reps or DEFAULT_REPS
    blocks = max(-(-reps // _BLOCK_REPS), min(_BLOCKS_IF_UNKNOWN, reps) if unknown.families else 1)
    sizes = [len(part) for part in np.array_split(range(reps), blocks)]
    quantiles = latin_hypercube(blocks, len(unknown.families), np.random.default_rng(seed))
    jobs = list(zip(range(blocks), sizes, unknown.quantiles(quantiles), strict=True))
    done = sweep(partial(rehearsal.replicate, seed), jobs, executor=executor, progress=progress)
    if not done.results:
        raise KeyboardInterrupt
    believed, null, *powered = (
        _Outcomes.joined(list(c)) for c in zip(*done.results.values(), strict=True)
    )

    costs = plan.cost + np.array([branch.cost for branch in plan.branches])[believed.branch]
    value = net_value = None
    if scenario.has_stakes:
        middle = unknown.quantiles(np.full((1, len(unknown.families)), 0.5))[0]
        gains = rehearsal.trial(middle).gains(believed.effects, believed.answers).sum(axis=1)
        value, net_value = _mean(gains), _mean(gains - costs)
    questions = {
        name: _answers(believed, null, powered, thresholds, label)
        for label, name in enumerate(plan.prospects)
    }
    return StagedSimulation(
        plan=plan,
        reps=len(costs),
        seed=seed,
        as_assumed=truth.as_assumed,
        effect=effect,
        cost=_mean(costs),
        value=value,
        net_value=net_value,
        shares=(np.bincount(believed.branch, minlength=len(plan.branches)) / len(costs)).tolist(),
        questions=questions,
        interrupted=done.interrupted,
        inputs=plan.inputs,
    )


def _every_study(plan: StagedPlan) -> tuple[Programme, Bools]:
    """Return the studies of all the branches, a row for each copy, and which of them each runs."""
    problem = plan.problem
    plans = np.array([plan.counts, *(branch.whole.counts for branch in plan.branches)])
    design, counts, pool_rows = problem.designs(plans)
    most = counts.max(axis=0).astype(int)
    rows = np.arange(len(most)).repeat(most)
    copy = np.arange(len(rows)) - (np.cumsum(most) - most)[rows]
    programme = problem.pool.programme(problem.pool.design).take(pool_rows[rows])
    is_new = ~programme.completed
    programme = programme.changed(
        lambda part: part.replace(
            se=np.where(is_new, design.se[rows], part.se),
            dof=design.dof[rows],
            count=np.ones(len(rows)),
        )
    )
    studies = problem.layout.studies
    formulas = [
        problem.scenario.design_of(studies[column]) if column >= 0 else None
        for column in problem.pool.candidate[pool_rows[rows]].tolist()
    ]
    return programme.with_formulas(formulas), copy < counts[:, rows]


def _answers(
    believed: _Outcomes, null: _Outcomes, powered: list[_Outcomes], thresholds: Floats, label: int
) -> StagedAnswers:
    """Score one question's final intervals. Coverage and error count those that have an answer."""
    answers = believed.answers
    answered = np.isfinite(answers.se[:, label])
    errors = (answers.estimate - believed.effects)[answered, label]
    widths = (answers.upper - answers.lower)[answered, label]
    return StagedAnswers(
        answered=float(answered.mean()),
        coverage=_mean(~believed.exclude(believed.effects)[answered, label]),
        false_positives=_mean(null.exclude(thresholds)[:, label]),
        power=_mean(powered[0].exclude(thresholds)[:, label]) if powered else None,
        rmse=_mean(errors**2).value ** 0.5,
        median_width=float(np.median(widths)) if len(widths) else np.inf,
    )


def _mean(values: Floats | Bools) -> Mean:
    if not len(values):
        return Mean(np.nan, np.nan)
    return Mean.of(float(values.mean()), float(np.square(values * 1.0).mean()), len(values))
