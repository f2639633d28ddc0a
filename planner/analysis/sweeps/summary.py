"""The few figures of a plan that a report on many plans needs."""

from dataclasses import dataclass

from planner.analysis.plan.result import PlanData
from planner.analysis.planning.optimum import Stop
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.sweeps.mixes import Mix, spending
from planner.solvers.model.problem import Purchase


@dataclass(frozen=True, slots=True)
class Summary:
    """A portfolio without its scenario, so that thousands fit in memory and travel cheaply.

    Attributes
    ----------
    spending
        The cost under each heading of `SPENDING`.
    se, width
        Of several questions, the SE is NaN and the width is their weighted root mean square.
    status, stopped
        Those of a plan; None for a portfolio that is no search's answer.
    traded
        Whether a more precise plan was given up for a narrower real interval.
    """

    budget: float
    cost: float
    selected: list[Purchase]
    setups: list[str]
    mix: Mix
    spending: tuple[float, ...]
    se: float
    width: float
    net_value: float | None
    status: str | None
    stopped: Stop | None
    traded: bool

    @classmethod
    def of(cls, portfolio: Portfolio) -> "Summary":
        plan = portfolio if isinstance(portfolio, PlanData) else None
        return cls(
            budget=portfolio.budget,
            cost=portfolio.cost,
            selected=portfolio.selected,
            setups=portfolio.setups,
            mix=Mix.of(portfolio),
            spending=spending(portfolio),
            se=portfolio.se,
            width=portfolio.typical_width,
            net_value=portfolio.net_value,
            status=plan.status if plan else None,
            stopped=plan.stopped if plan else None,
            traded=plan is not None and plan.most_precise is not None,
        )
