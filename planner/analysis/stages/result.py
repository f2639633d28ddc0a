"""A plan in two stages, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from planner.analysis.planning.optimum import Stop
from planner.analysis.planning.portfolio import Funded, Portfolio
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.planning.targets import Target
from planner.analysis.simulate.scoring import Mean
from planner.analysis.stages.decision_list import DecisionList
from planner.analysis.stages.trials import Signal


class Expectation(NamedTuple):
    """What a plan gives on average, over the spreads' ranges and the beliefs.

    Attributes
    ----------
    net_value, reaches, variance
        The one that the plan is for; the others are None. `reaches` is the chance that the target
        is reached at the true spreads, and `variance` the weighted mean over the questions.
    """

    cost: float
    net_value: float | None = None
    reaches: float | None = None
    variance: float | None = None


@dataclass(frozen=True)
class Branch:
    """What to buy after one kind of finding.

    Attributes
    ----------
    when
        The finding, in words.
    funded, setups, cost
        Of the second part alone, which is empty where the advice is to stop.
    whole, months
        Both parts together, and when they end.
    """

    when: str
    probability: float
    funded: list[Funded]
    setups: list[str]
    cost: float
    whole: Portfolio
    months: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StagedData(Portfolio):
    """The first stage, as a portfolio, and what follows it.

    If staging gains nothing, the first stage is the single-stage plan, and its one branch stops.

    Attributes
    ----------
    signals, rules
        What the first results are read for, and the decision list whose choices index `branches`.
    months
        When the first stage ends.
    single_stage, single_expected
        The best plan in one stage that was found; for a target, one that reaches it as often.
    single_gap
        How far that plan may be from the best, if it is the planner's own at the stated spreads.
    gain, gain_mc_se
        Over that plan, on fresh draws: in net value, in cost saved, or in variance.
    first_parts, listed
        How many first parts were tried, and whether these were all that there are.
    """

    settings: PlanSettings
    target: Target | None
    signals: tuple[Signal, ...]
    rules: DecisionList
    branches: list[Branch]
    months: float
    expected: Expectation
    single_stage: Portfolio
    single_expected: Expectation
    single_gap: float | None
    gain: float
    gain_mc_se: float
    first_parts: int
    listed: bool
    draws: int
    seed: int
    seconds: float
    stopped: Stop | None
    inputs: Sequence[str]

    @property
    def is_staged(self) -> bool:
        """Whether two stages do better than one."""
        return len(self.branches) > 1

    @property
    def status(self) -> str:
        """`optimal` only for a single-stage plan that is proven. A first part is searched for."""
        is_proven = self.single_gap is not None and self.single_gap <= self.settings.gap
        return "optimal" if is_proven and not self.is_staged else "feasible"


class StagedAnswers(NamedTuple):
    """How one question's final interval did, after a look at the first results.

    Attributes
    ----------
    answered
        The share of replications with an interval, which `coverage`, `rmse` and the width count.
    false_positives, power
        How often it excluded the threshold: with the effect on it, and at the tested effect.
    """

    answered: float
    coverage: Mean
    false_positives: Mean
    power: Mean | None
    rmse: float
    median_width: float


@dataclass(frozen=True, eq=False, repr=False)
class StagedSimulationData:
    """What a plan in two stages delivered. `shares` are how often each branch was taken."""

    plan: StagedData
    reps: int
    seed: int
    as_assumed: bool
    effect: float | None
    cost: Mean
    value: Mean | None
    net_value: Mean | None
    shares: list[float]
    questions: dict[str, StagedAnswers]
    interrupted: bool
    inputs: Sequence[str]
