"""The best plan at each of many budgets, where neighbouring budgets share their work."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from estimators.errors import NoAnswerError
from planner.analysis.planning.optimum import Optimum, find_optimum
from planner.analysis.planning.settings import PlanSettings
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Problem

# A search may take this many times its equal share of the time that is left.
GREED = 3.0


def optima_at(
    problem: Problem, settings: PlanSettings, budgets: Sequence[float], clock: Clock
) -> list[Optimum | None]:
    """Return the best plan at each of some rising budgets, or None where none was found.

    The searches share the clock. Once it has run out, the smaller budgets are left without.
    """

    def turn(waiting: int) -> Clock:
        return Clock(clock.remaining * GREED / waiting, within=clock)

    found: list[Optimum | None] = []
    for outcome in descending(problem, settings, budgets, turn):
        found.append(outcome if isinstance(outcome, Optimum) else None)
        if clock.expired:
            break
    missing: list[Optimum | None] = [None] * (len(budgets) - len(found))
    return missing + found[::-1]


def descending(
    problem: Problem, settings: PlanSettings, budgets: Sequence[float], turn: Callable[[int], Clock]
) -> Iterator[Optimum | NoAnswerError]:
    """Yield the plan of each budget, or why it has none, from the last budget to the first.

    A proven plan stands for as long as it fits, and is then the start of the next search. `turn`
    gives the clock for one search, from the number of budgets that are waiting.
    """
    above: Optimum | None = None
    for waiting in range(len(budgets), 0, -1):
        own = problem.with_budget(budgets[waiting - 1])
        if above and _stands(above, own):
            rival = above.experiments_only
            if rival is not None and not own.fits(rival):
                rival = None
            yield replace(above, seconds=0.0, experiments_only=rival)
            continue
        clock = turn(waiting)
        try:
            above = find_optimum(own, settings, clock, above)
        except NoAnswerError as error:
            # A copy without the traceback, which would keep the search's data alive.
            refusal = NoAnswerError(*error.faults)
            if not clock.expired:
                # Less money cannot help.
                yield from [refusal] * waiting
                return
            yield refusal
        else:
            yield above


def _stands(optimum: Optimum, problem: Problem) -> bool:
    """Return whether the finished search of a larger budget also answers this problem."""
    plans = [plan for plan in (optimum.counts, optimum.most_precise) if plan is not None]
    return not optimum.stopped and all(problem.fits(plan) for plan in plans)
