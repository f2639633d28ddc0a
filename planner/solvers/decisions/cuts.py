"""A score in a linear model: tangents bound each precision, and an envelope bounds its payoff."""

from dataclasses import replace

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.kernel import CONTROL, OBSERVED
from planner.solvers.decisions.envelope import Envelope
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.milp.curves import NARROW_FAN, WIDE_FAN, Amounts
from planner.solvers.milp.cuts import Cuts, cuts_for
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.model.subproblem import Subproblem

# Columns with a wider range are rounded by the solvers, and say nothing about being whole.
_NARROW = 1e4
# Tangents are also laid where the observational studies, or the controls, are this much more.
_SIDES = (0.6, 1.6)
# In the model's unit of precision, less than this is rounding.
_NOTHING = 1e-12


class ScoreCuts:
    """Outer approximation of a score, as `milp.cuts.Cuts` describes.

    Attributes
    ----------
    payoffs
        Each question's column, in `unit`. Only its range bounds it, until `hold` is called.
    """

    def __init__(self, model: LinearModel, subproblem: Subproblem, score: DecisionScore) -> None:
        self._model = model
        self._subproblem = subproblem
        self._score = score
        self._low, self._high = score.precision_range(subproblem.upper)
        least, most = score.payoff.value(self._low), score.payoff.value(self._high)
        self.unit = score.size / SPAN
        self.most = float(score.total(self._high, np.zeros(len(subproblem))))
        saturation = score.saturation
        if score.single is not None:
            # Its own cuts hold the amounts. Only a master needs those of the linked controls.
            linked = score.column[score.cell >= score.kernel.groups]
            saturation = saturation * np.isin(np.arange(len(saturation)), linked)
        self.amounts = Amounts(model, subproblem, saturation)
        # The bounds are eased, so that the rows' duals tell the whole story.
        self.payoffs = model.add_columns(most / self.unit + 1.0)
        model.lower[self.payoffs] = least / self.unit - 1.0
        [self.total] = model.add_columns([self.most / self.unit + len(most) + 1.0]).tolist()
        lowest = score.total(self._low, subproblem.upper)
        model.lower[self.total] = lowest / self.unit - len(most) - 1.0
        self._add_total()
        self._envelopes: dict[int, Envelope] = {}
        # The column and the unit of each held question's precision above its least.
        self._runs = np.full(len(most), -1)
        self._run_units = np.ones(len(most))
        self._single: Cuts | None = None

    def hold(self, questions: Ints, near: Floats | None = None) -> None:
        """Tie these questions' payoffs to the counts. `near` is a likely plan, for scaling."""
        score, model, subproblem = self._score, self._model, self._subproblem
        questions = questions[self._runs[questions] < 0]
        if not questions.size:
            return
        if near is None:
            spread = subproblem.budget / (subproblem.cost @ subproblem.upper or 1.0)
            near = subproblem.upper * min(1.0, spread)
        room = (self._high - self._low)[questions]
        likely = np.maximum((score.precisions(near) - self._low)[questions], 1e-3 * room)
        units = np.where(room > 0, likely / SPAN, 1.0)
        self._run_units[questions] = units
        self._runs[questions] = model.add_columns(room / units)
        for question in questions.tolist():
            span = self._low[question], self._high[question]
            run = self._runs[question], self._run_units[question]
            rise = self.payoffs[question], self.unit
            self._envelopes[question] = Envelope(model, score.payoff.at(question), span, run, rise)
        if score.single is not None:
            self._single = cuts_for(model, replace(subproblem, objective=score.single))
            values = [[1.0, -self._single.unit / units[0]]]
            model.add_dense([self._runs[0], self._single.total], values, -self._low[0] / units[0])
        else:
            for counts in (np.zeros(len(subproblem)), subproblem.upper):
                self._add_tangents(score.sums(score.amounts(counts)), questions)
        self._touch(near, WIDE_FAN, questions)

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        self.amounts.touch(counts, fan)
        self._touch(counts, fan, np.flatnonzero(self._runs >= 0))

    def separate(self, values: Floats, tolerance: float) -> bool:
        blocks = len(self._model.blocks)
        self.amounts.curves.separate(values, tolerance)
        held = np.flatnonzero((self._runs >= 0) & (self._runs < len(values)))
        if not held.size:
            return len(self._model.blocks) > blocks
        amounts = self._amounts_of_counts(values)
        if self._single is None:
            # In the model, a fraction of a sized study amounts to less.
            amounts = np.clip(values[self.amounts.column] * self.amounts.unit, 0.0, amounts)
        sums = self._score.sums(amounts)
        true = self._score.kernel.precisions(sums)[held]
        claimed = self._low[held] + values[self._runs[held]] * self._run_units[held]
        points = np.clip(np.minimum(claimed, true), self._low[held], self._high[held])
        over = self._excess(values, held, points) > self.allowance(values, tolerance)
        wanted = true - self._low[held] <= _NOTHING * self._run_units[held]
        if self._single is not None:
            self._single.separate(values, tolerance)
        else:
            wanted |= claimed > true * (1.0 + 1e-12) + 1e-9 * self._run_units[held]
        self._add_tangents(sums, held[over & wanted])
        is_whole = self.is_whole(values)
        for question, point in zip(held[over].tolist(), points[over].tolist(), strict=True):
            envelope = self._envelopes[question]
            if is_whole:
                envelope.split(point, values)
            envelope.touch(self._low[question] + (point - self._low[question]) * NARROW_FAN)
        return len(self._model.blocks) > blocks

    def allowance(self, values: Floats, tolerance: float) -> float:
        """Return by how much one payoff may be overstated, if the total may be by this share."""
        return max(tolerance * max(abs(values[self.total]), 1.0) / len(self.payoffs), 1e-9)

    def overstated(self, values: Floats, tolerance: float) -> Ints:
        """Return the questions whose payoff in a solution is above the truth."""
        precisions = self._score.kernel.precisions(
            self._score.sums(self._amounts_of_counts(values))
        )
        every = np.arange(len(precisions))
        return every[self._excess(values, every, precisions) > self.allowance(values, tolerance)]

    def is_whole(self, values: Floats) -> bool:
        counts = values[: len(self._subproblem)][self._subproblem.upper <= _NARROW]
        return bool((np.abs(counts - np.rint(counts)) <= 1e-6).all())

    def _amounts_of_counts(self, values: Floats) -> Floats:
        return self._score.amounts(np.maximum(values[: len(self._subproblem)], 0.0))

    def _excess(self, values: Floats, questions: Ints, precisions: Floats) -> Floats:
        true = self._score.payoff.at(questions).value(precisions)
        return values[self.payoffs[questions]] - true / self.unit

    def _add_total(self) -> None:
        score, model = self._score, self._model
        if score.worst:
            pairs = np.column_stack([np.full(len(self.payoffs), self.total), self.payoffs])
            model.add_dense(pairs, np.tile([1.0, -1.0], (len(pairs), 1)), 0.0)
            return
        columns = np.concatenate([[self.total], self.payoffs, np.arange(len(score.price))])
        values = np.concatenate([[1.0], -np.ones(len(self.payoffs)), score.price / self.unit])
        model.add_dense([columns], [values], -score.spent / self.unit)

    def _touch(self, counts: Floats, fan: Floats, questions: Ints) -> None:
        if not questions.size:
            return
        score = self._score
        sums = score.sums(score.amounts(counts))
        precisions = score.kernel.precisions(sums)
        for question in questions.tolist():
            low = self._low[question]
            self._envelopes[question].touch(low + max(precisions[question] - low, 0.0) * fan)
        if self._single is not None:
            self._single.touch(counts, fan)
            return
        self._add_tangents(sums, questions)
        for part in (OBSERVED, CONTROL) if len(fan) > 1 else ():
            for factor in _SIDES if sums[part].any() else ():
                scaled = sums.copy()
                scaled[part] *= factor
                self._add_tangents(scaled, questions)

    def _add_tangents(self, sums: Floats, questions: Ints) -> None:
        if not questions.size:
            return
        score = self._score
        constants, slopes = score.kernel.tangents(sums, questions)
        base = np.where(np.isfinite(score.base), score.base, 0.0)
        limits = constants + np.einsum("qkc,kc->q", slopes, base) - self._low[questions]
        on_columns = np.zeros((len(score.price), len(questions)))
        on_entries = np.einsum("qke,ke->eq", slopes[:, :, score.cell], score.gains)
        np.add.at(on_columns, score.column, on_entries)
        units = self._run_units[questions]
        values = -on_columns.T * self.amounts.unit / units[:, None]
        columns = np.broadcast_to(self.amounts.column, values.shape)
        self._model.add_dense(
            np.column_stack([self._runs[questions], columns]),
            np.column_stack([np.ones(len(questions)), values]),
            np.maximum(limits, 0.0) / units,
            cuts=True,
        )
        starts = limits <= _NOTHING * units
        if starts.any():
            self._add_starts(questions[starts], -values[starts] > _NOTHING)

    def _add_starts(self, questions: Ints, helps: Bools) -> None:
        """Say that these questions gain nothing unless one of the marked columns is bought.

        A payoff can start too steeply for a tangent to say that within HiGHS's tolerances.
        """
        payoff = self._score.payoff.at(questions)
        least, most = (payoff.value(end[questions]) / self.unit for end in (self._low, self._high))
        counts = np.broadcast_to(np.arange(helps.shape[1]), helps.shape)
        self._model.add_dense(
            np.column_stack([self.payoffs[questions], counts]),
            np.column_stack([np.ones(len(questions)), helps * (least - most)[:, None]]),
            least,
            cuts=True,
        )
