"""The cheapest plan that gives each question a least precision, by choosing among its options.

Options that would be precise enough if the linked mean biases were known give a bound. Where no
family links the questions, that is the answer. Otherwise a plan comes from the options that are
precise enough at a chosen number of shared controls.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from estimators.arrays import Bools, Floats, totals
from estimators.kernel import CONTROL
from planner.solvers.decisions.branch_and_price.calibration import CalibrationCuts, pooled_at
from planner.solvers.decisions.branch_and_price.column_generation import leading
from planner.solvers.decisions.branch_and_price.master import Master, Menu
from planner.solvers.decisions.branch_and_price.options import Options, OwnColumns, count_range
from planner.solvers.decisions.branch_and_price.pricing import best_by_question
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.highs import HighsModel
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.model.subproblem import Subproblem

# The numbers of shared controls in each family that are tried.
_CONTROLS = (0, 3, 8, 16, 32, 64, 150, 500)
# So many of each question's cheapest boxes are halved, up to so many times.
_HALVED, _HALVINGS = 24, 24


def search_floors(search: Incumbent, subproblem: Subproblem) -> None:
    """Offer a plan and a bound to a search whose target is for the least of the payoffs."""
    score = search.problem.objective
    assert isinstance(score, DecisionScore)
    own = OwnColumns(score, search.problem.whole_subproblem())
    if not own.is_listable:
        return
    options = own.listed(*count_range(subproblem))
    if own.unlisted.any():
        return
    cover = _Cover(search, subproblem, own)
    options, enough = cover.refined(options, None)
    boxes = replace(options, counts=options.high, charged=options.low).take(enough)
    counts, least_cost = cover.cheapest(boxes)
    if counts is None:
        return
    search.limit(-least_cost)
    if search.offer(counts) and search.proven:
        return

    controls, means = subproblem.fixed, None
    if score.kernel.linked:
        controls = min(_levels(own, subproblem), key=lambda plan: cover.estimate(options, plan))
        means = _means(score, controls)
    # The second pass counts the benchmarks that the first has bought.
    for _ in range(1 if means is None else 2):
        options, enough = cover.refined(options, means)
        from_corner = replace(options, charged=options.counts, counts=options.high)
        counts, _ = cover.cheapest(from_corner.take(enough))
        if counts is None:
            return
        counts = search.problem.tidied(np.maximum(counts, controls * _is_needed(score, counts)))
        search.offer(counts)
        means = _means(score, counts)


class _Cover:
    """Chooses one option for each question among those that are precise enough."""

    def __init__(self, search: Incumbent, subproblem: Subproblem, own: OwnColumns) -> None:
        self._search, self._subproblem, self._own = search, subproblem, own

    def is_enough(self, options: Options, means: Floats | None) -> Bools:
        """Mark the options that reach the target at these M, or with the linked means known."""
        score, target = self._own.score, self._search.goal.target
        assert target is not None
        precision = options.most if means is None else pooled_at(score, options, means).precision
        return score.payoff.at(options.question).value(precision) >= target

    def refined(self, options: Options, means: Floats | None) -> tuple[Options, Bools]:
        """Halve the cheapest boxes of which only a part is enough. Also return what is enough."""
        enough = self.is_enough(options, means)
        for _ in range(_HALVINGS):
            hopeful = options.whole_boxes(enough)
            merit = np.where(hopeful, -self._own.cost_of(options), -np.inf)
            cheapest = options.whole_boxes(leading(options.question, merit, _HALVED))
            halved = cheapest & hopeful & options.whole_boxes(~enough)
            if not halved.any() or self._search.clock.expired:
                break
            halves = self._own.halves(options.take(halved))
            options = Options.stacked([options.take(hopeful & ~halved), halves])
            enough = np.append(enough[hopeful & ~halved], self.is_enough(halves, means))
            order = np.argsort(options.question, kind="stable")
            options, enough = options.take(order), enough[order]
        return options, enough

    def estimate(self, options: Options, controls: Floats) -> float:
        """Return what these controls and each question's cheapest option cost, rules aside."""
        enough = self.is_enough(options, _means(self._own.score, controls))
        merit = np.where(enough, -self._own.cost_of(options), -np.inf)
        return self._own.whole.cost @ controls - best_by_question(options.question, merit).sum()

    def cheapest(self, options: Options) -> tuple[Floats | None, float]:
        """Return the cheapest choice that keeps the rules, and a bound on its cost."""
        own, subproblem = self._own, self._subproblem
        if len(np.unique(options.question)) < len(own.columns):
            return None, 0.0
        options = options.take(self._cheapest_of_each_kind(options))
        model = LinearModel.of(subproblem)
        assert isinstance(subproblem.objective, DecisionScore)
        no_cuts = CalibrationCuts.none(own.score.kernel.linked)
        Master(model, subproblem, subproblem.objective, Menu(own, options, no_cuts))
        unit = max(-best_by_question(options.question, -own.cost_of(options)).sum(), 1.0) / SPAN
        model.goal[: len(subproblem)] = -subproblem.cost / unit
        highs = HighsModel(model, self._search.clock, integer=True)
        values, bound, *_ = highs.maximise(-math.inf, self._search.gap / 2)
        if values is None:
            return None, 0.0
        counts = subproblem.expand(np.rint(values[: len(subproblem)]))
        return counts, float(own.whole.cost @ subproblem.fixed - bound * unit)

    def _cheapest_of_each_kind(self, options: Options) -> Bools:
        """Mark the cheapest of each question's options that stand alike in the shared rules."""
        own, rows = self._own, self._own.whole.rows
        # Random weights turn an option's use of all those rules into one number.
        rng = np.random.default_rng(0)
        weight = rng.random(len(rows)) * (own.rules.owner < 0)
        holders = np.bincount(own.columns[own.columns >= 0], minlength=len(own.whole))
        of_columns = totals(rows.column, rows.value * weight[rows.row], len(own.whole))
        of_columns += (holders > 1) * rng.random(len(of_columns))
        use = own.own(of_columns)[options.question]
        kind = (use * (options.charged + math.pi * options.counts)).sum(axis=1)
        for needs in own.rules.gates:
            kind += rng.random() * (needs[options.question] & (options.charged > 0)).any(axis=1)
        order = np.lexsort((own.cost_of(options), kind, options.question))
        keys = np.column_stack([options.question, kind])[order]
        marked = np.zeros(len(options), dtype=bool)
        marked[order] = np.diff(keys, axis=0, prepend=np.nan).any(axis=1)
        return marked


def _means(score: DecisionScore, counts: Floats) -> Floats | None:
    return score.kernel.seen_by_each(score.sums(score.amounts(counts))).coupling


def _levels(own: OwnColumns, subproblem: Subproblem) -> Iterator[Floats]:
    """Yield plans of nothing but shared controls, those of the most weight for the money first."""
    score, (lower, upper) = own.score, count_range(subproblem)
    shared = np.flatnonzero(
        ~np.isin(score.column, own.columns) & (score.saturation == 0)[score.column]
    )
    shared = shared[np.argsort(own.whole.cost[score.column[shared]] / score.gains[CONTROL, shared])]
    for number in _CONTROLS:
        counts = lower.copy()
        for cell in np.unique(score.cell[shared]):
            columns = score.column[shared[score.cell[shared] == cell]]
            room = (upper - lower)[columns]
            counts[columns] += np.clip(number - (np.cumsum(room) - room), 0.0, room)
        yield counts


def _is_needed(score: DecisionScore, counts: Floats) -> Bools:
    """Mark the shared controls of the families in which a plan has observational studies."""
    kernel = score.kernel
    studied = kernel.blocks(score.sums(score.amounts(counts)))[0, :, : kernel.linked] > 0
    used = np.zeros(kernel.coupling.shape[:2], dtype=bool)
    np.logical_or.at(used, kernel.component, studied)
    cells = kernel.questions * kernel.groups + np.flatnonzero(used)
    return np.isin(np.arange(len(counts)), score.column[np.isin(score.cell, cells)])
