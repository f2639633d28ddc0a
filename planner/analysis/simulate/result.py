"""What a simulation found, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from estimators.forecast.curve import Side
from planner.analysis.plan.call import Plan
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.simulate.scoring import Mean, Performance, claimed_side
from planner.analysis.simulate.truth import Truth

MAX_STUDIES = 1_000_000


class Prediction(NamedTuple):
    """What a plan states for one question. `power` is at the simulated effect."""

    se: float
    width: float
    power: float
    value: float | None


@dataclass(frozen=True)
class SimulatedQuestion:
    """One question under one portfolio.

    Attributes
    ----------
    effect, threshold
        Power is the share of intervals that exclude the threshold at this true effect.
    methods
        Those that have an answer. With several questions, only the default is run.
    gain
        With stakes, the money gained by acting on the default method's answer.
    """

    effect: float
    threshold: float
    predicted: Prediction
    methods: dict[str, Performance]
    gain: Mean | None

    @property
    def side(self) -> Side:
        """The side of a margin on which intervals count; None if both do."""
        return claimed_side(self.effect, self.threshold)


@dataclass(frozen=True)
class Simulated:
    """One portfolio's runs. A scenario that names no question has one called ""."""

    portfolio: Portfolio
    reps: int
    questions: dict[str, SimulatedQuestion]
    gain: Mean | None

    @property
    def only(self) -> SimulatedQuestion | None:
        """The question, if there is just one."""
        return next(iter(self.questions.values())) if len(self.questions) == 1 else None

    @property
    def methods(self) -> dict[str, Performance]:
        """The methods on the only question; empty if there are several."""
        return self.only.methods if self.only else {}


class MissedBiasRow(NamedTuple):
    """How the default method does on one plan and question, at one missed bias."""

    missed_bias: float
    plan: str
    question: str
    reps: int
    rmse: float
    coverage: float
    false_positives: float
    false_positives_mc_se: float
    power: float
    power_mc_se: float


@dataclass(frozen=True)
class SimulationData:
    """What a plan delivered, by method, and what the other plans did.

    Attributes
    ----------
    plans
        The runs of `plan`, and of `experiments_only`, `published` and `against` where each exists.
    bias_table
        If it was asked for, the plan and experiments only at each missed bias.
    too_large
        Those of the other plans that were left out for their size.
    """

    plan: Plan
    truth: Truth
    seed: int
    plans: dict[str, Simulated]
    bias_table: list[MissedBiasRow]
    too_large: tuple[str, ...]
    interrupted: bool
    inputs: Sequence[str]

    @property
    def reps(self) -> int:
        return self.plans["plan"].reps

    @property
    def questions(self) -> dict[str, SimulatedQuestion]:
        return self.plans["plan"].questions

    @property
    def methods(self) -> dict[str, Performance]:
        """`calibrated` (the default), `calibrated-unguarded`, `plug-in` and `experiments`."""
        return self.plans["plan"].methods

    @property
    def others(self) -> dict[str, Simulated]:
        return {name: each for name, each in self.plans.items() if name != "plan"}

    @property
    def effect(self) -> float | None:
        """The true effect at which power is measured; None if there are several questions."""
        only = self.plans["plan"].only
        return only.effect if only else None

    @property
    def predicted_se(self) -> float | None:
        only = self.plans["plan"].only
        return only.predicted.se if only else None

    @property
    def value(self) -> float | None:
        """The money gained by acting on the real estimator; None without stakes."""
        gain = self.plans["plan"].gain
        return gain.value if gain else None

    @property
    def value_mc_se(self) -> float | None:
        gain = self.plans["plan"].gain
        return gain.mc_se if gain else None
