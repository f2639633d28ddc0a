"""Stands in for the shared-bias estimator until it is there."""
# ruff: noqa
# mypy: ignore-errors

try:
    from estimators.calibrated import (
        CorrelationSource,
        NetworkFit,
        benchmark_differences,
        calibrate,
        fit_network,
    )
    from estimators.methods import estimate_effect
except ImportError:
    from collections import namedtuple
    from enum import IntEnum
    from types import SimpleNamespace

    import numpy as np

    from estimators import calibrated as _old
    from estimators import methods as _methods
    from estimators.distributions import normal_below, normal_quantile

    CorrelationSource = IntEnum("CorrelationSource", "GIVEN ASSUMED LEARNT REJECTED", start=0)
    NetworkFit = namedtuple(
        "NetworkFit", "correlation correlation_source repeats bias_sd mismatch_sd"
    )
    _Family = namedtuple(
        "_Family", [*_old.FamilyFit._fields, "lower", "upper", "p_value", "weight"]
    )

    def _wrapped(call):
        def run(design, y, se=None, dof=None, threshold=0.0, level=0.95, **options):
            other = (design.question > 0) & (design.kind < 2)
            se = np.where(other, np.inf, design.se if se is None else se)
            fit = call(design, y, se=se, level=level, **options)
            z, one = normal_quantile((1 + level) / 2), np.ones(np.shape(fit.se))
            return SimpleNamespace(
                **vars(fit)
                | dict(
                    p_above=normal_below((fit.estimate - threshold) / fit.se),
                    bias_correlation=0 * one,
                    correlation_source=0 * one.astype(int),
                    widening=one,
                    taken_in=0 * one,
                    experiments_lower=fit.experiments_estimate - z * fit.experiments_se,
                    experiments_upper=fit.experiments_estimate + z * fit.experiments_se,
                    families=[
                        _Family(
                            *f,
                            f.estimate - z * f.se,
                            f.estimate + z * f.se,
                            np.nan * one,
                            np.nan * one,
                        )
                        for f in fit.families
                    ],
                )
            )

        return run

    calibrate, estimate_effect = _wrapped(_old.calibrate), _wrapped(_methods.estimate_effect)

    def fit_network(design, y, level=0.95):
        size = len(design.families)
        return NetworkFit((np.nan,) * 3, 1, 0, np.full((size, 3), np.nan), np.zeros(size))

    def benchmark_differences(design, y):
        return np.zeros(0, int), np.zeros(0), np.zeros(0)
