"""The first parts that are worth trying, where there are too many to try them all."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from estimators.arrays import Floats
from estimators.design import Kind
from planner.analysis.stages.worlds import UnknownSpreads, is_lone_control
from planner.solvers.model.problem import Problem, Purchase

_PILOT_SIZES = (5, 10, 20, 40)
_SHARES = (1.0, 0.5, 0.25)
_STEP = 1.4
_MOST_VARIED = 12

Part = list[Purchase]


def first_parts(unknown: UnknownSpreads, plans: Floats) -> Iterator[Part]:
    """Yield pilots of controls, and then pieces of these whole plans, the likeliest first."""
    problem = unknown.problem
    used = {family for plan in plans for family in problem.pool.design.family[_rows(problem, plan)]}
    families = [family for family in unknown.families if family in used]
    for size in _PILOT_SIZES:
        pilots = [_pilot(problem, family, size) for family in families]
        yield from pilots
        yield [purchase for pilot in pilots for purchase in pilot]
    for share in _SHARES:
        for plan in plans:
            for piece in _pieces(problem, problem.purchases(plan)):
                yield [_scaled(purchase, share) for purchase in piece]


def neighbours(problem: Problem, first: Floats, plans: Floats) -> Iterator[Part]:
    """Yield the first part with more or less of one study, or with one more from these plans."""
    held = problem.purchases(first)
    for index, purchase in enumerate(held[:_MOST_VARIED]):
        others = held[:index] + held[index + 1 :]
        yield others
        for factor in (_STEP, 1 / _STEP):
            yield [*others, _scaled(purchase, factor)]
        if purchase.units is None:
            for step in (1, -1):
                yield [*others, purchase._replace(copies=purchase.copies + step)]
    candidates = len(problem.layout.studies)
    popularity = (plans[:, :candidates] > 0).sum(axis=0) * (first[:candidates] == 0)
    for column in np.argsort(-popularity, kind="stable")[:_MOST_VARIED]:
        if popularity[column]:
            yield [*held, problem.smallest(problem.layout.names[column])]


def _rows(problem: Problem, plan: Floats) -> np.ndarray:
    return np.flatnonzero(plan[: len(problem.layout.studies)])


def _pilot(problem: Problem, family: int, size: int) -> Part:
    """Return this many of a family's controls: those that teach its spread most cheaply."""
    design, candidates = problem.pool.design, len(problem.layout.studies)
    columns = np.flatnonzero((is_lone_control(design) & (design.family == family))[:candidates])
    columns = np.setdiff1d(columns, problem.layout.sized.study)
    variance = design.se[columns] ** 2 + design.families[family].bias_sd ** 2
    pilot: Part = []
    for column in columns[np.argsort(problem.prices.written[columns] * variance**2, kind="stable")]:
        if copies := int(min(size, problem.upper[column])):
            pilot.append(Purchase(problem.layout.names[column], copies))
            size -= copies
    return pilot


def _pieces(problem: Problem, purchases: Sequence[Purchase]) -> Iterator[Part]:
    """Yield a plan, its studies of each kind, family and question, and its dearest studies."""
    design, layout = problem.pool.design, problem.layout
    columns = [layout.column[purchase.name] for purchase in purchases]
    kind, family, question = design.kind[columns], design.family[columns], design.question[columns]

    def where(mask: Iterable[bool]) -> Part:
        return [purchase for purchase, kept in zip(purchases, mask, strict=True) if kept]

    yield list(purchases)
    yield where(kind != Kind.EXPERIMENT)
    yield where(kind == Kind.CALIBRATION)
    for label in np.unique(family)[:_MOST_VARIED]:
        yield where(family == label)
    for label in np.unique(question[question >= 0])[:_MOST_VARIED]:
        serves = np.isin(family, family[question == label]) & (question < 0)
        yield where((question == label) | serves)
    for index in np.flatnonzero(kind == Kind.EXPERIMENT)[:_MOST_VARIED]:
        yield [purchases[index]]
        yield where(np.arange(len(purchases)) != index)


def _scaled(purchase: Purchase, factor: float) -> Purchase:
    def scaled(amount: int) -> int:
        return max(round(amount * factor), 1)

    if purchase.units is None:
        return purchase._replace(copies=scaled(purchase.copies))
    clusters = purchase.clusters and scaled(purchase.clusters)
    return purchase._replace(units=scaled(purchase.units), clusters=clusters)
