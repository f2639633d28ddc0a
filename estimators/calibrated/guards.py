"""Guards that widen the answer when the studies contradict the model."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.bias.moments import paule_mandel, pool, present, ratio
from estimators.calibrated.product import Product, Source
from estimators.distributions import chi_square_above, normal_below

CONFLICT_LEVEL = 0.01
# Set by simulation, on two and three small families whose spread is three SEs.
WEIGHT_CORRECTION = 1.4
# Student's 97.5% quantile is about the normal one times 1 + this/freedom.
STUDENT_EXCESS = (1.96**2 + 1.0) / 4


def pool_experiments(
    y: Floats,
    variance: Floats,
    count: Floats | float = 1.0,
    floor_sd: float = 0.0,
    guard: bool = True,
) -> tuple[Floats, Floats, Floats]:
    """The experiments' pooled estimate, its variance, and the spread among them.

    The guard raises the spread from `floor_sd` to the Paule-Mandel estimate. The part of the
    variance that then rests on an estimated spread is itself uncertain, so the variance is
    raised as for Student's t on Satterthwaite's degrees of freedom. Experiments that agree, with
    Q at most k − 1, get the fixed-effect answer. An infinite variance marks an absent study.
    """
    variance = variance + floor_sd**2
    mean, weight, q = pool(y, count / variance)
    raised = np.zeros(q.shape)
    freedom = (count * np.isfinite(variance)).sum(axis=-1) - 1.0
    if guard and ((q > freedom) & (freedom > 0)).any():
        raised = paule_mandel(y, variance, freedom, count=count)
        mean, lessened, _ = pool(y, count / (variance + raised[..., None]))
        estimated_share = 1.0 - ratio(lessened, weight)
        weight = lessened / (1.0 + STUDENT_EXCESS * ratio(estimated_share**2, freedom)) ** 2
    with np.errstate(divide="ignore"):
        return mean, np.broadcast_to(1.0 / weight, q.shape), np.sqrt(floor_sd**2 + raised)


def for_estimated_weights(families: list[Source], strength: float = 1.0) -> list[Source]:
    """The families, widened if several compete on estimated weights.

    A small family that looks precise by chance takes too much weight from the others, and the
    plain posterior then covers as little as 92%. As in Meier's correction for a weighted mean,
    variances rise with Σ aᵢ·aⱼ over pairs of families, where a is a family's share of their
    precision times that precision's coefficient of variation. One family is never widened.
    """
    if len(families) < 2:
        return families
    total, doubts = np.zeros(len(families[0].mean)), []
    for family in families:
        precision = family.core()[1]
        relative = 1.0 / (family.variance * precision[:, None]) - 1.0
        doubts.append(precision * np.sqrt(np.vecdot(np.exp(family.log_weight), relative**2)))
        total += precision
    shares = np.array(doubts) / total
    over_pairs = shares.sum(axis=0) ** 2 - (shares**2).sum(axis=0)
    factor = 1.0 + strength * WEIGHT_CORRECTION * over_pairs
    return [family._replace(variance=family.variance * factor[:, None]) for family in families]


@cache
def critical_q(freedom: int) -> float:
    """The χ² that chance exceeds with probability `CONFLICT_LEVEL`."""
    q = np.array([0.0, 10.0 * freedom])
    for _ in range(4):
        q = np.linspace(q[0], q[-1], 33)
        tail = chi_square_above(q, np.full(len(q), freedom))
        first = int((tail < CONFLICT_LEVEL).argmax())
        q, tail = q[first - 1 : first + 1], tail[first - 1 : first + 1]
    return float(np.interp(-CONFLICT_LEVEL, -tail, q))


class Conflict:
    """The families' own answers, of shape (rows, families), held to the experiments'.

    Each family is tested against the experiments. Those that pass, which with no experiment is
    all of them, are tested against one another: a weak experiment must not switch that test off.
    Infinite variance marks a family that says nothing, or absent experiments. `floors` is τ².
    """

    def __init__(
        self, estimate: Floats, variance: Floats, floors: Floats, experiments: tuple[Floats, Floats]
    ) -> None:
        self.estimate, self.variance, self._floors = estimate, variance, floors
        self._distance = (estimate - experiments[0][:, None]) ** 2
        self._noise = variance + floors + experiments[1][:, None]
        self._failed = self._distance > critical_q(1) * self._noise
        self._passed_variance = np.where(self._failed, np.inf, variance + floors)
        self._q = pool(estimate, 1.0 / self._passed_variance).q
        self._freedom = np.maximum(present(self._passed_variance) - 1, 0)
        self._critical = np.full(len(self._q), np.inf)
        for freedom in set(self._freedom.tolist()) - {0}:
            self._critical[self._freedom == freedom] = critical_q(freedom)

    @classmethod
    def of(
        cls,
        sources: Sequence[Source],
        used: Bools,
        floors: Floats,
        experiments: tuple[Floats, Floats],
        *,
        screen: bool,
    ) -> "Conflict":
        """With `screen`, a family's own posterior is integrated only where a conflict is near."""
        estimate, variance = np.zeros(used.shape), np.full(used.shape, np.inf)
        if screen:
            for index, source in enumerate(sources):
                estimate[:, index], precision = source.core()
                variance[:, index] = np.where(used[:, index], 1.0 / precision, np.inf)
            # A core is narrower than its source and near its median; the margin covers the rest.
            near = cls(
                estimate, 0.8 * variance, 0.8 * floors, (experiments[0], 0.8 * experiments[1])
            )
            used = used & (near._failed.any(axis=1) | (near._q > near._critical))[:, None]
        for index, source in enumerate(sources):
            if (rows := used[:, index]).any():
                estimate[rows, index], se = Product([source.take(rows)]).summary()
                variance[rows, index] = se**2
        return cls(estimate, variance, floors, experiments)

    def mismatch_variances(self) -> Floats:
        """The floors, raised by the least amount at which the tests pass."""
        extra = np.maximum(self._distance / critical_q(1) - self._noise, 0.0)
        if (rows := self._q > self._critical).any():
            variance = self._passed_variance[rows]
            shared = paule_mandel(self.estimate[rows], variance, self._critical[rows])
            extra[rows] += shared[:, None] * np.isfinite(variance)
        return self._floors + extra

    def p_values(self) -> Floats:
        """Each family's least p-value in the tests that it takes; NaN if it takes none."""
        against = 2.0 * normal_below(-np.sqrt(self._distance / self._noise))
        among = chi_square_above(self._q, self._freedom)[:, None]
        compared = np.isfinite(self._passed_variance) & (self._freedom > 0)[:, None]
        return np.fmin(
            np.where(np.isfinite(self._noise), against, np.nan), np.where(compared, among, np.nan)
        )
