"""Choose each question's option again, at its real interval.

A question's options are priced at the assumed spreads, and the best are forecast in turn until no
other could beat them. An integer program then picks one for each. Where no two questions share a
family, an option's interval depends on nothing else, and the prices prove a bound on real values.
Otherwise the rest of the plan is held as it is for each forecast, and the result is a heuristic.
"""

import math
from dataclasses import replace

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.design import Kind
from planner.solvers.decisions.branch_and_price.calibration import (
    CalibrationCuts,
    multipliers_at,
    pooled_at,
)
from planner.solvers.decisions.branch_and_price.column_generation import PricedMenu, relax
from planner.solvers.decisions.branch_and_price.listing import FEW_COUNTS, Lister
from planner.solvers.decisions.branch_and_price.master import Master, Menu
from planner.solvers.decisions.branch_and_price.options import Options, OwnColumns, count_range
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.decisions.widths import question_widths, real_precisions
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.highs import HighsModel
from planner.solvers.milp.linear import LinearModel
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem

_MOST_LISTED = 8192
# So many options of a question are kept, and so many are forecast at first.
_KEPT, _FIRST_WAVE = 8, 64
# The integer program gets this many options beyond one for each question.
_CORE = 150
# A column of many counts is tried at these multiples of its best count so far.
_SIZES, _COPIES = np.array([0.0, 0.8, 1.0, 1.25]), np.array([0.0, 0.7, 1.0, 1.4, 2.0, 3.0, 5.0])


class Rechooser:
    """Improves plans of one problem, whose objective is a `DecisionScore` that can be listed.

    Attributes
    ----------
    bound
        On the real score of every plan; infinite where nothing is proven.
    price
        Of the search's unit of money, at the last relaxation.
    """

    def __init__(self, search: Incumbent, own: OwnColumns, subproblem: Subproblem) -> None:
        self._search, self._own, self._subproblem = search, own, subproblem
        self._is_alone = _alone(search.problem, own, subproblem)
        self._penalties: dict[int, Floats] = {}
        self.bound = math.inf
        options = own.listed(*count_range(subproblem))
        self._priced = self._relaxed(
            subproblem, Menu(own, options, CalibrationCuts.none(own.score.kernel.linked))
        )
        self._best_counts = None if self._priced is None else _best_counts(self._priced)

    @property
    def price(self) -> float:
        return 0.0 if self._priced is None else self._priced.pricing.money

    def improved(self, counts: Floats, node: Subproblem) -> Floats | None:
        """Return the plan of a node that looks best from these counts; None if there is none.

        The plan has not been checked against the rules.
        """
        own, priced = self._own, self._priced
        if priced is None:
            return None
        kernel = own.score.kernel
        means = kernel.seen_by_each(own.score.sums(own.score.amounts(counts))).coupling
        kept, is_proof = [], bool(self._is_alone.all())
        for question, lister in enumerate(own.listers(*count_range(node))):
            if self._search.clock.expired:
                return None
            choices, is_complete = self._choices(question, lister, counts)
            is_complete &= node is self._subproblem
            kept.append(self._best_of(own.points(question, choices), counts, means, is_complete))
            is_proof &= is_complete
        options = Options.stacked(kept)
        options = options.take(own.within(options, *count_range(node)))
        if is_proof:
            profits = priced.pricing.profits(options, math.inf)
            self.bound = min(self.bound, priced.pricing.bound(options, profits)[0])
        # From here on every question has single options, whatever the first listing made of it.
        own.unlisted[:] = False
        self._priced = self._relaxed(node, replace(priced.menu, options=options))
        return None if self._priced is None else self._solved(node, self._priced, counts)

    def _relaxed(self, node: Subproblem, menu: Menu) -> PricedMenu | None:
        assert isinstance(node.objective, DecisionScore)
        priced = relax(self._search, node, node.objective, menu, None)
        return priced if isinstance(priced, PricedMenu) else None

    def _choices(self, question: int, lister: Lister, counts: Floats) -> tuple[Floats, bool]:
        """Return rows of a question's own counts, and whether no other row could be better."""
        assert self._best_counts is not None
        problem, columns = self._search.problem, self._own.columns[question]
        columns = columns[columns >= 0]
        lower, upper = lister.bounds
        now = counts[columns]
        likely = np.where(now > 0, now, self._best_counts[question, : len(columns)])
        is_size = self._own.whole.switch[columns] >= 0
        tried = {}
        for place in np.flatnonzero(upper - lower >= FEW_COUNTS).tolist():
            multiples = max(likely[place], 2.0) * (_SIZES if is_size[place] else _COPIES)
            tried[place] = np.unique(np.clip(np.rint(multiples), lower[place], upper[place]))
        # Only experiments whose SEs are known count by nothing but their total weight.
        design, row = problem.pool.design, problem.layout.owner[columns]
        by_weight = (design.kind[row] == Kind.EXPERIMENT) & np.isinf(design.dof[row]) & ~is_size
        every = replace(lister, is_plain=lister.is_plain & by_weight, tried=tried)
        if (boxes := every.boxes(_MOST_LISTED)) is not None:
            return (np.vstack([boxes[0], now]), not tried)
        boxes = replace(lister, tried=tried).boxes(_MOST_LISTED)
        return now[None] if boxes is None else np.vstack([boxes[0], now]), False

    def _best_of(
        self, options: Options, counts: Floats, means: Floats | None, is_complete: bool
    ) -> Options:
        """Return one question's best options with their penalties. The last is its present one."""
        assert self._priced is not None
        own, question = self._own, int(options.question[0])
        nominal = self._priced.pricing.profits(options, math.inf)
        penalty = np.full(len(options), np.nan)
        if self._is_alone[question] and is_complete:
            # These options and their intervals are the same in every round, but for the last.
            penalty = self._penalties.setdefault(question, penalty)
            penalty[-1] = np.nan
        # The best with each set of set-ups is kept too, since those are priced later.
        needs = (options.counts > 0) @ own.rules.gates[:, question].T
        kind = np.unique(needs @ 2.0 ** np.arange(needs.shape[1]), return_inverse=True)[1]
        always = [len(options) - 1, own.cost_of(options).argmin()]
        wave = _FIRST_WAVE
        while True:
            order = np.argsort(np.nan_to_num(penalty) - nominal, kind="stable")
            best_of_kind = order[np.unique(kind[order], return_index=True)[1]]
            kept = np.unique([*order[:_KEPT], *best_of_kind, *always])
            if not np.isnan(penalty[kept]).any():
                return replace(options.take(kept), penalty=penalty[kept])
            fresh = np.union1d(
                order[np.isnan(penalty[order])][:wave], kept[np.isnan(penalty[kept])]
            )
            penalty[fresh] = self._forecast_penalties(options.take(fresh), counts, means)
            wave *= 2

    def _forecast_penalties(self, options: Options, counts: Floats, means: Floats | None) -> Floats:
        score, question = self._own.score, options.question[:1]
        columns = self._own.columns[question[0]]
        plans = np.tile(counts * (not self._is_alone[question[0]]), (len(options), 1))
        plans[:, columns[columns >= 0]] = options.counts[:, columns >= 0]
        widths = question_widths(self._search.problem, plans, question)[:, 0]
        nominal = options.most if means is None else pooled_at(score, options, means).precision
        payoff = score.payoff.at(question)
        return payoff.value(nominal) - payoff.value(real_precisions(widths, nominal))

    def _solved(self, node: Subproblem, priced: PricedMenu, counts: Floats) -> Floats | None:
        """Return the best choice among the options of least reduced cost and the present ones."""
        own, options = self._own, priced.menu.options
        assert isinstance(node.objective, DecisionScore)
        ranked = np.sort(priced.losses)
        core = priced.losses <= ranked[min(len(own.columns) + _CORE, len(ranked)) - 1]
        options = options.take(core | own.within(options, counts, counts))
        model = LinearModel.of(node)
        cuts = priced.menu.multipliers
        if own.score.kernel.linked:
            cuts = cuts.joined(multipliers_at(own.score, options, priced.means).distinct())
        master = Master(model, node, node.objective, Menu(own, options, cuts))
        model.goal[master.total] = 1.0
        highs = HighsModel(model, self._search.clock, integer=True)
        values = highs.maximise(-math.inf, self._search.gap).values
        if values is None:
            return None
        chosen = options.take(values[master.chosen] > 0.5)
        plan = np.append(node.expand(np.rint(values[: len(node)])), 0.0)
        plan[own.columns] = 0.0
        np.maximum.at(plan, own.columns, chosen.counts)
        return plan[:-1]


def shared_controls(problem: Problem, own: OwnColumns, subproblem: Subproblem) -> Ints:
    """Return the open columns of the controls that are no one question's own."""
    columns = np.setdiff1d(subproblem.columns, own.columns)
    study = problem.layout.owner[columns]
    is_study = study < len(problem.layout.studies)
    columns, study = columns[is_study], study[is_study]
    return columns[problem.pool.design.kind[study] == Kind.CALIBRATION]


def _alone(problem: Problem, own: OwnColumns, subproblem: Subproblem) -> Bools:
    """Mark the questions that share neither a family nor a study with another."""
    design, questions = problem.pool.design, len(own.columns)
    rows = (design.kind == Kind.OBSERVATIONAL) & (design.question < questions)
    uses = np.zeros((questions, len(design.families)), dtype=bool)
    uses[design.question[rows], design.family[rows]] = True
    is_common = uses.sum(axis=0) > 1
    is_common[design.family[problem.layout.owner[shared_controls(problem, own, subproblem)]]] = True
    shares_family = (uses & is_common).any(axis=1)
    holders = np.bincount(own.columns[own.columns >= 0], minlength=len(own.whole)).astype(float)
    shares_study = (own.own(holders) > 1).any(axis=1)
    return ~(shares_family | shares_study) & (own.score.kernel.component == 0)


def _best_counts(priced: PricedMenu) -> Floats:
    """Return each own column's count in the best option that buys it: (questions, width)."""
    options = priced.menu.options
    best = np.zeros(priced.menu.own.columns.shape)
    worst_first: Ints = np.argsort(-priced.losses, kind="stable")
    option, place = np.nonzero(options.counts[worst_first])
    option = worst_first[option]
    best[options.question[option], place] = options.counts[option, place]
    return best
