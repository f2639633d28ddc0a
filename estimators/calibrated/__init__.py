"""The default estimator: all studies fitted jointly, integrating over each family's spread."""

from estimators.calibrated.census import Status
from estimators.calibrated.controls import ControlsPosterior, held_out_p_values
from estimators.calibrated.fit import (
    Calibrated,
    FamilyFit,
    Interval,
    bias_sd_quantiles,
    calibrate,
    calibrated_interval,
    leave_one_out,
    posterior_density,
)
from estimators.calibrated.guards import pool_experiments

__all__ = [
    "Calibrated",
    "ControlsPosterior",
    "FamilyFit",
    "Interval",
    "Status",
    "bias_sd_quantiles",
    "calibrate",
    "calibrated_interval",
    "held_out_p_values",
    "leave_one_out",
    "pool_experiments",
    "posterior_density",
]
