"""The posterior of the effect: a product of sources, each a mixture of normals or Student's t.

It is integrated on the grid θ = centre + scale·sinh(u), with u evenly spaced, which follows a
normal peak and a Cauchy tail alike. Each row's result is checked, and redone on a finer grid if
the check fails, as it can when sources disagree and the posterior has two peaks.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.calibrated.quadrature import Cumulative, blocks
from estimators.distributions import student_below, student_quantile

# The variance of a source that says nothing.
SILENT = 1e200
# Any variance that comes from data is below this.
AUDIBLE = 1e180
ONE_SD = (0.15865525393145707, 0.8413447460685429)

STEP = 0.2
REFINEMENTS = 7
# The grid ends where a density has fallen by this many powers of e.
REACH = 21.0
# In u: enough for a mixture whose widths span the whole range of SEs.
MAX_EXTENT = 150.0
# Below this, a tail is integrated on a grid of its own, to keep its relative precision.
SMALL_TAIL = 1e-3
# Degrees of freedom at which Student's t is normal to all its digits.
NORMAL_DOF = 1e18


class Source(NamedTuple):
    """Normal mixtures, one a row, as arrays of shape (rows, components).

    Each row's density enters a product raised to its `power`, which is 1 by default.
    """

    log_weight: Floats
    mean: Floats
    variance: Floats
    power: Floats | None = None

    @classmethod
    def normal(cls, mean: Floats, variance: Floats) -> "Source":
        return cls(np.zeros((len(mean), 1)), mean[:, None], variance[:, None])

    @classmethod
    def stacked(cls, sources: Iterable["Source"]) -> "Source":
        """The rows of all these sources in one, padded with components of no weight."""
        sources = list(sources)
        if len(sources) == 1:
            return sources[0]
        shape = sum(len(s.mean) for s in sources), max(s.mean.shape[1] for s in sources)
        stacked = cls(np.full(shape, -np.inf), np.zeros(shape), np.ones(shape))
        start = 0
        for source in sources:
            rows, components = source.mean.shape
            for whole, part in zip(stacked[:3], source[:3], strict=True):
                whole[start : start + rows, :components] = part
            start += rows
        return stacked

    def take(self, rows: Ints | Bools | slice) -> "Source":
        power = None if self.power is None else self.power[rows]
        return Source(self.log_weight[rows], self.mean[rows], self.variance[rows], power)

    @property
    def is_normal(self) -> Bools:
        return self.log_weight.max(axis=-1) == 0

    @property
    def speaks(self) -> Bools:
        return self.variance.min(axis=-1) < AUDIBLE

    def widened(self, variance: Floats) -> "Source":
        return self._replace(variance=self.variance + variance[:, None])

    def core(self) -> tuple[Floats, Floats]:
        """A centre, and the mean precision: no wider a normal than the mixture's middle."""
        weights = np.exp(self.log_weight) / self.variance
        precision = weights.sum(axis=-1)
        centre = np.vecdot(weights / precision[:, None], self.mean)
        return centre, precision if self.power is None else precision * self.power

    def reach(self, centre: Floats) -> Floats:
        """How far from `centre` the density extends, before it is raised to its power."""
        room = np.maximum(REACH + self.log_weight, 0.0)
        ends = np.abs(self.mean - centre[:, None]) + np.sqrt(2.0 * room * self.variance)
        return (ends * (room > 0)).max(axis=-1)

    def log_terms(self, theta: Floats) -> Floats:
        """Each component's weighted log density, of shape (components, rows, points)."""
        terms = theta - self.mean.T[..., None]
        np.square(terms, out=terms)
        terms *= (-0.5 / self.variance).T[..., None]
        terms += (self.log_weight - 0.5 * np.log(self.variance)).T[..., None]
        return terms

    def log_density(self, theta: Floats) -> Floats:
        """The log density, up to a constant, at points of shape (rows, points)."""
        density = np.zeros(theta.shape)
        counted = np.arange(len(theta)) if self.power is None else np.flatnonzero(self.power)
        for part in blocks(len(counted), theta.shape[1] * self.mean.shape[1]):
            rows = counted[part]
            terms = self.take(rows).log_terms(theta[rows])
            top = terms.max(axis=0)
            terms -= top
            # Single precision is ample for terms of at most 1, and several times faster.
            small = np.maximum(terms, -60.0, out=terms).astype(np.float32)
            density[rows] = top + np.log(np.exp(small, out=small).sum(axis=0), dtype=float)
        return density if self.power is None else density * self.power[:, None]


class Student(NamedTuple):
    """Student's t densities, one a row. `variance` is the squared scale; infinite dof is normal."""

    mean: Floats
    variance: Floats
    dof: Floats

    def take(self, rows: Ints | Bools | slice) -> "Student":
        return Student(self.mean[rows], self.variance[rows], self.dof[rows])

    @property
    def is_normal(self) -> Bools:
        return np.isinf(self.dof)

    def core(self) -> tuple[Floats, Floats]:
        return self.mean, 1.0 / self.variance

    def reach(self, centre: Floats) -> Floats:
        dof = np.minimum(self.dof, NORMAL_DOF)
        squared = dof * np.expm1(2.0 * REACH / np.maximum(dof, 0.5))
        return np.abs(self.mean - centre) + np.sqrt(squared * self.variance)

    def log_density(self, theta: Floats) -> Floats:
        """The log density, up to a constant, at points of shape (rows, points)."""
        squared = (theta - self.mean[:, None]) ** 2 / self.variance[:, None]
        if self.is_normal.all():
            return -0.5 * squared
        dof = np.minimum(self.dof, NORMAL_DOF)[:, None]
        return -0.5 * (dof + 1.0) * np.log1p(squared / dof)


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

    def below(self, theta: Floats) -> Floats:
        u = np.arcsinh((theta[:, None] - self.centre) / self.scale)
        return self.cumulative.probability((u - self.u[0]) / (self.u[1] - self.u[0]))[:, 0]


class Product:
    """The normalised product of sources.

    It is exact in rows where every source is normal, or where a lone Student's t speaks.
    """

    def __init__(self, sources: Sequence[Source | Student]) -> None:
        self.sources = sources
        centres, precisions = np.stack([source.core() for source in sources], axis=1)
        precision = precisions.sum(axis=0)
        # Each source's share of the precision, and Cochran's Q among their cores.
        self.shares = precisions / precision
        self._centre = (self.shares * centres).sum(axis=0)
        self.strain = (precisions * (centres - self._centre) ** 2).sum(axis=0)
        self._sd = precision**-0.5
        self._speaking = precisions > 1.0 / AUDIBLE
        alone = self._speaking & (self._speaking.sum(axis=0) == 1)
        self._dof = np.full(len(precision), np.inf)
        for source, rows in zip(sources, alone, strict=True):
            if isinstance(source, Student):
                self._dof[rows] = source.dof[rows]
        normal = np.array([source.is_normal for source in sources]) | ~self._speaking
        self._exact = normal.all(axis=0) | np.isfinite(self._dof)
        self._patches = list(self._integrate(np.flatnonzero(~self._exact)))

    def quantiles(self, probabilities: Sequence[float]) -> Floats:
        """Shape (rows, probabilities)."""
        quantiles = np.empty((len(self._sd), len(probabilities)))
        if self._exact.any():
            dof = self._dof[:1] if (self._dof == self._dof[0]).all() else self._dof
            t = np.array([student_quantile(p, dof) for p in probabilities]).T
            quantiles = self._centre[:, None] + self._sd[:, None] * t
        for patch in self._patches:
            quantiles[patch.rows] = patch.quantiles(np.array(probabilities))
        return quantiles

    def summary(self, *probabilities: float) -> list[Floats]:
        """The median, the SE, and the quantiles asked for.

        The SE is half the central 68.27% interval. That of a lone Student's t is its scale.
        """
        median, low, high, *others = self.quantiles((0.5, *ONE_SD, *probabilities)).T
        # An interval can be narrower than the gap between floats at its median.
        se = np.maximum((high - low) / 2, np.spacing(np.abs(median)))
        return [median, np.where(self._exact, self._sd, se), *others]

    def tail(self, theta: Floats) -> Floats:
        """The lesser of the probabilities on either side of each row's θ, however small."""
        tail = student_below(-np.abs(self._centre - theta) / self._sd, self._dof)
        for patch in self._patches:
            below = patch.below(theta[patch.rows])
            tail[patch.rows] = np.minimum(below, 1.0 - below)
            if (far := tail[patch.rows] < SMALL_TAIL).any():
                rows = patch.rows[far]
                distance = patch.scale[far] * np.exp(np.arange(-18.0, 18.0, 0.5))
                beyond = theta[rows, None] + distance * np.sign(below[far, None] - 0.5)
                log_density = self._log_density(rows, beyond) - patch.log_total[far]
                tail[rows] = 0.5 * np.vecdot(np.exp(log_density), distance)
        return tail

    def density(self, theta: Floats) -> Floats:
        """The density at points of shape (rows, points)."""
        shape = Student(self._centre, self._sd**2, self._dof)
        log_total = np.log(self._sd) + [_log_student_area(dof) for dof in self._dof]
        density = np.exp(shape.log_density(theta) - log_total[:, None])
        for patch in self._patches:
            log_density = self._log_density(patch.rows, theta[patch.rows])
            density[patch.rows] = np.exp(log_density - patch.log_total)
        return density

    def components(self, source: Source) -> tuple[Floats, Floats]:
        """The probability of each component of one source, and the effect's mean given it."""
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
        """How far from the centre the product extends.

        That is no further than any source of full power, nor than all the sources together.
        """
        reaches = np.array([source.reach(self._centre) for source in self.sources])
        least = (reaches * self._speaking).max(axis=0)
        for source, reach in zip(self.sources, reaches, strict=True):
            whole = isinstance(source, Student) or source.power is None or source.power > 0.99
            least = np.where(whole, np.minimum(least, reach), least)
        return least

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


def _log_student_area(dof: float) -> float:
    """The log of the area under `Student.log_density` at a scale of 1."""
    if dof > 1e6:
        return math.log(2.0 * math.pi) / 2
    return math.log(dof * math.pi) / 2 + math.lgamma(dof / 2) - math.lgamma((dof + 1.0) / 2)
