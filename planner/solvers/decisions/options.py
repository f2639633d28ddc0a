"""List what can be bought for each question, as boxes of the counts of its own columns.

A box is one choice where its two corners are equal. A wider box stands for all the choices in it:
it takes the money and the resources of its low corner, and has the precision of its high one.
"""

from dataclasses import dataclass, fields

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.kernel import FamilyTerms, Kernel, pool_families
from estimators.kernel.benchmarks import MeanInformation
from planner.solvers.decisions.score import Score
from planner.solvers.model.subproblem import Subproblem

# Past these sizes a listing costs more than it gains.
MAX_OWN_COLUMNS = 48
MAX_LINKED = 12
_MOST_BOXES = 8192
_FEW = 64
_MOST_IN_ALL = 300_000
# A column with a wider range is cut into this many ranges, which grow geometrically.
_PIECES = 12
# Choices within one family are compared in pairs, up to this many.
_MOST_COMPARED = 300


@dataclass(frozen=True)
class Options:
    """Boxes, in the order of their questions.

    Attributes
    ----------
    low, high
        The corners, as counts of the question's own columns: shape (options, own columns).
    precision, exposure, insight
        The `FamilyTerms` of the high corner with the linked means known: (options, groups).
    controls
        The sums of controls that serve only this question, in the linked families: (options, L).
    benchmark
        What the high corner tells other questions about the linked means: (options, L, L).
    most
        The precision of the high corner if the linked means were known.
    """

    question: Ints
    low: Floats
    high: Floats
    precision: Floats
    exposure: Floats
    insight: Floats
    controls: Floats
    benchmark: Floats
    most: Floats

    def __len__(self) -> int:
        return len(self.question)

    @property
    def terms(self) -> FamilyTerms:
        return FamilyTerms(self.precision, self.exposure, self.insight)

    @property
    def is_wide(self) -> Bools:
        return (self.high > self.low).any(axis=1)

    def take(self, chosen: Ints | Bools) -> "Options":
        return Options(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def joined(self, other: "Options") -> tuple["Options", Ints]:
        """Return both sets as one, and where each of its options stood in (self, other)."""
        names = [field.name for field in fields(self)]
        both = Options(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))
        order = np.argsort(both.question, kind="stable")
        return both.take(order), order


class OwnColumns:
    """The columns that add to each question's own sums, in the whole problem's numbering.

    Attributes
    ----------
    columns
        Of shape (questions, width), padded with -1. A sized study brings its switch along.
    """

    def __init__(self, score: Score, whole: Subproblem) -> None:
        self.score = score
        self.whole = whole
        kernel = score.kernel
        own = score.cell < kernel.questions * kernel.groups
        question, group = np.divmod(score.cell[own], kernel.groups)
        column = score.column[own]
        member = np.zeros((kernel.questions, len(whole) + 1), dtype=bool)
        member[question, column] = member[question, whole.switch[column]] = True
        member = member[:, :-1]
        self.width = int(member.sum(axis=1).max(initial=0))
        order = np.argsort(~member, axis=1, kind="stable")[:, : self.width]
        self.columns = np.where(np.take_along_axis(member, order, axis=1), order, -1)
        self._entries = question, np.cumsum(member, axis=1)[question, column] - 1, group, own

    @property
    def is_listable(self) -> bool:
        return 0 < self.width <= MAX_OWN_COLUMNS and self.score.kernel.linked <= MAX_LINKED

    def own(self, values: Floats) -> Floats:
        """Return the entries of a vector over the columns for each question's own; 0 as padding."""
        return np.append(values, 0.0)[self.columns]

    def cost_of(self, options: Options) -> Floats:
        """Return what each low corner costs, in the search's unit."""
        return np.einsum("kw,kw->k", self.own(self.whole.cost)[options.question], options.low)

    def listed(self, lower: Floats, upper: Floats) -> Options:
        """Return boxes that hold a best plan, among the counts from `lower` to `upper`."""
        whole = self.whole
        matrix = np.vstack([whole.rows.dense(len(whole)), whole.cost])
        limit = np.append(whole.rows.limit, whole.budget)
        least = np.where(matrix > 0, lower, upper) * matrix
        slack = limit - least.sum(axis=1)
        entries = np.bincount(self.score.column, minlength=len(whole))
        most = min(_MOST_BOXES, _MOST_IN_ALL // len(self.columns))
        gains, boxes = self._gains(), []
        for question, columns in enumerate(self.columns):
            columns = columns[columns >= 0]
            rows = np.append(np.flatnonzero(matrix[:-1, columns].any(axis=1)), -1)
            lister = _Lister(
                matrix=matrix[np.ix_(rows, columns)],
                slack=slack[rows],
                bounds=np.array([lower[columns], upper[columns]]),
                gains=gains[question, : len(columns)],
                is_plain=(entries[columns] == 1) & (self.score.saturation[columns] == 0),
            )
            is_alone = not self.score.kernel.component[question]
            found = lister.boxes(_MOST_BOXES if is_alone else most)
            if is_alone and found.shape[1] > _FEW:
                precision = self._precisions_alone(question, gains[question], found[1])
                found = found[:, lister.efficient(found, precision, entries[columns] > 1)]
            boxes.append(np.pad(found, [(0, 0), (0, 0), (0, self.width - len(columns))]))
        question = np.repeat(np.arange(len(boxes)), [box.shape[1] for box in boxes])
        low, high = np.concatenate(boxes, axis=1)
        return self.options(question, low, high)

    def options(self, question: Ints, low: Floats, high: Floats) -> Options:
        """Return the options with these corners. `question` must be sorted."""
        score, kernel = self.score, self.score.kernel
        amounts = high / (1.0 + self.own(score.saturation)[question] * high)
        gains = self._gains().reshape(kernel.questions, self.width, -1)
        ends = np.searchsorted(question, np.arange(kernel.questions + 1))
        added = [amounts[ends[q] : ends[q + 1]] @ gains[q] for q in range(kernel.questions)]
        sums = np.concatenate(added).reshape(len(question), 4, kernel.groups).swapaxes(0, 1)
        sums = sums + kernel.blocks(score.base)[:, question]
        each, linked = kernel.of(question), kernel.linked
        benchmark = np.zeros((len(question), 0, 0))
        if linked:
            information = MeanInformation(each, sums, linked)
            terms, benchmark = information.terms, information.matrices()
        else:
            terms = each.terms(sums)
        return Options(
            question=question,
            low=low,
            high=high,
            precision=terms.precision,
            exposure=terms.exposure,
            insight=terms.insight,
            controls=np.maximum(sums[1, :, :linked], 0.0),
            benchmark=benchmark,
            most=_pooled_precision(each, terms),
        )

    def within(self, options: Options, lower: Floats, upper: Floats) -> Bools:
        """Mark the options that hold some counts from `lower` to `upper`."""
        question = options.question
        inside = options.high >= self.own(lower)[question]
        return (inside & (options.low <= self.own(upper)[question])).all(axis=1)

    def halves(self, options: Options) -> Options:
        """Return the two halves of each wide box, cut across the side that spans the most money."""
        cost = self.own(self.whole.cost)[options.question]
        span = (options.high - options.low) * (cost + 1e-9 * cost.max(initial=0.0) + 1e-300)
        low, high = options.low.repeat(2, axis=0), options.high.repeat(2, axis=0)
        first, side = 2 * np.arange(len(options)), span.argmax(axis=1)
        high[first, side] = np.floor((low[first, side] + high[first, side]) / 2)
        low[first + 1, side] = high[first, side] + 1
        return self.options(options.question.repeat(2), low, high)

    def _precisions_alone(self, question: int, gains: Floats, counts: Floats) -> Floats:
        """Return the precision of a question that no family links, for each row of its counts."""
        score, width = self.score, counts.shape[1]
        amounts = counts / (1.0 + score.saturation[self.columns[question, :width]] * counts)
        sums = amounts @ gains[:width].swapaxes(0, 1)
        sums += score.kernel.blocks(score.base)[:, question, None]
        return score.kernel.of(np.array(question)).precision(sums)

    def _gains(self) -> Floats:
        """Return what each own column adds: shape (questions, width, 4, groups)."""
        question, place, group, own = self._entries
        gains = np.zeros((*self.columns.shape, 4, self.score.kernel.groups))
        np.add.at(gains, (question, place, slice(None), group), self.score.gains[:, own].T)
        return gains


def _pooled_precision(kernel: Kernel, terms: FamilyTerms) -> Floats:
    if kernel.is_additive:
        return terms.precision.sum(axis=-1)
    return pool_families(terms, kernel.bias, kernel.mismatch).precision


@dataclass(frozen=True)
class _Lister:
    """Lists one question's boxes, as arrays of shape (2, boxes, columns).

    Attributes
    ----------
    matrix, slack
        The rules that name these columns and last the budget, and the room that each leaves
        when every column stands where it helps that rule most.
    is_plain
        The columns that add a fixed amount to one cell, and to no other.
    """

    matrix: Floats
    slack: Floats
    bounds: Floats
    gains: Floats
    is_plain: Bools

    def boxes(self, most: int) -> Floats:
        """Return the product of each group's choices, with whole ranges once there are `most`."""
        lower, upper = self.bounds
        comparable = self.is_plain & (upper - lower < _PIECES)
        first_sum = (self.gains != 0).reshape(len(lower), 4 * self.gains.shape[2]).argmax(axis=1)
        group = np.where(comparable, first_sum, -1)
        parts = [np.flatnonzero(group == g) for g in np.unique(group[comparable])]
        parts += list(np.flatnonzero(~comparable)[np.argsort(upper[~comparable])][:, None])
        boxes = self.bounds[:, None]
        for columns in parts:
            choices = self._choices(columns, comparable[columns[0]])
            if boxes.shape[1] * choices.shape[1] <= most:
                boxes = self._product(boxes, choices, columns)
        return boxes

    def efficient(self, boxes: Floats, precision: Floats, shared: Bools) -> Bools:
        """Mark the boxes that no single choice beats in both cost and precision.

        Only boxes that stand alike in every other rule, and in the `shared` columns, are compared.
        """
        low, high = boxes
        rules, cost = self.matrix[:-1], low @ self.matrix[-1]
        standing = low @ np.maximum(rules, 0.0).T + high @ np.minimum(rules, 0.0).T
        standing = np.hstack([standing, low[:, shared], high[:, shared]])
        order = np.lexsort((-precision, cost, *standing.T))
        kind = np.cumsum(np.diff(standing[order], axis=0, prepend=np.nan).any(axis=1))
        # Ranks, offset by kind, let one running maximum serve all the kinds.
        rank = np.searchsorted(np.sort(precision), precision)[order] + kind * len(order)
        is_point = (low == high).all(axis=1)[order]
        best_before = np.maximum.accumulate(np.append(-1, np.where(is_point, rank, -1)))[:-1]
        kept = np.empty(len(order), dtype=bool)
        kept[order] = rank > best_before
        return kept

    def _choices(self, columns: Ints, comparable: bool) -> Floats:
        choices = self.bounds[:, None]
        for done, column in enumerate(columns.tolist(), start=1):
            if choices.shape[1] > _MOST_COMPARED:
                break
            edges = _edges(*self.bounds[:, column])
            pieces = np.zeros((2, len(edges) - 1, self.bounds.shape[1]))
            pieces[:, :, column] = edges[:-1], edges[1:] - 1
            choices = self._product(choices, pieces, np.array([column]))
            if comparable and done > 1 and (done == len(columns) or choices.shape[1] > 32):
                choices = choices[
                    :, self._undominated(choices[0][:, columns[:done]], columns[:done])
                ]
        return choices

    def _product(self, boxes: Floats, choices: Floats, columns: Ints) -> Floats:
        """Return every box with every choice of these columns, where the rules allow that."""
        product = boxes.repeat(choices.shape[1], axis=1)
        product[..., columns] = np.tile(choices[..., columns], (1, boxes.shape[1], 1))
        moved = product - self.bounds[:, None]
        used = moved[0] @ np.maximum(self.matrix, 0.0).T + moved[1] @ np.minimum(self.matrix, 0.0).T
        return product[:, (used <= self.slack + 1e-9 * np.abs(self.slack)).all(axis=1)]

    def _undominated(self, counts: Floats, columns: Ints) -> Bools:
        """Mark the choices that no other beats, or equals and precedes, in every sum and rule."""
        if len(counts) > _MOST_COMPARED:
            return np.ones(len(counts), dtype=bool)
        merits = np.hstack([self.gains[columns].sum(axis=2), -self.matrix[:, columns].T])
        merit = counts @ merits[:, merits.any(axis=0)]
        covers = (merit[:, None] >= merit).all(axis=2)
        return ~(covers & (~covers.T | np.triu(covers, 1))).any(axis=0)


def _edges(lower: float, upper: float) -> Floats:
    """Return the first count of each range, and one past the last."""
    if upper - lower < _PIECES:
        return np.arange(lower, upper + 2)
    return lower + np.unique(np.append(0.0, np.rint(np.geomspace(1, upper - lower + 1, _PIECES))))
