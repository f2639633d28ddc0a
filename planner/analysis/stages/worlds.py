"""The spreads that may be true, and the precision that each plan has under them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.design import OWN_QUESTION, Design, Kind
from estimators.spread_range import spread_quantiles
from planner.solvers.decisions.objective import question_precisions
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.decisions.widths import question_widths, real_precisions
from planner.solvers.model.build import build_objective
from planner.solvers.model.problem import Problem

# Real intervals are forecast with every spread at these quantiles, and interpolated between.
_LEVELS = np.array([0.01, 0.15, 0.5, 0.85, 0.99])
# A spread is judged on at most this many new controls. More would hardly sharpen it.
MOST_CONTROLS = 400


def latin_hypercube(points: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Return probabilities of shape (points, dimensions), one in each stratum of each dimension."""
    middles = (np.arange(points) + 0.5) / points
    return rng.permuted(np.tile(middles[:, None], dimensions), axis=0)


def is_lone_control(design: Design) -> np.ndarray:
    """Mark the controls that are no study's pair. They alone show how biases differ."""
    return (design.kind == Kind.CALIBRATION) & (design.partner < 0)


class UnknownSpreads:
    """The families whose `bias_sd` is a range, and what their controls so far say of it.

    Attributes
    ----------
    families
        Their indices in the problem's design.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        given = [
            problem.scenario.all_families[name].bias_sd_range for name in problem.pool.families
        ]
        self._ranges = {index: ends for index, ends in enumerate(given) if ends}
        self.families = list(self._ranges)

    def quantiles(self, probabilities: Floats) -> Floats:
        """Return the spreads at probabilities of shape (points, families), in that shape."""
        spreads = np.empty(probabilities.shape)
        for place, (family, ends) in enumerate(self._ranges.items()):
            y, se = self._completed(family)
            spreads[:, place] = spread_quantiles(ends, y, se, probabilities[:, place])
        return spreads

    def shown(self, family: int, y: Floats, se: Floats) -> Floats:
        """Return a spread's posterior median, after new controls of shape (draws, controls)."""
        old_y, old_se = self._completed(family)
        every_y = np.hstack([np.broadcast_to(old_y, (len(y), len(old_y))), y])
        return spread_quantiles(self._ranges[family], every_y, np.append(old_se, se))

    def mean_bias(self, family: int, spreads: Floats, noise: Floats) -> Floats:
        """Draw the family's mean bias at each spread, given its controls; 0 without any."""
        y, se = self._completed(family)
        if not len(y):
            return np.zeros(len(spreads))
        weight = 1.0 / (se**2 + spreads[:, None] ** 2)
        total = weight.sum(axis=1)
        return weight @ y / total + noise / np.sqrt(total)

    def with_spreads(self, design: Design, spreads: Floats) -> Design:
        """Return the design with one value for each of these families."""
        models = list(design.families)
        for family, spread in zip(self.families, spreads.tolist(), strict=True):
            models[family] = replace(models[family], bias_sd=spread)
        return design.replace(families=tuple(models))

    def problem_at(self, spreads: Floats) -> Problem:
        """Return the problem of precision, were these the spreads."""
        problem = self.problem
        pool = replace(problem.pool, design=self.with_spreads(problem.pool.design, spreads))
        return replace(problem, pool=pool, objective=build_objective(pool, problem.layout))

    def _completed(self, family: int) -> tuple[Floats, Floats]:
        so_far = self.problem.pool.so_far
        rows = is_lone_control(so_far.analysis) & (so_far.analysis.family == family)
        return so_far.estimates[rows], so_far.analysis.se[rows]


class Worlds:
    """Equally likely values of the unknown spreads: one world if every spread is known.

    Attributes
    ----------
    probabilities, spreads
        Of shape (worlds, unknown families): each spread's quantile, and its value.
    """

    def __init__(self, unknown: UnknownSpreads, size: int, rng: np.random.Generator) -> None:
        self.unknown = unknown
        families = len(unknown.families)
        self.probabilities = latin_hypercube(size if families else 1, families, rng)
        self.spreads = unknown.quantiles(self.probabilities)
        self._scores = [question_precisions(unknown.problem_at(each)) for each in self.spreads]

    def __len__(self) -> int:
        return len(self.spreads)

    def precisions(self, plans: Floats) -> tuple[Floats, Floats]:
        """Return nominal and real precisions, each of shape (plans, worlds, questions).

        A real precision is that of the interval which the estimator will give.
        """
        nominal = np.stack([score.precisions(plans) for score in self._scores], axis=1)
        shares = []
        for problem, score in self._levels:
            at_level = score.precisions(plans)
            real = real_precisions(question_widths(problem, plans), at_level)
            shares.append(np.divide(real, at_level, out=np.ones(real.shape), where=at_level > 0))
        return nominal, nominal * np.einsum("wl,lpq->pwq", self._interpolation, shares)

    @cached_property
    def _levels(self) -> list[tuple[Problem, DecisionScore]]:
        families = len(self.unknown.families)
        probabilities = np.tile(_LEVELS[:, None], families) if families else np.zeros((1, 0))
        problems = map(self.unknown.problem_at, self.unknown.quantiles(probabilities))
        return [(problem, question_precisions(problem)) for problem in problems]

    @cached_property
    def _interpolation(self) -> Floats:
        """The weight of each level in each world: shape (worlds, levels)."""
        if not self.unknown.families:
            return np.ones((1, 1))
        level = self.probabilities.mean(axis=1)
        return np.array([np.interp(level, _LEVELS, unit) for unit in np.eye(len(_LEVELS))]).T


def new_controls(problem: Problem, counts: Floats, family: int) -> Ints:
    """Return the row of the pool for each copy of a family's lone controls in a plan."""
    design = problem.design(counts)
    is_new = (problem.pool.candidate >= 0) & (design.question == OWN_QUESTION)
    rows = np.flatnonzero(is_lone_control(design) & is_new & (design.family == family))
    return rows.repeat(np.minimum(design.count[rows], MOST_CONTROLS).astype(int))[:MOST_CONTROLS]
