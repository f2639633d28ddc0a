"""One method's answer to one question, from the arrays of a batch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from estimators.calibrated import Calibrated, Status
from estimators.calibrated.guards import CONFLICT_LEVEL
from estimators.design import Kind
from planner.analysis.groups.batches import Batch

_STATUS = {
    Status.USED: "",
    Status.PAIRS_ONLY: "it has too few studies to learn the spread of bias, so only pairs count",
    Status.NO_STUDY: "it has no observational study with a result, so its controls are left out",
    Status.NO_CONTROL: "it has no control with a result, so its studies are left out",
    Status.TOO_FEW: "it has too few studies for this method, so they are left out",
}


class FamilyAnswer(NamedTuple):
    """A family within an answer. What its studies cannot reveal is NaN.

    `estimate` and `se` are from this family alone. `caveat` says why it was not used in full.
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


@dataclass(frozen=True)
class Answer:
    """The effect, on the analysis scale. If there is none, it is NaN and `error` says why.

    Attributes
    ----------
    conflict_p
        The least p-value among the tests of whether families and experiments agree.
    experiments, experiments_estimate, experiments_se, experiment_sd
        How many experiments there are, their answer alone, and the spread allowed among them.
    """

    group: dict[str, str]
    method: str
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
    families: dict[str, FamilyAnswer] = field(default_factory=dict)
    error: str | None = None

    @property
    def in_conflict(self) -> bool:
        return self.conflict_p < CONFLICT_LEVEL

    @property
    def holds_null(self) -> bool:
        """Whether the interval includes no effect."""
        return self.lower <= 0 <= self.upper


def answers(
    batch: Batch, fit: Calibrated, method: str, groups: list[dict[str, str]]
) -> Iterator[tuple[int, Answer]]:
    """Each question of the batch that the method could answer, with its answer."""
    overall = (
        *(fit.estimate, fit.se, fit.lower, fit.upper, fit.p_value, fit.conflict_p),
        *(fit.experiment_sd, fit.experiments_estimate, fit.experiments_se),
        batch.count(Kind.EXPERIMENT),
    )
    families = [
        map(
            FamilyAnswer,
            *(figure.tolist() for figure in family[1:]),
            batch.count(Kind.OBSERVATIONAL, index).tolist(),
            batch.count(Kind.CALIBRATION, index).tolist(),
            map(_STATUS.__getitem__, family.status.tolist()),
        )
        for index, family in enumerate(fit.families if method != "experiments" else ())
    ]
    rows = zip(*(figure.tolist() for figure in overall), strict=True)
    for question, figures, names, *own in zip(
        batch.questions.tolist(), rows, batch.families.tolist(), *families, strict=True
    ):
        if math.isfinite(figures[1]):
            by_name = dict(zip(names, own, strict=False))
            yield question, Answer(groups[question], method, *figures, families=by_name)  # type: ignore[misc]
