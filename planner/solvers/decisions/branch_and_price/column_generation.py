"""Column generation: the Lagrangian bound of choosing one option for each question."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from planner.solvers.clock import GRACE_SECONDS, Clock
from planner.solvers.decisions.branch_and_price.master import Master, Menu
from planner.solvers.decisions.branch_and_price.options import Options
from planner.solvers.decisions.branch_and_price.pricing import Pricing, best_by_question
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.cuts import rounds_of_cuts
from planner.solvers.milp.highs import HighsModel, Outcome
from planner.solvers.milp.linear import LinearModel
from planner.solvers.model.subproblem import Subproblem

# How many options of each question enter the master at first, and at each pricing.
_FIRST, _ENTERING = 8, 6
_MAX_PRICINGS = 40
# Options further below the best than this share of the score get only a crude price.
_DEEPEST = 0.02
_MAX_CUT_ROUNDS = 12
# Without any cuts the relaxation would buy no controls, so they get this long once time is up.
_CUT_GRACE_SECONDS = 0.5
# Each pricing halves, this many times, that many of each question's most profitable wide boxes.
_HALVINGS, _HALVED = 3, 24
_MAX_REFINEMENTS = 8


@dataclass(frozen=True)
class PricedMenu:
    """A menu with the proof that no plan scores above `bound` less its options' `losses`.

    Attributes
    ----------
    losses
        Each option's reduced cost, which is 0 for the best of its question.
    counts, shares
        The relaxation's solution: counts of the whole problem, and each option's weight.
    means
        What each question gets there from the others and from controls: (questions, L, L).
    pricing
        The duals, for options that are not on the menu.
    """

    menu: Menu
    bound: float
    losses: Floats
    counts: Floats
    shares: Floats
    means: Floats
    pricing: Pricing


def relax(
    search: Incumbent,
    subproblem: Subproblem,
    score: DecisionScore,
    menu: Menu,
    included: Bools | None,
) -> PricedMenu | float:
    """Return the relaxation of a subproblem, or only a bound if it has no solution.

    `included` marks the options with which to start, if some are known to be good.
    """
    if len(np.unique(menu.options.question)) < score.kernel.questions:
        return -math.inf
    included = _promising(subproblem, menu) | (False if included is None else included)
    tolerance = max(search.gap / 10, 1e-9)
    pricings = refinements = 0
    while True:
        pricings += 1
        options = menu.options
        start = replace(menu, options=options.take(included))
        master, outcome = _solved(search, subproblem, score, start, tolerance)
        if outcome.values is None:
            if included.all():
                return outcome.bound * master.unit
            included = np.ones(len(options), dtype=bool)
            continue
        pricing = Pricing(master, outcome)
        menu = replace(menu, multipliers=pricing.cuts)
        reached = outcome.bound * master.unit
        size = max(abs(reached), search.goal.scale)
        each = size / score.kernel.questions
        depth = min(max(reached - search.floor, 0.0), _DEEPEST * size) + each / 100
        profits = pricing.profits(options, depth)
        bound, losses = pricing.bound(options, profits)

        slack = tolerance * each
        may_enter = -best_by_question(options.question[included], -losses[included]) > slack
        converged = bound - reached <= tolerance * size or not may_enter.any()
        is_rough = _is_rough(menu, options, pricing.money, slack)
        refine = refinements < _MAX_REFINEMENTS and (is_rough & (losses <= slack)).any()
        stop = bound <= search.ceiling or search.clock.expired or pricings >= _MAX_PRICINGS
        if stop or (converged and not refine):
            shares = np.zeros(len(options))
            shares[included] = outcome.values[master.chosen]
            return PricedMenu(
                menu=menu,
                bound=bound,
                losses=losses,
                counts=subproblem.expand(np.maximum(outcome.values[: len(subproblem)], 0.0)),
                shares=shares,
                means=master.means_outside(outcome.values),
                pricing=pricing,
            )
        if refine:
            refinements += 1
            menu, profits, included = _refined(menu, pricing, profits, included, depth, slack)
            losses = pricing.bound(menu.options, profits)[1]
            included |= _promising(subproblem, menu)
        merit = np.where(included, -np.inf, -losses)
        included = included | leading(menu.options.question, merit, _ENTERING)


def _refined(
    menu: Menu, pricing: Pricing, profits: Floats, included: Bools, depth: float, slack: float
) -> tuple[Menu, Floats, Bools]:
    """Halve the most profitable boxes. Return the new menu, with its profits and its old marks."""
    options = menu.options
    for _ in range(_HALVINGS):
        rough = _is_rough(menu, options, pricing.money, slack)
        merit = -pricing.bound(options, profits)[1]
        halved = options.whole_boxes(leading(options.question, merit, _HALVED) & rough)
        if not halved.any():
            break
        halves = menu.own.halves(options.take(halved))
        profits = np.append(profits[~halved], pricing.profits(halves, depth))
        included = np.append(included[~halved], np.zeros(len(halves), dtype=bool))
        options = Options.stacked([options.take(~halved), halves])
        order = np.argsort(options.question, kind="stable")
        options, profits, included = options.take(order), profits[order], included[order]
    return replace(menu, options=options), profits, included


def _is_rough(menu: Menu, options: Options, price: float, slack: float) -> Bools:
    """Mark the options of listed questions whose discount is worth more than `slack`."""
    own = menu.own
    rough = options.is_wide & ~own.unlisted[options.question]
    wide = np.flatnonzero(rough)
    worth = own.own(own.score.price + price * own.whole.cost)[options.question[wide]]
    discount = options.counts[wide] - options.charged[wide]
    is_free = ((worth == 0) & (discount > 1e-4 * options.counts[wide])).any(axis=1)
    rough[wide] = is_free | ((worth * discount).sum(axis=1) > slack)
    return rough


def leading(question: Ints, merit: Floats, most: int) -> Bools:
    """Mark the `most` options of each question that have the greatest merit."""
    ends = np.searchsorted(question, np.arange(question[-1] + 2)).tolist()
    marked = np.ones(len(question), dtype=bool)
    for start, end in pairwise(ends):
        if end - start > most:
            marked[start + np.argpartition(-merit[start:end], most)[most:]] = False
    return marked


def _solved(
    search: Incumbent, subproblem: Subproblem, score: DecisionScore, menu: Menu, tolerance: float
) -> tuple[Master, Outcome]:
    """Solve the relaxation of a restricted master, with the cuts that it needs."""
    model = LinearModel.of(subproblem)
    master = Master(model, subproblem, score, menu)
    model.goal[master.total] = 1.0
    highs, grace = HighsModel(model, search.clock), Clock(_CUT_GRACE_SECONDS)

    def separate(values: Floats) -> bool:
        blocks = len(model.blocks)
        if not (search.clock.expired and grace.expired):
            master.separate_options(values, tolerance)
        return len(model.blocks) > blocks

    *_, outcome = rounds_of_cuts(lambda: highs.relax(GRACE_SECONDS), separate, _MAX_CUT_ROUNDS)
    return master, outcome


def _promising(subproblem: Subproblem, menu: Menu) -> Bools:
    """Mark each question's cheapest and dearest option, and its best at the budget's price.

    That price comes from bisection on the budget alone, with the linked means taken as known.
    """
    own, options = menu.own, menu.options
    question = options.question
    cost = own.cost_of(options)
    payoff = own.score.payoff.at(question).value(options.most)
    payoff -= np.einsum("kw,kw->k", own.own(own.score.price)[question], options.charged)
    budget = subproblem.budget + own.whole.cost @ subproblem.fixed
    usual = own.score.size / max(min(budget, cost.sum()), 1e-100)
    low, high = 1e-4 * usual, 1e4 * usual
    for _ in range(9):
        price = math.sqrt(low * high)
        profit = payoff - price * cost
        best = profit >= best_by_question(question, profit)[question]
        spent = -best_by_question(question[best], -cost[best]).sum()
        low, high = (price, high) if spent > budget else (low, price)
    marked = leading(question, payoff - high * cost, _FIRST)
    marked |= leading(question, -cost, 1) | leading(question, cost, 1)
    for factor in (0.7, 1.5, 3.0):
        marked |= leading(question, payoff - factor * high * cost, 2)
    return marked
