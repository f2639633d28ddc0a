"""Sort a design's studies by family and by question."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.bias.moments import ratio
from estimators.calibrated.data import ABSENT, StudyRows
from estimators.calibrated.family.regression import FamilyRegression
from estimators.calibrated.family.sums import RepeatedControls
from estimators.calibrated.questions.benchmarks import benchmark_mismatch, subtract_experiments
from estimators.design import Design, Kind


class Members(NamedTuple):
    """One family's columns. Benchmarks count as controls.

    `lone` controls are the family's only study of their question. Each array in `repeated` has
    shape (questions, rows of each). `first` has one column for each control question, which is a
    benchmark's if it has one.
    """

    studies: Ints
    paired: Ints
    lone: Ints
    repeated: list[Ints]
    first: Ints


class QuestionLayout:
    """A block of results, with benchmarks turned into controls, by family and by question."""

    def __init__(self, design: Design, rows: StudyRows) -> None:
        self.design = design
        self.rows, self._common = subtract_experiments(design, rows)
        order = np.argsort(design.family, kind="stable")
        bounds = np.searchsorted(design.family[order], np.arange(len(design.families) + 1))
        self.members = [self._members(order[a:b]) for a, b in pairwise(bounds)]

    def families(self, raise_mismatch: bool) -> tuple[list[FamilyRegression], Floats]:
        """Return each family's data, and their τ², which benchmarks may raise: (rows, families)."""
        sets, replications, _ = self.rows.y.shape
        floors = np.empty((sets * replications, len(self.members)))
        families = []
        for index, (model, members) in enumerate(
            zip(self.design.families, self.members, strict=True)
        ):
            floors[:, index] = model.mismatch_sd**2
            is_benchmark = self.design.kind[members.first] == Kind.OBSERVATIONAL
            if raise_mismatch and 0 < is_benchmark.sum() < len(is_benchmark):
                floors[:, index] = benchmark_mismatch(
                    model,
                    controls=self._as_controls(members.first[~is_benchmark]),
                    benchmarks=self._as_controls(members.first[is_benchmark]),
                )
            families.append(self._family(index, floors[:, index]))
        return families, floors

    @cached_property
    def repeat_columns(self) -> tuple[Ints, Ints]:
        """The labels of the controls that several families ask, and a column of each or -1.

        The columns have shape (families, questions).
        """
        design, columns = self.design, self._linked
        columns = columns[design.kind[columns] == Kind.CALIBRATION]
        labels, position = np.unique(design.question[columns], return_inverse=True)
        grid = np.full((len(self.members), len(labels)), -1)
        grid[design.family[columns], position] = columns
        return labels, grid

    @property
    def is_linked(self) -> bool:
        """Whether any control or benchmark is asked by several families."""
        return bool(self._linked.size)

    def repeat_grid(self) -> tuple[StudyRows, Floats]:
        """The controls that several families ask: arrays of shape (rows, families, questions).

        Each cell is the mean of a family's rows on that question. Also returns the fraction of a
        study's own bias variance that remains in that mean.
        """
        columns = self.repeat_columns[1]
        means, own_share = self._question_means
        y, variance, count = (part[:, 0, columns] for part in means.one_by_one())
        present = (count > 0) & (columns >= 0)
        present &= present.sum(axis=1, keepdims=True) > 1
        grid = StudyRows(y * present, np.where(present, variance, ABSENT), present.astype(float))
        return grid, np.broadcast_to(own_share, means.y.shape)[..., columns].reshape(y.shape)

    def linked_variance(
        self, index: int, bias_variance: Floats, correlation: Floats
    ) -> tuple[Floats, Floats]:
        """The variance of the part of a family's μ̂ that other families' estimates share.

        That part comes from the shared biases of the same controls, and from shared experiments.
        Also returns the fraction that it is of the whole variance.
        """
        first, model = self.members[index].first, self.design.families[index]
        _, variance, count = self._as_controls(first)
        shape = *self.rows.y.shape[:2], 1
        weight = count / (variance + bias_variance.reshape(shape))
        total = weight.sum(axis=-1, keepdims=True) + model.prior_weight
        share = ratio(weight, total) * self._is_linked[first]
        shared = (correlation * bias_variance).reshape(shape) + self._experiments_noise[..., first]
        return np.vecdot(share**2, shared).ravel(), np.vecdot(share * weight, shared).ravel()

    @cached_property
    def _linked(self) -> Ints:
        """The first column, in each family, of every question that several families ask."""
        if len(self.members) < 2 or self.design.question.max(initial=0) < 1:
            return np.zeros(0, int)
        first = np.concatenate([members.first for members in self.members])
        first = first[self.design.question[first] > 0]
        _, position, asked = np.unique(
            self.design.question[first], return_inverse=True, return_counts=True
        )
        return first[asked[position] > 1]

    @cached_property
    def _is_linked(self) -> Floats:
        return np.bincount(self._linked, minlength=len(self.design.kind)).astype(float)

    def _members(self, columns: Ints) -> Members:
        design = self.design
        question = design.question[columns]
        effect = columns[question == 0]
        is_paired = design.partner[effect] >= 0
        lone = first = columns[question < 0]
        repeated = []
        if (labelled := columns[question > 0]).size:
            labelled = labelled[np.lexsort((design.kind[labelled], design.question[labelled]))]
            _, starts, sizes = np.unique(
                design.question[labelled], return_index=True, return_counts=True
            )
            single = (sizes == 1) & (design.count[labelled[starts]] <= 1)
            first = np.concatenate([lone, labelled[starts]])
            lone = np.concatenate([lone, labelled[starts[single]]])
            for size in sorted(set(sizes[~single].tolist())):
                repeated.append(labelled[starts[~single & (sizes == size), None] + np.arange(size)])
        return Members(effect[~is_paired], effect[is_paired], lone, repeated, first)

    @cached_property
    def _question_means(self) -> tuple[StudyRows, Floats]:
        """The results, with each repeated question's weighted mean in the place of its first row.

        Also returns the sum of each mean's squared weights.
        """
        y, variance, count = (part.copy() for part in self.rows)
        own_share = np.ones(variance.shape)
        for columns in (group for members in self.members for group in members.repeated):
            weight = self.rows.count[..., columns] / self.rows.variance[..., columns]
            total = weight.sum(axis=-1)
            share = ratio(weight, total[..., None])
            first = columns[:, 0]
            y[..., first] = np.vecdot(share, self.rows.y[..., columns])
            variance[..., first] = np.where(total > 0, ratio(1.0, total), ABSENT)
            own_share[..., first] = np.vecdot(share, ratio(share, self.rows.count[..., columns]))
            count[..., first] = total > 0
        return StudyRows(y, variance, count), own_share

    @cached_property
    def _experiments_noise(self) -> Floats:
        """The noise of each benchmark's experiments at its first row, even if that is absent."""
        common = self._common.copy()
        for columns in (group for members in self.members for group in members.repeated):
            common[..., columns[:, 0]] = self._common[..., columns].max(axis=-1)
        return common

    def _as_controls(self, first: Ints) -> StudyRows:
        """One row for each of these questions, with any experiments' noise in its variance."""
        rows = self._question_means[0].take(first)
        return rows._replace(variance=rows.variance + self._experiments_noise[..., first])

    def _family(self, index: int, mismatch: Floats) -> FamilyRegression:
        design, members = self.design, self.members[index]
        model = design.families[index]
        # Replications whose mismatches differ no longer share their weights.
        apart = bool((mismatch != mismatch[0]).any())
        replications = self.rows.y.shape[1] if apart else 1
        mismatch = (mismatch if apart else mismatch[:1])[:, None, None]

        def taken(columns: Ints) -> StudyRows:
            rows = self.rows.take(columns)
            return rows.one_by_one() if apart else rows

        def common(columns: Ints) -> Floats:
            noise = self._common[..., columns].repeat(replications, axis=0)
            return noise + mismatch * (noise > 0)

        lone = taken(members.lone)
        repeated = []
        for columns in members.repeated:
            noise = common(columns.ravel())
            shared = noise.reshape(len(noise), 1, *columns.shape).max(axis=-1)
            repeated.append(RepeatedControls(taken(columns.ravel()), shared))
        return FamilyRegression(
            model,
            studies=taken(members.studies),
            controls=lone._replace(variance=lone.variance + common(members.lone)),
            paired=taken(members.paired),
            partners=np.searchsorted(members.studies, design.partner[members.paired]),
            repeated=repeated,
        )
