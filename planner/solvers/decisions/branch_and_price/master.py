"""The Dantzig-Wolfe master: a linear model that chooses one option for each question.

Where no family links the questions, an option's payoff is a number. Otherwise it is bounded by the
cuts of `calibration`, which are added where a solution overstates it. What those cannot settle is
left to the outer approximation of `cuts`, for the questions concerned only.
"""

from dataclasses import dataclass

import numpy as np

from estimators.arrays import Floats, Ints, totals
from estimators.kernel import CONTROL
from planner.solvers.decisions.branch_and_price.calibration import (
    CalibrationCuts,
    intercepts,
    matching_pairs,
    multipliers_at,
)
from planner.solvers.decisions.branch_and_price.options import Options, OwnColumns
from planner.solvers.decisions.cuts import ScoreCuts
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.milp.curves import LOOSE, WIDE_FAN
from planner.solvers.milp.linear import SPAN, CutRows, LinearModel
from planner.solvers.model.rules import Rows
from planner.solvers.model.subproblem import Subproblem

# A cut with a larger entry is beyond HiGHS, and is left out.
_STEEPEST = 1e9


@dataclass(frozen=True)
class Menu:
    """The options that a master may choose from, and the cuts that it starts with."""

    own: OwnColumns
    options: Options
    multipliers: CalibrationCuts


class Master:
    """Cuts, as in `milp.cuts.Cuts`, for plans whose questions each take one option of a menu.

    Attributes
    ----------
    chosen
        The model's column for each option.
    open
        The model's column for each question's own columns, or -1: shape (questions, width).
    choice_rows, information_rows
        The rows of Σ chosen = 1 and of the information's definition, each as ≤ and as ≥.
    links
        The rows that keep counts in their boxes, each set with its places in `open` and its sign.
    multipliers, cut_rows
        The cuts so far, and their rows while the model has forgotten none.
    units
        Of the columns that hold each component's information: shape (components, L, L).
    """

    def __init__(
        self, model: LinearModel, subproblem: Subproblem, score: DecisionScore, menu: Menu
    ) -> None:
        self.model = model
        self.subproblem = subproblem
        self.score = score
        self.own, self._options = menu.own, menu.options
        self.outer = ScoreCuts(model, subproblem, score)
        self.total, self.unit, self.most = self.outer.total, self.outer.unit, self.outer.most
        most_lost = menu.options.penalty.max(initial=0.0) / self.unit
        model.lower[self.outer.payoffs] -= most_lost
        model.lower[self.total] -= most_lost * score.kernel.questions
        self.chosen = model.add_columns(np.ones(len(menu.options)), whole=True)
        model.whole[self.chosen[menu.options.is_wide]] = False
        self.multipliers = CalibrationCuts.none(score.kernel.linked)
        self.cut_rows = np.zeros(0, np.int64)
        self._add_choices()
        self._add_links()
        self._add_information()
        questions = score.kernel.questions
        uncut = CalibrationCuts(np.arange(questions), np.zeros((questions, score.kernel.linked)))
        self._add_cuts(uncut)
        self._add_cuts(menu.multipliers)
        self.outer.hold(np.flatnonzero(menu.own.unlisted))

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        self.outer.touch(counts, fan)

    def separate(self, values: Floats, tolerance: float) -> bool:
        """Cut the solution off, by outer approximation where the options' own cuts cannot."""
        blocks = len(self.model.blocks)
        cut = self.separate_options(values, tolerance)
        if self.outer.is_whole(values):
            rest = np.setdiff1d(self.outer.overstated(values, max(tolerance, 1e-9)), cut)
            self.outer.hold(rest, np.maximum(values[: len(self.subproblem)], 0.0))
        return len(self.model.blocks) > blocks

    def separate_options(self, values: Floats, tolerance: float) -> Ints:
        """Add the cuts that a solution breaks, and return their questions."""
        self.outer.separate(values, tolerance)
        if not self.score.kernel.linked:
            return np.zeros(0, np.int64)
        used = np.flatnonzero(values[self.chosen] > 1e-9)
        options, share = self._options.take(used), values[self.chosen[used]]
        means = self.means_outside(values)
        question, questions = options.question, len(means)
        gamma = np.zeros(means.shape[:2])
        np.add.at(
            gamma, question, share[:, None] * multipliers_at(self.score, options, means).gamma
        )
        bound = totals(
            question,
            share * (intercepts(self.score, options, gamma[question]) - options.penalty),
            questions,
        )
        bound += np.einsum("qi,qij,qj->q", gamma, means, gamma)
        excess = values[self.outer.payoffs] - bound / self.unit
        broken = np.flatnonzero(excess > self.outer.allowance(values, max(tolerance, 1e-8)))
        self._add_cuts(CalibrationCuts(broken, gamma[broken]).fanned())
        return broken

    def means_outside(self, values: Floats) -> Floats:
        """Return the M that each question gets from the rest of a solution: (questions, L, L)."""
        kernel, options = self.score.kernel, self._options
        share = np.maximum(values[self.chosen], 0.0)
        own = np.zeros((kernel.questions, kernel.linked, kernel.linked))
        np.add.at(own, options.question, share[:, None, None] * options.benchmark)
        total = kernel.coupling.copy()
        np.add.at(total, kernel.component, own)
        amounts = self.outer.amounts
        sums = self.score.sums(np.maximum(values[amounts.column], 0.0) * amounts.unit)
        total += np.maximum(kernel.shared_controls(sums), 0.0)[..., None] * np.eye(kernel.linked)
        return total[kernel.component] - own

    def _add(
        self, row: Ints, column: Ints, value: Floats, limit: Floats, kind: type[Rows] = Rows
    ) -> Ints:
        """Add rows from entries in any order, and return their numbers in the model."""
        first = sum(map(len, self.model.blocks))
        kept = np.flatnonzero(value)
        kept = kept[np.argsort(row[kept], kind="stable")]
        if len(limit):
            self.model.blocks.append(kind(row[kept], column[kept], value[kept], limit))
        return first + np.arange(len(limit))

    def _add_choices(self) -> None:
        question, questions = self._options.question, self.score.kernel.questions
        self.choice_rows = [
            self._add(question, self.chosen, np.full(len(question), sign), np.full(questions, sign))
            for sign in (1.0, -1.0)
        ]

    def _add_links(self) -> None:
        """Keep each own count in its box. The top matters only where more of it could help."""
        subproblem, options = self.subproblem, self._options
        position = np.full(len(subproblem.fixed) + 1, -1)
        position[subproblem.columns] = np.arange(len(subproblem))
        self.open = position[self.own.columns]
        fixed = self.own.own(subproblem.fixed)[options.question]
        has_wide = totals(options.question, options.is_wide, len(self.open)) > 0
        capped = np.append(subproblem.helps_a_rule, False)[self.open] | has_wide[:, None]
        self.links = []
        for sign, corner, wanted in ((1.0, options.charged, True), (-1.0, options.counts, capped)):
            places = (self.open >= 0) & wanted
            number = np.cumsum(places).reshape(places.shape) - 1
            option, place = np.nonzero(places[options.question])
            rows = self._add(
                row=np.append(number[places], number[options.question[option], place]),
                column=np.append(self.open[places], self.chosen[option]),
                value=sign * np.append(-np.ones(places.sum()), (corner - fixed)[option, place]),
                limit=np.zeros(places.sum()),
            )
            self.links.append((rows, places, sign))

    def _add_information(self) -> None:
        """Add columns that equal each component's whole information on its linked means."""
        score, options, amounts = self.score, self._options, self.outer.amounts
        kernel = score.kernel
        diagonal = np.eye(kernel.linked)
        base = kernel.coupling + kernel.shared_controls(score.base)[..., None] * diagonal
        component = kernel.component[options.question]
        most = base.copy()
        np.add.at(most, component, np.abs(options.benchmark))
        reach = score.sums(score.amounts(self.subproblem.upper), np.maximum(score.gains, 0.0))
        most += np.abs(kernel.shared_controls(reach))[..., None] * diagonal
        size = np.sqrt(np.diagonal(most, axis1=1, axis2=2))
        size = np.where(size > 0, size, 1.0)
        self.units = size[:, :, None] * size[:, None, :] / SPAN
        self._information = self.model.add_columns(np.full(base.shape, LOOSE))
        self.model.lower[self._information] = -LOOSE

        number = np.arange(base.size).reshape(base.shape)
        shared = np.flatnonzero(score.cell >= kernel.questions * kernel.groups)
        on_diagonal = np.diagonal(number, axis1=1, axis2=2).ravel()
        control_rows = on_diagonal[score.cell[shared] - kernel.questions * kernel.groups]
        controls = score.column[shared]
        row = np.concatenate([number[component].ravel(), control_rows])
        column = np.append(self.chosen.repeat(diagonal.size), amounts.column[controls])
        value = np.append(options.benchmark, score.gains[CONTROL, shared] * amounts.unit[controls])
        value = np.append(np.ones(base.size), -value / self.units.ravel()[row])
        row, column = np.append(number, row), np.append(self._information, column)
        self.information_rows = [
            self._add(row, column, sign * value, sign * (base / self.units).ravel()).reshape(
                base.shape
            )
            for sign in (1.0, -1.0)
        ]

    def _add_cuts(self, cuts: CalibrationCuts) -> None:
        if not len(cuts.question):
            return
        score = self.score
        component = score.kernel.component[cuts.question]
        outer = cuts.gamma[:, :, None] * cuts.gamma[:, None, :]
        on_information = (outer * self.units[component]).reshape(len(outer), score.kernel.linked**2)
        gentle = (np.abs(on_information) < _STEEPEST * self.unit).all(axis=1)
        cuts, outer = cuts.take(gentle), outer[gentle]
        cut, option = matching_pairs(cuts.question, self._options.question)
        options = self._options.take(option)
        on_options = intercepts(score, options, cuts.gamma[cut]) - options.penalty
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
        self.multipliers = self.multipliers.joined(cuts)
        self.cut_rows = np.append(self.cut_rows, rows)
