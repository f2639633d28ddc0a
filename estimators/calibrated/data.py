"""Check a batch of data sets, and cut it into blocks of a size that is quick to work on.

Arrays have the axes (sets, replications, studies). Replications of a set share its standard
errors, so that their weighted sums are matrix products.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints, totals
from estimators.bias.moments import ratio
from estimators.calibrated.quadrature import blocks
from estimators.design import Design, Kind
from estimators.distributions import normal_quantile, student_quantile
from estimators.errors import InputError

# The variance that stands for an absent study.
ABSENT = 1e150
# Estimates and SEs stay within this factor of 1, so that their sixth powers are finite.
MAX_MAGNITUDE = 1e40
# The most data sets, and the most results, that are worked on at once.
BLOCK_SETS = 1024
BLOCK_RESULTS = 2**18
# Replications share their weights, which repays a larger block.
BLOCK_REPLICATED = 2**21
# Among this many studies, those whose log variances agree to within `BIN` are merged.
MANY_STUDIES, BIN = 4_000, 0.01


class StudyRows(NamedTuple):
    """Some studies' results. An absent one has count 0 and the variance `ABSENT`.

    `y` has shape (sets, replications, studies), and the others (sets, 1, studies).
    """

    y: Floats
    variance: Floats
    count: Floats  # type: ignore[assignment]

    @classmethod
    def joined(cls, *parts: "StudyRows") -> "StudyRows":
        """The studies of all the parts, side by side."""
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def take(self, columns: Ints | slice) -> "StudyRows":
        return StudyRows(
            self.y[..., columns], self.variance[..., columns], self.count[..., columns]
        )

    def centre(self) -> Floats:
        """The mean, weighted by noise alone: shape (sets, replications, 1)."""
        weights = self.count / self.variance
        return np.vecdot(self.y, ratio(weights, weights.sum(axis=-1, keepdims=True)))[..., None]

    def about(self, centre: Floats) -> "StudyRows":
        return self._replace(y=(self.y - centre) * (self.count > 0))

    def thinned(self) -> "StudyRows":
        """Far fewer rows with the same sums, to within the `BIN` by which variances are rounded.

        Two rows, at the mean plus and minus the SD, stand for all the studies in a bin.
        """
        sets, _, size = self.y.shape
        if size < MANY_STUDIES:
            return self
        bins, position = np.unique(np.round(np.log(self.variance) / BIN), return_inverse=True)
        if 4 * len(bins) > size:
            return self

        def sums(values: Floats) -> Floats:
            rows = values.shape[0] * values.shape[1]
            first = len(bins) * np.arange(rows).reshape(sets, -1, 1)
            index = first + position.reshape(self.variance.shape)
            return totals(index.ravel(), values.ravel(), rows * len(bins)).reshape(
                sets, -1, len(bins)
            )

        count = sums(self.count)
        variance = np.where(count > 0, ratio(count, sums(self.count / self.variance)), ABSENT)
        mean = ratio(sums(self.count * self.y), count)
        sd = np.sqrt(np.maximum(ratio(sums(self.count * self.y**2), count) - mean**2, 0.0))
        halves = (StudyRows(mean + side * sd, variance, count / 2) for side in (-1, 1))
        return StudyRows.joined(*halves)

    def one_by_one(self) -> "StudyRows":
        """The same results, with each replication as a set of its own."""
        sets, replications, size = self.y.shape
        shape = sets * replications, 1, size
        return StudyRows(*(np.broadcast_to(part, self.y.shape).reshape(shape) for part in self))


class DataSets(NamedTuple):
    """A block of data sets: the `part` of their batch.

    The experiments on the effect are also held apart, with their degrees of freedom, since their
    SEs may differ among replications. Only there are their SEs right.
    """

    part: slice
    rows: StudyRows
    experiments: StudyRows
    experiments_dof: Floats


def data_blocks(
    y: ArrayLike, se: ArrayLike, count: ArrayLike = 1.0
) -> tuple[tuple[int, ...], Iterator[StudyRows]]:
    """Return the shape of the batch, and its checked results a block at a time."""
    shape, (ys, ses) = _flattened(np.shape(count), y=y, se=se)
    return shape, (_checked(ys, ses, count, part) for part in _parts(ys, ses))


def design_blocks(
    design: Design, y: ArrayLike, se: ArrayLike | None = None, dof: ArrayLike | None = None
) -> tuple[tuple[int, ...], Iterator[DataSets]]:
    """As `data_blocks`, for a design whose `se` and `dof` may be replaced in each data set."""
    shape, (ys, ses, dofs) = _flattened(
        design.count.shape,
        y=y,
        se=design.se if se is None else se,
        dof=design.dof if dof is None else dof,
    )
    if not (dofs > 0).all():
        raise InputError("Degrees of freedom must be above 0, or infinite for a known SE.")
    is_experiment = (design.kind == Kind.EXPERIMENT) & (design.question == 0)
    experiments = np.flatnonzero(is_experiment)
    shared = ses = _allowing_for_dof(design, ses, dofs)
    if len(ses) > 1 and ((ses == ses[0]) | is_experiment).all():
        shared = ses[:1]
    own = ys[:, experiments], ses[:, experiments], design.count[experiments]

    def block(part: slice) -> DataSets:
        return DataSets(
            part=part,
            rows=_checked(ys, shared, design.count, part),
            experiments=_checked(*own, part),
            experiments_dof=(dofs[part] if len(dofs) > 1 else dofs)[:, experiments],
        )

    return shape, map(block, _parts(ys, shared))


def per_data_set(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    """Return one finite number for each data set of a batch, in a flat array."""
    try:
        flat = np.broadcast_to(np.asarray(values, dtype=float), shape).ravel()
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be one number, or one for each data set.") from None
    if not np.isfinite(flat).all():
        raise InputError(f"The {name} must be a finite number.")
    return flat


def student_ratio(dof: ArrayLike, probability: float = 0.975) -> Floats:
    """Return Student's quantile over the normal one: what an estimated SE adds to an interval."""
    return student_quantile(probability, dof) / normal_quantile(probability)


def _allowing_for_dof(design: Design, se: Floats, dof: Floats) -> Floats:
    """Raise the SEs whose noise passes straight into a family's estimate of the effect."""
    direct = np.isfinite(dof) & (design.question == 0) & (design.kind != Kind.EXPERIMENT)
    if not direct.any():
        return se
    factor = np.ones(dof.shape)
    factor[direct] = student_ratio(dof[direct])
    return se * factor


def _flattened(
    studies: tuple[int, ...], **given: ArrayLike
) -> tuple[tuple[int, ...], list[Floats]]:
    """The batch's shape, and each array as (data sets, studies). Only `y` is always repeated."""
    arrays = {name: np.asarray(values, dtype=float) for name, values in given.items()}
    try:
        *shape, size = np.broadcast_shapes(studies, *(array.shape for array in arrays.values()))
    except ValueError:
        found = " and ".join(f"{name} has shape {array.shape}" for name, array in arrays.items())
        raise InputError(f"{found}. Give one of each for every study.") from None
    if not (sets := int(np.prod(shape))):
        raise InputError("y holds no data set.")
    flat = []
    for name, array in arrays.items():
        if name == "y" or array.ndim > 1:
            flat.append(np.broadcast_to(array, (*shape, size)).reshape(sets, size))
        else:
            flat.append(np.broadcast_to(array, (1, size)))
    return tuple(shape), flat


def _parts(y: Floats, se: Floats) -> Iterator[slice]:
    most = BLOCK_RESULTS if len(se) > 1 else BLOCK_REPLICATED
    return blocks(len(y), max(y.shape[1], most // BLOCK_SETS), most)


def _checked(y: Floats, se: Floats, count: ArrayLike, part: slice) -> StudyRows:
    if len(se) > 1:
        y, se = y[part, None], se[part, None]
    else:
        y, se = y[None, part], se[None]
    present = (se != np.inf) & np.greater(count, 0)
    y = np.where(present, y, 0.0)
    se = np.where(present, se, 1.0)
    if not (valid := (se >= 1.0 / MAX_MAGNITUDE) & (se <= MAX_MAGNITUDE)).all():
        raise InputError(
            f"An SE is {se[~valid][0]:g}. SEs must lie between {1 / MAX_MAGNITUDE:g} and "
            f"{MAX_MAGNITUDE:g}: check it, or change the unit."
        )
    if not (valid := np.abs(y) <= MAX_MAGNITUDE).all():
        raise InputError(
            f"An estimate is {y[~valid][0]:g}. Estimates must lie within ±{MAX_MAGNITUDE:g}: "
            "check it, or change the unit."
        )
    return StudyRows(y, np.where(present, se**2, ABSENT), np.multiply(count, present))
