"""Run blocks of replications, here or on an executor, and score them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated.fit import Interval
from planner.analysis.parallel import Progress, sweep
from planner.analysis.simulate.scoring import Block, Tally
from planner.analysis.simulate.trial import DEFAULT, Trial

if TYPE_CHECKING:
    from concurrent.futures import Executor

Key = TypeVar("Key", bound=Hashable)

# The most replications, and the most results, in one job.
BLOCK_REPS, BLOCK_RESULTS = 1_000, 2**21


class Run(NamedTuple):
    """A trial, and what to measure in it.

    Attributes
    ----------
    tested
        Shape (cases, questions): the true effects at which to count intervals that exclude the
        threshold.
    every_method
        Whether the other methods are run beside the default.
    valued
        Whether the money gained is measured too.
    """

    trial: Trial
    reps: int
    tested: Floats
    every_method: bool = False
    valued: bool = False


def run_all(
    runs: Mapping[Key, Run], seed: int, executor: "Executor | None", progress: Progress | None
) -> tuple[dict[Key, list[Block]], bool]:
    """Return the finished blocks of each run, and whether Ctrl-C cut them short.

    A block's draws depend on the seed and its number alone, and not on the workers.
    """
    jobs = [(key, *block) for key, run in runs.items() for block in _blocks(run)]
    # The runs take turns, so that each has some blocks after Ctrl-C.
    jobs.sort(key=lambda job: job[1])
    done = sweep(partial(_job, runs, seed), jobs, executor=executor, progress=progress)
    blocks = defaultdict(list)
    for index, block in done.results.items():
        blocks[jobs[index][0]].append(block)
    return dict(blocks), done.interrupted


def replicate(run: Run, reps: int, rng: np.random.Generator) -> Block:
    """Draw and analyse one block.

    Errors are measured with the effects drawn from their posterior. Every method moves with an
    effect on which no result is in, so the same draws serve for any other effect, unless the
    studies' SEs depend on it.
    """
    trial = run.trial
    drawn = trial.sampler.effects(reps, rng)
    answers = _analysed(trial, drawn, rng, run.every_method)

    def answers_at(case: Trial, effects: Floats, every_method: bool) -> dict[str, Interval]:
        if case is trial and not trial.sampler.holds_effects:
            return {method: _moved(answer, effects - drawn) for method, answer in answers.items()}
        return _analysed(case, np.broadcast_to(effects, drawn.shape), rng, every_method)

    cases = [answers_at(trial.at_effects(at), at, run.every_method) for at in run.tested]
    threshold = trial.column("threshold")
    tallies = {
        method: Tally.of(_moved(answer, -drawn), [case[method] for case in cases], threshold)
        for method, answer in answers.items()
    }
    gains = None
    if run.valued:
        effects = trial.believed_effects(reps, rng)
        found = answers_at(trial, effects, every_method=False)
        gains = trial.gains(effects, found[DEFAULT]) if found else np.zeros(effects.shape)
    return Block.of(reps, tallies, gains)


def _blocks(run: Run) -> Iterator[tuple[int, int]]:
    """Yield the number and the size of each block."""
    widest = max(len(run.trial.programme.estimates), len(run.trial.decisions))
    step = max(min(BLOCK_REPS, BLOCK_RESULTS // widest), 1)
    for number, start in enumerate(range(0, run.reps, step)):
        yield number, min(step, run.reps - start)


def _job(runs: Mapping[Key, Run], seed: int, job: tuple[Key, int, int]) -> Block:
    key, number, reps = job
    return replicate(runs[key], reps, np.random.default_rng((seed, number)))


def _analysed(
    trial: Trial, effects: Floats, rng: np.random.Generator, every_method: bool
) -> dict[str, Interval]:
    results = trial.sampler.results(effects, rng)
    return trial.answers_by_method(results) if every_method else {DEFAULT: trial.answers(results)}


def _moved(answer: Interval, shift: Floats) -> Interval:
    return Interval(answer.estimate + shift, answer.se, answer.lower + shift, answer.upper + shift)
