"""Plan again at other values of one assumption, and bisect for the value that flips the mix."""

import math
from collections.abc import Sequence

from estimators.arrays import Floats
from estimators.crossing import bisect
from estimators.errors import NoAnswerError
from planner.analysis.planning.optimum import find_optimum, problem_for
from planner.analysis.planning.portfolio import score
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.sensitivity.assumptions import Assumption
from planner.analysis.sensitivity.result import Setting, Swing
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.timing import Deadline
from planner.solvers.model.problem import Purchase
from scenarios.model import Scenario
from scenarios.variation.changes import changed, find_target

FLIP_TOLERANCE = 0.02
_MAX_HALVINGS = 12
# About how many plans one assumption takes, for sharing out its time.
_SEARCHES = 8


class Mover:
    """Plans a scenario at any value of one assumption, and keeps each answer."""

    def __init__(
        self,
        scenario: Scenario,
        settings: PlanSettings,
        selected: Sequence[Purchase],
        assumption: Assumption,
        deadline: Deadline,
    ) -> None:
        self._scenario = scenario
        self._settings = settings
        self._selected = selected
        self._assumption = assumption
        self._deadline = deadline
        self._target = find_target(scenario, assumption.key)
        self._known: dict[float, Setting] = {}
        self._plans: dict[float, Floats] = {}
        self._finished = True

    def swing(self) -> Swing:
        assumption = self._assumption
        low, high = self._at(assumption.lower[0]), self._at(assumption.higher[0])
        flip_below, flip_above = self._flip(assumption.lower), self._flip(assumption.higher)
        return Swing(
            key=assumption.key,
            label=assumption.label,
            value=assumption.value,
            low=low,
            high=high,
            flip_below=flip_below,
            flip_above=flip_above,
            finished=self._finished,
        )

    def _flip(self, values: Sequence[float]) -> Setting | None:
        """Return the nearest value found, in the direction of these, that has another mix."""
        same = self._assumption.value
        present = self._at(same).mix

        def differs(value: float) -> bool:
            if value not in self._known and self._deadline.passed:
                self._finished = False
                return False
            return self._at(value).mix != present

        for value in values:
            if differs(value):
                bracket = bisect(
                    differs, same, value, relative=FLIP_TOLERANCE, snap=_round, steps=_MAX_HALVINGS
                )
                return self._at(bracket.after)
            same = value
        return None

    def _at(self, value: float) -> Setting:
        if value not in self._known:
            self._known[value] = self._plan_at(value)
        return self._known[value]

    def _plan_at(self, value: float) -> Setting:
        assumption, settings = self._assumption, self._settings
        scenario = changed(self._scenario, [(self._target, value)], self._scenario.name)
        problem = problem_for(scenario, settings)
        best = kept = score(problem, problem.counts(self._selected))
        # Making worse what the plan does not use cannot change it.
        if value < assumption.value or (value > assumption.value and not assumption.idle):
            clock = self._deadline.clock(_SEARCHES)
            try:
                optimum = find_optimum(problem, settings, clock, kept.counts)
            except NoAnswerError:
                self._finished &= not clock.expired
                return Setting(value, math.inf, math.inf, None, kept.se, kept.cost)
            self._finished &= not optimum.stopped
            best = score(problem, optimum.counts, optimum.width)
        return Setting(value, best.se, best.width, Mix.of(best), kept.se, kept.cost)


def _round(value: float) -> float:
    """Keep three digits, so that the value shown is the very one that was solved."""
    return float(f"{value:.3g}")
