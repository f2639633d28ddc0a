"""The record of what a scenario's completed results amount to."""

from dataclasses import dataclass
from typing import Literal

from estimators.arrays import Floats
from estimators.design import Design
from scenarios.evidence.beliefs import Belief, Finding
from scenarios.parts import Result

CorrelationOrigin = Literal["stated", "learnt", "assumed"]


@dataclass(frozen=True)
class ResultsSoFar:
    """The completed studies, with every spread that `estimate` learnt or raised from them.

    Attributes
    ----------
    results
        One for each row of the designs. The controls of one study are pooled, as are the rows of
        one study. `pairs_with` names a result, or a candidate that is still to come.
    families, questions
        The names of the designs' families and labels. The questions are the scenario's, or "" if
        it has none; then the results' other effects; then the controls that repeat.
    design
        The rows with the spreads and the correlation to plan with.
    analysis
        The same rows with what the estimator is told, which are floors.
    credit
        The count of each row in the kernel. It is below 1 for experiments that disagree, since
        their estimated spread makes the estimate less precise than a known one would.
    answers
        What `estimate` says of each of the scenario's questions that has an answer.
    beliefs
        For each question of the scenario, its belief updated by that answer.
    unknown_spreads
        The families whose `bias_sd` is neither given nor learnt, and is 0 in `design`.
    changes
        Sentences that say what the results changed, and which of them do not count.
    """

    results: tuple[Result, ...]
    families: tuple[str, ...]
    questions: tuple[str, ...]
    design: Design
    analysis: Design
    estimates: Floats
    credit: Floats
    correlation_source: CorrelationOrigin
    answers: dict[str, Finding]
    beliefs: dict[str, Belief]
    unknown_spreads: tuple[str, ...]
    changes: tuple[str, ...]

    def belief(self, question: str) -> Belief:
        return self.beliefs[question]
