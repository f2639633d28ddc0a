"""What `effect` finds, and its form as a table of results."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, ClassVar

from scipy.special import ndtri, stdtr, stdtrit

from estimators.errors import InputError
from estimators.units import Settings
from planner.analysis.shown import Shown
from scenarios.kinds import parse_kind

# Below this, taking the SE as exact would cost a 95% interval over 1.4 points of coverage.
FEW_DEGREES = 20


@dataclass(frozen=True)
class Balance:
    """A covariate's difference between the arms, in SDs, before and after any weighting."""

    term: str
    before: float
    after: float | None


@dataclass(frozen=True)
class Subject:
    """One column, the outcome or a control, in one group."""

    group: dict[str, str]
    column: str
    is_control: bool

    @property
    def label(self) -> str:
        """What sets this apart from the outcome over all units: empty if nothing does."""
        parts = [f"{name} {value}" for name, value in self.group.items()]
        return ", ".join([*parts, f"control {self.column}"] if self.is_control else parts)

    def labelled(self, sentence: str) -> str:
        return f"{self.label}: {sentence}" if self.label else sentence


@dataclass(frozen=True)
class Failure(Subject):
    """An estimate that the units could not give."""

    reason: str

    @property
    def message(self) -> str:
        return self.labelled(self.reason)


@dataclass(frozen=True)
class Estimate(Subject):
    """The effect on one column. Limits and p-value are from Student's t with `df` degrees.

    Attributes
    ----------
    redundant
        Covariate terms left out because they are constant or follow from the others.
    balance
        Given for the outcome, when the units are not split into groups.
    """

    estimate: float
    se: float
    df: float
    level: float
    n: int
    n_treated: int
    clusters: int | None
    redundant: tuple[str, ...]
    balance: tuple[Balance, ...]
    warnings: tuple[str, ...]

    @cached_property
    def margin(self) -> float:
        return -float(stdtrit(self.df, (1 - self.level) / 2)) * self.se

    @property
    def lower(self) -> float:
        return self.estimate - self.margin

    @property
    def upper(self) -> float:
        return self.estimate + self.margin

    @property
    def p_value(self) -> float:
        return 2 * float(stdtr(self.df, -abs(self.estimate / self.se)))

    @property
    def normal_se(self) -> float:
        """The SE for those who take it as exact: if `df` is small, widened to the t interval."""
        widening = stdtrit(self.df, 0.975) / ndtri(0.975) if self.df < FEW_DEGREES else 1
        return self.se * float(widening)

    @property
    def unit_sd(self) -> float:
        """se·√n: a study like this one, of N units, would have an SE of unit_sd/√N."""
        return self.se * math.sqrt(self.n)


@dataclass(frozen=True)
class Effect(Shown):
    """The result of `effect`. Without `by`, `estimate`, `se` and the like are the outcome's.

    Attributes
    ----------
    estimates
        For each group, the outcome and then its controls.
    failures
        The groups and controls that gave no estimate, and why.
    missing
        The missing values in each column that has any. Their rows are left out.
    other_levels
        The rows left out for a level of the treatment that is not compared.
    skipped
        The rows that are no units, such as totals, each with its reason.
    """

    command: ClassVar[str] = "effect"

    source: str
    outcome: str
    treatment: str
    treated: str
    untreated: str
    settings: Settings
    covariates: tuple[str, ...]
    cluster: str | None
    level: float
    standardised: bool
    estimates: tuple[Estimate, ...]
    failures: tuple[Failure, ...]
    missing: dict[str, int]
    other_levels: int
    skipped: tuple[tuple[int, str], ...]

    @property
    def grouped(self) -> bool:
        return bool(self.estimates[0].group)

    @property
    def only(self) -> Estimate:
        """The estimate for the outcome, when the units are not split into groups."""
        if self.grouped:
            raise AttributeError("Each group has its own estimate: see `estimates`.")
        return self.estimates[0]

    estimate = property(lambda self: self.only.estimate)
    se = property(lambda self: self.only.se)
    lower = property(lambda self: self.only.lower)
    upper = property(lambda self: self.only.upper)
    p_value = property(lambda self: self.only.p_value)
    n = property(lambda self: self.only.n)
    unit_sd = property(lambda self: self.only.unit_sd)

    @property
    def warnings(self) -> list[str]:
        found = [e.labelled(warning) for e in self.estimates for warning in e.warnings]
        return found + [
            failure.labelled(f"Left out. {failure.reason}") for failure in self.failures
        ]

    def studies(
        self,
        kind: str | None = None,
        *,
        name: str | None = None,
        family: str | None = None,
        paired: bool | None = None,
    ) -> list[dict[str, Any]]:
        """The estimates as a table of results, which `estimate` and scenarios read.

        Parameters
        ----------
        kind
            `experiment` or `observational`. Controls, weighting or matching imply the second.
            An experiment's controls check its balance and measure no bias, so they are left out.
        name
            The study's name, by default its file's.
        paired
            Whether the controls share their study's very bias, rather than draw their own from
            its family. By default a single control does, and several do not.
        """
        controls = {s.column for s in (*self.estimates, *self.failures) if s.is_control}
        if kind is None and not controls and self.settings.method in ("means", "ols", "lin"):
            raise InputError(
                "Say whether the treatment was randomised: the kind is experiment or observational."
            )
        study_kind = parse_kind(kind or "observational")
        if study_kind not in ("experiment", "observational"):
            raise InputError(f"The kind is experiment or observational, not '{kind}'.")
        if study_kind == "experiment" and (family or paired is not None):
            raise InputError("An experiment has no family and no paired controls. Leave them out.")
        if paired is not None and not controls:
            raise InputError("Only controls are paired or unpaired. Name them, or leave that out.")
        paired = len(controls) == 1 if paired is None else paired
        name = name or PurePath(self.source).name.removesuffix(".gz").rsplit(".", 1)[0]

        rows = []
        study = name
        for e in self.estimates:
            own = f"{name}, {e.label}" if e.label else name
            study = study if e.is_control else own
            if not (e.is_control and study_kind == "experiment"):
                rows.append(
                    {
                        "name": own,
                        "kind": "calibration" if e.is_control else study_kind,
                        "estimate": e.estimate,
                        "se": e.normal_se,
                        "family": family,
                        "pairs_with": study if e.is_control and paired else None,
                    }
                )
        return rows
