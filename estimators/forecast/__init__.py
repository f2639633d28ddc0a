"""What the default estimator will deliver for a plan, before its studies are run."""

from estimators.forecast.curve import PowerCurve
from estimators.forecast.power import power_curve, stated_width
from estimators.forecast.programme import Programme
from estimators.forecast.tipping import tipping_missed_bias
from estimators.forecast.width import expected_widths

__all__ = [
    "PowerCurve",
    "Programme",
    "expected_widths",
    "power_curve",
    "stated_width",
    "tipping_missed_bias",
]
