"""The methods by name, and the one call that runs any of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from estimators.calibrated import Calibrated, Experiments, Guards, calibrate
from estimators.calibrated.data import design_blocks, per_data_set
from estimators.design import Design
from estimators.errors import InputError, NoAnswerError, suggestion
from estimators.methods import published
from estimators.methods.normal import combine_families, single_copies
from estimators.methods.published import FamilyAnswer, FamilyData

LEVELS = (0.001, 0.999999)


@dataclass(frozen=True)
class Method:
    """What a method does, and what it needs to use observational studies.

    Attributes
    ----------
    overconfident
        Why its intervals are known to be too narrow, if they are.
    fits
        The ways in which it can fit the biases; the first is the default.
    guarded
        Whether it raises `mismatch_sd` in a conflict.
    """

    summary: str
    needs: str
    overconfident: str = ""
    fits: tuple[str, ...] = ()
    family_answer: Callable[[FamilyData, str], FamilyAnswer] = published.left_out
    guarded: bool = False


METHODS = {
    "calibrated": Method(
        "fits all studies jointly, and allows for not knowing the distribution of bias",
        "an experiment, or an observational study with two controls or with its own paired control",
        guarded=True,
    ),
    "experiments": Method("pools the experiments, and leaves out the rest", "an experiment"),
    "zero-mean": Method(
        "assumes that the biases average 0, and uses no controls",
        "an experiment, or several observational studies",
        "as biases seldom average 0",
        ("ml", "moments", "split"),
        published.zero_mean,
    ),
    "illusion": Method(
        "learns the mean bias from the experiments, and then counts the same evidence again",
        "an experiment",
        "by construction, as it counts the experiments twice",
        family_answer=published.illusion,
    ),
    "plug-in": Method(
        "fits the distribution of bias to the controls, and then treats it as known",
        "an experiment, or an observational study and a control",
        "as it treats the fitted bias as known",
        ("ml", "reml", "moments", "pm", "dl"),
        published.plug_in,
    ),
    "paired-sure": Method(
        "subtracts from each paired study its own control, shrunk towards the others",
        "an experiment, or an observational study with its own paired control",
        family_answer=published.paired_sure,
    ),
    "nonparametric": Method(
        "fits all studies jointly, and lets the distribution of bias take any shape",
        "an experiment, or an observational study and ten controls",
        guarded=True,
    ),
    "oracle": Method(
        "is given the mean and the spread of the biases",
        "an experiment or an observational study",
    ),
}


def check_method(method: str, fit: str | None, level: float) -> None:
    """Refuse a method that does not exist, a fit that it does not have, or an impossible level."""
    faults = []
    if method not in METHODS:
        faults.append(f"There is no method '{method}'. {suggestion(str(method), METHODS)}")
    elif fit is not None and not METHODS[method].fits:
        able = " and ".join(name for name, other in METHODS.items() if other.fits)
        faults.append(f"Method {method} has no choice of fit: only {able} do. Leave the fit out.")
    elif fit is not None and fit not in METHODS[method].fits:
        faults.append(f"Method {method} has no fit '{fit}'. {suggestion('', METHODS[method].fits)}")
    if not LEVELS[0] <= level <= LEVELS[1]:
        faults.append(f"The level is {level}. Give one from {LEVELS[0]} to {LEVELS[1]}, like 0.95.")
    if faults:
        raise InputError(*faults)


def estimate_effect(
    design: Design,
    y: ArrayLike,
    *,
    se: ArrayLike | None = None,
    dof: ArrayLike | None = None,
    method: str = "calibrated",
    fit: str | None = None,
    level: float = 0.95,
    threshold: ArrayLike = 0.0,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Calibrated:
    """Estimate the effect by a named method.

    Parameters
    ----------
    design, y, se, dof, level, threshold, guard_conflict, guard_spread
        As for `calibrate`: `y` and `se` have shape (..., studies), and an infinite SE leaves a
        study out.
    method, fit
        A key of `METHODS`, and one of its `fits`. The oracle takes each family's `bias_mean` and
        `bias_sd` as the truth, and the design's `bias_correlation`, or else 0. The calibration
        paper's other methods take biases to be independent.

    Returns
    -------
    Figures with the shape of the batch. A data set that has nothing to estimate from has NaN and
    an infinite SE; if all are so, `NoAnswerError` is raised.
    """
    check_method(method, fit, level)
    if method == "oracle":
        design, guard_conflict = _all_known(design), False
    if method in ("calibrated", "oracle"):
        result = calibrate(
            design,
            y,
            se=se,
            dof=dof,
            level=level,
            threshold=threshold,
            guard_conflict=guard_conflict,
            guard_spread=guard_spread,
        )
    else:
        shape, data = design_blocks(design, y, se, dof)
        thresholds = per_data_set(threshold, shape, "threshold")
        chosen = METHODS[method]
        fit = fit or next(iter(chosen.fits), "")
        results, failures = [], []
        for block in data:
            experiments = Experiments.of(block, design.experiment_sd, guard_spread)
            given = *single_copies(design, block.rows), experiments, level, thresholds[block.part]
            if method == "nonparametric":
                from estimators.methods.nonparametric.effect import profile_each

                each, failed = profile_each(*given, Guards(guard_conflict, guard_spread))
                results += each
                failures += failed
            else:
                results.append(combine_families(*given, chosen.family_answer, fit))
        if len(failures) == len(thresholds):
            raise failures[0]
        result = Calibrated.joined(results, shape)
    if np.isinf(result.se).all():
        raise NoAnswerError(f"Method {method} needs {METHODS[method].needs}.")
    return result


def _all_known(design: Design) -> Design:
    """The design with everything that it assumes about bias taken as known."""
    return design.replace(
        families=tuple(replace(f, bias_sd_known=True, bias_mean_se=0.0) for f in design.families),
        bias_correlation=design.bias_correlation or 0.0,
        correlation_use="fixed",
    )
