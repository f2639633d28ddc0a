"""One portfolio in a simulated world: draw its results, analyse them, and act on the answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.calibrated.fit import Interval, calibrated_interval, with_and_without_guard
from estimators.design import Design
from estimators.distributions import normal_quantile
from estimators.errors import NoAnswerError
from estimators.forecast.programme import Programme, Results
from estimators.forecast.sampling import Sampler
from estimators.methods import estimate_effect
from estimators.value import sample_value
from scenarios.draft import Decision

DEFAULT, UNGUARDED = "calibrated", "calibrated-unguarded"
# The named methods that are run beside the default.
RIVAL_METHODS = ("plug-in", "experiments")


@dataclass(frozen=True)
class Trial:
    """What a replication needs. Arrays over questions have the shape (replications, questions).

    Attributes
    ----------
    programme
        With one row for each copy. Results are drawn from its `design`, and analysed by its
        `analysis`.
    decisions
        One for each question of interest, in the order of their labels.
    """

    programme: Programme
    decisions: Sequence[Decision]
    bias_shape: str = "normal"
    missed_bias: float = 0.0

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.programme, len(self.decisions), self.bias_shape, self.missed_bias)

    def column(self, key: str) -> Floats:
        """Return one field of `Decision` for every question."""
        return np.array([getattr(decision, key) for decision in self.decisions], dtype=float)

    def at_effects(self, effects: Floats) -> "Trial":
        """Return the trial with the studies' SEs at these effects; itself if they are the same."""
        programme = self.programme.at_effects(effects)
        return self if programme is self.programme else replace(self, programme=programme)

    def believed_effects(self, reps: int, rng: np.random.Generator) -> Floats:
        """Draw the effects from the beliefs, as the completed results have updated them."""
        return self.sampler.effects(reps, rng, self.column("mean"), self.column("sd"))

    def answers(self, results: Results, run: Bools | bool = True) -> Interval:
        """Return the default estimator's answer to each question.

        `run` marks the studies whose results are seen; all by default. A question without an
        answer has NaN, and an infinite SE.
        """
        answers = np.full((4, len(results.y), len(self.decisions)), np.nan)
        answers[1] = np.inf
        for question in range(len(self.decisions)):
            design, seen = self._seen(results, question, run)
            if len(design.se):
                answers[..., question] = calibrated_interval(design, seen.y, se=seen.se)
        return Interval(*answers)

    def answers_by_method(self, results: Results) -> dict[str, Interval]:
        """Return the answers of every method that has one. There must be only one question."""
        design, seen = self._seen(results, 0, True)
        if not len(design.se):
            return {}
        guarded, unguarded = with_and_without_guard(design, seen.y, se=seen.se)
        found = {DEFAULT: np.array(guarded), UNGUARDED: np.array(unguarded)}
        for method in RIVAL_METHODS:
            with suppress(NoAnswerError):
                fit = estimate_effect(design, seen.y, se=seen.se, method=method)
                found[method] = np.array([fit.estimate, fit.se, fit.lower, fit.upper])
        return {method: Interval(*figures[..., None]) for method, figures in found.items()}

    def updated_beliefs(self, answers: Interval) -> tuple[Floats, Floats]:
        """Return the mean and the SD of each belief once these answers are in.

        An answer counts with the SE that its interval implies, where that is the larger.
        """
        implied = (answers.upper - answers.lower) / (2 * normal_quantile(0.975))
        weight = np.fmax(answers.se, implied) ** -2.0
        prior = self.column("sd") ** -2.0
        total = prior * self.column("mean") + weight * np.nan_to_num(answers.estimate)
        return total / (prior + weight), (prior + weight) ** -0.5

    def gains(self, effects: Floats, answers: Interval) -> Floats:
        """Return the money gained by deciding on these answers, over deciding today.

        The gain from perfect information, whose mean is known, serves as a control variate: it
        leaves the mean of these gains as it is, and takes most of their scatter away.
        """
        threshold, stake = self.column("threshold"), self.column("stake")
        payoff = stake * (effects - threshold)
        acts = self.updated_beliefs(answers)[0] > threshold
        gains = payoff * (1.0 * acts - self._acts_today)

        mean, root = self.sampler.posterior(self.column("mean"), self.column("sd"))
        perfect = np.maximum(np.where(mean > threshold, -payoff, payoff), 0.0)
        expected = sample_value(stake, mean - threshold, np.linalg.norm(root, axis=1))
        squares = (perfect**2).sum(axis=0)
        slope = (gains * perfect).sum(axis=0) / np.where(squares > 0, squares, 1.0)
        return gains - slope * (perfect - expected)

    @cached_property
    def _acts_today(self) -> Bools:
        """Whether each belief, given the completed results alone, is above its threshold."""
        programme = self.programme
        results = Results(np.nan_to_num(programme.estimates)[None], programme.analysis.se)
        means = self.updated_beliefs(self.answers(results, programme.completed))[0]
        return means[0] > self.column("threshold")

    def _seen(self, results: Results, question: int, run: Bools | bool) -> tuple[Design, Results]:
        """Return the studies that were run and bear on a question, and their results."""
        asked = self.programme.asking(question)
        asked = asked.changed(lambda part: part.replace(count=part.count * run))
        rows = asked.relevant_rows()
        return asked.take(rows).without_empty_families().analysis, results.take(rows)
