"""The power of the default estimator, from a seeded simulation of it.

Two facts make a small simulation accurate. The estimator moves with the effect, so results drawn
at an effect of 0 give the whole curve. And the error of generalised least squares at the true
spreads is normal and independent of where the interval lies relative to that estimate, so it is
integrated exactly; only the interval's reach beyond it is simulated.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from estimators import kernel
from estimators.arrays import Floats
from estimators.calibrated import Status, calibrated_interval
from estimators.calibrated.posterior import BLOCK_RESULTS
from estimators.calibrated.quadrature import blocks
from estimators.design import Design, Kind
from estimators.distributions import normal_below, normal_quantile
from estimators.errors import InputError
from estimators.forecast.sampling import own_errors, shared_errors
from estimators.forecast.width import census

# The Monte Carlo error aimed at, in power, and the most work spent on it, in simulated results.
TARGET_ERROR = 0.004
MAX_WORK = 1_000_000
FIRST_REPS = 512
# Replications come in multiples of this, and their reaches are kept as twice as many group means.
BATCH = 128
# In a larger plan, studies whose SEs are within a factor exp(BIN) are simulated as copies.
MAX_DISTINCT, BIN = 300, 0.1


@dataclass(frozen=True)
class PowerCurve:
    """The chance that the 95% interval excludes 0, as a function of the true effect.

    Attributes
    ----------
    median_width
        Of the interval; infinite if the plan gives no answer.
    reps
        How many times the plan was simulated; 0 where the normal formula is exact.
    """

    median_width: float
    reps: int
    _se: float
    # Equally likely distances from the least-squares estimate to one limit of the interval.
    _reaches: Floats

    def power(self, effect: ArrayLike) -> Floats:
        """The power at an effect, or at each of an array of them."""
        chances = _chances(np.asarray(effect, dtype=float)[..., None], self._reaches, self._se)
        return np.minimum(chances.mean(axis=-1), 1.0)

    def detectable_effect(self, power: float = 0.8) -> float:
        """The least effect at which the power is this high."""
        if not 0.0 < power < 1.0:
            raise InputError(f"The power is {power:g}. It must lie between 0 and 1, as 0.8 does.")
        low, high = 0.0, float(self._reaches.max()) + 9.0 * self._se
        while high - low > 1e-9 * (high + self._se):
            middle = (low + high) / 2
            low, high = (middle, high) if self.power(middle) < power else (low, middle)
        return high


def power_curve(design: Design, *, rng: int | np.random.Generator = 0) -> PowerCurve:
    """The power curve of a plan whose assumptions hold, with both guards on.

    It is exact if the plan has one experiment alone, or one family of known spread alone. In any
    other plan a spread is learnt or a guard can act, and that costs power even when the usual
    width is the nominal one.
    """
    design = _used(design)
    if not len(design.se):
        return PowerCurve(np.inf, 0, 1.0, np.array([np.inf]))
    se = kernel.precision(design) ** -0.5
    experiments = design.count[design.kind == Kind.EXPERIMENT].sum()
    if experiments + len(design.families) == 1 and all(m.bias_sd_known for m in design.families):
        reach = normal_quantile(0.975) * se
        return PowerCurve(2.0 * reach, 0, se, np.array([reach]))

    generator = np.random.default_rng(rng)
    design = _binned(design)
    # Binning changes the precision only in its later digits, which this factor restores.
    scale = se * kernel.precision(design) ** 0.5

    def simulated(reps: float) -> Floats:
        batches = range(int(np.ceil(reps / BATCH)))
        parts = blocks(len(batches), BATCH * len(design.se), BLOCK_RESULTS)
        return scale * np.hstack(
            [_reaches(design, BATCH * len(batches[part]), generator) for part in parts]
        )

    affordable = MAX_WORK / _work(design)
    reaches = simulated(min(FIRST_REPS, 2 * affordable))
    effect = _curve(reaches, se).detectable_effect()
    needed = _chances(effect, reaches, se).mean(axis=0).var() / TARGET_ERROR**2
    if (more := min(needed, affordable) - reaches.shape[1]) > 0:
        reaches = np.hstack([reaches, simulated(more)])
    return _curve(reaches, se)


def _work(design: Design) -> float:
    """The cost of one replication, in simulated results. Heavy tails take more quadrature."""
    sizes = np.bincount(design.family + 1, design.count)[1:]
    return len(design.se) + 40.0 + float(np.sum(120.0 + 600.0 / np.maximum(sizes - 2.0, 1.0)))


def _chances(effect: Floats | float, reaches: Floats, se: float) -> Floats:
    return normal_below((effect - reaches) / se) + normal_below(-(effect + reaches) / se)


def _curve(reaches: Floats, se: float) -> PowerCurve:
    # By symmetry, the two limits' reaches have one distribution.
    groups = np.sort(reaches, axis=None).reshape(2 * BATCH, -1).mean(axis=1)
    widths = np.sort(reaches.sum(axis=0))
    return PowerCurve(float(widths[len(widths) // 2]), len(widths), se, groups)


def _reaches(design: Design, reps: int, rng: np.random.Generator) -> Floats:
    """How far simulated intervals extend below and above the least-squares estimate."""
    shared = shared_errors(design, reps, rng)
    y = shared + own_errors(design, reps, rng) / np.sqrt(design.count)
    # Copies matter only through their mean and their scatter, so two stand for any number.
    copied = np.flatnonzero(design.count > 1)
    count = design.count[copied]
    variance = (design.se**2 + kernel.spread_variances(design))[copied]
    scatter = np.sqrt(variance * rng.chisquare(count - 1, (reps, len(copied))) / count)
    y = np.hstack([y, y[:, copied] + scatter])
    y[:, copied] -= scatter
    rows = np.concatenate([np.arange(len(design.se)), copied])
    halves = np.where(design.count > 1, design.count / 2, design.count)
    design = design.take(rows).replace(count=halves[rows])

    known = tuple(replace(model, bias_sd_known=True) for model in design.families)
    best = calibrated_interval(
        design.replace(families=known), y, guard_conflict=False, guard_spread=False
    ).estimate
    interval = calibrated_interval(design, y)
    return np.array([best - interval.lower, interval.upper - best])


def _used(design: Design) -> Design:
    """The studies and families that the estimator will use, in an order of their own.

    The order makes the simulation the same however the plan's rows were listed.
    """
    funded = design.count > 0
    used = []
    for index, model in enumerate(design.families):
        members = np.flatnonzero((design.family == index) & funded)
        if census(design, members, design.count[None, members]).status(model) <= Status.PAIRS_ONLY:
            used.append(index)
    renumbered = np.full(len(design.families) + 1, -1)
    renumbered[used] = np.arange(len(used))
    family = renumbered[design.family]
    rows = np.flatnonzero(funded & ((family >= 0) | (design.kind == Kind.EXPERIMENT)))
    partner_se = np.where(design.partner >= 0, design.se[design.partner], 0.0)
    keys = np.array([partner_se, design.count, design.se, design.kind, family])
    design = design.replace(family=family, families=tuple(design.families[i] for i in used))
    return design.take(rows[np.lexsort(keys[:, rows])])


def _binned(design: Design) -> Design:
    """A large design with its nearly equal unpaired studies merged into copies."""
    size = len(design.se)
    if size <= MAX_DISTINCT:
        return design
    paired = design.partner >= 0
    paired[design.partner[paired]] = True
    bins = np.round(np.log(design.se / design.se.min()) / BIN).astype(int)
    groups = len(Kind) * (len(design.families) + 1)
    key = bins * groups + len(Kind) * (design.family + 1) + design.kind
    key[paired] = -1 - np.flatnonzero(paired)
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    count = np.bincount(group, design.count).astype(float)
    se = np.sqrt(count / np.bincount(group, design.count / design.se**2))
    return design.take(first).replace(se=se, count=count)
