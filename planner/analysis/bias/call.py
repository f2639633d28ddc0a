"""Fit the distribution of biases to controls and benchmarks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from estimators.bias import FITS, fit_bias
from estimators.calibrated import ControlsPosterior, held_out_p_values
from estimators.errors import InputError, suggestion
from estimators.methods import check_method
from estimators.methods.nonparametric.shape import check_shape
from planner.analysis.bias import view
from planner.analysis.bias.result import Bias, BiasesData
from planner.analysis.bias.sets import family_sets
from planner.analysis.groups.bands import Band, fit_band
from planner.analysis.groups.result import by_columns
from planner.analysis.result import CommandResult, View
from planner.report.document import Report
from scenarios.evidence.batches import Batch, batches
from scenarios.evidence.gathering.join import gather
from scenarios.evidence.gathering.reading import Reading
from scenarios.evidence.questions import Questions
from scenarios.tables import TableSource

# Up to this many sets each get a plot.
SETS_DRAWN = 6


class Biases(BiasesData, CommandResult):
    """The fitted biases. With one set, or the sites of one setting, `Bias`'s fields can be read."""

    view: ClassVar[View] = view

    def report(self) -> Report:
        return view.report(self, self._bands())

    def show(self, *, details: bool = False) -> None:
        from planner.report.terminal import print_report

        report = view.report(self)
        print_report(report.whole() if details else report)

    def _bands(self) -> list[Band]:
        fitted = [index for index, one in enumerate(self.results) if not one.error]
        studies, bands = self.questions.studies, []
        for index in fitted if len(fitted) <= SETS_DRAWN else ():
            rows = self.questions.only(index).row
            name = ", ".join(self.results[index].group.values())
            bands.append(
                fit_band(name, (studies.estimate[rows], studies.se[rows]), None, self.level)
            )
        return bands


def bias(
    table: TableSource,
    *,
    fit: str = "reml",
    by: str | Sequence[str] = (),
    pool: str | None = None,
    level: float = 0.95,
    columns: Mapping[str, Any] | None = None,
    measure: str | None = None,
    unblind: bool = False,
) -> Biases:
    """Fit each family's distribution of biases, and the correlation of biases across families.

    Parameters
    ----------
    table
        A path, a pandas or polars frame, a mapping of columns or a list of dicts. If it has no
        column of kind or truth, all its rows are taken as controls.
    fit
        "reml", "ml", "pm", "dl", "moments" or "sure".
    by
        Fit each group of these columns by itself.
    pool
        A column whose values are families that run the same controls, such as databases.
    level
        Of the intervals.
    columns, measure, unblind
        The header of each field; what to compute from counts; and whether to use blinded results.
    """
    if fit not in FITS:
        raise InputError(f"There is no fit '{fit}'. {suggestion(str(fit), FITS)}")
    check_method("calibrated", None, level)
    reading = Reading(by_columns(by), pool, columns, measure, unblind)
    sets, families, settings, shared = family_sets(
        gather([(table, "controls")], reading), reading, level
    )
    results = _fit_sets(sets, shared, fit, level)
    main = results[0] if len(results) == 1 else None
    if main is None and sets.account.pooled_by and len(settings) == 1:
        # The sites of one setting also have a fit of all their controls together.
        together = replace(sets, groups=settings, question=np.zeros_like(sets.question))
        fields = shared[0] | {"controls": len(sets.row)}
        [main] = _fit_sets(together, [fields], fit, level)
    return Biases(
        results=tuple(results),
        main=main,
        questions=sets,
        level=level,
        inputs=tuple(sets.account.files),
        fit=fit,
        families=tuple(families),
        settings=tuple(settings),
    )


def _fit_sets(
    sets: Questions, shared: Sequence[Mapping[str, Any]], fit: str, level: float
) -> list[Bias]:
    # The families are apart already, and without their names all sets share a few batches.
    nameless = replace(sets.studies, family=np.full(len(sets.studies), "", dtype=object))
    fitted: dict[int, dict[str, Any]] = {}
    for batch in batches(replace(sets, studies=nameless)):
        if batch.y.shape[1] > 1:
            fitted |= _fit_batch(batch, fit, level)
    results = []
    for index, (group, fields) in enumerate(zip(sets.groups, shared, strict=True)):
        error = f"A spread needs 2 controls or benchmarks with a result, not {fields['controls']}."
        results.append(Bias(group, **fields, **fitted.get(index, {"error": error})))
    return results


def _fit_batch(batch: Batch, fit: str, level: float) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each set of the batch with the fitted fields of its `Bias`."""
    y, se = batch.y, batch.se
    fitted, posterior = fit_bias(y, se, fit), ControlsPosterior(y, se)
    tails = (1.0 - level) / 2, (1.0 + level) / 2
    profile = fitted.sd_interval(level)
    spread = posterior.sd_quantiles([0.5, *tails]).T
    prediction = posterior.prediction_quantiles(tails).T
    covered = (held_out_p_values(y, se) >= 1.0 - level).sum(axis=1)
    figures = {
        "bias_mean": fitted.mean,
        "bias_mean_se": fitted.mean_se,
        "bias_sd": fitted.sd,
        "bias_sd_lower": profile[0],
        "bias_sd_upper": profile[1],
        "posterior_sd": spread[0],
        "posterior_sd_lower": spread[1],
        "posterior_sd_upper": spread[2],
        "prediction_lower": prediction[0],
        "prediction_upper": prediction[1],
        "q": fitted.q,
        "q_p_value": fitted.q_p_value,
        "i2": fitted.i2,
        "expected_absolute_error": fitted.expected_absolute_error,
        "held_out_coverage": np.where(fitted.controls > 2, covered / fitted.controls, np.nan),
    }
    values, counts = np.column_stack(list(figures.values())).tolist(), fitted.controls.tolist()
    for at, question in enumerate(batch.questions.tolist()):
        fields = dict(zip(figures, values[at], strict=True))
        own = slice(counts[at])
        shape = check_shape(y[at, own], se[at, own], fields["bias_mean"], fields["bias_sd"])
        yield question, fields | {"shape_p": shape.p_value, "shape": shape.fault}
