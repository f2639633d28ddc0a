"""The nonparametric method, which works on one data set at a time, over a batch."""

from dataclasses import fields, replace

import numpy as np

from estimators.calibrated import Calibrated
from estimators.design import Design
from estimators.errors import NoAnswerError
from estimators.methods.nonparametric.effect import profile_effect
from estimators.methods.normal import combine_families
from estimators.methods.published import Sample, left_out


def profile_each(
    design: Design, data: Sample, level: float, guard_conflict: bool, guard_spread: bool
) -> Calibrated:
    """A data set with no answer keeps NaN and an infinite SE, unless all of them have none."""
    nothing = data.only(np.zeros(data.y.shape, bool))
    result = combine_families(design, nothing, left_out, "", level, guard_spread)
    failures: list[NoAnswerError] = []
    for row, (y, se) in enumerate(zip(*data, strict=True)):
        try:
            one = profile_effect(
                replace(design, se=se, count=np.isfinite(se).astype(float)),
                y,
                level=level,
                guard_conflict=guard_conflict,
                guard_spread=guard_spread,
            )
        except NoAnswerError as error:
            failures.append(error)
            continue
        for part in fields(Calibrated)[:-1]:
            getattr(result, part.name)[row] = getattr(one, part.name)
        for columns, values in zip(result.families, one.families, strict=True):
            for column, value in zip(columns, values, strict=True):
                column[row] = value
    if len(failures) == len(data.y):
        raise failures[0]
    return result
