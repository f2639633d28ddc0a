"""The effect from all the studies, by profile likelihood over nonparametric biases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from estimators.arrays import Floats, Ints
from estimators.calibrated import Calibrated, Experiments, Guards, Status
from estimators.calibrated.combine import FamilyLikelihood
from estimators.calibrated.data import design_blocks, student_ratio
from estimators.calibrated.effect import EffectPosterior
from estimators.calibrated.fit import one_posterior
from estimators.calibrated.result import FamilyFindings, Inference
from estimators.design import Design, Kind
from estimators.distributions import normal_below, normal_quantile, student_below
from estimators.errors import InputError, NoAnswerError
from estimators.methods.nonparametric.family import (
    MeasuredBiases,
    ProfileCurve,
    normal_guess,
    trace,
)
from estimators.methods.nonparametric.shape import MIN_CONTROLS
from estimators.methods.normal import combine_families, single_copies
from estimators.methods.published import StudySample, left_out

MAX_STUDIES = 50_000
Z95 = normal_quantile(0.975)


class ProfileLikelihood(NamedTuple):
    """A log-likelihood of the effect with its peak at 0, read as a confidence distribution.

    An interval is the hull of the effects that the likelihood ratio does not reject.
    """

    effects: Floats
    log_likelihood: Floats

    def quantiles(self, probabilities: Sequence[float]) -> Floats:
        scores = map(normal_quantile, probabilities)
        return np.array([[_limits(*self, abs(z))[z > 0] for z in scores]])

    def summary(self, *probabilities: float) -> list[Floats]:
        """The peak, the width of the 95% interval over 3.92, and the quantiles asked for."""
        limits, se = self.quantiles(probabilities)[0], _se(*self)
        if not np.isfinite([*limits, se]).all():
            raise NoAnswerError(
                "Without a shape for the biases, these controls are too few to bound the effect. "
                "Add controls, lower the level, or use the calibrated method."
            )
        peak = np.clip(_peak(*self), limits.min(), limits.max())
        return list(np.array([peak, se, *limits])[:, None])

    def tail(self, theta: Floats) -> Floats:
        root = np.sqrt(-2.0 * self.log_likelihood)
        return normal_below(-np.interp(theta, self.effects, root))


def profile_each(
    design: Design,
    data: StudySample,
    experiments: Experiments,
    level: float,
    threshold: Floats,
    guards: Guards,
) -> tuple[list[Calibrated], list[NoAnswerError]]:
    """Estimate the effect from each data set in turn. Also return why any of them has no answer."""
    results, failures = [], []
    for row in np.arange(len(data.y))[:, None]:
        sample = StudySample(data.y[row], data.se[row])
        pooled = Experiments._make(figure[row] for figure in experiments)
        try:
            results.append(_profiled(design, sample, pooled, level, threshold[row], guards)[0])
        except NoAnswerError as error:
            failures.append(error)
            nothing = sample.only(np.zeros(sample.y.shape, bool)), Experiments.none(1)
            results.append(combine_families(design, *nothing, level, threshold[row], left_out, ""))
    return results, failures


def profile_effect(
    design: Design,
    y: Floats,
    *,
    level: float = 0.95,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> ProfileLikelihood:
    """Return the profile likelihood of one data set, around its interval at this level."""
    [block] = design_blocks(design, y)[1]
    experiments = Experiments.of(block, design.experiment_sd, guard_spread)
    guards = Guards(guard_conflict, guard_spread)
    given = *single_copies(design, block.rows), experiments, level, np.zeros(1), guards
    effects, height = _profiled(*given)[1]
    shown = np.flatnonzero(height > min(-8.0, -(normal_quantile((1 + level) / 2) ** 2) / 2 - 2))
    window = slice(max(shown[0] - 1, 0), shown[-1] + 2)
    return ProfileLikelihood(effects[window], height[window])


def _profiled(
    design: Design,
    data: StudySample,
    experiments: Experiments,
    level: float,
    threshold: Floats,
    guards: Guards,
) -> tuple[Calibrated, ProfileLikelihood]:
    """Estimate the effect from one data set, with a free distribution of biases in each family.

    The correlation, and how much the families share, are those of the default estimator.
    """
    _check(design)
    y, present = data.y[0], np.isfinite(data.se[0])
    design = design.replace(se=data.se[0], count=present * 1.0, dof=np.full(len(y), np.inf))
    normal = one_posterior(design, y)
    correlation = normal.effect.correlation
    biases = FamilyFindings.unknown(1, len(design.families))
    curves: dict[int, ProfileCurve] = {}
    evidence = []
    for index, model in enumerate(design.families):
        members = np.flatnonzero(present & (design.family == index))
        biases.status[0, index] = _status(design, members)
        own = np.array([[0.0], [np.inf]])
        if biases.status[0, index] == Status.USED:
            measured = MeasuredBiases.of(design, y, members).sharing(
                design.question[members[design.partner[members] < 0]],
                normal.families[index].typical_bias_variance()[0],
                max(correlation[0], model.bias_correlation or 0.0),
            )
            curve = curves[index] = trace(measured, *normal_guess(measured))
            own[:, 0] = _peak(curve.effect, curve.height), _se(curve.effect, curve.height) ** 2
            biases.mean[0, index], biases.sd[0, index] = curve.bias_mean, curve.bias_sd
        shared = normal.effect.families[index].shared_fraction()
        evidence.append(FamilyLikelihood.normal(own[0], own[1], shared))
    if not curves and np.isinf(experiments.variance[0]):
        raise NoAnswerError("There is no experiment, and no family has both studies and controls.")

    pooled = EffectPosterior(
        evidence,
        floors=normal.effect.floors,
        correlation=correlation,
        least_correlation=normal.effect.least_correlation,
        experiments=experiments,
        guard=guards.conflict,
        screen=False,
    )
    biases.weight[:] = pooled.product.shares[:-1].T
    profile = _joint_profile(curves, pooled, threshold)
    result = Inference(pooled, level, profile).result(
        biases,
        threshold,
        bias_correlation=normal.correlation.quantiles([0.5])[:, 0],
        correlation_source=normal.correlation.source,
    )
    return result, profile


def _joint_profile(
    curves: dict[int, ProfileCurve], pooled: EffectPosterior, threshold: Floats
) -> ProfileLikelihood:
    """Add the experiments and the families' curves, each times its power in the pooled answer."""
    experiments, mismatch = pooled.experiments.source(), pooled.mismatch_variances[0]
    powers = [1.0 if source.power is None else source.power[0] for source in pooled.sources]

    def joint(effects: Floats) -> Floats:
        height = experiments.log_density(effects[None])[0]
        if np.isfinite(experiments.dof[0]):
            # The signed root of this height is the normal score of Student's t.
            t = np.abs(effects - experiments.mean[0]) / np.sqrt(experiments.variance[0])
            height = -0.5 * ndtri(np.maximum(student_below(-t, experiments.dof[0]), 1e-300)) ** 2
        return height + sum(
            powers[i] * curve.at(effects, mismatch[i]) for i, curve in curves.items()
        )

    spread = np.linspace(-9.0, 9.0, 361)
    grids = [np.append(threshold, 0.0), *(curve.effect for curve in curves.values())]
    grids += [pooled.conflict.own.estimate[0, i] + np.sqrt(mismatch[i]) * spread for i in curves]
    if np.isfinite(pooled.experiments.variance[0]):
        scale = np.sqrt(experiments.variance[0]) * student_ratio(experiments.dof[0])
        grids.append(experiments.mean[0] + scale * spread)
    effects = np.unique(np.concatenate(grids))
    # The peak of the sum may lie where none of its terms is sampled closely.
    left, right = effects.take(joint(effects).argmax() + np.array([-8, 8]), mode="clip")
    effects = np.union1d(effects, np.linspace(left, right, 200))
    height = joint(effects)
    return ProfileLikelihood(effects, height - height.max())


def _check(design: Design) -> None:
    if any(model.bias_sd_known or model.prior_weight for model in design.families):
        raise InputError(
            "The nonparametric method learns the biases from the studies alone. Leave out the "
            "known bias_sd and the prior on the mean bias, or use the calibrated method."
        )
    if len(design.kind) > MAX_STUDIES:
        raise InputError(f"The nonparametric method takes at most {MAX_STUDIES:,} studies.")


def _status(design: Design, members: Ints) -> Status:
    question = design.question[members][design.kind[members] == Kind.CALIBRATION]
    if len(question) == len(members):
        return Status.NO_STUDY
    # Controls that repeat a question show one bias between them.
    controls = np.count_nonzero(question <= 0) + len(set(question[question > 0].tolist()))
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
