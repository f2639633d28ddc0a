"""How a plan is to be found: the objective, the solver, and when to stop."""

import math
from dataclasses import dataclass
from typing import Self

from estimators.arrays import LARGEST
from estimators.errors import InputError, option, suggestion
from scenarios.model import Scenario

OBJECTIVES = ("interval", "variance", "value")
SOLVERS = ("exact", "greedy", "local", "milp", "plug-in")
DEFAULT_GAP = 1e-4
DEFAULT_TIME_LIMIT = 60.0
# From this size on, an effect is more likely a ratio typed as it is than the log of one.
_LARGEST_LIKELY_LOG = 0.7


@dataclass(frozen=True)
class PlanSettings:
    """The options of `planner.plan` that every command which plans has in common."""

    objective: str = "interval"
    solver: str = "exact"
    gap: float = DEFAULT_GAP
    time_limit: float = DEFAULT_TIME_LIMIT

    def __post_init__(self) -> None:
        choices = (("objective", self.objective, OBJECTIVES), ("solver", self.solver, SOLVERS))
        faults = [
            f"There is no {setting} '{value}'. {suggestion(str(value), known)}"
            for setting, value, known in choices
            if value not in known
        ]
        if not 0 <= self.gap < 1:
            faults.append(f"The gap is {self.gap:g}. Give a share from 0 to below 1, as 0.01 is.")
        if not 0 <= self.time_limit <= math.inf:
            faults.append(f"The time limit is {self.time_limit:g}. Give 0 or more seconds.")
        if faults:
            raise InputError(*faults)

    @classmethod
    def of(
        cls,
        scenario: Scenario,
        objective: str | None = None,
        solver: str = "exact",
        gap: float = DEFAULT_GAP,
        time_limit: float = DEFAULT_TIME_LIMIT,
    ) -> Self:
        """Return the settings for a scenario, with its default objective if none is given."""
        default = "value" if scenario.has_stakes else "interval"
        return cls(objective or default, solver, gap, time_limit)


def stated_effect(scenario: Scenario, effect: float | None, ratio: float | None) -> float | None:
    """Return the effect on the analysis scale, whether it was given as such or as a ratio."""
    if ratio is None:
        if scenario.scale == "ratio" and effect is not None and _LARGEST_LIKELY_LOG <= effect < 50:
            implied = float(f"{math.exp(effect):.6g}")
            raise InputError(
                f"For ratios {option('effect')} is a log, so {effect:g} would be a ratio of "
                f"{implied:.3g}. Say {option('ratio', effect)} or {option('ratio', implied)}."
            )
        return effect
    if effect is not None or scenario.scale != "ratio":
        raise InputError(
            f'Give {option("ratio")} only in place of {option("effect")}, and with scale = "ratio".'
        )
    if not 0 < ratio <= LARGEST or ratio == 1:
        raise InputError(f"The ratio is {ratio:g}. Give one above 0 that is not 1, such as 1.3.")
    return math.log(ratio)
