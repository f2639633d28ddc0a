"""How a plan is to be found: the objective, the solver, and when to stop."""

import math
from dataclasses import dataclass

from estimators.errors import InputError, suggestion

OBJECTIVES = ("interval", "variance")
SOLVERS = ("exact", "greedy", "local", "milp", "plug-in")
DEFAULT_GAP = 1e-4
DEFAULT_TIME_LIMIT = 60.0


@dataclass(frozen=True)
class Settings:
    """The options of `planner.plan` that every command which plans has in common."""

    objective: str = "interval"
    solver: str = "exact"
    gap: float = DEFAULT_GAP
    time_limit: float = DEFAULT_TIME_LIMIT

    def __post_init__(self) -> None:
        choices = (("objective", self.objective, OBJECTIVES), ("solver", self.solver, SOLVERS))
        faults = [
            f"There is no {option} '{value}'. {suggestion(str(value), known)}"
            for option, value, known in choices
            if value not in known
        ]
        if not 0 <= self.gap < 1:
            faults.append(f"The gap is {self.gap:g}. Give a share from 0 to below 1, as 0.01 is.")
        if not 0 <= self.time_limit <= math.inf:
            faults.append(f"The time limit is {self.time_limit:g}. Give 0 or more seconds.")
        if faults:
            raise InputError(*faults)
