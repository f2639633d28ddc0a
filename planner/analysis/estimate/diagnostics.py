"""One question in depth: its studies, and how much its answer can bear."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.calibrated import Calibrated, diagnostics, held_out_p_values, posterior_density
from estimators.calibrated.fit import one_posterior
from estimators.crossing import first_crossing
from estimators.design import Design, Kind
from estimators.errors import StudyfolioError
from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.assumptions import Assumptions
from planner.analysis.groups.bands import Band, fit_band
from scenarios.evidence.batches import batches
from scenarios.evidence.questions import Questions
from scenarios.readers.results.studies import Studies

FAMILIES_DRAWN = 4
# The search for a missed bias refits some fifty times, so it is made for up to this many studies.
MAX_STUDIES_SEARCHED = 100_000


@dataclass(frozen=True)
class StudySet:
    """The studies of one question that have a result, in the order of `design`.

    `families` names the design's families.
    """

    studies: Studies
    design: Design
    families: list[str]

    @classmethod
    def of(cls, questions: Questions, index: int, told: Assumptions) -> "StudySet":
        [batch] = batches(questions.only(index), told.priors)
        return cls(questions.studies.take(batch.rows[0]), batch.single(), [*batch.families[0]])

    def of_effect(self, kind: Kind) -> Bools:
        """Flag the studies of this kind that are about the question itself."""
        return (self.design.kind == kind) & (self.design.question == 0)


class HeldOut(NamedTuple):
    """How many controls show no effect when each is calibrated by the rest, of how many tried.

    If `pooled`, each control is pooled over its families, just as the effect is.
    """

    covered: int
    tried: int
    pooled: bool = False


@dataclass(frozen=True)
class Evidence(StudySet):
    """The diagnostics of one question.

    Attributes
    ----------
    method, fit
        The method diagnosed, which is the default among all, and its fit.
    by_study
        Each study's weight, bias, influence and calibrated p-value, for the default method.
    tipping_missed_bias
        The least bias, missed by the controls, that undoes the conclusion. It is infinite if none
        does, and NaN if the interval holds the threshold already or the studies are too many.
    tipping_mismatch_sd
        The least mismatch that moves a limit of the interval across no effect; inf if none.
    worth_se, worth_experiments
        The SE of one experiment that would add as much as all the other studies did, and that
        worth in experiments like those in hand, which is NaN if there are none.
    """

    method: str
    fit: Calibrated
    by_study: diagnostics.StudyFigures | None
    held_out: HeldOut
    tipping_missed_bias: float
    tipping_mismatch_sd: float
    worth_se: float
    worth_experiments: float


class Pictures(NamedTuple):
    """The bands of the weightiest families, and each method's density at `effects`."""

    bands: list[Band]
    effects: Floats
    densities: dict[str, Floats]


def diagnose(subject: StudySet, answer: Answer, told: Assumptions) -> Evidence:
    """Work out every diagnostic of an answer."""
    design, y = subject.design, subject.studies.estimate
    fit = told.run(answer.method, design, y)
    by_study, posterior = None, None
    if answer.method == "calibrated":
        by_study = diagnostics.study_figures(design, y, fit, told.level, told.guards)
        posterior = one_posterior(design, y, told.guards)
    worth_se = diagnostics.calibrated_worth(fit, told.level)
    worth_experiments = math.nan
    if answer.experiments:
        worth_experiments = answer.experiments * (answer.experiments_se / worth_se) ** 2
    return Evidence(
        studies=subject.studies,
        design=design,
        families=subject.families,
        method=answer.method,
        fit=fit,
        by_study=by_study,
        held_out=hold_out(subject, answer, told.level),
        tipping_missed_bias=undoing_bias(subject, answer, told),
        tipping_mismatch_sd=diagnostics.tipping_mismatch(fit, told.level, posterior),
        worth_se=worth_se,
        worth_experiments=worth_experiments,
    )


def hold_out(subject: StudySet, answer: Answer, level: float) -> HeldOut:
    """Answer each control as the effect is answered, with the default method."""
    if answer.method != "calibrated":
        return HeldOut(0, 0)
    design, y = subject.design, subject.studies.estimate
    is_control = design.kind == Kind.CALIBRATION
    if (is_control & (design.question > 0)).any():
        p_values = diagnostics.held_out_questions(design, y)[1]
        if tried := int(np.isfinite(p_values).sum()):
            return HeldOut(int((p_values >= 1.0 - level).sum()), tried, pooled=True)
    # One row for each family, so that all of them take one fit.
    family = design.family[is_control]
    if len(family) < 3:
        return HeldOut(0, 0)
    place = np.arange(len(family)) - np.searchsorted(family, family)
    estimates, se = np.zeros((2, len(design.families), place.max() + 1))
    se += np.inf
    estimates[family, place], se[family, place] = y[is_control], design.se[is_control]
    p_values = held_out_p_values(estimates, se)
    return HeldOut(int((p_values >= 1.0 - level).sum()), int(np.isfinite(p_values).sum()))


def margin(answer: Answer) -> float:
    """Return the distance from the threshold to the interval; NaN if it lies inside."""
    if not answer.side:
        return math.nan
    return max(answer.lower - answer.threshold, answer.threshold - answer.upper)


def undoing_bias(subject: StudySet, answer: Answer, told: Assumptions) -> float:
    """Return the least missed bias that brings the threshold into the interval.

    The bias is taken out of every observational study of the effect, and the analysis is run as
    it was: it is not told of the bias, and its guards act.
    """
    if not (answer.side and answer.experiments):
        return margin(answer)
    used = answer.used_families.values()
    if not used:
        return math.inf
    if len(subject.studies) > MAX_STUDIES_SEARCHED:
        return math.nan
    shift = answer.side * subject.of_effect(Kind.OBSERVATIONAL)

    def undone(biases: Floats) -> Bools:
        y = subject.studies.estimate - biases[:, None] * shift
        fit = told.run(answer.method, subject.design, y)
        nearer = fit.lower if answer.side > 0 else fit.upper
        return answer.side * (nearer - answer.threshold) <= 0

    # The guards act within `reach`, so the grid is fine there. Without them a small weight may
    # need a far larger bias.
    gaps = [abs(f.estimate - answer.experiments_estimate) + 4 * f.se for f in used]
    reach = max(gaps) + 4 * answer.experiments_se + margin(answer)
    grid = np.append(np.linspace(0.0, 1.0, 20), 4.0 ** np.arange(1, 11))
    return first_crossing(undone, reach * grid, rounds=3)


def fit_pictures(subject: StudySet, answers: Sequence[Answer], told: Assumptions) -> Pictures:
    """Work out what the plots show of one question, given each method's answer."""
    design, y = subject.design, subject.studies.estimate
    bands: list[Band] = []
    families = answers[0].families
    for name in sorted(families, key=lambda name: -np.nan_to_num(families[name].weight)):
        index = subject.families.index(name)
        controls = (design.family == index) & (design.kind == Kind.CALIBRATION)
        studies = (design.family == index) & subject.of_effect(Kind.OBSERVATIONAL)
        if controls.sum() > 1 and len(bands) < FAMILIES_DRAWN:
            points = (y[controls], design.se[controls]), (y[studies], design.se[studies])
            bands.append(fit_band(name if len(families) > 1 else "", *points, told.level))

    shown = {answer.method: (answer.estimate, answer.se) for answer in answers if not answer.error}
    for method in ("calibrated", "experiments", "plug-in"):
        if method not in shown:
            with suppress(StudyfolioError):
                fit = told.run(method, design, y)
                shown[method] = float(fit.estimate), float(fit.se)
    # A method that falls back on the experiments would only hide their curve.
    distinct: dict[tuple[float, float], str] = {}
    for method, figures in shown.items():
        distinct.setdefault(figures, method)
    # Each curve gets points of its own, so that a narrow one beside a wide one stays smooth.
    effects = np.unique([mean + se * np.linspace(-4.0, 4.0, 161) for mean, se in distinct])
    densities = {
        method: _density(subject, method, figures, effects, told)
        for figures, method in distinct.items()
    }
    return Pictures(bands, effects, densities)


def _density(
    subject: StudySet, method: str, normal: tuple[float, float], effects: Floats, told: Assumptions
) -> Floats:
    """Return a method's posterior density, or the nonparametric one's scaled profile likelihood."""
    design, y = subject.design, subject.studies.estimate
    guards = {"guard_conflict": told.guards.conflict, "guard_spread": told.guards.spread}
    if method == "calibrated":
        return posterior_density(design, y, effects, **guards)
    if method == "nonparametric":
        from estimators.methods.nonparametric.effect import profile_effect

        profile = profile_effect(design, y, level=0.95, **guards)
        height = np.exp(profile.log_likelihood)
        height /= np.trapezoid(height, profile.effects)
        return np.interp(effects, profile.effects, height, left=0.0, right=0.0)
    mean, se = normal
    z = np.clip((effects - mean) / se, -30.0, 30.0)
    return np.exp(-(z**2) / 2) / (se * math.sqrt(2 * math.pi))
