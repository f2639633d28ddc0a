"""The distribution of biases, from controls."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from estimators.bias import FITS, fit_bias
from estimators.calibrated import ControlsPosterior, held_out_p_values
from estimators.errors import InputError, suggestion
from estimators.methods import check_method
from estimators.methods.nonparametric.shape import check_shape
from planner.analysis.groups.batches import Batch, batches
from planner.analysis.groups.result import Grouped, by_columns
from scenarios.evidence.questions import Questions, ask
from scenarios.tables import TableSource


@dataclass(frozen=True)
class Bias:
    """The biases of one set of controls. If they cannot be fitted, `error` says why.

    Attributes
    ----------
    bias_sd_lower, bias_sd_upper
        The Q-profile interval.
    posterior_sd, posterior_sd_lower, posterior_sd_upper
        The median and limits of the spread under the default estimator's prior.
    prediction_lower, prediction_upper
        The interval for a new study's bias, which allows for not knowing the mean or the spread.
    held_out_coverage
        The share of controls whose interval holds no effect, when calibrated by the others.
    shape_p, shape
        The test of whether the biases are normal, and if it fails, how they look instead.
    """

    group: dict[str, str]
    controls: int
    bias_mean: float = math.nan
    bias_mean_se: float = math.nan
    bias_sd: float = math.nan
    bias_sd_lower: float = math.nan
    bias_sd_upper: float = math.nan
    posterior_sd: float = math.nan
    posterior_sd_lower: float = math.nan
    posterior_sd_upper: float = math.nan
    prediction_lower: float = math.nan
    prediction_upper: float = math.nan
    q: float = math.nan
    q_p_value: float = math.nan
    i2: float = math.nan
    expected_absolute_error: float = math.nan
    held_out_coverage: float = math.nan
    shape_p: float | None = None
    shape: str | None = None
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Biases(Grouped[Bias]):
    """A `Bias` for each set of controls. With one set, its fields can be read from here."""

    command: ClassVar[str] = "bias"

    fit: str


def bias(
    table: TableSource, *, fit: str = "reml", by: str | Sequence[str] = (), level: float = 0.95
) -> Biases:
    """Fit the distribution of biases to the controls of a table, for each family.

    Parameters
    ----------
    table
        A path, a pandas or polars frame, a mapping of columns or a list of dicts. If it has no
        column of kind or truth, all its rows are taken as controls.
    fit
        "reml", "ml", "pm", "dl", "moments" or "sure".
    by
        Fit each group of these columns by itself.
    level
        Of the intervals.
    """
    if fit not in FITS:
        raise InputError(f"There is no fit '{fit}'. {suggestion(str(fit), FITS)}")
    check_method("calibrated", None, level)
    questions = ask([(table, "controls")], by=by_columns(by))
    found: dict[int, Bias] = {}
    for batch in batches(questions):
        if batch.y.shape[1] > 1:
            found |= _fitted(batch, questions, fit, level)
    counts = np.bincount(questions.question, minlength=len(questions.groups)).tolist()
    results = (
        found.get(index)
        or Bias(group, count, error=f"A spread needs 2 controls with a result, not {count}.")
        for index, (group, count) in enumerate(zip(questions.groups, counts, strict=True))
    )
    return Biases(tuple(results), questions, level, fit)


def _fitted(
    batch: Batch, questions: Questions, fit: str, level: float
) -> Iterator[tuple[int, Bias]]:
    y, se = batch.y, batch.se
    fitted, posterior = fit_bias(y, se, fit), ControlsPosterior(y, se)
    tails = (1.0 - level) / 2, (1.0 + level) / 2
    covered = (held_out_p_values(y, se) >= 1.0 - level).sum(axis=1)
    figures = np.column_stack(
        [
            *(fitted.mean, fitted.mean_se, fitted.sd, *fitted.sd_interval(level)),
            posterior.sd_quantiles([0.5, *tails]),
            posterior.prediction_quantiles(tails),
            *(fitted.q, fitted.q_p_value, fitted.i2, fitted.expected_absolute_error),
            np.where(fitted.controls > 2, covered / fitted.controls, np.nan),
        ]
    )
    members = zip(batch.questions.tolist(), fitted.controls.tolist(), figures.tolist(), strict=True)
    for row, (question, count, values) in enumerate(members):
        shape = check_shape(y[row, :count], se[row, :count], values[0], values[2])
        yield question, Bias(questions.groups[question], count, *values, *shape)  # type: ignore[call-arg]
