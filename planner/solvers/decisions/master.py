"""The Dantzig-Wolfe master: a linear model that chooses one option for each question.

Where no family links the questions, an option's payoff is a number. Otherwise it depends on M,
the information on the linked mean biases that the plan buys elsewhere. For any vector γ,

    payoff of option k ≤ a_k(γ) + γᵀ·M·γ,

which is linear in the choices, since M is a sum over controls and over the options of the other
questions. Such cuts are added where a solution overstates a payoff.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints, totals
from estimators.kernel import CONTROL, pool_families, pool_linked
from estimators.value import Payoff
from planner.solvers.decisions.cuts import ScoreCuts
from planner.solvers.decisions.options import Options, OwnColumns
from planner.solvers.decisions.score import Score
from planner.solvers.milp.curves import LOOSE, WIDE_FAN
from planner.solvers.milp.highs import Outcome
from planner.solvers.milp.linear import SPAN, STEEPEST, CutRows, LinearModel
from planner.solvers.model.rules import Rows
from planner.solvers.model.subproblem import Subproblem

_FAN = np.array([1.0, 0.85, 1.18])
WHOLE = False
_STEPS = 20
_SETTLED = 2e-3
_MAX_STEPS = 6


class Multipliers(NamedTuple):
    """One cut a row: its question, and its γ of shape (cuts, L)."""

    question: Ints
    gamma: Floats

    def fanned(self, fan: Floats = _FAN) -> "Multipliers":
        gamma = (self.gamma[:, None] * fan[:, None]).reshape(-1, self.gamma.shape[1])
        return Multipliers(self.question.repeat(len(fan)), gamma)

    def distinct(self) -> "Multipliers":
        """Return one of each set of cuts that agree to within a few percent."""
        largest = np.zeros(self.question.max(initial=0) + 1)
        np.maximum.at(largest, self.question, np.abs(self.gamma).max(axis=1))
        steps = np.rint(_STEPS * self.gamma / np.maximum(largest, 1e-300)[self.question, None])
        _, first = np.unique(np.column_stack([self.question, steps]), axis=0, return_index=True)
        first = first[steps[first].any(axis=1)]
        return Multipliers(self.question[first], self.gamma[first])

    def joined(self, other: "Multipliers") -> "Multipliers":
        return Multipliers(
            np.append(self.question, other.question), np.vstack([self.gamma, other.gamma])
        )


@dataclass(frozen=True)
class Menu:
    """The options that a master may choose from, and the cuts that it starts with."""

    own: OwnColumns
    options: Options
    multipliers: Multipliers


class Master:
    """Cuts, as in `milp.cuts.Cuts`, for plans whose questions each take one option of a menu.

    Attributes
    ----------
    chosen
        The model's column for each option.
    """

    def __init__(
        self, model: LinearModel, subproblem: Subproblem, score: Score, menu: Menu
    ) -> None:
        self._model = model
        self._subproblem = subproblem
        self._score = score
        self._own, self._options = menu.own, menu.options
        self.outer = ScoreCuts(model, subproblem, score)
        self.total, self.unit, self.most = self.outer.total, self.outer.unit, self.outer.most
        self.chosen = model.add_columns(np.ones(len(menu.options)), whole=WHOLE)
        model.whole[self.chosen[menu.options.is_wide]] = False
        self._multipliers = Multipliers(np.zeros(0, np.int64), np.zeros((0, score.kernel.linked)))
        self._cut_rows = np.zeros(0, np.int64)
        self._add_choices()
        self._add_links()
        self._add_information()
        questions = score.kernel.questions
        uncut = Multipliers(np.arange(questions), np.zeros((questions, score.kernel.linked)))
        self._add_cuts(uncut)
        self._add_cuts(menu.multipliers)
        self.outer.hold(np.flatnonzero(menu.own.unlisted))

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        self.outer.touch(counts, fan)

    def separate(self, values: Floats, tolerance: float) -> bool:
        """Cut the solution off, by outer approximation where the options' own cuts cannot."""
        blocks = len(self._model.blocks)
        cut = self.separate_options(values, tolerance)
        if self.outer.is_whole(values):
            rest = np.setdiff1d(self.outer.overstated(values, max(tolerance, 1e-9)), cut)
            self.outer.hold(rest, np.maximum(values[: len(self._subproblem)], 0.0))
        return len(self._model.blocks) > blocks

    def separate_options(self, values: Floats, tolerance: float) -> Ints:
        """Add the cuts that a solution breaks, and return their questions."""
        self.outer.separate(values, tolerance)
        if not self._score.kernel.linked:
            return np.zeros(0, np.int64)
        used = np.flatnonzero(values[self.chosen] > 1e-9)
        options, share = self._options.take(used), values[self.chosen[used]]
        means = self.means_outside(values)
        question, questions = options.question, len(means)
        gamma = np.zeros(means.shape[:2])
        np.add.at(
            gamma, question, share[:, None] * multipliers_at(self._score, options, means).gamma
        )
        bound = totals(
            question, share * intercepts(self._score, options, gamma[question]), questions
        )
        bound += np.einsum("qi,qij,qj->q", gamma, means, gamma)
        excess = values[self.outer.payoffs] - bound / self.unit
        broken = np.flatnonzero(excess > self.outer.allowance(max(tolerance, 1e-8)))
        self._add_cuts(Multipliers(broken, gamma[broken]).fanned())
        return broken

    def means_outside(self, values: Floats) -> Floats:
        """Return the M that each question gets from the rest of a solution: (questions, L, L)."""
        kernel, options = self._score.kernel, self._options
        share = np.maximum(values[self.chosen], 0.0)
        own = np.zeros((kernel.questions, kernel.linked, kernel.linked))
        np.add.at(own, options.question, share[:, None, None] * options.benchmark)
        total = kernel.coupling.copy()
        np.add.at(total, kernel.component, own)
        amounts = self.outer.amounts
        sums = self._score.sums(np.maximum(values[amounts.column], 0.0) * amounts.unit)
        total += np.maximum(kernel.shared_controls(sums), 0.0)[..., None] * np.eye(kernel.linked)
        return total[kernel.component] - own

    def binding(self, outcome: Outcome) -> tuple[Multipliers, Floats]:
        """Return the cuts that have a price in a relaxation, with those prices."""
        rows = self._cut_rows[self._cut_rows < len(outcome.duals)]
        priced = np.flatnonzero(outcome.duals[rows] > 0)
        question, gamma = self._multipliers
        return Multipliers(question[priced], gamma[priced]), outcome.duals[rows[priced]]

    def priced(self, outcome: Outcome, options: Options, depth: float) -> tuple[float, Floats]:
        """Return c and each option's profit: no plan scores above c + Σ its options' profits.

        This is the Lagrangian bound at a relaxation's duals. A profit that lies more than `depth`
        below that of the master's own options may be overstated.
        """
        model, score, duals = self._model, self._score, outcome.duals
        price = np.zeros(self._open.shape)
        for rows, places, sign in self._links:
            price[places] -= sign * duals[rows]
        # A count's own reduced cost goes to the first question that holds it.
        columns, first = np.unique(self._open, return_index=True)
        first, columns = first[columns >= 0], columns[columns >= 0]
        price.flat[first] += outcome.reduced[columns]
        moved = np.append(columns, self.chosen)
        constant = outcome.bound - np.maximum(outcome.reduced[moved], 0.0) @ model.upper[moved]
        constant -= duals[self._choice_rows[0]].sum() - duals[self._choice_rows[1]].sum()

        cuts, weights = self.binding(outcome)
        question, questions = options.question, score.kernel.questions
        reward = (duals[self._information_rows[0]] - duals[self._information_rows[1]]) / self._units
        reward = reward[score.kernel.component]
        outer = cuts.gamma[:, :, None] * cuts.gamma[:, None, :]
        np.add.at(reward, cuts.question, -weights[:, None, None] * outer / self.unit)
        profit = np.einsum("kij,kij->k", reward[question], options.benchmark)
        fixed = self._own.own(self._subproblem.fixed)
        corner = np.where(price[question] > 0, options.counts, options.charged) - fixed[question]
        profit += np.einsum("kw,kw->k", price[question], corner)
        ceiling = score.payoff.at(question).value(options.most) / self.unit
        profit += totals(cuts.question, weights, questions)[question] * ceiling

        # Only the options that could matter get their exact intercepts.
        best = duals[self._choice_rows[0]] - duals[self._choice_rows[1]]
        close = np.flatnonzero(profit >= best[question] - depth / self.unit)
        curved = np.flatnonzero(cuts.gamma.any(axis=1))
        cut, option = _pairs(cuts.question[curved], question[close])
        cut, option = curved[cut], close[option]
        exact = intercepts(score, options.take(option), cuts.gamma[cut]) / self.unit
        profit -= totals(option, weights[cut] * (ceiling[option] - exact), len(options))
        return float(constant) * self.unit, profit * self.unit

    def _add(
        self, row: Ints, column: Ints, value: Floats, limit: Floats, kind: type[Rows] = Rows
    ) -> Ints:
        """Add rows from entries in any order, and return their numbers in the model."""
        first = sum(map(len, self._model.blocks))
        kept = np.flatnonzero(value)
        kept = kept[np.argsort(row[kept], kind="stable")]
        if len(limit):
            self._model.blocks.append(kind(row[kept], column[kept], value[kept], limit))
        return first + np.arange(len(limit))

    def _add_choices(self) -> None:
        question, questions = self._options.question, self._score.kernel.questions
        self._choice_rows = [
            self._add(question, self.chosen, np.full(len(question), sign), np.full(questions, sign))
            for sign in (1.0, -1.0)
        ]

    def _add_links(self) -> None:
        """Keep each own count in its box. The top matters only where more of it could help."""
        subproblem, options = self._subproblem, self._options
        position = np.full(len(subproblem.fixed) + 1, -1)
        position[subproblem.columns] = np.arange(len(subproblem))
        self._open = position[self._own.columns]
        fixed = self._own.own(subproblem.fixed)[options.question]
        has_wide = totals(options.question, options.is_wide, len(self._open)) > 0
        capped = np.append(subproblem.helps_a_rule, False)[self._open] | has_wide[:, None]
        self._links = []
        for sign, corner, wanted in ((1.0, options.charged, True), (-1.0, options.counts, capped)):
            places = (self._open >= 0) & wanted
            number = np.cumsum(places).reshape(places.shape) - 1
            option, place = np.nonzero(places[options.question])
            rows = self._add(
                row=np.append(number[places], number[options.question[option], place]),
                column=np.append(self._open[places], self.chosen[option]),
                value=sign * np.append(-np.ones(places.sum()), (corner - fixed)[option, place]),
                limit=np.zeros(places.sum()),
            )
            self._links.append((rows, places, sign))

    def _add_information(self) -> None:
        """Add columns that equal each component's whole information on its linked means."""
        score, options, amounts = self._score, self._options, self.outer.amounts
        kernel = score.kernel
        diagonal = np.eye(kernel.linked)
        base = kernel.coupling + kernel.shared_controls(score.base)[..., None] * diagonal
        component = kernel.component[options.question]
        most = base.copy()
        np.add.at(most, component, np.abs(options.benchmark))
        reach = score.sums(score.amounts(self._subproblem.upper), np.maximum(score.gains, 0.0))
        most += np.abs(kernel.shared_controls(reach))[..., None] * diagonal
        size = np.sqrt(np.diagonal(most, axis1=1, axis2=2))
        size = np.where(size > 0, size, 1.0)
        self._units = size[:, :, None] * size[:, None, :] / SPAN
        self._information = self._model.add_columns(np.full(base.shape, LOOSE))
        self._model.lower[self._information] = -LOOSE

        number = np.arange(base.size).reshape(base.shape)
        shared = np.flatnonzero(score.cell >= kernel.questions * kernel.groups)
        on_diagonal = np.diagonal(number, axis1=1, axis2=2).ravel()
        control_rows = on_diagonal[score.cell[shared] - kernel.questions * kernel.groups]
        controls = score.column[shared]
        row = np.concatenate([number[component].ravel(), control_rows])
        column = np.append(self.chosen.repeat(diagonal.size), amounts.column[controls])
        value = np.append(options.benchmark, score.gains[CONTROL, shared] * amounts.unit[controls])
        value = np.append(np.ones(base.size), -value / self._units.ravel()[row])
        row, column = np.append(number, row), np.append(self._information, column)
        self._information_rows = [
            self._add(row, column, sign * value, sign * (base / self._units).ravel()).reshape(
                base.shape
            )
            for sign in (1.0, -1.0)
        ]

    def _add_cuts(self, cuts: Multipliers) -> None:
        if not len(cuts.question):
            return
        score = self._score
        component = score.kernel.component[cuts.question]
        outer = cuts.gamma[:, :, None] * cuts.gamma[:, None, :]
        on_information = (outer * self._units[component]).reshape(
            len(outer), score.kernel.linked**2
        )
        gentle = (np.abs(on_information) < STEEPEST * self.unit / SPAN).all(axis=1)
        cuts, outer = Multipliers(cuts.question[gentle], cuts.gamma[gentle]), outer[gentle]
        cut, option = _pairs(cuts.question, self._options.question)
        options = self._options.take(option)
        on_options = intercepts(score, options, cuts.gamma[cut])
        on_options -= np.einsum("kij,kij->k", outer[cut], options.benchmark)
        each = np.arange(len(outer))
        columns = [self.outer.payoffs[cuts.question], self.chosen[option]]
        rows = self._add(
            row=np.concatenate([each, cut, each.repeat(on_information.shape[1])]),
            column=np.concatenate([*columns, self._information[component[gentle]].ravel()]),
            value=np.append(
                np.ones(len(each)), -np.append(on_options, on_information[gentle]) / self.unit
            ),
            limit=np.zeros(len(each)),
            kind=CutRows if cuts.gamma.any(axis=1).all() else Rows,
        )
        self._multipliers = self._multipliers.joined(cuts)
        self._cut_rows = np.append(self._cut_rows, rows)


def multipliers_at(score: Score, options: Options, means: Floats) -> Multipliers:
    """Return for each option the γ whose cut touches its payoff at M = `means` of its question."""
    kernel = score.kernel.of(options.question)
    outside = means[options.question]
    inside = options.controls[:, :, None] * np.eye(score.kernel.linked)
    pooled = pool_linked(options.terms, kernel.bias, kernel.mismatch, outside + inside)
    y = (pooled.shift - kernel.bias * pooled.s[:, None])[:, : score.kernel.linked]
    low = pooled.precision - np.einsum("ki,kij,kj->k", y, outside, y)
    slope, _ = _line(score.payoff.at(options.question), low, pooled.precision, options.most)
    return Multipliers(options.question, np.sqrt(slope)[:, None] * y)


def intercepts(score: Score, options: Options, gamma: Floats) -> Floats:
    """Return a_k(γ) for each option and its row of `gamma`.

    For any c > 0 and y = γ/√c, precision ≤ ψ(y) + γᵀ·M·γ/c, where ψ is the kernel's objective
    with the linked means held at y. So a_k may be the most by which the payoff exceeds
    c·(precision − ψ). A fixed-point iteration looks for the c that makes this least.
    """
    least = score.payoff.at(options.question).value(options.most)
    rows = np.flatnonzero(gamma.any(axis=1) & options.precision[:, : gamma.shape[1]].any(axis=1))
    point = options.most[rows]
    low = point / 2
    for _ in range(_MAX_STEPS):
        if not rows.size:
            break
        part = options.take(rows)
        payoff = score.payoff.at(part.question)
        slope, touch = _line(payoff, low, point, part.most)
        y = np.clip(gamma[rows] / np.sqrt(slope)[:, None], -1e50, 1e50)
        low, pull = _held_at(score, part, y)
        low = np.minimum(low, part.most)
        ends = np.array([low, np.clip(touch, low, part.most), part.most])
        least[rows] = np.minimum(
            least[rows], (payoff.value(ends) - slope * (ends - low)).max(axis=0)
        )
        moved = np.clip(low + pull, 0.0, part.most)
        going = np.abs(moved - point) > _SETTLED * point
        rows, point, low = rows[going], moved[going], np.minimum(low, moved)[going]
    return least


def _line(payoff: Payoff, low: Floats, point: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return a slope that suits the payoff near `point`, and where a line of it touches.

    Between `low` and `high`, the payoff less that line is greatest at an end or at the touch.
    """
    inflection = payoff.inflection()
    touch = np.maximum(point, inflection)
    rise, run = payoff.value(high) - payoff.value(low), high - low
    chord = np.divide(rise, run, out=payoff.slope(high), where=run > 1e-9 * high)
    return np.maximum(np.where(high <= inflection, chord, payoff.slope(touch)), 1e-200), touch


def _held_at(score: Score, options: Options, y: Floats) -> tuple[Floats, Floats]:
    """Return ψ(y), and −½·y·∇ψ(y), which is yᵀ·M·y where y is best for M."""
    kernel = score.kernel.of(options.question)
    means = np.pad(y, [(0, 0), (0, score.kernel.groups - y.shape[1])])
    pooled = pool_families(options.terms, kernel.bias, kernel.mismatch, means)
    own = (options.controls * y**2).sum(axis=1)
    pull = means * (pooled.weights * options.exposure - options.insight * pooled.shift)
    return pooled.precision + own, pull.sum(axis=1) - own


def _pairs(asked: Ints, question: Ints) -> tuple[Ints, Ints]:
    """Return the index pairs at which `asked` equals the sorted `question`."""
    starts = np.searchsorted(question, asked)
    sizes = np.searchsorted(question, asked, side="right") - starts
    left = np.repeat(np.arange(len(asked)), sizes)
    return left, np.arange(len(left)) + (starts - (np.cumsum(sizes) - sizes))[left]
