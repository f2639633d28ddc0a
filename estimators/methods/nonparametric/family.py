"""One family's profile likelihood of the effect, with the biases' distribution left free."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.special import ndtri, stdtrit

from estimators.arrays import Floats, Ints
from estimators.bias import fit_bias
from estimators.constants import BANDWIDTH, MOST_FREEDOM
from estimators.design import Design, Kind
from estimators.methods.nonparametric.shape import MIN_CONTROLS
from estimators.mixture.newton import maximise

# The curve is traced closely down to this far below its peak: a p-value of about 1e-6.
DEPTH = 12.0
MAX_NODES = 150
PARTS = 4
POLISH_STEPS = 4
# A row with this many times the variance of the best ones is left out.
DROWNED = 400.0


@dataclass(frozen=True)
class MeasuredBiases:
    """Each bias as measured at effect θ, `at_zero` − θ·`slope`, with its noise `variance`.

    A study and its paired control measure one bias. What is left, their difference, measures θ
    alone: all of those together give `direct` with precision `direct_weight`.
    """

    at_zero: Floats
    slope: Floats
    variance: Floats
    count: Floats
    direct: float
    direct_weight: float

    @classmethod
    def of(cls, design: Design, y: Floats, members: Ints) -> "MeasuredBiases":
        at_zero, variance = y.copy(), design.se**2
        slope = (design.kind == Kind.OBSERVATIONAL).astype(float)
        paired = members[design.partner[members] >= 0]
        studies = design.partner[paired]
        weights, difference = 1.0 / (variance[paired] + variance[studies]), y[studies] - y[paired]
        slope[studies] = variance[paired] * weights
        at_zero[studies] = slope[studies] * y[studies] + variance[studies] * weights * y[paired]
        variance[studies] *= slope[studies]
        rows = members[design.partner[members] < 0]
        direct = float(np.average(difference, weights=weights)) if paired.size else 0.0
        parts = at_zero[rows], slope[rows], variance[rows], design.count[rows]
        return cls(*parts, direct, float(weights.sum()))

    def sharing(self, question: Ints, bias_variance: float, correlation: float) -> "MeasuredBiases":
        """Count the rows of one question for less, as they repeat the bias that they share.

        Their weight is then what it is in the normal model: n rows count for n at a correlation
        of 0, and for 1 if their bias is all shared and their noise is small.
        """
        repeated = question >= 0
        group = np.unique(question[repeated], return_inverse=True)[1]
        count, variance = self.count[repeated], self.variance[repeated]
        apart = np.bincount(group, count / (variance + bias_variance))
        together = np.bincount(group, count / (variance + (1.0 - correlation) * bias_variance))
        counts = self.count.astype(float)
        counts[repeated] *= (together / (1.0 + correlation * bias_variance * together) / apart)[
            group
        ]
        return replace(self, count=counts)

    def informative(self, bias_sd: float) -> "MeasuredBiases":
        """Without the rows whose noise drowns any bias, which would only stretch the search."""
        variance = self.variance + bias_sd**2
        usual = np.median(np.sort(variance)[:MIN_CONTROLS])
        kept = np.ones(len(variance), bool)
        for side in (self.slope < 0.5, self.slope >= 0.5):
            if side.any():
                kept[side] = variance[side] < DROWNED * max(usual, variance[side].min())
        parts = self.at_zero[kept], self.slope[kept], self.variance[kept], self.count[kept]
        return MeasuredBiases(*parts, self.direct, self.direct_weight)


@dataclass(frozen=True)
class ProfileCurve:
    """A log-likelihood of θ with its peak at 0, and the biases' mean and SD at that peak."""

    effect: Floats
    height: Floats
    bias_mean: float
    bias_sd: float
    pool: MeasuredBiases

    def at(self, effect: Floats, mismatch_variance: float) -> Floats:
        """The height at each effect, at the best value of the bias that the controls miss."""
        # Far from the controls, the studies get biases of their own and the curve goes flat.
        # Only pairs go on falling.
        ends = np.clip(effect, self.effect[0], self.effect[-1])
        further = (effect - self.pool.direct) ** 2 - (ends - self.pool.direct) ** 2
        height = np.interp(effect, self.effect, self.height)
        height -= 0.5 * self.pool.direct_weight * further
        if mismatch_variance > 0:
            for own, level in zip(self.effect[::2], self.height[::2], strict=True):
                height = np.maximum(height, level - 0.5 * (effect - own) ** 2 / mismatch_variance)
        return height


def trace(pool: MeasuredBiases, centre: float, scale: float, bias_sd: float) -> ProfileCurve:
    """The profile, sampled outwards from `centre` ± `scale` and then wherever it is near its top.

    The biases are smoothed by h = 1.5·γ·n^(−1/5): unsmoothed, the profile is all spikes.
    """
    pool = pool.informative(bias_sd)
    bandwidth = BANDWIDTH * bias_sd * pool.count.sum() ** -0.2
    sd = np.sqrt(pool.variance + bandwidth**2)
    biases = pool.at_zero - centre * pool.slope
    reach = max((biases + 5 * sd).max() - (biases - 5 * sd).min(), 8 * scale) / scale
    steps = scale * np.geomspace(1.0, reach, int(min(np.log2(reach) + 2, 20)))
    points = {at: _profile(pool, sd, at) for at in centre + np.r_[-steps, 0.0, steps]}
    settled: set[float] = set()
    while True:
        nodes = np.array(sorted(points))
        height, slope = np.array([points[at][:2] for at in nodes]).T
        spline = CubicHermiteSpline(nodes, height, slope)
        middles = (nodes[1:] + nodes[:-1]) / 2
        depth = height.max() - np.max([height[1:], height[:-1], spline(middles)], axis=0)
        open_ = [i for i in np.argsort(depth) if depth[i] < DEPTH and nodes[i] not in settled]
        if not open_ or len(nodes) >= MAX_NODES:
            break
        for i in open_[: MAX_NODES - len(nodes)]:
            points[middles[i]] = _profile(pool, sd, middles[i])
            if abs(points[middles[i]][0] - spline(middles[i])) < 0.05 * (1 + max(depth[i], 0)):
                settled |= {nodes[i], middles[i]}
    effect = np.interp(np.arange(16 * len(nodes) - 15) / 16, np.arange(len(nodes)), nodes)
    curve = spline(effect)
    mean, spread = _profile(pool, sd, effect[curve.argmax()])[2:]
    curve -= curve.max()
    curve *= _temper(effect, curve, pool.count.sum())
    return ProfileCurve(effect, curve, mean, float(np.hypot(spread, bandwidth)), pool)


def _temper(effect: Floats, height: Floats, rows: float) -> float:
    """The factor, below 1, that makes a fall of 1.92 mark a 95% interval.

    χ² is the limit for many studies. With few, the profile has the biases' own tails, so the
    interval must also hold 95% of its area; and a fitted shape costs degrees of freedom.
    """
    plateau = max(height[0], height[-1])
    area = np.maximum(np.exp(height) - np.exp(plateau + 0.5), 0) * np.gradient(effect)
    order = np.argsort(-height)
    held = np.cumsum(area[order])
    usual, student = (
        ndtri(0.975) ** 2 / 2,
        stdtrit(min(2 * rows**0.5, MOST_FREEDOM), 0.975) ** 2 / 2,
    )
    fall = -height[order[np.searchsorted(held, 0.95 * held[-1])]] * student / usual
    # One stray control raises the plateau by log 4, and the interval need not reach out to it.
    return usual / max(student, min(fall, -plateau - 1.5))


def normal_guess(pool: MeasuredBiases) -> tuple[float, float, float]:
    """A rough effect and its SE, and the spread of the biases, under the normal model."""
    se = np.sqrt(pool.variance)
    bias_sd = float(np.median(se))
    for _ in range(3):
        weights = pool.count / (pool.variance + bias_sd**2)
        slope, at_zero = (
            # From the weightiest row first, so that its own deviation is not rounding error.
            shifted - np.average(shifted, weights=weights)
            for shifted in (part - part[weights.argmax()] for part in (pool.slope, pool.at_zero))
        )
        information = float(weights @ slope**2 + pool.direct_weight)
        centre = float(weights @ (slope * at_zero) + pool.direct_weight * pool.direct) / information
        bias_sd = float(fit_bias(pool.at_zero - centre * pool.slope, se).sd)
    return centre, information**-0.5, bias_sd


def _profile(pool: MeasuredBiases, sd: Floats, effect: float) -> tuple[float, float, float, float]:
    """The greatest log-likelihood at one effect, its slope, and the biases' mean and SD."""
    biases, total = pool.at_zero - effect * pool.slope, pool.count.sum()
    frequency = pool.count / total

    def densities(grid: Floats) -> Floats:
        z = (biases[:, None] - grid) / sd[:, None]
        return np.exp(-0.5 * np.minimum(z * z, 400.0))

    # Each row asks for points of a lattice as fine as its own noise, so outliers add only a few.
    step, origin = np.exp2(np.floor(np.log2(sd / sd.min()))), biases[sd.argmin()]
    asked = np.unique(np.round((biases - origin) / (step * sd.min() / 2)) * step + 1j * step)
    lattice = np.unique(asked.real[:, None] + asked.imag[:, None] * np.arange(-4, 5))
    coarse = origin + lattice * sd.min() / 2
    rough = maximise(densities(coarse), frequency, tolerance=0.1 / total).weights
    support = rough.nonzero()[0]
    places = np.unique(support[:, None] * PARTS + np.arange(-PARTS, PARTS + 1))
    start = np.zeros(len(places))
    start[np.searchsorted(places, support * PARTS)] = rough[support]
    grid = np.interp(places / PARTS, np.arange(len(coarse)), coarse)
    weights = maximise(densities(grid), frequency, start, tolerance=0.002 / total).weights
    grid, weights = grid[weights > 0], weights[weights > 0]
    # Any lattice would ripple the profile and move its peak, so EM steps free the points from it.
    for _ in range(POLISH_STEPS):
        posterior = densities(grid) * weights
        posterior /= posterior.sum(axis=1, keepdims=True)
        precision = frequency / sd**2
        grid = (precision * biases) @ posterior / (precision @ posterior)
        weights = frequency @ posterior
    likelihood = densities(grid)
    fitted, mean = likelihood @ weights, weights @ grid
    residuals = biases - likelihood @ (weights * grid) / fitted
    pull = pool.direct_weight * (pool.direct - effect)
    return (
        float(pool.count @ np.log(fitted)) - 0.5 * pull * (pool.direct - effect),
        (pool.count * pool.slope / sd**2) @ residuals + pull,
        mean,
        np.sqrt(weights @ (grid - mean) ** 2),
    )
