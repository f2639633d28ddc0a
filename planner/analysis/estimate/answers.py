"""Each method's answer to each question, assembled from the arrays of its batch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated import Calibrated, CorrelationSource, Status
from estimators.constants import CONFLICT_LEVEL
from estimators.design import Kind
from estimators.errors import InputError, StudyfolioError
from estimators.methods import METHODS
from planner.analysis.estimate.assumptions import Assumptions
from planner.analysis.estimate.verdict import Verdict
from scenarios.evidence.batches import Batch, batches
from scenarios.evidence.questions import Questions

# The nonparametric method takes the questions one at a time.
MAX_NONPARAMETRIC_QUESTIONS = 2_000

_CAVEATS = {
    Status.USED: "",
    Status.PAIRS_ONLY: "it has too few studies to learn the spread of bias, so only pairs count",
    Status.NO_STUDY: "it has no observational study with a result, so its controls are left out",
    Status.NO_CONTROL: "it has no control with a result, so its studies are left out",
    Status.TOO_FEW: "it has too few studies for this method, so they are left out",
    Status.ONE_QUESTION: (
        "its controls all ask one question, so they cannot show how the bias differs between "
        "questions, and the interval is wide. Controls on other outcomes would narrow it"
    ),
}
_SOURCES = {source: source.name.lower() for source in CorrelationSource}
# The figures that an answer takes from the fit as they are.
_FITTED = (
    *("estimate", "se", "lower", "upper", "p_value", "p_above", "conflict_p"),
    *("experiment_sd", "experiments_estimate", "experiments_se"),
    *("experiments_lower", "experiments_upper", "bias_correlation", "widening", "taken_in"),
)


class FamilyEstimate(NamedTuple):
    """A family within an answer. What its studies cannot reveal is NaN.

    `estimate`, `se`, the limits and `p_value` are from this family alone. `weight` is its share
    of the answer, and `caveat` says why it was not used in full.
    """

    bias_mean: float
    bias_sd: float
    mismatch_sd: float
    estimate: float
    se: float
    conflict_p: float
    studies: int
    controls: int
    caveat: str
    benchmarks: int
    lower: float
    upper: float
    p_value: float
    weight: float

    @property
    def is_used(self) -> bool:
        return math.isfinite(self.se)


@dataclass(frozen=True)
class Answer:
    """The effect, on the analysis scale. If there is none, it is NaN and `error` says why.

    Attributes
    ----------
    scale
        "difference", or "ratio" if the figures are logs of ratios.
    p_above
        The probability that the effect exceeds `threshold`.
    conflict_p
        The least p-value among the tests of whether families and experiments agree.
    experiments, experiments_estimate, experiments_se, experiments_lower, experiments_upper
        How many experiments there are, and their answer alone.
    bias_correlation, correlation_source
        As used, and whether it was "given", "assumed", "learnt", or stated and then "rejected".
    widening
        The factor by which the interval was widened until it covered the repeated controls.
    taken_in
        How far the interval takes in that of the experiments, from 0 to 1.
    decision
        What to do, if a scenario has this question.
    """

    group: dict[str, str]
    method: str
    scale: str
    estimate: float = math.nan
    se: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    p_value: float = math.nan
    conflict_p: float = math.nan
    experiment_sd: float = math.nan
    experiments_estimate: float = math.nan
    experiments_se: float = math.nan
    experiments: int = 0
    experiments_lower: float = math.nan
    experiments_upper: float = math.nan
    threshold: float = 0.0
    p_above: float = math.nan
    bias_correlation: float = math.nan
    correlation_source: str | None = None
    widening: float = math.nan
    taken_in: float = math.nan
    families: dict[str, FamilyEstimate] = field(default_factory=dict)
    decision: Verdict | None = None
    error: str | None = None

    @property
    def in_conflict(self) -> bool:
        return self.conflict_p < CONFLICT_LEVEL

    @property
    def holds_null(self) -> bool:
        """Whether the interval includes no effect."""
        return self.lower <= 0 <= self.upper

    @property
    def side(self) -> int:
        """1 if the interval lies wholly above the threshold, -1 if wholly below, and else 0."""
        return (self.lower > self.threshold) - (self.upper < self.threshold)

    @property
    def experiments_side(self) -> int:
        """The same for the interval of the experiments alone."""
        return (self.experiments_lower > self.threshold) - (self.experiments_upper < self.threshold)

    @property
    def used_families(self) -> dict[str, FamilyEstimate]:
        return {name: family for name, family in self.families.items() if family.is_used}


def answer_all(questions: Questions, told: Assumptions, thresholds: Floats) -> list[Answer]:
    """Return an answer for each question and method, in that order."""
    size = len(questions.groups)
    found: dict[tuple[int, str], Answer] = {}
    errors: dict[tuple[int, str], str] = {}
    for batch in batches(questions, told.priors):
        for method in told.methods:
            try:
                _limit_nonparametric(method, size)
                threshold = thresholds[batch.questions]
                fit = told.run(method, batch.design, batch.y, batch.se, batch.dof, threshold)
            except StudyfolioError as error:
                if isinstance(error, InputError) and method == told.methods[0]:
                    raise
                errors |= {(question, method): str(error) for question in batch.questions.tolist()}
                continue
            for question, answer in _answers(batch, fit, method, questions, threshold):
                found[question, method] = answer

    cell = questions.question * len(Kind) + questions.studies.kind[questions.row]
    held = np.bincount(cell, minlength=size * len(Kind)).reshape(size, len(Kind))

    def failure(question: int, method: str) -> Answer:
        why = errors.get((question, method), f"Method {method} needs {METHODS[method].needs}.")
        experiments, studies, controls = held[question]
        census = f"{experiments:,} experimental, {studies:,} observational, {controls:,} control"
        error = f"{why} Rows with a result: {census}."
        return Answer(questions.groups[question], method, questions.scale(question), error=error)

    return [
        found.get((question, method)) or failure(question, method)
        for question in range(size)
        for method in told.methods
    ]


def _limit_nonparametric(method: str, questions: int) -> None:
    if method == "nonparametric" and questions > MAX_NONPARAMETRIC_QUESTIONS:
        raise InputError(
            f"Method nonparametric takes at most {MAX_NONPARAMETRIC_QUESTIONS:,} questions, and "
            f"there are {questions:,}. Split the table."
        )


def _answers(
    batch: Batch, fit: Calibrated, method: str, questions: Questions, thresholds: Floats
) -> Iterator[tuple[int, Answer]]:
    """Yield each question of the batch that the method could answer, with its answer."""
    figures = np.column_stack([getattr(fit, name) for name in _FITTED]).tolist()
    families = _families(batch, fit) if method != "experiments" else []
    experiments = batch.count(Kind.EXPERIMENT)[:, 0].tolist()
    sources, names = fit.correlation_source.tolist(), batch.families.tolist()
    for at in np.flatnonzero(np.isfinite(fit.se)).tolist():
        question = int(batch.questions[at])
        answer = Answer(
            group=questions.groups[question],
            method=method,
            scale=questions.scale(question),
            experiments=experiments[at],
            threshold=float(thresholds[at]),
            correlation_source=_SOURCES[sources[at]],
            families={name: own[at] for name, own in zip(names[at], families, strict=False)},
            **dict(zip(_FITTED, figures[at], strict=True)),
        )
        yield question, answer


def _families(batch: Batch, fit: Calibrated) -> list[list[FamilyEstimate]]:
    """Return each family's figures in each question."""
    counts = {
        "studies": batch.count(Kind.OBSERVATIONAL),
        "controls": batch.count(Kind.CALIBRATION),
        "benchmarks": batch.count(Kind.OBSERVATIONAL, benchmarks=True),
    }
    families = []
    for index, family in enumerate(fit.families):
        columns = {name: values.tolist() for name, values in family._asdict().items()}
        columns |= {name: values[:, index].tolist() for name, values in counts.items()}
        columns["caveat"] = [_CAVEATS[status] for status in columns["status"]]
        ordered = (columns[name] for name in FamilyEstimate._fields)
        families.append(list(map(FamilyEstimate, *ordered)))
    return families
