"""One question in depth: its studies, and how much its answer can bear."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated import Calibrated, diagnostics, posterior_density
from estimators.design import Design, Kind
from planner.analysis.estimate.assumptions import Assumptions
from planner.analysis.groups.batches import Batch
from scenarios.evidence.studies import Studies


@dataclass(frozen=True)
class Evidence:
    """The diagnostics of one question. Each is worked out when it is first asked for.

    Attributes
    ----------
    studies
        The studies that have a result, in the order of `design` and of every figure here.
    families
        The names of the design's families.
    method
        The method diagnosed: the one asked for, or the default among all.
    """

    studies: Studies
    design: Design
    families: list[str]
    method: str
    assumptions: Assumptions

    @classmethod
    def of(cls, batch: Batch, studies: Studies, assumptions: Assumptions) -> "Evidence":
        design = replace(batch.design, se=batch.se[0])
        method = assumptions.methods[0]
        return cls(studies.take(batch.rows[0]), design, [*batch.families[0]], method, assumptions)

    @cached_property
    def fit(self) -> Calibrated:
        return self.assumptions.run(self.method, self.design, self.studies.estimate)

    @cached_property
    def by_study(self) -> diagnostics.StudyFigures | None:
        """Each study's weight, bias, influence and calibrated p-value, for the default method."""
        if self.method != "calibrated":
            return None
        level, guards = self.assumptions.level, self.assumptions.guards
        return diagnostics.study_figures(
            self.design, self.studies.estimate, self.fit, level, guards
        )

    @cached_property
    def tipping_mismatch_sd(self) -> float:
        """The least mismatch that moves a limit of the interval across no effect; inf if none."""
        sources = None
        if self.method == "calibrated":
            y, guards = self.studies.estimate, self.assumptions.guards
            sources = diagnostics.exact_sources(self.design, y, guards)
        return diagnostics.tipping_mismatch(self.fit, self.assumptions.level, sources)

    @property
    def worth_se(self) -> float:
        """The SE of one experiment that would add as much as all the other studies did."""
        return diagnostics.calibrated_worth(self.fit, self.assumptions.level)

    @property
    def worth_experiments(self) -> float:
        """That worth, counted in experiments like those in hand. NaN if there are none."""
        held = int((self.design.kind == Kind.EXPERIMENT).sum())
        return held * float(self.fit.experiments_se / self.worth_se) ** 2 if held else math.nan

    @property
    def controls_covered(self) -> tuple[int, int]:
        """How many controls have an interval that holds no effect when calibrated by the others,
        and how many could be tried."""
        if self.by_study is None:
            return 0, 0
        p_values = self.by_study.p_value[self.design.kind == Kind.CALIBRATION]
        return int((p_values >= 1.0 - self.assumptions.level).sum()), int(
            np.isfinite(p_values).sum()
        )

    def density(self, method: str, effects: Floats) -> Floats:
        """A method's posterior density, or the nonparametric one's scaled profile likelihood."""
        y, guards = self.studies.estimate, self.assumptions.guards
        options = {"guard_conflict": guards.conflict, "guard_spread": guards.spread}
        if method == "calibrated":
            return posterior_density(self.design, y, effects, **options)
        if method == "nonparametric":
            from estimators.methods.nonparametric.effect import profile_effect

            profile = profile_effect(self.design, y, level=0.95, **options)
            height = np.exp(profile.log_likelihood)
            height /= np.trapezoid(height, profile.effects)
            return np.interp(effects, profile.effects, height, left=0.0, right=0.0)
        fit = self.assumptions.run(method, self.design, y)
        z = np.clip((effects - fit.estimate) / fit.se, -30.0, 30.0)
        return np.exp(-(z**2) / 2) / (fit.se * math.sqrt(2 * math.pi))
