"""Plan again at other values of one assumption, and bisect for the value that flips the mix."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from estimators.crossing import bisect
from estimators.errors import InputError, NoAnswerError
from planner.analysis.planning.optimum import Optimum, find_optimum, problem_for
from planner.analysis.planning.portfolio import Portfolio, score
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.sensitivity.assumptions import Assumption
from planner.analysis.sensitivity.result import Setting, Swing
from planner.analysis.sweeps.gauge import Gauge
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.summary import Summary
from planner.analysis.sweeps.timing import Deadline, passing_on_ctrl_c
from planner.solvers.model.problem import Problem
from planner.solvers.robust.scenario_set import missing
from scenarios.model import Scenario
from scenarios.variation.changes import COST_FACTOR, changed, find_target

# A mix that is better by less than this share is no reason to change a plan, and may be missed.
_FLIP_GAP = 1e-3
# Forecasts of one plan can differ by this share, through their quadrature.
_SAME = 1e-4
# About how many plans one assumption takes, for sharing out its time.
_SEARCHES = 8


@dataclass(frozen=True)
class Present:
    """The plan whose assumptions are moved, with what a worker needs to plan again."""

    scenario: Scenario
    settings: PlanSettings
    summary: Summary
    optimum: Optimum


@dataclass(frozen=True)
class _Replan:
    """One value's problem, and its best plan and that plan's mix if it has one."""

    problem: Problem
    optimum: Optimum | None
    best: Portfolio | None
    finished: bool = True

    @property
    def mix(self) -> Mix | None:
        return Mix.of(self.best) if self.best else None


class Mover:
    """Plans a scenario at any value of one assumption, and keeps each answer."""

    def __init__(self, present: Present, assumption: Assumption, deadline: Deadline) -> None:
        self._present = present
        self._assumption = assumption
        self._deadline = deadline
        key, self._written = assumption.stands_for or (assumption.key, float)
        self._target = find_target(present.scenario, key)
        self._trials: dict[float, _Replan] = {}
        self._finished = True

    def swing(self) -> Swing:
        """Return the swing. Raises InputError if the scenario does not allow its low or high."""
        assumption, present = self._assumption, self._present
        low, high = self._setting(assumption.lower[0]), self._setting(assumption.higher[0])
        gauge = Gauge.of(present.scenario, present.settings.objective)
        # Both ends can lie on one side, as when a belief moves away from its threshold.
        figures = [gauge.read(end) if end.mix else math.inf for end in (low, high)]
        figures.append(gauge.read(present.summary))
        least, most = min(figures), max(figures)
        return Swing(
            key=assumption.key,
            label=assumption.label,
            value=assumption.value,
            low=low,
            high=high,
            flip_below=self._flip(assumption.lower),
            flip_above=self._flip(assumption.higher),
            is_factor=assumption.is_factor,
            size=0.0 if math.isclose(least, most, rel_tol=_SAME) else most - least,
            finished=self._finished,
        )

    def _flip(self, values: Sequence[float]) -> Setting | None:
        """Return the nearest value found, in the direction of these, that has another mix."""
        same = self._assumption.value
        # A value that the scenario does not allow, such as a size too small, ends the search.
        with suppress(InputError):
            if self._stays_throughout(values):
                return None
            for value in values:
                if self._differs(value):
                    return self._setting(self._bisected(same, value))
                same = value
        return None

    def _bisected(self, same: float, other: float) -> float:
        assumption = self._assumption
        bracket = bisect(
            self._differs,
            same,
            other,
            relative=assumption.tolerance,
            snap=round if assumption.is_whole else _three_digits,
            steps=assumption.halvings,
        )
        return bracket.after

    def _stays_throughout(self, values: Sequence[float]) -> bool:
        """Return whether the mix is the same at both ends, so that the values between can be left.

        Prices are tried at every value, since whole studies make the mix jump back and forth.
        """
        if self._target.field == COST_FACTOR:
            return False
        try:
            return not (self._differs(values[0]) or self._differs(values[-1]))
        except InputError:
            return False

    def _differs(self, value: float) -> bool:
        if self._changes_nothing(value):
            return False
        if value not in self._trials and self._deadline.passed:
            self._finished = False
            return False
        trial = self._trial(value)
        # A search that was cut short shows no flip.
        return trial.finished and trial.mix != self._present.summary.mix

    def _changes_nothing(self, value: float) -> bool:
        """Return whether the present plan must stand, as when what it does not use gets worse."""
        assumption = self._assumption
        return value == assumption.value or (assumption.idle and value > assumption.value)

    def _trial(self, value: float) -> _Replan:
        if value not in self._trials:
            self._trials[value] = self._plan_at(value)
            self._finished &= self._trials[value].finished
        return self._trials[value]

    def _plan_at(self, value: float) -> _Replan:
        present = self._present
        change = self._target, self._written(value)
        scenario = changed(present.scenario, [change], present.scenario.name)
        problem = problem_for(scenario, present.settings)
        if self._changes_nothing(value):
            return _Replan(problem, None, score(problem, problem.counts(present.summary.selected)))
        clock = self._deadline.clock(_SEARCHES)
        start = self._nearest(value, problem)
        is_shown = value in (self._assumption.lower[0], self._assumption.higher[0])
        settings = present.settings
        if settings.gap and not is_shown:
            settings = replace(settings, gap=max(settings.gap, _FLIP_GAP))
        try:
            with passing_on_ctrl_c(clock):
                optimum = find_optimum(problem, settings, clock, start, rival=False)
        except NoAnswerError:
            return _Replan(problem, None, None, finished=not clock.expired)
        best = score(problem, optimum.counts, optimum.width)
        return _Replan(problem, optimum, best, finished=not optimum.stopped)

    def _nearest(self, value: float, problem: Problem) -> Optimum | None:
        """Return the search of the nearest value so far, if its columns are this problem's."""
        known = {each: trial.optimum for each, trial in self._trials.items() if trial.optimum}
        known[self._assumption.value] = self._present.optimum
        nearest = known[min(known, key=lambda each: abs(each - value))]
        return nearest if len(nearest.counts) == len(problem.layout) else None

    def _setting(self, value: float) -> Setting:
        trial = self._trial(value)
        kept = self._kept(trial)
        setting = Setting(
            value=value,
            se=math.inf,
            width=math.inf,
            net_value=None,
            mix=trial.mix,
            kept_se=kept.se if kept else math.nan,
            kept_width=kept.typical_width if kept else math.nan,
            kept_net_value=kept.net_value if kept else None,
            kept_cost=kept.cost if kept else math.nan,
        )
        if best := trial.best:
            return replace(setting, se=best.se, width=best.typical_width, net_value=best.net_value)
        return setting

    def _kept(self, trial: _Replan) -> Portfolio | None:
        """Return the present plan at another value, unless that no longer offers its sizes."""
        selected = self._present.summary.selected
        if trial.best and trial.best.selected == selected:
            return trial.best
        if missing(trial.problem, selected):
            return None
        return score(trial.problem, trial.problem.counts(selected))


def _three_digits(value: float) -> float:
    """Round, so that the value shown is the very one that was solved."""
    return float(f"{value:.3g}")
