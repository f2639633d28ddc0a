"""One study's estimate, or one for each group, from a table of units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import stdtr

from estimators.arrays import Floats, Ints
from estimators.distributions import student_quantile
from estimators.errors import InputError, NoAnswerError, option
from estimators.units import Settings, Units, unit_effect
from estimators.units.balance import standardised_differences
from estimators.units.linear import standardised
from planner.analysis.effect import view
from planner.analysis.effect.result import (
    Balance,
    ColumnEffect,
    EffectData,
    FailedEstimate,
    SavedAs,
)
from planner.analysis.result import CommandResult, Row, View
from scenarios.readers.units import Roles, UnitTable, read_units
from scenarios.tables import ColumnChoices, TableSource
from scenarios.tables.choices import flattened

# Resamples times units times outcomes, with a small study counted as 10,000 units.
MAX_RESAMPLED_UNITS = 1_000_000_000
# Past this share of units without a counterpart, the estimate rests on the model's form.
_UNMATCHED = 0.05
_UNLIKE_SPREADS = 5
# Below this, taking the SE as exact would cost a 95% interval over 1.4 points of coverage.
_FEW_DEGREES = 20

Names = str | Sequence[str]


class Effect(EffectData, CommandResult):
    """The result of `effect`. Saved as a table, it is `studies()`, which `estimate` reads."""

    view: ClassVar[View] = view

    def _saved_rows(self) -> list[Row]:
        studies = self.studies()
        used = [key for key in studies[0] if any(study[key] is not None for study in studies)]
        return [{key: study[key] for key in used} for study in studies]


def effect(
    units: TableSource,
    *,
    outcome: str | None = None,
    treatment: str | None = None,
    covariates: Names = (),
    method: str | None = None,
    estimand: str = "ate",
    treated: object = None,
    untreated: object = None,
    categorical: Names = (),
    cluster: str | None = None,
    controls: Names = (),
    standardise: bool = False,
    by: Names = (),
    matches: int = 1,
    normalised: bool = True,
    bootstrap: int = 0,
    level: float = 0.95,
    rng: int | np.random.Generator = 0,
    columns: ColumnChoices | None = None,
    kind: str | None = None,
    name: str | None = None,
    family: str | None = None,
    paired: bool | None = None,
) -> Effect:
    """Estimate the effect of a treatment from a table with one row for each unit.

    Parameters
    ----------
    units
        A path, a pandas or polars frame, a mapping of columns, or a list of dicts.
    covariates
        Columns measured before the treatment. Text is categorical, and so are the columns of
        numbers named in `categorical`. Under `means` they are only checked for balance.
    method
        `means`, `ols`, `lin`, `ipw`, `aipw` or `matching`. The default is `lin` with covariates
        and `means` without.
    estimand
        `ate`, the average effect over all units, or `att`, that over the treated.
    treated, untreated
        The two levels of the treatment to compare, where its values do not make them plain.
    cluster
        The column that groups units which were assigned or sampled together.
    controls
        Outcomes that the treatment cannot affect. They must be in the outcome's units, unless
        `standardise` rescales each to the outcome's standard deviation.
    by
        Columns whose every combination is a study of its own.
    matches, normalised, bootstrap
        As in `estimators.units.Settings`.
    columns
        What the words of a column mean, such as {"treatment.treated": "A;B"} or {"NA": "label"}.
        It may also name the `outcome`, the `treatment` and the `cluster`.
    kind, name, family, paired
        How a saved table describes the study: see `Effect.studies`.
    """
    named, columns = _role_columns(columns, outcome=outcome, treatment=treatment, cluster=cluster)
    roles = Roles(
        outcome=named["outcome"],
        treatment=named["treatment"],
        cluster=named.get("cluster"),
        covariates=_names(covariates),
        categorical=_names(categorical),
        controls=_names(controls),
        by=_names(by),
    )
    method = method or ("lin" if roles.adjusting else "means")
    settings = Settings(method, estimand, matches, normalised, bootstrap)
    if not 1e-6 <= level <= 1 - 1e-9:
        raise InputError(f"{option('level')} must lie between 0 and 1, such as 0.95, not {level}.")
    if method in ("ipw", "aipw", "matching") and not roles.adjusting:
        raise InputError(
            f"The method {method} needs covariates. Name them with {option('covariates')}."
        )
    if standardise and not roles.controls:
        raise InputError(f"Only controls are standardised. Name them with {option('controls')}.")

    table = read_units(
        units, roles, treated, untreated, adjusted=method != "means", columns=columns
    )
    work = len(table.measures) * sum(max(len(rows), 10_000) for _, rows in table.groups)
    if bootstrap * work > MAX_RESAMPLED_UNITS:
        raise InputError(
            f"The limit for these data is {MAX_RESAMPLED_UNITS // work:,} resamples. "
            "Ask for fewer, or use the analytic standard error."
        )
    analysis = _UnitAnalysis(table, settings, level, standardise, np.random.default_rng(rng))
    found = [item for group, rows in table.groups for item in analysis.study(group, rows)]
    estimates = tuple(item for item in found if isinstance(item, ColumnEffect))
    failures = tuple(item for item in found if isinstance(item, FailedEstimate))
    if not estimates:
        raise NoAnswerError(*(failure.message for failure in failures))
    return Effect(
        source=table.source,
        outcome=table.outcome,
        treatment=table.treatment,
        treated=table.arms.treated,
        untreated=table.arms.untreated,
        settings=settings,
        covariates=tuple(covariate.name for covariate in table.covariates),
        cluster=table.cluster,
        level=level,
        standardised=standardise,
        estimates=estimates,
        failures=failures,
        missing=table.missing,
        other_levels=table.arms.other_levels,
        skipped=tuple(table.skipped),
        unit_id=table.unit_id,
        unread=tuple(table.unread),
        saved_as=SavedAs(kind, name, family, paired),
        inputs=table.files,
    )


def _role_columns(
    columns: ColumnChoices | None, **given: str | None
) -> tuple[dict[str, str], ColumnChoices]:
    """Return the header of each role, from its keyword or `columns`, and the rest of `columns`."""
    choices = dict(flattened(columns))
    named = {role: header for role, header in given.items() if header}
    for role in given.keys() & choices.keys():
        [header] = choices.pop(role)
        if named.setdefault(role, header) != header:
            raise InputError(f"The {role} is both '{named[role]}' and '{header}'. Name one.")
    if lacking := [role for role in ("outcome", "treatment") if role not in named]:
        raise InputError(*(f"Name the {role}'s column with {option(role)}." for role in lacking))
    rest: dict[str, str | list[str]] = {}
    for key, values in choices.items():
        field, dot, meaning = key.rpartition(".") if "." in key else (key, "", "")
        rest[named.get(field, field) + dot + meaning] = values if dot else values[0]
    return named, rest


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class _UnitAnalysis:
    table: UnitTable
    settings: Settings
    level: float
    standardise: bool
    rng: np.random.Generator

    def study(self, group: dict[str, str], rows: Ints) -> Iterator[ColumnEffect | FailedEstimate]:
        """Estimate one group's outcome and then its controls, each on the units that have it."""
        outcome_sd = math.nan
        for column in self.table.measures:
            units = self.table.units(column, rows)
            is_control = column != self.table.outcome
            try:
                estimate = self._estimate(group, column, units, is_control)
            except NoAnswerError as error:
                yield FailedEstimate(group, column, is_control, str(error))
                if not is_control:
                    return
                continue
            if not is_control:
                outcome_sd = _spread(units)
                yield estimate
            elif spread := _spread(units):
                yield self._on_outcome_scale(estimate, outcome_sd / spread)
            else:
                yield FailedEstimate(group, column, True, "It is the same for every unit.")

    def _estimate(
        self, group: dict[str, str], column: str, units: Units, is_control: bool
    ) -> ColumnEffect:
        result = unit_effect(units, self.settings, rng=self.rng)
        warnings = []
        if result.unmatched > _UNMATCHED:
            whom = "the units" if self.settings.estimand == "ate" else "the treated units"
            other = f" Or ask for the effect on the treated, with {option('estimand', 'att')}."
            warnings.append(
                f"Poor overlap: {result.unmatched:.0%} of {whom} have almost no counterpart in the "
                "other arm, so the estimate rests on extrapolation and its interval may mislead. "
                "Keep only the kinds of unit that both arms have."
                + (other if self.settings.estimand == "ate" else "")
            )
        if result.df < _FEW_DEGREES:
            warnings.append(
                f"The SE rests on few units or clusters, with {result.df:.1f} degrees of freedom. "
                "The interval allows for that."
            )
        margin = float(student_quantile((1 + self.level) / 2, result.df)) * result.se
        return ColumnEffect(
            group=group,
            column=column,
            is_control=is_control,
            estimate=result.estimate,
            se=result.se,
            df=result.df,
            lower=result.estimate - margin,
            upper=result.estimate + margin,
            p_value=2 * float(stdtr(result.df, -abs(result.estimate / result.se))),
            n=len(units),
            n_treated=int(units.treated.sum()),
            clusters=None if units.clusters is None else len(np.unique(units.clusters)),
            redundant=result.redundant,
            balance=() if group or is_control else self._balance(units, result.weights),
            warnings=tuple(warnings),
        )

    def _on_outcome_scale(self, control: ColumnEffect, ratio: float) -> ColumnEffect:
        if self.standardise:
            scaled = ("estimate", "se", "lower", "upper")
            return replace(control, **{field: getattr(control, field) * ratio for field in scaled})
        if 1 / _UNLIKE_SPREADS < ratio < _UNLIKE_SPREADS:
            return control
        warning = (
            f"Its spread is {1 / ratio:.2g} times the outcome's. If it is in other units, it "
            f"misstates the outcome's bias: standardise it, with {option('standardise', True)}."
        )
        return replace(control, warnings=(*control.warnings, warning))

    def _balance(self, units: Units, weights: Floats | None) -> tuple[Balance, ...]:
        before, after = standardised_differences(units, weights)
        return tuple(
            Balance(term, float(before[j]), None if after is None else float(after[j]))
            for j, term in enumerate(units.terms)
            if math.isfinite(before[j])
        )


def _spread(units: Units) -> float:
    return float(standardised(units.outcome[:, None])[1][0])
