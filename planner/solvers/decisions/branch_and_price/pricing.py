"""Price every option at the duals of a restricted master, which gives a Lagrangian bound.

The master's duals for rules that concern one question are arbitrary among many, and a poor choice
stalls column generation. So they are dropped. The options keep those rules anyway, and what a
shared set-up costs is charged afresh by dual ascent, as in uncapacitated facility location.
"""

import numpy as np

from estimators.arrays import Floats, Ints, totals
from planner.solvers.decisions.branch_and_price.calibration import intercepts, matching_pairs
from planner.solvers.decisions.branch_and_price.master import Master
from planner.solvers.decisions.branch_and_price.options import Options
from planner.solvers.milp.highs import Outcome
from planner.solvers.milp.linear import row_scales


class Pricing:
    """What a master's relaxation says that each option is worth, in units of the score.

    Attributes
    ----------
    cuts
        The cuts that have a price.
    money
        The price of the search's unit of money.
    """

    def __init__(self, master: Master, outcome: Outcome) -> None:
        self._master = master
        model, subproblem, kernel = master.model, master.subproblem, master.score.kernel
        duals, reduced = outcome.duals * master.unit, outcome.reduced * master.unit
        self.money = 0.0
        if subproblem.budget < np.inf and subproblem.cost.any():
            self.money = float(duals[0] * model.blocks[0].value.sum() / subproblem.cost.sum())

        rules = subproblem.rows
        dropped = duals[int(subproblem.budget < np.inf) :][: len(rules)] * row_scales(rules)
        dropped *= np.append(~master.own.unlisted, False)[
            master.own.rules.owner[subproblem.row_ids]
        ]
        reduced += totals(rules.column, rules.value * dropped[rules.row], len(reduced))

        self._price = np.zeros(master.open.shape)
        for rows, places, sign in master.links:
            self._price[places] -= sign * duals[rows]
        joint = np.isin(master.own.columns, master.own.rules.setups) & (master.open >= 0)
        np.add.at(reduced, master.open[joint], self._price[joint])
        self._price[joint] = 0.0
        # Any other count's own reduced cost goes to the first question that holds it.
        columns, first = np.unique(np.where(joint, -1, master.open), return_index=True)
        self._price.flat[first[columns >= 0]] += reduced[columns[columns >= 0]]
        reduced[columns[columns >= 0]] = reduced[master.chosen] = 0.0
        self._reduced = reduced

        self._best = duals[master.choice_rows[0]] - duals[master.choice_rows[1]]
        ends = np.where(reduced > 0, model.upper[: len(reduced)], model.lower[: len(reduced)])
        limits = np.concatenate([block.limit for block in model.blocks])[: len(duals)]
        self._constant = duals @ limits - dropped @ rules.limit - self._best.sum() + reduced @ ends

        rows = master.cut_rows[master.cut_rows < len(duals)]
        priced = np.flatnonzero(outcome.duals[rows] > 0)
        cuts, weights = master.multipliers.take(priced), outcome.duals[rows[priced]]
        self._weight = totals(cuts.question, weights, kernel.questions)
        curved = np.flatnonzero(cuts.gamma.any(axis=1))
        self.cuts, self._weights = cuts.take(curved), weights[curved]

        # A benchmark is rewarded for what it is worth to every question but its own.
        at_most, at_least = master.information_rows
        self._reward = ((duals[at_most] - duals[at_least]) / master.units)[kernel.component]
        outer = cuts.gamma[:, :, None] * cuts.gamma[:, None, :]
        np.add.at(self._reward, cuts.question, -weights[:, None, None] * outer)

    def profits(self, options: Options, depth: float) -> Floats:
        """Return each option's profit. One more than `depth` below the best may be overstated."""
        master, question = self._master, options.question
        price, fixed = self._price[question], master.own.own(master.subproblem.fixed)
        profit = np.einsum("kw,kw->k", price, np.where(price > 0, options.counts, options.charged))
        profit -= (self._price * fixed).sum(axis=1)[question]
        profit += np.einsum("kij,kij->k", self._reward[question], options.benchmark)
        ceiling = master.score.payoff.at(question).value(options.most)
        profit += self._weight[question] * (ceiling - options.penalty)

        close = np.flatnonzero(profit >= self._best[question] - depth)
        cut, option = matching_pairs(self.cuts.question, question[close])
        option = close[option]
        exact = intercepts(master.score, options.take(option), self.cuts.gamma[cut])
        return profit - totals(option, self._weights[cut] * (ceiling[option] - exact), len(options))

    def bound(self, options: Options, profits: Floats) -> tuple[float, Floats]:
        """Return a bound on every plan, and by how much each option would lower it."""
        own, subproblem, question = self._master.own, self._master.subproblem, options.question
        for setup, needs in zip(own.rules.setups, own.rules.gates, strict=True):
            column = np.searchsorted(subproblem.columns, setup)
            if setup not in subproblem.columns[column : column + 1] or subproblem.upper[column] > 1:
                continue
            cost = max(-self._reduced[column], 0.0)
            uses = (needs[question] & (options.low > 0)).any(axis=1) & ~own.unlisted[question]
            without = best_by_question(question, np.where(uses, -np.inf, profits))
            margin = np.minimum(best_by_question(question, profits) - without, cost)
            # Questions are charged for the set-up up to their margins, until it is paid for.
            charge = margin * min(1.0, cost / (margin.sum() or 1.0))
            profits = profits - charge[question] * uses
        best = best_by_question(question, profits)
        return float(self._constant + best.sum()), best[question] - profits


def best_by_question(question: Ints, values: Floats) -> Floats:
    """Return the greatest value of each question. Every question must occur, in order."""
    return np.maximum.reduceat(values, np.searchsorted(question, np.arange(question[-1] + 1)))
