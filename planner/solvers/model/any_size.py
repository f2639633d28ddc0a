"""A subproblem's choices of cluster size, and its relaxation to one size in any fraction."""

from dataclasses import replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.model.layout import Layout
from planner.solvers.model.objective import Objective
from planner.solvers.model.rules import Rows
from planner.solvers.model.subproblem import Subproblem


@runtime_checkable
class ByInformation(Protocol):
    """An objective to which a study's cluster size matters only through information and cost."""

    def information_of(self, columns: Ints, cost: Floats) -> Floats | None:
        """Return what one step of each of these columns adds, before it saturates.

        None if the objective charges for them at prices that are not in proportion to `cost`.
        """

    def with_waste(self, waste: Ints, like: Ints) -> Objective:
        """Return the objective in which the columns `waste` cost what those `like` do."""


class AnySize:
    """The studies that have several cluster sizes open. Each has one that is best for the money.

    Attributes
    ----------
    switches, steps
        For each open size, its columns in `subproblem`. Each study's sizes begin at `starts`.
    worth
        For each size, how many of the best size's clusters one of its own amounts to.
    least, most, excess
        For each size, its range in those clusters, and by what share it costs more than they do.
    is_relaxable
        Whether the objective is known to depend on each size by its information and cost alone.
    clusters, waste, funded
        For each study, its columns in `relaxed`; `funded` is -1 if it must be.
    """

    def __init__(self, subproblem: Subproblem, layout: Layout, entries: Ints, place: Ints) -> None:
        self.subproblem = subproblem
        sized = layout.sized
        self.switches, self.steps = place[sized.switch[entries]], place[sized.steps[entries]]
        owners, self.starts, self._study = np.unique(
            sized.study[entries], return_index=True, return_inverse=True
        )
        self._owners = place[owners]
        self._cost = cost = subproblem.cost[self.steps]
        objective, information = subproblem.objective, None
        if isinstance(objective, ByInformation):
            information = objective.information_of(self.steps, cost)
        self.is_relaxable = information is not None
        if information is None:
            information = sized.sizings.step_sd[entries] ** -2.0
        information = information + 1e-300
        self._best = best = self._leaders(information / (cost + 1e-100))
        self.worth = information / information[best][self._study]
        self._fewest = sized.sizings.min_steps[entries]
        self.least = self._fewest * self.worth
        self.most = subproblem.upper[self.steps] * self.worth
        self.excess = np.maximum(cost / (cost[best][self._study] * self.worth + 1e-100) - 1.0, 0.0)

    @classmethod
    def of(cls, subproblem: Subproblem, layout: Layout) -> "AnySize | None":
        """Return the choices of a subproblem whose columns are this layout's; None if it has none.

        Sizes that appear in any rule but their own are not compared by information alone.
        """
        if not layout.choices.size or len(subproblem.fixed) != len(layout):
            return None
        sized, place = layout.sized, np.full(len(layout), -1)
        place[subproblem.columns] = np.arange(len(subproblem))
        entries = layout.choices
        entries = entries[(place[sized.switch[entries]] >= 0) & (place[sized.steps[entries]] >= 0)]
        entries = entries[np.bincount(sized.study[entries], minlength=1)[sized.study[entries]] > 1]
        in_rules = np.bincount(subproblem.rows.column, minlength=len(subproblem))
        if not entries.size or (in_rules[place[sized.steps[entries]]] > 2).any():
            return None
        return cls(subproblem, layout, entries, place)

    def likely(self) -> Subproblem | None:
        """Return the part with only each study's best size for the money, and its cheapest."""
        return self._only(np.append(self._best, self._leaders(-self._fewest * self._cost)))

    @cached_property
    def relaxed(self) -> Subproblem:
        """The relaxation, in which `clusters` and `waste` may be fractions. It holds no plans."""
        subproblem, kept, starts = self.subproblem, self._kept, self.starts
        upper, cost = subproblem.upper[kept], subproblem.cost[kept]
        upper[self.clusters] = most = np.maximum.reduceat(self.most, starts)
        upper[self.waste] = np.maximum.reduceat(self.most * self.excess, starts)
        cost[self.waste] = cost[self.clusters]
        switch = self._position[subproblem.switch[kept]]
        switch[self.clusters], switch[self.waste] = self.funded, -1
        weighed = kept.copy()
        weighed[self.waste] = -1
        objective = subproblem.objective.beyond(np.zeros(len(subproblem)), weighed)
        assert isinstance(objective, ByInformation)

        rows = subproblem.rows
        is_size = np.isin(rows.column, np.append(self.switches, self.steps), kind="table")
        others = rows.total(is_size) == 0
        rows = rows.only(others)
        rows = replace(rows, column=self._position[rows.column])
        ranges = [
            self._range(1.0, most),
            self._range(-1.0, np.minimum.reduceat(self.least, starts)),
        ]
        new_ids = subproblem.row_ids.max() + 1 + np.arange(2 * len(starts))
        return replace(
            subproblem,
            columns=subproblem.columns[kept],
            upper=upper,
            switch=switch,
            cost=cost,
            rows=Rows.stacked([rows, *ranges]),
            row_ids=np.append(subproblem.row_ids[others], new_ids),
            objective=objective.with_waste(self.waste, self.clusters),
        )

    @cached_property
    def clusters(self) -> Ints:
        return self._position[self.steps[self._best]]

    @cached_property
    def waste(self) -> Ints:
        # The place of the best size's switch is free, since the study's own column does its work.
        return self._position[self.switches[self._best]]

    @cached_property
    def funded(self) -> Ints:
        return self._position[self._owners]

    @cached_property
    def one_size_rows(self) -> Ints:
        """For each study, the id of the rule that it has at most one size."""
        rows = self.subproblem.rows
        names_steps = rows.total(np.isin(rows.column, self.steps, kind="table")) > 0
        entries = (rows.value > 0) & ~names_steps[rows.row]
        row = np.zeros(len(self.subproblem), dtype=np.int64)
        row[rows.column[entries]] = rows.row[entries]
        return self.subproblem.row_ids[row[self.switches[self._best]]]

    def as_relaxed(self, whole: Floats) -> Floats:
        """Return a plan of the whole problem with its information in clusters of the best sizes."""
        columns, counts = self.subproblem.columns, whole.copy()
        information = np.add.reduceat(whole[columns[self.steps]] * self.worth, self.starts)
        counts[columns[self.switches]] = counts[columns[self.steps]] = 0.0
        counts[columns[self.steps[self._best]]] = information
        return counts

    def within(self, lower: Floats, upper: Floats) -> Subproblem | None:
        """Return the subproblem's part within these bounds on the relaxation's other columns."""
        low, high = np.zeros(len(self.subproblem)), self.subproblem.upper.copy()
        common = np.ones(len(self._kept), dtype=bool)
        common[self.clusters] = common[self.waste] = False
        low[self._kept[common]], high[self._kept[common]] = lower[common], upper[common]
        return self.subproblem.narrowed(low, high)

    def realised(self, relaxed: Floats) -> tuple[Subproblem, Floats] | None:
        """Return the subproblem of the sizes that suit a relaxed solution, and its counts there."""
        subproblem, study = self.subproblem, self._study
        share = np.where(self.funded >= 0, relaxed[self.funded], 1.0)
        # What each size buys for the money of the relaxed solution, up to its own limit.
        money = (relaxed[self.clusters] + relaxed[self.waste]) / np.maximum(share, 1e-9)
        bought = np.minimum(money[study] / (1.0 + self.excess), self.most)
        merit = np.where(
            bought >= self.least * (1 - 1e-9), bought, -self.least * (1.0 + self.excess)
        )
        chosen = self._leaders(merit)
        counts = np.zeros(len(subproblem))
        counts[self._kept] = relaxed
        counts[self.switches] = counts[self.steps] = 0.0
        counts[self.switches[chosen]] = share
        steps = np.maximum(bought[chosen] / self.worth[chosen], self._fewest[chosen])
        counts[self.steps[chosen]] = steps * share
        part = self._only(chosen)
        return None if part is None else (part, part.restrict(subproblem.expand(counts)))

    def _leaders(self, merit: Floats) -> Ints:
        """Return each study's first size of the greatest merit."""
        leading = np.flatnonzero(merit == np.maximum.reduceat(merit, self.starts)[self._study])
        return leading[np.searchsorted(self._study[leading], np.arange(len(self.starts)))]

    def _only(self, sizes: Ints) -> Subproblem | None:
        upper = self.subproblem.upper.copy()
        closed = np.ones(len(self.steps), dtype=bool)
        closed[sizes] = False
        upper[self.switches[closed]] = upper[self.steps[closed]] = 0.0
        return self.subproblem.narrowed(upper=upper)

    def _range(self, sign: float, ends: Floats) -> Rows:
        """Return the rows sign·clusters ≤ sign·end·funded."""
        is_open = self.funded >= 0
        row = np.arange(len(ends)).repeat(2)
        column = np.column_stack([self.clusters, self.funded]).ravel()
        value = np.column_stack([np.full(len(ends), sign), -sign * ends]).ravel()
        return Rows(
            row[column >= 0], column[column >= 0], value[column >= 0], sign * ends * ~is_open
        )

    @cached_property
    def _kept(self) -> Ints:
        """The subproblem's columns that the relaxation has."""
        kept = np.ones(len(self.subproblem), dtype=bool)
        kept[self.switches] = kept[self.steps] = False
        kept[self.switches[self._best]] = kept[self.steps[self._best]] = True
        return np.flatnonzero(kept)

    @cached_property
    def _position(self) -> Ints:
        """Where each of the subproblem's columns is in the relaxation. The last entry is for -1."""
        position = np.full(len(self.subproblem) + 1, -1)
        position[self._kept] = np.arange(len(self._kept))
        return position
