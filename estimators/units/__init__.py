"""One study's effect, from its units."""

from .estimate import ESTIMANDS, METHODS, Settings, unit_effect
from .sample import UnitEffect, Units

__all__ = ["ESTIMANDS", "METHODS", "Settings", "UnitEffect", "Units", "unit_effect"]
