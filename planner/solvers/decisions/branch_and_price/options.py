"""The options of each question: what it may buy, with all that pricing needs to know of that.

A range of sizes is stood for by its two ends. Every payoff is convex in 1/size, so a size n is
worth no more than the lottery over the ends whose harmonic mean is n. By Kantorovich's inequality
that lottery's mean is at most κ·n, with κ = (low + high)²/(4·low·high). Charging each end for
size/κ therefore gives a true bound, whose error falls with the square of the range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.kernel import CONTROL, FamilyTerms, pool_families
from estimators.kernel.benchmarks import MeanInformation
from planner.solvers.decisions.branch_and_price.listing import Lister, OwnRules
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.model.subproblem import Subproblem

# Past these sizes a listing costs more than it gains.
MAX_OWN_COLUMNS = 48
MAX_LINKED = 12
_MOST_BOXES, _MOST_IN_ALL = 8192, 300_000
_MOST_RANGES = 3
# So few boxes are not worth comparing.
_FEW = 64


@dataclass(frozen=True)
class Options:
    """The corners of boxes of counts, in the order of their questions.

    Attributes
    ----------
    box
        A number that the corners of one box share.
    low, high
        That box, in counts of the question's own columns: shape (options, own columns).
    counts, charged
        The corner, and the counts that it pays for, in the same shape.
    precision, exposure, insight
        Its `FamilyTerms` with the linked means known: shape (options, groups).
    controls
        The sums of controls that serve only this question, in the linked families: (options, L).
    benchmark
        What it tells other questions about the linked means: shape (options, L, L).
    most
        Its precision if the linked means were known.
    penalty
        What its payoff loses to a real interval that is wider than nominal; 0 until that is known.
    """

    question: Ints
    box: Ints
    low: Floats
    high: Floats
    counts: Floats
    charged: Floats
    precision: Floats
    exposure: Floats
    insight: Floats
    controls: Floats
    benchmark: Floats
    most: Floats
    penalty: Floats

    def __len__(self) -> int:
        return len(self.question)

    @property
    def terms(self) -> FamilyTerms:
        return FamilyTerms(self.precision, self.exposure, self.insight)

    @cached_property
    def is_wide(self) -> Bools:
        return (self.high - self.low).sum(axis=1) > 0

    def take(self, chosen: Ints | Bools) -> "Options":
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Options(*(getattr(self, field.name).take(rows, axis=0) for field in fields(self)))

    def whole_boxes(self, marked: Bools) -> Bools:
        """Mark every corner of the boxes of which a corner is marked."""
        return np.isin(self.box, self.box[marked], kind="table") if marked.any() else marked

    @classmethod
    def stacked(cls, parts: Sequence["Options"]) -> "Options":
        """Return these sets one after another, which may leave their questions out of order."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


class OwnColumns:
    """The columns that add to each question's own sums, in the whole problem's numbering.

    Attributes
    ----------
    columns
        Of shape (questions, width), padded with -1. A sized study brings its switch along.
    unlisted
        The questions that have too many choices. Each has one option: all that it could buy, for
        the price of the least.
    """

    def __init__(self, score: DecisionScore, whole: Subproblem) -> None:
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
        self.unlisted = np.zeros(kernel.questions, dtype=bool)
        self._entries = question, np.cumsum(member, axis=1)[question, column] - 1, group, own
        self._boxes_made = 0

    @cached_property
    def rules(self) -> OwnRules:
        return OwnRules(self.whole, self.columns)

    @property
    def is_listable(self) -> bool:
        return 0 < self.width <= MAX_OWN_COLUMNS and self.score.kernel.linked <= MAX_LINKED

    def own(self, values: Floats) -> Floats:
        """Return a vector's entries for each question's own columns, with 0 as padding."""
        return np.append(values, 0.0)[self.columns]

    def cost_of(self, options: Options) -> Floats:
        """Return what each option is charged, in the search's unit of money."""
        return np.einsum("kw,kw->k", self.own(self.whole.cost)[options.question], options.charged)

    def within(self, options: Options, lower: Floats, upper: Floats) -> Bools:
        """Mark the options whose boxes hold some counts from `lower` to `upper`."""
        question = options.question
        inside = options.high >= self.own(lower)[question]
        return np.all(inside & (options.low <= self.own(upper)[question]), axis=1)

    def listed(self, lower: Floats, upper: Floats) -> Options:
        """Return options that hold a best plan, among the counts from `lower` to `upper`."""
        boxes = []
        for question, lister in enumerate(self.listers(lower, upper)):
            found = self._boxes_of(question, lister)
            boxes.append(np.zeros((*found.shape[:2], self.width)))
            boxes[-1][..., : found.shape[2]] = found
        questions = np.repeat(np.arange(len(boxes)), [each.shape[1] for each in boxes])
        return self._corners(questions, *np.concatenate(boxes, axis=1))

    def listers(self, lower: Floats, upper: Floats) -> Iterator[Lister]:
        """Yield each question's columns and rules, for counts from `lower` to `upper`."""
        rules, whole = self.rules, self.whole
        slack = whole.rows.limit - whole.rows.total(
            whole.rows.value
            * np.where(whole.rows.value > 0, *np.array([lower, upper])[:, whole.rows.column])
        )
        money = whole.budget - whole.cost @ lower
        entries = np.bincount(self.score.column, minlength=len(whole))
        for question, padded in enumerate(self.columns):
            columns = padded[padded >= 0]
            rows, matrix = rules.naming(question, columns)
            yield Lister(
                matrix=np.vstack([matrix, whole.cost[columns]]),
                slack=np.append(slack[rows], money),
                gates=rules.gates[:, question, : len(columns)] * 1.0,
                bounds=np.array([lower[columns], upper[columns]]),
                gains=self._gains[question, : len(columns)],
                is_plain=(entries[columns] == 1) & (self.score.saturation[columns] == 0),
                is_shared=entries[columns] > 1,
            )

    def points(self, question: int, counts: Floats) -> Options:
        """Return the options of one question that buy exactly these rows of its own columns."""
        padded = np.pad(counts, [(0, 0), (0, self.width - counts.shape[1])])
        return self._corners(np.full(len(counts), question), padded, padded)

    def halves(self, options: Options) -> Options:
        """Return the halves of these options' boxes, cut across the range that errs the most."""
        boxes = options.take(np.unique(options.box, return_index=True)[1])
        boxes = boxes.take(np.argsort(boxes.question, kind="stable"))
        cost = self.own(self.whole.cost)[boxes.question]
        error = (boxes.high - boxes.low) ** 2 / np.maximum(boxes.low, 0.1)
        side = (error * (cost + 1e-6 * cost.max(initial=0.0) + 1e-100)).argmax(axis=1)
        low, high = boxes.low.repeat(2, axis=0), boxes.high.repeat(2, axis=0)
        first = 2 * np.arange(len(boxes))
        high[first, side] = np.floor(np.sqrt(low[first, side] * high[first, side]))
        low[first + 1, side] = high[first, side] + 1
        return self._corners(boxes.question.repeat(2), low, high)

    def _boxes_of(self, question: int, lister: Lister) -> Floats:
        score = self.score
        is_alone = not score.kernel.component[question]
        most = _MOST_BOXES if is_alone else min(_MOST_BOXES, _MOST_IN_ALL // len(self.columns))
        boxes = lister.boxes(most)
        if boxes is None:
            self.unlisted[question] = True
            return lister.bounds[:, None]
        if not is_alone or boxes.shape[1] <= _FEW:
            return boxes
        saturation = score.saturation[self.columns[question, : boxes.shape[2]]]
        sums = (boxes[1] / (1.0 + saturation * boxes[1])) @ lister.gains.swapaxes(0, 1)
        sums += score.kernel.blocks(score.base)[:, question, None]
        precision = score.kernel.of(np.array(question)).precision(sums)
        return boxes[:, lister.efficient(boxes, precision)]

    def _corners(self, question: Ints, low: Floats, high: Floats) -> Options:
        """Return the options of these boxes. `question` must be sorted."""
        ranged = (high > low) & (low > 0) & ~self.unlisted[question, None]
        place = np.cumsum(ranged, axis=1)
        ranged &= place <= _MOST_RANGES
        sizes = 2 ** ranged.sum(axis=1)
        box = np.repeat(np.arange(len(question)), sizes)
        counts, charged = high, low
        if len(box) > len(question):
            number = np.arange(len(box)) - (np.cumsum(sizes) - sizes)[box]
            question, low, high, ranged = question[box], low[box], high[box], ranged[box]
            is_low = ranged & (number[:, None] >> np.maximum(place[box] - 1, 0) & 1 == 0)
            counts = np.where(is_low, low, high)
            # Two neighbouring counts have nothing between them.
            discount = np.where(high - low > 1, 4 * low * high / np.maximum(low + high, 1) ** 2, 1)
            charged = np.where(ranged, counts * discount, low)
        first, self._boxes_made = self._boxes_made, self._boxes_made + len(sizes)
        return Options(
            question, first + box, low, high, counts, charged, *self._figures(question, counts)
        )

    def _figures(self, question: Ints, counts: Floats) -> tuple[Floats, ...]:
        """Return the fields of `Options` from `precision` on."""
        score, kernel = self.score, self.score.kernel
        amounts = counts / (1.0 + self.own(score.saturation)[question] * counts)
        ends = np.searchsorted(question, np.arange(kernel.questions + 1)).tolist()
        sums = kernel.blocks(score.base)[:, question]
        for each in np.flatnonzero(np.diff(ends)).tolist():
            rows = slice(ends[each], ends[each + 1])
            sums[:, rows] += amounts[rows] @ self._gains[each].swapaxes(0, 1)
        spreads, linked = kernel.of(question), kernel.linked
        if linked:
            information = MeanInformation(spreads, sums, linked)
            terms, benchmark = information.terms, information.matrices()
        else:
            terms, benchmark = spreads.terms(sums), np.zeros((len(question), 0, 0))
        most = pool_families(terms, spreads.bias, spreads.mismatch).precision
        return (
            *terms,
            np.maximum(sums[CONTROL, :, :linked], 0.0),
            benchmark,
            most,
            np.zeros(len(most)),
        )

    @cached_property
    def _gains(self) -> Floats:
        """What each own column adds: shape (questions, width, 4, groups)."""
        question, place, group, own = self._entries
        gains = np.zeros((*self.columns.shape, 4, self.score.kernel.groups))
        np.add.at(gains.swapaxes(2, 3), (question, place, group), self.score.gains[:, own].T)
        return gains


def count_range(subproblem: Subproblem) -> tuple[Floats, Floats]:
    """Return the least and the greatest count of each column of the whole problem."""
    return subproblem.fixed, subproblem.expand(subproblem.upper)
