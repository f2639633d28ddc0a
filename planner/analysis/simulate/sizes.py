"""How often each plan is run, and the limits on that."""

from collections.abc import Mapping

from estimators.errors import InputError
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.simulate.result import MAX_STUDIES

MIN_REPS, DEFAULT_REPS, MAX_REPS = 2, 10_000, 1_000_000
# However large the plan, it is run this often by default.
FEWEST_DEFAULT_REPS = 100
# By default, at each missed bias of a table. A rate of 5% then has an error under half a point.
TABLE_REPS = 2_000
# In results analysed, over all replications: for one plan by default, and at most.
DEFAULT_RESULTS, MAX_RESULTS = 20_000_000, 2_000_000_000
# Integrating over one family's spread takes about as long as analysing this many results.
FAMILY_RESULTS = 100


def studies(portfolio: Portfolio) -> int:
    """Return the number of studies, funded and completed, with each copy counted."""
    return int(portfolio.programme.analysis.count.sum())


def replications(portfolios: Mapping[str, Portfolio], reps: int | None) -> dict[str, int]:
    """Return how often to run each portfolio that is not too large; refuse if the plan is."""
    plan = portfolios["plan"]
    if studies(plan) > MAX_STUDIES:
        raise InputError(
            f"The plan has {studies(plan):,} studies, and at most {MAX_STUDIES:,} can be "
            "simulated. Lower the budget, or set max_count."
        )
    size = _results(plan)
    if reps is None:
        reps = max(min(DEFAULT_REPS, DEFAULT_RESULTS // size), FEWEST_DEFAULT_REPS)
    elif reps * size > MAX_RESULTS:
        raise InputError(
            f"{reps:,} replications of {studies(plan):,} studies are over {MAX_RESULTS:,} results. "
            f"Ask for at most {MAX_RESULTS // size:,}."
        )
    # A rival of many cheap studies is run less often, so that it cannot hold up the plan.
    allowed = max(reps * size, DEFAULT_RESULTS)
    return {
        name: max(min(reps, allowed // _results(each)), MIN_REPS)
        for name, each in portfolios.items()
        if studies(each) <= MAX_STUDIES
    }


def _results(portfolio: Portfolio) -> int:
    """Return the work of one replication. Each question is analysed with all that bears on it."""
    work = 0
    for prospect in portfolio.prospects.values():
        design = prospect.programme.analysis.take(prospect.programme.relevant_rows())
        families = len(set(design.family.tolist()) - {-1})
        work += max(int(design.count.sum()), FAMILY_RESULTS * families)
    return max(work, studies(portfolio), 1)
