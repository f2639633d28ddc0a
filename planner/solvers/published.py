"""The five-step procedure of "The Illusion of Learning from Observational Data", appendix B.1.

Its objective treats the mean bias as known, so controls earn nothing in it, and it buys the
fewest that a fit needs. It is here to be compared with, and the rules still bind it.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.design import Kind
from planner.solvers.bounds.relaxation import Relaxed
from planner.solvers.clock import Clock
from planner.solvers.heuristics.local_search import improved
from planner.solvers.model.build import build_objective
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem
from planner.solvers.steps import likely
from scenarios.evidence.pool import Pool

LEAST_CONTROLS = 2


@dataclass(frozen=True)
class Published:
    """The procedure's plan, and the precision that it claims for it."""

    counts: Floats
    claimed: float


def published_plan(problem: Problem, clock: Clock) -> Published | None:
    """The procedure's plan; None if it finds none that meets the rules."""
    if (subproblem := problem.subproblem) is None:
        return None
    design = problem.pool.design
    claims = replace(problem, objective=build_objective(_as_claimed(problem), problem.layout))
    controls = [_cheapest_controls(problem, subproblem, f) for f in range(len(design.families))]
    used = {family for family, least in enumerate(controls) if least is not None}
    # Step 5 searches over the number of controls. At a given γ only two numbers can win in a
    # family, the least and none, so each family is tried once without.
    best = _steps_one_to_four(claims, used, controls, clock)
    for family in sorted(used):
        trial = _steps_one_to_four(claims, used - {family}, controls, clock, best)
        if best is None or (trial and trial[0] >= best[0]):
            best, used = trial, used - {family}
    if best is None:
        return None
    return Published(problem.tidied(best[1]), best[0])


def _as_claimed(problem: Problem) -> Pool:
    """Return the pool as the procedure sees it: known means, independent biases, no mismatch."""
    design = problem.pool.design
    families = tuple(
        replace(family, bias_mean_se=0.0, mismatch_sd=0.0, bias_correlation=None)
        for family in design.families
    )
    unpaired = design.replace(
        families=families, partner=np.full(len(design.se), -1), bias_correlation=0.0
    )
    return replace(problem.pool, design=unpaired, early_controls=())


def _members(problem: Problem, family: int, kind: Kind) -> Ints:
    design = problem.pool.design
    return np.flatnonzero((design.family == family) & (design.kind == kind))


def _cheapest_controls(
    problem: Problem, subproblem: Subproblem, family: int
) -> dict[int, float] | None:
    """The copies to add, by open column, so that the family has two controls; None if too few."""
    rows = _members(problem, family, Kind.CALIBRATION)
    held = problem.design(subproblem.fixed).count[rows].sum()
    offered = np.flatnonzero(np.isin(subproblem.columns, rows[rows < len(problem.layout.studies)]))
    paired = problem.pool.design.partner[subproblem.columns[offered]] >= 0
    chosen = {}
    for column in offered[np.lexsort((subproblem.cost[offered], paired))][:LEAST_CONTROLS].tolist():
        chosen[column] = min(subproblem.upper[column], max(0.0, LEAST_CONTROLS - held))
        held += chosen[column]
    return chosen if held >= LEAST_CONTROLS else None


def _steps_one_to_four(
    claims: Problem,
    used: set[int],
    controls: list[dict[int, float] | None],
    clock: Clock,
    rival: tuple[float, Floats] | None = None,
) -> tuple[float, Floats] | None:
    """Set the controls' cost aside, fill by value per cost, round down, and swap."""
    subproblem = claims.subproblem
    assert subproblem is not None
    closed = [family for family in range(len(controls)) if family not in used]
    lower = np.zeros(len(subproblem))
    for family in used:
        for column, copies in (controls[family] or {}).items():
            lower[column] = copies
    if (rest := subproblem.narrowed(lower)) is None:
        return None
    rest = likely(claims, rest)
    # A family without its controls claims nothing, and is funded only where a rule needs it.
    objective = rest.precision
    base, claiming = objective.base.copy(), ~np.isin(objective.group, closed)
    base[0, closed] = 0.0
    gains, saturation = objective.gains * claiming, objective.saturation * claiming
    rest = replace(
        rest, objective=replace(objective, base=base, gains=gains, saturation=saturation)
    )
    relaxed = Relaxed(rest, clock)
    if relaxed.root is None or (rival and relaxed.root.bound < rival[0]):
        return None
    if (counts := relaxed.rounded(relaxed.root)) is None:
        return None
    whole = improved(rest, counts, relaxed.root.price, clock)
    return (rest.objective.value(rest.restrict(whole)), whole) if claims.fits(whole) else None
