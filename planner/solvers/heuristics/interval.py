"""Hold a plan to the interval that the real estimator will give it.

Precision takes each family's spread as known. The analysis must learn it, and with few or noisy
studies its interval is far wider than 1.96 standard errors. An optimiser finds just such plans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from estimators.arrays import Floats
from estimators.design import Kind
from estimators.distributions import NOMINAL_SES
from estimators.forecast import expected_widths
from estimators.kernel import CONTROL
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal
from planner.solvers.heuristics.real_search import RESTART_GOAL, Found, best_real
from planner.solvers.model.problem import Problem
from planner.solvers.model.rules import Rule
from planner.solvers.solve import optimise

# A plan whose width is within this factor of nominal stands, since none can do much better.
TOLERATED = 1.10
# A family that gives an interval does so with at most this many studies of each sort.
_ENOUGH = 3
_WEAKER_CONTROLS = (3.4, 12.0)


def nominal_width(precision: float) -> float:
    """Return the width of the 95% interval if every spread were known."""
    return NOMINAL_SES / precision**0.5 if precision > 0 else np.inf


def widths(problem: Problem, plans: Floats) -> Floats:
    """Return the expected width of the 95% interval of each of (plans, columns)."""
    design, counts, _ = problem.designs(plans)
    funded = np.flatnonzero(counts.any(axis=0))
    return expected_widths(design.take(funded), counts[:, funded])


def width(problem: Problem, counts: Floats) -> float:
    return float(widths(problem, counts[None])[0])


def real_precisions(problem: Problem, plans: Floats) -> Floats:
    """Return for each plan the precision whose nominal width is its real one; 0 for no interval."""
    return (NOMINAL_SES / widths(problem, plans)) ** 2


def find_narrowest(
    problem: Problem,
    counts: Floats,
    rival: Floats | None,
    clock: Clock,
    starts: Sequence[Floats] = (),
) -> Found:
    """Return the most precise plan, `counts`, if its interval will do, or else the narrowest found.

    The result is never wider than `rival`, the best plan of experiments only. Its value is its real
    precision. If that is 0 and the search was exhaustive, no plan gives an interval. `starts` are
    plans that may be good, such as those of like problems.
    """
    real = partial(real_precisions, problem)
    plans = [counts] if rival is None else [counts, rival]
    values = real(np.array(plans))
    enough = problem.objective.value(counts) / TOLERATED**2
    if values[0] >= enough:
        best = 0 if values[0] >= values[-1] * (1 - 1e-9) else -1
        return Found(plans[best], float(values[best]))
    plans += [start for start in starts if problem.fits(start)]
    restarts = _with_more_controls(problem, clock)
    found = best_real(problem, real, plans, clock, restarts=restarts, enough=enough)
    if found.value == 0:
        if found.exhaustive:
            return Found(counts, 0.0, exhaustive=True)
        witness = next((plan for plan in _fewest(problem, clock) if real(plan[None])[0] > 0), None)
        if witness is None:
            return Found(counts, 0.0, exhaustive=not clock.expired)
        found = best_real(problem, real, [witness], clock)
    # The forecast's quadrature depends a little on its batch, so the plan is forecast alone.
    best_plan = problem.tidied(found.counts)
    return Found(best_plan, float(real(best_plan[None])[0]), found.exhaustive)


def _with_more_controls(problem: Problem, clock: Clock) -> Iterator[Floats]:
    """Yield the most precise plans if each control counted for less, so that more are bought.

    With k controls, an unknown spread adds about 2.4/k to the squared width (Student's t), and an
    unknown mean 1/k. So weaker controls stand in for the real interval, in every family at once.
    """
    precision = problem.precision
    for factor in _WEAKER_CONTROLS:
        gains = precision.gains.copy()
        gains[CONTROL] /= factor
        surrogate = replace(problem, objective=replace(precision, gains=gains))
        if not clock.expired and (solution := optimise(surrogate, RESTART_GOAL, clock)):
            yield solution.counts


def _fewest(problem: Problem, clock: Clock) -> Iterator[Floats]:
    """Yield a plan for each small number of studies of each sort that some plan can reach.

    Whether a family gives an interval depends only on its numbers of observational studies, lone
    controls and pairs, and more never hurt. So if any plan has an interval, one of these does.
    """
    candidates = len(problem.layout.studies)
    design = problem.pool.design
    family = design.family[:candidates]
    control = design.kind[:candidates] == Kind.CALIBRATION
    paired = design.partner[:candidates] >= 0
    sorts = [~control, control & ~paired, paired]
    rule = Rule("enough studies to give an interval", "asked")
    for group in np.unique(family):
        members = [np.flatnonzero(sort & (family == group)).tolist() for sort in sorts]
        out_of_reach: list[tuple[int, ...]] = []
        for floors in product(*(range(_ENOUGH + 1 if columns else 1) for columns in members)):
            if clock.expired:
                return
            if any(min(np.subtract(floors, lower)) >= 0 for lower in out_of_reach):
                continue
            variation = problem
            for columns, least in zip(members, floors, strict=True):
                if least:
                    variation = variation.with_floor(rule, dict.fromkeys(columns, 1.0), least)
            if solution := optimise(variation, Goal(gap=0.5), clock):
                yield solution.counts
            else:
                out_of_reach.append(floors)
