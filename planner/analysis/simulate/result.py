"""What a simulation found, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from planner.analysis.plan.call import Plan
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.simulate.scoring import Performance
from planner.analysis.simulate.truth import Truth

MAX_STUDIES = 1_000_000


class Prediction(NamedTuple):
    """What a plan says that it will deliver; `power` is at the simulated effect."""

    se: float
    width: float
    power: float


@dataclass(frozen=True)
class Simulated:
    """One portfolio's runs. `methods` leaves out those that have no answer for it."""

    portfolio: Portfolio
    reps: int
    predicted: Prediction
    methods: dict[str, Performance]


@dataclass(frozen=True)
class SimulationData:
    """What a plan delivered, by method, and what the other plans did.

    Attributes
    ----------
    effect
        The true effect, on the analysis scale.
    plans
        The runs of `plan`, and of `experiments_only`, `published` and `against` where each exists.
    too_large
        Those of the other plans that were left out for their size.
    """

    plan: Plan
    truth: Truth
    effect: float
    seed: int
    plans: dict[str, Simulated]
    too_large: tuple[str, ...]
    interrupted: bool
    inputs: Sequence[str]

    @property
    def reps(self) -> int:
        return self.plans["plan"].reps

    @property
    def methods(self) -> dict[str, Performance]:
        """`calibrated` (the default), `calibrated-unguarded`, `plug-in` and `experiments`."""
        return self.plans["plan"].methods

    @property
    def others(self) -> dict[str, Simulated]:
        return {name: each for name, each in self.plans.items() if name != "plan"}

    @property
    def predicted_se(self) -> float:
        return self.plans["plan"].predicted.se
