"""Branch and price: bound by column generation, and finish on the options that survive.

Set-ups that several questions share are branched on while many options survive. The rest goes to
branch and cut over a core, the options of least reduced cost, which grows until it proves the plan.
"""

import copy
import heapq
import math
from dataclasses import dataclass, fields, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools
from planner.solvers import steps
from planner.solvers.clock import Clock
from planner.solvers.decisions.branch_and_price.calibration import CalibrationCuts, multipliers_at
from planner.solvers.decisions.branch_and_price.column_generation import PricedMenu, relax
from planner.solvers.decisions.branch_and_price.master import Master, Menu
from planner.solvers.decisions.branch_and_price.options import OwnColumns, count_range
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.heuristics.rounding import filled
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.linear import LinearModel
from planner.solvers.model.subproblem import Subproblem

# The first integer program gets this many options beyond the best of each question.
_FIRST_CORE = 120
_GROWTH = 5
# With more surviving options than this, an undecided set-up is branched on first.
_BRANCH_ABOVE = 250
# Up to this many options get a cut of their own before the integer program starts.
_MOST_CUT_AHEAD = 400


@dataclass(frozen=True, kw_only=True)
class _OnMenu(DecisionScore):
    """A score whose cuts admit only the options of a menu."""

    menu: Menu

    def cuts(self, model: LinearModel, subproblem: Subproblem, scale: float | None) -> Master:
        return Master(model, subproblem, self, self.menu)


class _Branch(NamedTuple):
    """A part of the problem. Its priority is minus its bound, and `order` breaks ties."""

    priority: float
    order: int
    subproblem: Subproblem
    menu: Menu
    included: Bools | None


def search_by_question(search: Incumbent, subproblem: Subproblem) -> bool:
    """Search a problem whose objective is a `DecisionScore`. False if it cannot be listed."""
    score = search.problem.objective
    assert isinstance(score, DecisionScore)
    own = OwnColumns(score, search.problem.whole_subproblem())
    if not own.is_listable:
        return False
    options = own.listed(*count_range(subproblem))
    if own.unlisted.all():
        return False
    no_cuts = CalibrationCuts.none(score.kernel.linked)
    order = count()
    waiting = [_Branch(-math.inf, next(order), subproblem, Menu(own, options, no_cuts), None)]
    settled = -math.inf
    while waiting and (not search.finished or search.bound == math.inf):
        bound, children = _explored(search, heapq.heappop(waiting))
        for child in children:
            heapq.heappush(waiting, child._replace(order=next(order)))
        # The options that the children leave out reach no more than the floor.
        settled = max(settled, min(bound, search.floor) if children else bound)
        if settled == math.inf:
            return False
        search.limit(max(settled, -waiting[0].priority if waiting else -math.inf))
    return search.best is not None or search.bound == -math.inf


def _explored(search: Incumbent, node: _Branch) -> tuple[float, list[_Branch]]:
    """Return a bound on a node's plans, and its children if it was branched on."""
    subproblem, menu, included = node.subproblem, node.menu, node.included
    score, bound = subproblem.objective, -node.priority
    assert isinstance(score, DecisionScore)
    if bound <= search.ceiling:
        return bound, []
    if search.best is not None:
        near = menu.own.within(menu.options, search.best, search.best)
        included = near if included is None else near | included
    priced = relax(search, subproblem, score, menu, included)
    if not isinstance(priced, PricedMenu):
        return min(bound, priced), []
    bound = min(bound, priced.bound)
    if bound > search.ceiling:
        _round(search, subproblem, priced)
    if search.goal.solver != "exact" or search.clock.expired:
        _improve(search, subproblem, priced)
        branches = search.goal.solver == "local" and bound > search.ceiling
        return bound, _children(search, subproblem, priced, bound) if branches else []

    size = score.kernel.questions + _FIRST_CORE
    ranked = np.sort(priced.losses)
    while bound > search.ceiling and not search.finished:
        surviving = int(np.searchsorted(ranked, priced.bound - search.floor, side="right"))
        if surviving > max(size, _BRANCH_ABOVE):
            children = _children(search, subproblem, priced, bound)
            if children:
                return bound, children
        depth = ranked[min(size, max(surviving, 1)) - 1]
        inside = _solve_core(search, subproblem, priced, priced.losses <= depth, bound)
        beyond = ranked[ranked > depth]
        outside = priced.bound - beyond[0] if beyond.size else -math.inf
        bound = min(bound, max(inside, outside))
        if size >= surviving:
            break
        size *= _GROWTH
    return bound, []


def _children(
    search: Incumbent, node: Subproblem, priced: PricedMenu, bound: float
) -> list[_Branch]:
    """Return each branch of a node, with the options that could still improve on the best plan."""
    own, options = priced.menu.own, priced.menu.options
    surviving = options.whole_boxes(priced.losses <= priced.bound - search.floor)
    children = []
    for branch in _branches(node, priced):
        kept = surviving & own.within(options, *count_range(branch))
        menu = replace(priced.menu, options=options.take(kept))
        children.append(_Branch(-bound, 0, branch, menu, priced.shares[kept] > 0))
    return children


def _round(search: Incumbent, node: Subproblem, priced: PricedMenu) -> None:
    """Offer the relaxation with one option for each question: its heaviest, dearest or cheapest."""
    own, problem = priced.menu.own, search.problem
    used = priced.menu.options.take(priced.shares > 1e-7)
    shares, cost = priced.shares[priced.shares > 1e-7], own.cost_of(used)
    down, up = np.floor(priced.counts + 1e-6), np.ceil(priced.counts - 1e-6) + 0.0
    plans = [node.fixed]
    for merit, rounded in ((shares, down), (shares, up), (cost, up), (-cost, down)):
        ranked = np.lexsort((-merit, used.question))
        chosen = ranked[np.unique(used.question[ranked], return_index=True)[1]]
        corners = np.clip(own.own(down), used.low[chosen], used.high[chosen])
        counts = np.append(rounded, 0.0)
        counts[own.columns] = np.inf
        np.minimum.at(counts, own.columns, corners)
        plans.append(problem.tidied(counts[:-1]))
    if fitting := [plan for plan in plans if problem.fits(plan)]:
        search.offer(fitting[problem.objective.values(np.array(fitting)).argmax()])


def _improve(search: Incumbent, node: Subproblem, priced: PricedMenu) -> None:
    """Spend what rounding left and, for the solver `local`, swap studies while that helps."""
    if search.best is None or search.proven:
        return
    search.offer(node.expand(filled(node, node.restrict(search.best), search.clock)))
    before = None
    while search.goal.solver == "local" and search.best is not before and not search.finished:
        before = search.best
        steps.swap(search, node, priced.pricing.money)


def _branches(node: Subproblem, priced: PricedMenu) -> list[Subproblem]:
    """Return the node without and with the dearest set-up, or joint study, that is undecided."""
    counts = node.restrict(priced.counts)
    shared = (node.upper == 1) & np.isin(node.columns, priced.menu.own.rules.setups)
    doubt = np.minimum(counts, 1.0 - counts) * shared
    if not (doubt > 1e-6).any():
        return []
    chosen = np.arange(len(node)) == np.argmax((node.cost + 1e-9) * doubt * (doubt > 1e-6))
    sides = (
        node.narrowed(upper=np.where(chosen, 0.0, node.upper)),
        node.narrowed(lower=chosen * 1.0),
    )
    return [side for side in sides if side is not None]


def _solve_core(
    search: Incumbent, node: Subproblem, priced: PricedMenu, kept: Bools, bound: float
) -> float:
    """Solve the node with only these options, and return a bound on its plans."""
    own, options = priced.menu.own, priced.menu.options
    options = options.take(options.whole_boxes(kept))
    starts = np.searchsorted(options.question, np.arange(len(own.columns)))
    lower, upper = (np.append(end, 0.0) for end in count_range(node))
    np.maximum.at(lower, own.columns, np.minimum.reduceat(options.low, starts))
    np.minimum.at(upper, own.columns, np.maximum.reduceat(options.high, starts))
    core = node.narrowed(*((end[:-1] - node.fixed)[node.columns] for end in (lower, upper)))
    if core is None:
        return -math.inf
    options = options.take(own.within(options, *count_range(core)))
    if len(np.unique(options.question)) < len(own.columns):
        return -math.inf
    multipliers = priced.menu.multipliers
    if own.score.kernel.linked and len(options) <= _MOST_CUT_AHEAD:
        ahead = multipliers_at(own.score, options, priced.means)
        multipliers = multipliers.joined(ahead.distinct())
    parts = {field.name: getattr(core.objective, field.name) for field in fields(DecisionScore)}
    objective = _OnMenu(**parts, menu=Menu(own, options, multipliers))

    # A bound on the core is none on the whole problem, so a copy of the search takes it.
    part = copy.copy(search)
    part.bound, part.clock = bound, Clock(within=search.clock)
    part.clock.progress = None
    steps.prove(part, replace(core, objective=objective), [priced.counts])
    if part.best is not None and part.best is not search.best:
        search.offer(part.best)
    return part.bound
