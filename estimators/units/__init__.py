"""One study's effect, from its units."""

from .estimate import ESTIMANDS, METHODS, Settings, unit_effect
from .sample import UnitEffect, Units
from .semisynthetic import split_experiment

__all__ = [
    "ESTIMANDS",
    "METHODS",
    "Settings",
    "UnitEffect",
    "Units",
    "split_experiment",
    "unit_effect",
]
