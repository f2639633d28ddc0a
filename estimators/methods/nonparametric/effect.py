"""The effect from all the studies, by profile likelihood over nonparametric biases."""

from dataclasses import dataclass

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated import Calibrated, FamilyFit, Status, pool_experiments
from estimators.calibrated.guards import Conflict
from estimators.design import Design, Kind
from estimators.distributions import normal_below, normal_quantile
from estimators.errors import InputError, NoAnswerError
from estimators.methods.nonparametric.family import Curve, Pool, normal_guess, trace
from estimators.methods.nonparametric.shape import MIN_CONTROLS

MAX_STUDIES = 50_000
Z95 = normal_quantile(0.975)


@dataclass(frozen=True)
class Profiled(Calibrated):
    """The peak of the profile likelihood, and the hull of the effects that it does not reject.

    `se` is the width of the 95% interval over 3.92. `log_likelihood` is the profile at `effects`.
    """

    effects: Floats
    log_likelihood: Floats


def profile_effect(
    design: Design,
    y: Floats,
    *,
    level: float = 0.95,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Profiled:
    """Estimate the effect from one data set, without assuming that biases are normal.

    Each family has its own distribution of biases. The guards are those of `calibrate`.
    """
    _check(design)
    present = (design.count > 0) & np.isfinite(design.se)
    rows = present & (design.kind == Kind.EXPERIMENT)
    mean, variance, experiment_sd = pool_experiments(
        y[None, rows], design.se[None, rows] ** 2, design.count[rows], design.experiment_sd,
        guard_spread,
    )  # fmt: skip
    status = np.zeros(len(design.families), dtype=int)
    own = np.tile([0.0, np.inf], (len(status), 1))
    curves: dict[int, Curve] = {}
    for index in range(len(status)):
        members = np.flatnonzero(present & (design.family == index))
        status[index] = _status(design.kind[members])
        if status[index] == Status.USED:
            pool = Pool.of(design, y, members)
            curve = curves[index] = trace(pool, *normal_guess(pool))
            own[index] = _peak(curve.effect, curve.height), _se(curve.effect, curve.height)
    if not curves and not rows.any():
        raise NoAnswerError("There is no experiment, and no family has both studies and controls.")

    mismatch = np.square([[model.mismatch_sd for model in design.families]])
    conflict = Conflict(own[None, :, 0], own[None, :, 1] ** 2, mismatch, (mean, variance))
    mismatch = (conflict.mismatch_variances() if guard_conflict else mismatch)[0]

    def joint(effects: Floats) -> Floats:
        height = -0.5 * (effects - mean[0]) ** 2 / variance[0]
        return height + sum(curve.at(effects, mismatch[i]) for i, curve in curves.items())

    spread = np.linspace(-9.0, 9.0, 361)
    grids = [curve.effect for curve in curves.values()]
    grids += [own[i, 0] + np.sqrt(mismatch[i]) * spread for i in curves]
    grids += [mean[0] + np.sqrt(variance[0]) * spread] if rows.any() else []
    effects = np.unique(np.concatenate(grids))
    # The peak of the sum may lie where none of its terms is sampled closely.
    left, right = effects.take(joint(effects).argmax() + np.array([-8, 8]), mode="clip")
    effects = np.union1d(effects, np.linspace(left, right, 200))
    height = joint(effects)
    drop_at_zero = max(height.max() - joint(np.zeros(1))[0], 0.0)
    height -= height.max()
    lower, upper = _limits(effects, height, normal_quantile((1 + level) / 2))
    se = _se(effects, height)
    if not np.isfinite([lower, upper, se]).all():
        raise NoAnswerError(
            "Without a shape for the biases, these controls are too few to bound the effect. "
            "Add controls, lower the level, or use the calibrated method."
        )
    p_values = conflict.p_values()[0]
    families = tuple(
        FamilyFit(
            status[i],
            *np.array(
                [curves[i].bias_mean, curves[i].bias_sd, mismatch[i] ** 0.5, *own[i], p_values[i]]
                if i in curves
                else [np.nan, np.nan, mismatch[i] ** 0.5, np.nan, np.inf, np.nan]
            ),
        )
        for i in range(len(status))
    )
    shown = np.flatnonzero(height > min(-8.0, np.interp(lower, effects, height) - 2))
    window = slice(max(shown[0] - 1, 0), shown[-1] + 2)
    return Profiled(
        estimate=np.clip(_peak(effects, height), lower, upper),
        se=np.asarray(se),
        lower=np.asarray(lower),
        upper=np.asarray(upper),
        p_value=2.0 * normal_below(-np.sqrt(2.0 * drop_at_zero)),
        conflict_p=np.fmin.reduce(p_values, initial=np.nan),
        experiment_sd=experiment_sd[0],
        experiments_estimate=mean[0] if rows.any() else np.asarray(np.nan),
        experiments_se=np.sqrt(variance[0]),
        families=families,
        effects=effects[window],
        log_likelihood=height[window],
    )


def _check(design: Design) -> None:
    if any(model.bias_sd_known or model.prior_weight for model in design.families):
        raise InputError(
            "The nonparametric method learns the biases from the studies alone. Leave out the "
            "known bias_sd and the prior on the mean bias, or use the calibrated method."
        )
    if len(design.kind) > MAX_STUDIES:
        raise InputError(f"The nonparametric method takes at most {MAX_STUDIES:,} studies.")


def _status(kinds: np.ndarray) -> Status:
    controls = np.count_nonzero(kinds == Kind.CALIBRATION)
    if controls == len(kinds):
        return Status.NO_STUDY
    if 0 < controls < MIN_CONTROLS:
        raise NoAnswerError(
            f"The nonparametric method needs {MIN_CONTROLS} controls in a family, and one has "
            f"{controls}. Use the calibrated method."
        )
    return Status.USED if controls else Status.NO_CONTROL


def _peak(effects: Floats, height: Floats) -> float:
    """The top of the parabola through the highest point and its neighbours."""
    top = int(height.argmax())
    if not 0 < top < len(effects) - 1 or not effects[top - 1] < effects[top] < effects[top + 1]:
        return float(effects[top])
    x, y = effects[top - 1 : top + 2], height[top - 1 : top + 2]
    left, right = np.diff(y) / np.diff(x)
    return float((x[0] + x[1]) / 2 + (x[2] - x[0]) / 2 * left / (left - right))


def _limits(effects: Floats, height: Floats, z: float) -> tuple[float, float]:
    """The outermost effects within z²/2 of the peak; infinite if it never falls so far."""
    root = np.sqrt(-2.0 * height)
    first, last = np.flatnonzero(root <= z)[[0, -1]]

    def crossing(inside: int, outside: int) -> float:
        return float(np.interp(z, root[[inside, outside]], effects[[inside, outside]]))

    return (
        crossing(first, first - 1) if first > 0 else -np.inf,
        crossing(last, last + 1) if last < len(effects) - 1 else np.inf,
    )


def _se(effects: Floats, height: Floats) -> float:
    lower, upper = _limits(effects, height, Z95)
    if not upper > lower:
        raise NoAnswerError(
            "The estimates are too many SEs apart for the nonparametric method's grid. "
            "Check their units, or use the calibrated method."
        )
    return (upper - lower) / (2 * Z95)
