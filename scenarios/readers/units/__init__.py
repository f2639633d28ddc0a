"""Unit-level data: an outcome, a treatment and covariates for each person, school or site."""

from scenarios.readers.units.reader import Roles, UnitTable, read_units

__all__ = ["Roles", "UnitTable", "read_units"]
