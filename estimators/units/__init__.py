"""One study's effect, from its units: regression, weighting and matching."""

from estimators.units.estimate import ESTIMANDS, METHODS, Settings, unit_effect
from estimators.units.sample import UnitEffect, Units
from estimators.units.semisynthetic import split_experiment

__all__ = [
    "ESTIMANDS",
    "METHODS",
    "Settings",
    "UnitEffect",
    "Units",
    "split_experiment",
    "unit_effect",
]
