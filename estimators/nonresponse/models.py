"""How people come to respond. Each unit has its own `rate` of response and `share` of yes.

A unit is a stratum, or for call attempts one person. Given its rate and share, whether a person
responds is independent of the answer; across units the two may be related in any way.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import binom, gammaln, xlog1py, xlogy

from estimators.arrays import Floats


class Patterns(NamedTuple):
    """The ways a unit can respond, the first being not at all.

    `answers` is how many answers each pattern brings; `probability` is patterns by rates.
    """

    answers: Floats
    probability: Floats


@dataclass(frozen=True)
class Strata:
    """Each of the `tries` people sampled in a stratum responds with probability `rate`."""

    def log_kernel(self, tries: Floats, responded: Floats, rates: Floats) -> Floats:
        return binomial_kernel(tries, responded, rates)

    def reach(self, tries: Floats, rates: Floats) -> Floats:
        """Return the probability of any response, as sizes by rates."""
        return 1.0 - (1.0 - rates) ** tries[:, None]

    def patterns(self, tries: float, rates: Floats, most: int) -> Patterns:
        """Return a pattern for 0 to `most` respondents, and one that keeps one answer of more."""
        responded = np.arange(most + 1.0)
        possible = np.minimum(responded, tries)
        kernel = np.exp(binomial_kernel(np.full(most + 1, tries), possible, rates))
        return _with_rest(responded, binom(tries, responded)[:, None] * kernel)

    def pattern_of(self, tries: Floats, responded: Floats, most: int) -> Floats:
        return np.minimum(responded, most + 1)


@dataclass(frozen=True)
class Poisson(Strata):
    """The number of respondents in a stratum is Poisson with mean `rate`. `tries` is unused."""

    def log_kernel(self, tries: Floats, responded: Floats, rates: Floats) -> Floats:
        return xlogy(responded[:, None], rates) - rates

    def reach(self, tries: Floats, rates: Floats) -> Floats:
        return np.tile(-np.expm1(-rates), (len(tries), 1))

    def patterns(self, tries: float, rates: Floats, most: int) -> Patterns:
        responded = np.arange(most + 1.0)
        kernel = self.log_kernel(responded, responded, rates)
        return _with_rest(responded, np.exp(kernel - gammaln(responded + 1)[:, None]))


@dataclass(frozen=True)
class Attempts(Strata):
    """One person is tried until the first response. Each attempt succeeds with probability `rate`.

    The likelihood is that of a stratum of as many people as there were attempts. With one attempt
    at most, this is the Bernoulli model.
    """

    def patterns(self, tries: float, rates: Floats, most: int) -> Patterns:
        """Return no response, then a response at each attempt."""
        made = np.r_[tries, 1 : tries + 1]
        answers = np.r_[0.0, np.ones(int(tries))]
        return Patterns(answers, np.exp(binomial_kernel(made, answers, rates)))

    def pattern_of(self, tries: Floats, responded: Floats, most: int) -> Floats:
        return tries * responded


def binomial_kernel(trials: Floats, successes: Floats, probabilities: Floats) -> Floats:
    """Return the log-likelihood without its constant, as rows by probabilities."""
    failures = np.maximum(trials - successes, 0.0)
    return xlogy(successes[:, None], probabilities) + xlog1py(failures[:, None], -probabilities)


def outcomes(answers: Floats, shares: Floats) -> tuple[np.ndarray, Floats]:
    """Return each outcome's pattern, and its probability: outcomes × shares."""
    pattern = np.repeat(np.arange(len(answers)), answers.astype(int) + 1)
    yes = np.arange(len(pattern), dtype=float) - np.searchsorted(pattern, pattern)
    kernel = np.exp(binomial_kernel(answers[pattern], yes, shares))
    return pattern, binom(answers[pattern], yes)[:, None] * kernel


def _with_rest(responded: Floats, probability: Floats) -> Patterns:
    rest = 1.0 - probability.sum(axis=0)
    return Patterns(np.r_[responded, 1.0], np.vstack([probability, rest * (rest > 1e-13)]))
