"""What `effect` finds, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from estimators.errors import InputError, option
from estimators.units import Settings
from scenarios.kinds import parse_kind


@dataclass(frozen=True)
class Balance:
    """A covariate's difference between the arms, in SDs, before and after any weighting."""

    term: str
    before: float
    after: float | None


@dataclass(frozen=True)
class EffectSubject:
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
class FailedEstimate(EffectSubject):
    """An estimate that the units could not give."""

    reason: str

    @property
    def message(self) -> str:
        return self.labelled(self.reason)


@dataclass(frozen=True)
class ColumnEffect(EffectSubject):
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
    lower: float
    upper: float
    p_value: float
    n: int
    n_treated: int
    clusters: int | None
    redundant: tuple[str, ...]
    balance: tuple[Balance, ...]
    warnings: tuple[str, ...]

    @property
    def unit_sd(self) -> float:
        """se·√n: a study like this one, of N units, would have an SE of unit_sd/√N."""
        return self.se * math.sqrt(self.n)


@dataclass(frozen=True)
class SavedAs:
    """How a saved table describes the study: the defaults of `EffectData.studies`."""

    kind: str | None = None
    name: str | None = None
    family: str | None = None
    paired: bool | None = None


@dataclass(frozen=True)
class EffectData:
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
    unit_id
        The column by which the rows were clustered, because it shows that units have several.
    unread
        The headers of the columns that were not read.
    """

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
    estimates: tuple[ColumnEffect, ...]
    failures: tuple[FailedEstimate, ...]
    missing: dict[str, int]
    other_levels: int
    skipped: tuple[tuple[int, str], ...]
    unit_id: str | None
    unread: tuple[str, ...]
    saved_as: SavedAs
    inputs: Sequence[str]

    @property
    def grouped(self) -> bool:
        return bool(self.estimates[0].group)

    @property
    def only(self) -> ColumnEffect:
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
        """Return the estimates as a table of results, which `estimate` and scenarios read.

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
        saved = self.saved_as
        kind, name, family = kind or saved.kind, name or saved.name, family or saved.family
        paired = saved.paired if paired is None else paired
        controls = {s.column for s in (*self.estimates, *self.failures) if s.is_control}
        if kind is None and not controls and self.settings.method in ("means", "ols", "lin"):
            raise InputError(
                f"Say whether the treatment was randomised: {option('kind', 'experiment')} or "
                f"{option('kind', 'observational')}."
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
                        "se": e.se,
                        "dof": e.df,
                        "family": family,
                        "pairs_with": study if e.is_control and paired else None,
                    }
                )
        return rows
