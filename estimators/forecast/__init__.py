"""What the default estimator will deliver for a plan, before any study is run."""

from estimators.forecast.power import PowerCurve, power_curve
from estimators.forecast.width import expected_widths

__all__ = ["PowerCurve", "expected_widths", "power_curve"]
