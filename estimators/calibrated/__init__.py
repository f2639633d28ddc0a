"""The default estimator: the posterior of the effect, over unknown spreads and correlation.

Each family is integrated over its own spread (`family`). Other questions give the
correlation and more controls (`questions`). The families are then tested (`guards`), weighed
(`combine`) and multiplied with the experiments (`effect`, `product`). docs/methods/estimator.md
has the formulas.
"""

from estimators.calibrated.census import Status
from estimators.calibrated.experiments import Experiments, pool_experiments
from estimators.calibrated.family.controls import ControlsPosterior, held_out_p_values
from estimators.calibrated.fit import (
    NetworkFit,
    bias_sd_quantiles,
    calibrate,
    calibrated_interval,
    fit_network,
    leave_one_out,
    posterior_density,
    with_and_without_guard,
)
from estimators.calibrated.guards import Guards
from estimators.calibrated.questions.benchmarks import benchmark_differences
from estimators.calibrated.questions.correlation import CorrelationSource, correlation_nodes
from estimators.calibrated.result import Calibrated, FamilyFit, Interval

__all__ = [
    "Calibrated",
    "ControlsPosterior",
    "CorrelationSource",
    "Experiments",
    "FamilyFit",
    "Guards",
    "Interval",
    "NetworkFit",
    "Status",
    "benchmark_differences",
    "bias_sd_quantiles",
    "calibrate",
    "calibrated_interval",
    "correlation_nodes",
    "fit_network",
    "held_out_p_values",
    "leave_one_out",
    "pool_experiments",
    "posterior_density",
    "with_and_without_guard",
]
