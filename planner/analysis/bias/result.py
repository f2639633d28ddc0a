"""The fitted biases, as plain data."""

import math
from dataclasses import dataclass

from planner.analysis.groups.result import Grouped


@dataclass(frozen=True)
class Bias:
    """The biases of one family's controls or, if it has none, of its benchmarks.

    If they cannot be fitted, `error` says why.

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
    mismatch_sd
        The spread of the bias that benchmarks show beyond the controls; NaN without benchmarks.
    bias_correlation, bias_correlation_lower, bias_correlation_upper
        The posterior median and limits for this setting, if `repeated` questions reveal it.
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
    benchmarks: int = 0
    mismatch_sd: float = math.nan
    bias_correlation: float = math.nan
    bias_correlation_lower: float = math.nan
    bias_correlation_upper: float = math.nan
    repeated: int = 0
    error: str | None = None

    @property
    def from_benchmarks(self) -> bool:
        return self.controls < 2 <= self.benchmarks


@dataclass(frozen=True, repr=False)
class BiasesData(Grouped[Bias]):
    """A `Bias` for each family of each setting.

    Attributes
    ----------
    families
        The name of each one's family.
    settings
        The labels of the settings, by the indices in `questions.setting`.
    """

    fit: str
    families: tuple[str, ...]
    settings: tuple[dict[str, str], ...]
