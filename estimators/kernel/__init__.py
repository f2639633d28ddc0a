"""The precision of an effect at given spreads: one kernel for plans, estimates and simulations.

Studies add to four sums for each family (`sums`). Precision is a concave function of those sums,
and comes with tangents that bound it (`effect`, `pooling`). Other questions enter through what
they say about the mean biases (`benchmarks`). docs/methods/model.md has the formulas.
"""

from estimators.kernel.effect import Kernel, Tangent
from estimators.kernel.pooling import FamilyTerms, Pooled, pool_families, pool_linked
from estimators.kernel.reduction import precision, reduced
from estimators.kernel.sums import (
    CONTROL,
    DIRECT,
    OBSERVED,
    PAIRED,
    Information,
    family_precision,
    group_sums,
    lone_controls,
    own_variances,
    paired_information,
    paired_row,
    study_sums,
    weight,
)

__all__ = [
    "CONTROL",
    "DIRECT",
    "OBSERVED",
    "PAIRED",
    "FamilyTerms",
    "Information",
    "Kernel",
    "Pooled",
    "Tangent",
    "family_precision",
    "group_sums",
    "lone_controls",
    "own_variances",
    "paired_information",
    "paired_row",
    "pool_families",
    "pool_linked",
    "precision",
    "reduced",
    "study_sums",
    "weight",
]
