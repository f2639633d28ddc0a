"""One funded candidate, with the size, cost and SE at which it is bought."""

import math
from typing import NamedTuple

from planner.solvers.model.problem import Purchase
from scenarios.model import Scenario, Study


class Funded(NamedTuple):
    """One funded candidate.

    Attributes
    ----------
    questions
        Those that it answers or, for a control, serves.
    cost
        Of all its copies. The other figures are of one copy.
    se
        As given or as derived from its design; by question, if it answers several.
    units, clusters, cluster_size, events
        Its individuals, their clusters and their expected events, where it has them.
    dof
        The degrees of freedom of its SE.
    """

    name: str
    kind: str
    family: str | None
    questions: tuple[str, ...]
    copies: int
    cost: float
    se: float | dict[str, float]
    units: int | None = None
    clusters: int | None = None
    cluster_size: int | None = None
    events: float | None = None
    dof: float = math.inf


def funded_line(scenario: Scenario, study: Study, purchase: Purchase) -> Funded:
    """Return what a purchase amounts to, with the figures that its design implies."""
    line = Funded(
        name=study.name,
        kind=study.kind,
        family=scenario.family_of(study),
        questions=scenario.questions_of(study),
        copies=purchase.copies,
        cost=study.cost * purchase.copies,
        se=study.se or math.inf,
    )
    if study.se is not None:
        return line
    sizings = scenario.sizings(study)
    sizing = next((s for s in sizings if s.cluster_size == purchase.cluster_size), sizings[0])
    steps = purchase.clusters or purchase.units or sizing.min_steps
    return line._replace(
        cost=sizing.cost(steps) * purchase.copies,
        se=sizing.se(steps),
        units=sizing.units(steps),
        clusters=int(steps) if sizing.cluster_size else None,
        cluster_size=sizing.cluster_size,
        events=sizing.events(steps),
        dof=sizing.dof(steps),
    )
