"""A sensitivity analysis as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

from planner.analysis.plan.call import Plan
from planner.analysis.sweeps.gauge import Gauge
from planner.analysis.sweeps.mixes import Mix

# The first factor gives the range of the outcome. The others only look for a flip.
FACTORS = (2.0, 4.0, 16.0)


@dataclass(frozen=True)
class Setting:
    """One value of an assumption.

    Attributes
    ----------
    se, width, net_value, mix
        Of the best plan at that value: infinite and None if there is no plan.
    kept_se, kept_width, kept_net_value, kept_cost
        Of the present plan, if that value turns out to be true.
    """

    value: float
    se: float
    width: float
    net_value: float | None
    mix: Mix | None
    kept_se: float
    kept_width: float
    kept_net_value: float | None
    kept_cost: float


@dataclass(frozen=True)
class Swing:
    """One assumption, moved down and up with all others held.

    Attributes
    ----------
    key
        As `compare` takes it in `vary`.
    flip_below, flip_above
        The nearest values found at which the best plan has another mix.
    is_factor
        Whether the values multiply what the scenario states.
    size
        The range of the plans' measure over the low, the present and the high value.
    finished
        False if the time limit cut a search short. A flip may then have been missed.
    """

    key: str
    label: str
    value: float
    low: Setting
    high: Setting
    flip_below: Setting | None
    flip_above: Setting | None
    is_factor: bool
    size: float
    finished: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SensitivityData:
    """A plan, and its assumptions from the most to the least influential.

    Attributes
    ----------
    failures
        For each assumption that is left out, its key and the reason.
    """

    plan: Plan
    assumptions: Sequence[Swing]
    failures: Sequence[str]
    interrupted: bool
    inputs: Sequence[str]

    def __repr__(self) -> str:
        return f"Sensitivity({[swing.key for swing in self.assumptions]})"

    @property
    def gauge(self) -> Gauge:
        return Gauge.of(self.plan.scenario, self.plan.settings.objective)
