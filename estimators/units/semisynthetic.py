"""From one large experiment, a small one with many confounded studies and their controls."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats, Ints
from estimators.design import BiasModel, Design, Kind
from estimators.errors import InputError
from estimators.units.propensity import logistic


@dataclass(frozen=True)
class SplitExperiment:
    """Studies whose true effect is known, as far as the whole experiment shows it.

    Attributes
    ----------
    design, y
        One experiment, then the observational studies, then their controls, in one family.
    effect, effect_se
        The difference in means over the whole experiment.
    """

    design: Design
    y: Floats
    effect: float
    effect_se: float


def split_experiment(
    outcome: ArrayLike,
    treated: ArrayLike,
    confounder: ArrayLike,
    *,
    parts: int = 100,
    strength: float = 0.5,
    rng: int | np.random.Generator = 0,
) -> SplitExperiment:
    """Split a randomised experiment into parts, and confound all but the first.

    Each arm is dealt evenly among the parts. With x the standardised `confounder`, such as an
    earlier outcome, let e = 1/(1 + exp(−strength·x)). A part's observational study weights its
    treated units by e and the others by 1 − e, as if e had been the chance of treatment. Its
    control compares the same units by a pseudo-treatment drawn with chance e. Every study is a
    difference in means that ignores x.
    """
    y, arm, x = (np.asarray(values, float) for values in (outcome, treated, confounder))
    if y.ndim != 1 or not y.shape == arm.shape == x.shape or not np.isfinite([y, x]).all():
        raise InputError("outcome, treated and confounder need one finite number for each unit.")
    if not np.isin(arm, (0, 1)).all():
        raise InputError("treated must be 0 or 1 for each unit.")
    is_treated = arm == 1
    most = int(min(is_treated.sum(), (~is_treated).sum())) // 2
    if parts not in range(2, most + 1):
        raise InputError(f"parts must be from 2 to {most}, so that each has 2 units of each arm.")
    if np.ptp(x) == 0 or not np.isfinite(strength):
        raise InputError("The confounder must vary, and strength must be finite.")

    rng = np.random.default_rng(rng)
    part = np.zeros(len(y), np.int64)
    for members in (is_treated, ~is_treated):
        part[members] = rng.permutation(members.sum()) % parts
    chance = logistic(strength * (x - x.mean()) / x.std())
    equal = np.ones(len(y))
    studies = (
        _differences(y, is_treated, part, equal)[:, :1],
        _differences(y, is_treated, part, np.where(is_treated, chance, 1 - chance))[:, 1:],
        _differences(y, rng.random(len(y)) < chance, part, equal)[:, 1:],
    )
    estimates, se = np.hstack(studies)
    kind = np.repeat(list(Kind), [1, parts - 1, parts - 1])
    family = np.where(kind == Kind.EXPERIMENT, -1, 0)
    design = Design(kind, se, family, np.full(len(se), -1), np.ones(len(se)), (BiasModel(),))
    whole = _differences(y, is_treated, np.zeros_like(part), equal)
    return SplitExperiment(design, estimates, float(whole[0, 0]), float(whole[1, 0]))


def _differences(y: Floats, treated: Bools, part: Ints, weights: Floats) -> Floats:
    """Return 2 × parts: each difference in weighted means, and its SE."""
    cell = 2 * part + treated
    count = np.bincount(cell, minlength=2 * (part.max() + 1))
    total = np.bincount(cell, weights, len(count))
    if count.min() < 2 or total.min() == 0:
        raise InputError("A part came out with an arm of under 2 units. Use fewer parts.")
    mean = np.bincount(cell, weights * y) / total
    variance = np.bincount(cell, (weights * (y - mean[cell])) ** 2) / total**2 * count / (count - 1)
    return np.array([mean[1::2] - mean[::2], np.sqrt(variance[1::2] + variance[::2])])
