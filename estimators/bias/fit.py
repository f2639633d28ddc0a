"""`fit_bias` and its result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints
from estimators.bias import moments
from estimators.bias.criteria import Likelihood, Restricted, SteinRisk
from estimators.bias.moments import pool, ratio
from estimators.bias.search import best_spread
from estimators.errors import InputError, NoAnswerError, suggestion

# Within one fit, estimates and SEs may be this many times the least SE: fourth powers must fit.
MAX_RANGE = 1e60

FITS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "reml": lambda y, variance: best_spread(Restricted(y, variance, np.zeros(len(y)))),
    "ml": lambda y, variance: best_spread(Likelihood(y, variance)),
    "pm": moments.paule_mandel,
    "dl": moments.dersimonian_laird,
    "moments": moments.unweighted_moments,
    "sure": lambda y, variance: best_spread(SteinRisk(y, variance)),
}


@dataclass(frozen=True)
class BiasFit:
    """N(mean, sd²) fitted to controls. Every figure has the shape of the batch.

    Attributes
    ----------
    mean, mean_se
        μ, and its standard error at the fitted spread.
    sd
        γ, the spread of the biases.
    controls
        How many controls were used. With none, the figures are NaN; with one, `sd` is 0.
    """

    method: str
    mean: Floats
    mean_se: Floats
    sd: Floats
    controls: Ints
    # The controls, centred and in multiples of `_unit`.
    _y: Floats = field(repr=False)
    _variance: Floats = field(repr=False)
    _unit: Floats = field(repr=False)

    @cached_property
    def q(self) -> Floats:
        """Cochran's Q: about `controls` − 1 if all the controls share one bias."""
        return pool(self._y, 1.0 / self._variance).q

    @property
    def q_p_value(self) -> Floats:
        """The chance of a Q this large if all the controls share one bias."""
        from scipy.special import chdtrc

        return chdtrc(self._freedom, self.q)

    @property
    def i2(self) -> Floats:
        """I²: the share of a typical control's variance that is spread, and not noise."""
        spread = (self.sd / self._unit) ** 2 * moments.q_slope(self._variance)
        return ratio(spread, spread + self.controls - 1)

    @property
    def expected_absolute_error(self) -> Floats:
        """The mean of |bias| under the fitted distribution (EASE)."""
        from scipy.special import erf

        size = np.abs(self.mean)
        z = size / np.maximum(self.sd * np.sqrt(2.0), self._unit / MAX_RANGE)
        return self.sd * np.sqrt(2.0 / np.pi) * np.exp(-(np.minimum(z, 30.0) ** 2)) + size * erf(z)

    def sd_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The Q-profile interval for the spread. It is the same for every method."""
        from scipy.special import chdtri

        lower, upper = (
            self._unit
            * np.sqrt(moments.paule_mandel(self._y, self._variance, chdtri(self._freedom, tail)))
            for tail in ((1.0 - level) / 2, (1.0 + level) / 2)
        )
        return lower, np.where(self.controls > 1, upper, np.inf)[()]

    @property
    def _freedom(self) -> Ints:
        return np.maximum(self.controls - 1, 1)


def fit_bias(y: ArrayLike, se: ArrayLike, method: str = "reml") -> BiasFit:
    """Fit the distribution of biases to controls, y ~ N(μ, γ² + se²).

    Parameters
    ----------
    y, se
        The controls' estimates and standard errors, which broadcast to shape (..., k): one fit
        for each leading index. NaN in either, or an infinite SE, leaves that control out.
    method
        "reml", "ml", "pm" (Paule-Mandel), "dl" (DerSimonian-Laird), "moments" (unweighted) or
        "sure" (Stein's unbiased risk estimate). Those that optimise find the global optimum.
    """
    if method not in FITS:
        raise InputError(f"There is no fit '{method}'. {suggestion(str(method), FITS)}")
    y, se = _controls(y, se)
    shape, size = y.shape[:-1], y.shape[-1]
    controls = moments.present(se)
    if not controls.any():
        raise NoAnswerError("No control has both an estimate and a finite SE.")
    y, variance, centre, unit = standardise(y.reshape(-1, size), se.reshape(-1, size))

    if (several := controls.ravel() > 1).all():
        spread = FITS[method](y, variance)
    else:
        spread = np.zeros(len(y))
        spread[several] = FITS[method](y[several], variance[several])
        unit = np.where(controls.ravel() > 0, unit, np.nan)

    weights = 1.0 / (variance + spread[:, None])
    mean_weights = SteinRisk(y, variance).shrinkage(spread) ** 2 if method == "sure" else weights
    total = mean_weights.sum(axis=-1)
    mean = ratio(np.vecdot(mean_weights, y), total)
    noise = np.vecdot(mean_weights, ratio(mean_weights, weights)) if method == "sure" else total
    figures = centre + unit * mean, unit * ratio(np.sqrt(noise), total), unit * np.sqrt(spread)
    mean, mean_se, sd, unit = (values.reshape(shape)[()] for values in (*figures, unit))
    y, variance = y.reshape(*shape, size), variance.reshape(*shape, size)
    return BiasFit(method, mean, mean_se, sd, controls, y, variance, unit)


def standardise(y: Floats, se: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Estimates and variances about each row's most precise study, in units of its SE.

    Also returns that centre and that unit. An absent study has estimate 0.
    """
    best = np.arange(len(y)), se.argmin(axis=-1)
    centre, unit = y[best], np.where(se[best] < np.inf, se[best], 1.0)
    with np.errstate(over="ignore"):
        y, se = (y - centre[:, None]) / unit[:, None], se / unit[:, None]
    if se.max() > MAX_RANGE:
        se[se > MAX_RANGE] = np.inf
        y[np.isinf(se)] = 0.0
    if max(y.max(), -y.min()) > MAX_RANGE:
        raise InputError(f"Estimates differ by more than {MAX_RANGE:g} SEs. Check their units.")
    return y, np.square(se, out=se), centre, unit


def _controls(y: ArrayLike, se: ArrayLike) -> tuple[Floats, Floats]:
    """Checked arrays of one shape, in which a missing control has y = 0 and an infinite SE."""
    try:
        y, se = np.broadcast_arrays(np.asarray(y, dtype=float), np.asarray(se, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"y and se must be numbers, of shapes that match: {error}") from None
    if not y.ndim:
        raise InputError("y must hold one estimate for each control, along its last axis.")
    if (wrong := se <= 0).any():
        first = np.argwhere(wrong)[0].tolist()
        raise InputError(f"se{first} is {se[tuple(first)]:g}. Every SE must be above 0.")
    if not (usable := np.isfinite(y) & np.isfinite(se)).all():
        return np.where(usable, y, 0.0), np.where(usable, se, np.inf)
    return y, se
