"""Several scenarios as one problem, whose plans are those that fit every one of them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.model.money import Prices
from planner.solvers.model.objective import Objective
from planner.solvers.model.problem import Problem, Purchase
from planner.solvers.model.rules import Rule, RuleBook
from planner.solvers.model.scenario_rules import plain

# A row's columns and values, and the column that scales it (-1 for none).
_Row = tuple[tuple[int, ...], tuple[float, ...], int]


def missing(problem: Problem, purchases: Iterable[Purchase]) -> list[str]:
    """Return the purchases that this problem does not offer, or sizes in another way."""
    layout, absent = problem.layout, []
    for purchase in purchases:
        column = layout.column.get(purchase.name, len(layout.studies))
        sizes = [layout.sized.sizings[entry].cluster_size for entry in layout.sized.of(column)]
        suits = not sizes if purchase.units is None else purchase.cluster_size in sizes
        # Where clusters come in one size, a plan buys a number of them, whatever that size is.
        suits = suits or bool(len(sizes) == 1 and sizes[0] and purchase.clusters)
        if column >= len(layout.studies) or not suits:
            absent.append(purchase.name)
    return absent


def grouped(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the positions of equal keys, in order of first appearance."""
    groups: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    return list(groups.values())


class ScenarioSet:
    """One set of columns for all the problems, with studies matched by name.

    Problems of a sweep share the parts in which they agree, and each part is handled once.

    Attributes
    ----------
    problem
        Every scenario's budget and rules. It has the prices and the layout of the scenario
        `lead`, whose columns come first.
    """

    def __init__(self, problems: Sequence[Problem], names: Sequence[str]) -> None:
        self.problems, self.names = problems, names
        structures: dict[Hashable, int] = {}
        shapes: dict[tuple, int] = {}
        self._shape = [0] * len(problems)
        layouts = grouped(id(problem.layout) for problem in problems)
        meanings = (key for group in layouts for key in problems[group[0]].layout.meanings)
        choosing = {name for sort, name, _ in meanings if sort == "size"}
        for group in layouts:
            keys = _keys(problems[group[0]], structures, choosing)
            shape = shapes.setdefault(keys, len(shapes))
            for j in group:
                self._shape[j] = shape
        self.lead, *others = self._binding_budgets()
        lead_first = chain(list(shapes)[self._shape[self.lead]], *shapes)
        self._keys = list(dict.fromkeys(lead_first))
        column = {key: place for place, key in enumerate(self._keys)}
        self._places = [np.array([column[key] for key in keys], dtype=np.int64) for keys in shapes]

        lead = problems[self.lead]
        book = RuleBook(lead.rules)
        self._add_rules(book)
        for j in others:
            budget = problems[j].budget
            rule = Rule(f"the budget in '{names[j]}' is {plain(budget)}", "rule")
            costs = zip(self.places(j).tolist(), problems[j].prices.written.tolist(), strict=True)
            book.at_most(rule, dict(costs), budget)
        upper = self._add_caps(book)
        prices = Prices.of(self._spread(self.lead, lead.prices.written))
        objective = self.objective(self.lead)
        self.problem = replace(
            lead, prices=prices, upper=upper, rules=book.rules(), objective=objective
        )

    def alike(self, part: Callable[[Problem], object]) -> list[list[int]]:
        """Group the scenarios that have the same columns and share this part of their problems."""
        return grouped(zip(self._shape, (id(part(p)) for p in self.problems), strict=True))

    def places(self, j: int) -> Ints:
        """Return where each of scenario j's columns stands among the joint ones."""
        return self._places[self._shape[j]]

    def objective(self, j: int) -> Objective:
        """Return the objective of scenario j, over the joint columns."""
        own, places = self.problems[j].objective, self.places(j)
        if np.array_equal(places, np.arange(len(self._keys))):
            return own
        # The columns of other scenarios add nothing here.
        columns = self._spread(j, np.arange(len(places)), -1)
        return own.beyond(np.zeros(len(places)), columns)

    def counts(self, purchases: Sequence[Purchase]) -> Floats | None:
        """Return a plan in joint columns; None if some scenario does not offer all of it."""
        counts = np.zeros(len(self._keys))
        for j, *_ in grouped(self._shape):
            if missing(self.problems[j], purchases):
                return None
            counts[self.places(j)] = self.problems[j].counts(purchases)
        return counts

    def within(self, variation: Problem) -> "ScenarioSet":
        """Return the same scenarios under a variation on the joint problem."""
        joint = copy(self)
        joint.problem = variation
        return joint

    def _spread(self, j: int, values: np.ndarray, fill: float = 0) -> np.ndarray:
        spread = np.full((*values.shape[:-1], len(self._keys)), fill, dtype=values.dtype)
        spread[..., self.places(j)] = values
        return spread

    def _binding_budgets(self) -> list[int]:
        """Leave out each scenario that is no dearer than another, and has no less money."""
        budgets = [problem.budget for problem in self.problems]
        prices = [problem.prices.written for problem in self.problems]
        poorest = [min(group, key=budgets.__getitem__) for group in self.alike(lambda p: p.prices)]
        binding: list[int] = []
        for j in sorted(poorest, key=lambda j: (budgets[j], -prices[j].sum())):
            rivals = (k for k in binding if self._shape[k] == self._shape[j])
            if not any((prices[j] <= prices[k]).all() for k in rivals):
                binding.append(j)
        return binding

    def _add_rules(self, book: RuleBook) -> None:
        others = [g[0] for g in self.alike(lambda problem: problem.rules) if self.lead not in g]
        tightest: dict[_Row, float] = {}
        for j in (self.lead, *others) if others else ():
            for rule, row, limit in _rows(self.problems[j], self.places(j)):
                if limit < tightest.get(row, np.inf):
                    tightest[row] = limit
                    if j != self.lead:
                        named = replace(rule, text=f"{rule.text} in '{self.names[j]}'")
                        _add(book, named, row, limit)

    def _add_caps(self, book: RuleBook) -> Floats:
        """Return each column's largest cap. Lower ones become rules, which a conflict can name."""
        chosen = np.array([key[0] in ("study", "units") for key in self._keys], dtype=bool)
        most, least = np.zeros(len(chosen)), np.full(len(chosen), np.inf)
        strictest = np.zeros(len(chosen), dtype=int)
        for j, *_ in self.alike(lambda problem: problem.upper):
            caps = self._spread(j, self.problems[j].upper)
            strictest[caps < least] = j
            most, least = np.maximum(most, caps), np.minimum(least, caps)
        for column in np.flatnonzero(chosen & (least < most)).tolist():
            (sort, name, *_), cap = self._keys[column], least[column]
            what = f"at most {plain(cap)} {'units' if sort == 'units' else 'copies'} of '{name}'"
            rule = Rule(f"'{self.names[strictest[column]]}' offers {what}", "barred")
            book.at_most(rule, {column: 1.0}, cap)
        return most


def _keys(
    problem: Problem, structures: dict[Hashable, int], choosing: set[str]
) -> tuple[tuple, ...]:
    """Return what each column stands for.

    Set-ups match only if the same studies need them. Clusters match whatever their size, but for
    the studies whose size some scenario is `choosing`.
    """
    layout, prerequisites = problem.layout, problem.prerequisites
    needs = frozenset(prerequisites.needs.items()), prerequisites.met
    structure = structures.setdefault(needs, len(structures))
    keys = []
    for sort, name, size in layout.meanings:
        if sort == "setup":
            size = structure
        elif size and name not in choosing:
            size = "clusters"
        keys.append((sort, name, size))
    return tuple(keys)


def _rows(problem: Problem, places: Ints) -> Iterator[tuple[Rule, _Row, float]]:
    rules, stated = problem.rules, problem.rules.stated
    ends = np.searchsorted(stated.row, np.arange(len(stated) + 1)).tolist()
    columns, values = places[stated.column].tolist(), stated.value.tolist()
    scaled_by = np.append(places, -1)[rules.scaled_by].tolist()
    for row in range(len(stated)):
        span = slice(ends[row], ends[row + 1])
        entries = tuple(columns[span]), tuple(values[span]), max(scaled_by[span], default=-1)
        yield rules.labels[row], entries, float(stated.limit[row])


def _add(book: RuleBook, rule: Rule, row: _Row, limit: float) -> None:
    columns, values, scaled_by = row
    if scaled_by >= 0:
        book.needs(rule, *columns)
    else:
        book.at_most(rule, dict(zip(columns, values, strict=True)), limit)
