"""The posterior of the effect: a product of independent sources, each a mixture of normals.

It is integrated on the grid θ = centre + scale·sinh(u), with u evenly spaced, which follows a
normal peak and a Cauchy tail alike. Each row's result is checked, and redone on a finer grid if
the check fails, as it can when sources disagree and the posterior has two peaks.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.calibrated.quadrature import Cumulative, blocks
from estimators.distributions import normal_below, normal_quantile

# The variance of a source that says nothing.
SILENT = 1e200
ONE_SD = (0.15865525393145707, 0.8413447460685429)

STEP = 0.2
REFINEMENTS = 7
# The grid ends where a density has fallen by this many powers of e.
REACH = 21.0
# In u: enough for a mixture whose widths span the whole range of SEs.
MAX_EXTENT = 150.0
# Below this, a tail is integrated on a grid of its own, to keep its relative precision.
SMALL_TAIL = 1e-3


class Source(NamedTuple):
    """Normal mixtures, one a row, as arrays of shape (rows, components)."""

    log_weight: Floats
    mean: Floats
    variance: Floats

    @classmethod
    def normal(cls, mean: Floats, variance: Floats) -> "Source":
        return cls(np.zeros((len(mean), 1)), mean[:, None], variance[:, None])

    def take(self, rows: Ints | Bools | slice) -> "Source":
        return Source(*(part[rows] for part in self))

    def widened(self, variance: Floats) -> "Source":
        return self._replace(variance=self.variance + variance[:, None])

    def core(self) -> tuple[Floats, Floats]:
        """A centre, and the mean precision: no wider a normal than the mixture's middle."""
        weights = np.exp(self.log_weight) / self.variance
        precision = weights.sum(axis=-1)
        return np.vecdot(weights / precision[:, None], self.mean), precision

    def log_terms(self, theta: Floats) -> Floats:
        """Each component's weighted log density, of shape (components, rows, points)."""
        terms = theta - self.mean.T[..., None]
        np.square(terms, out=terms)
        terms *= (-0.5 / self.variance).T[..., None]
        terms += (self.log_weight - 0.5 * np.log(self.variance)).T[..., None]
        return terms

    def log_density(self, theta: Floats) -> Floats:
        """The log density, up to a constant, at points of shape (rows, points)."""
        density = np.empty(theta.shape)
        for rows in blocks(len(theta), theta.shape[1] * self.mean.shape[1]):
            terms = self.take(rows).log_terms(theta[rows])
            top = terms.max(axis=0)
            terms -= top
            # Single precision is ample for terms of at most 1, and several times faster.
            small = np.maximum(terms, -60.0, out=terms).astype(np.float32)
            density[rows] = top + np.log(np.exp(small, out=small).sum(axis=0), dtype=float)
        return density


def consensus(sources: Sequence[Source]) -> tuple[Floats, Floats, Floats]:
    """The pooled centre and precision of the sources' cores, and Cochran's Q among them."""
    centres, precisions = np.stack([source.core() for source in sources], axis=1)
    precision = precisions.sum(axis=0)
    centre = (precisions / precision * centres).sum(axis=0)
    return centre, precision, (precisions * (centres - centre) ** 2).sum(axis=0)


class Patch(NamedTuple):
    """Some rows of a posterior, on a grid that is fine enough for them."""

    rows: Ints
    centre: Floats
    scale: Floats
    u: Floats
    mass: Floats
    log_total: Floats
    cumulative: Cumulative

    def theta(self, u: Floats) -> Floats:
        return self.centre + self.scale * np.sinh(u)

    def quantiles(self, probabilities: Floats) -> Floats:
        step = self.u[1] - self.u[0]
        return self.theta(self.u[0] + step * self.cumulative.quantiles(probabilities))

    def below_zero(self) -> Floats:
        position = (np.arcsinh(-self.centre / self.scale) - self.u[0]) / (self.u[1] - self.u[0])
        return self.cumulative.probability(position)[:, 0]


class Product:
    """The normalised product of sources. Rows in which every source is normal are exact."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self._centre, precision, _ = consensus(sources)
        self._sd = precision**-0.5
        self._normal = np.all([source.log_weight.max(axis=-1) == 0 for source in sources], axis=0)
        self._patches = list(self._integrate(np.flatnonzero(~self._normal)))

    def quantiles(self, probabilities: Sequence[float]) -> Floats:
        """Shape (rows, probabilities)."""
        z = np.array([normal_quantile(p) for p in probabilities])
        quantiles = self._centre[:, None] + self._sd[:, None] * z
        for patch in self._patches:
            quantiles[patch.rows] = patch.quantiles(np.array(probabilities))
        return quantiles

    def summary(self, *probabilities: float) -> list[Floats]:
        """The median, half the central 68.27% interval, and the quantiles asked for."""
        median, low, high, *others = self.quantiles((0.5, *ONE_SD, *probabilities)).T
        # An interval can be narrower than the gap between floats at its median.
        se = np.maximum((high - low) / 2, np.spacing(np.abs(median)))
        return [median, np.where(self._normal, self._sd, se), *others]

    def p_value(self) -> Floats:
        """Twice the probability on the far side of zero."""
        tail = normal_below(-np.abs(self._centre) / self._sd)
        for patch in self._patches:
            below = patch.below_zero()
            tail[patch.rows] = np.minimum(below, 1.0 - below)
            if (far := tail[patch.rows] < SMALL_TAIL).any():
                distance = patch.scale[far] * np.exp(np.arange(-18.0, 18.0, 0.5))
                theta = distance * np.sign(below[far, None] - 0.5)
                log_density = self._log_density(patch.rows[far], theta) - patch.log_total[far]
                tail[patch.rows[far]] = 0.5 * np.vecdot(np.exp(log_density), distance)
        return 2.0 * tail

    def density(self, theta: Floats) -> Floats:
        """The density at points of shape (rows, points)."""
        z = (theta - self._centre[:, None]) / self._sd[:, None]
        density = np.exp(-0.5 * z**2) / (self._sd[:, None] * np.sqrt(2.0 * np.pi))
        for patch in self._patches:
            log_density = self._log_density(patch.rows, theta[patch.rows])
            density[patch.rows] = np.exp(log_density - patch.log_total)
        return density

    def components(self, index: int) -> tuple[Floats, Floats]:
        """The probability of each component of one source, and the effect's mean given it."""
        source = self.sources[index]
        probability = np.exp(source.log_weight)
        moment = np.zeros(probability.shape)
        for patch in self._patches:
            thetas = patch.theta(patch.u)
            for part in blocks(len(patch.rows), len(patch.u) * probability.shape[1]):
                rows, theta = patch.rows[part], thetas[part]
                terms = source.take(rows).log_terms(theta)
                terms = np.exp(np.maximum(terms - terms.max(axis=0), -600.0))
                terms *= patch.mass[part] / terms.sum(axis=0)
                probability[rows] = terms.sum(axis=-1).T
                moment[rows] = np.vecdot(terms, theta - self._centre[rows, None]).T
        return probability, self._centre[:, None] + moment / np.maximum(probability, 1e-300)

    def _log_density(self, rows: Ints, theta: Floats) -> Floats:
        total = np.zeros(theta.shape)
        for source in self.sources:
            total += source.take(rows).log_density(theta)
        return total

    def _reach(self) -> Floats:
        """How far from the centre the most compact source extends."""
        reaches = []
        for log_weight, mean, variance in self.sources:
            room = np.maximum(REACH + log_weight, 0.0)
            ends = np.abs(mean - self._centre[:, None]) + np.sqrt(2.0 * room * variance)
            reaches.append((ends * (room > 0)).max(axis=-1))
        return np.min(reaches, axis=0)

    def _integrate(self, pending: Ints) -> Iterator[Patch]:
        if not pending.size:
            return
        centres, scales = self._centre.copy(), 2.0 * self._sd
        extents = np.minimum(np.arcsinh(self._reach() / scales), MAX_EXTENT)
        for refinement in range(REFINEMENTS + 1):
            step = STEP / 2**refinement
            # A row's grid depends on that row alone, so that one heavy tail slows no other.
            halves = 4 * np.ceil(extents[pending] / step / 4 + 0.125).astype(int)
            failed = []
            for half in sorted(set(halves.tolist())):
                u = step * (np.arange(-half, half) + 0.5)
                alike = pending[halves == half]
                for part in blocks(len(alike), len(u)):
                    rows = alike[part]
                    centre, scale = centres[rows, None], scales[rows, None]
                    theta = centre + scale * np.sinh(u)
                    log_density = self._log_density(rows, theta)
                    top = log_density.max(axis=-1, keepdims=True)
                    mass = np.exp(log_density - top) * np.cosh(u)
                    total = mass.sum(axis=-1, keepdims=True)
                    mass /= total
                    cut = np.maximum(mass[:, 0], mass[:, -1]) > 1e-6 * step
                    finest = (step * scale < 1e3 * np.spacing(np.abs(centre)))[:, 0]
                    good = (_resolved(mass) & ~cut) | finest | (refinement == REFINEMENTS)
                    if good.any():
                        log_total = (top + np.log(total * step * scale))[good]
                        grid = rows[good], centre[good], scale[good], u, mass[good]
                        yield Patch(*grid, log_total, Cumulative(mass[good]))
                    centres[rows] = theta[np.arange(len(rows)), log_density.argmax(axis=-1)]
                    extents[rows] += cut
                    failed.append(rows[~good])
            if not (pending := np.concatenate(failed)).size:
                return


def _resolved(mass: Floats) -> Bools:
    """Whether the density has no detail at the finest scale that its grid can hold."""
    size = mass.shape[-1]
    waves = np.pi * np.arange(size) * np.array([[1.0], [1.0 - 2.0 / size]])
    return np.abs(mass @ np.exp(1j * waves).T).max(axis=-1) < 3e-4
