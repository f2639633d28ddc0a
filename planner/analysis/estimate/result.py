"""The answers of `estimate`, and their explanation, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.assumptions import Assumptions
from planner.analysis.estimate.diagnostics import Evidence, HeldOut, Pictures, StudySet
from planner.analysis.estimate.verdict import Verdict
from planner.analysis.groups.result import Grouped


@dataclass(frozen=True, repr=False)
class EstimatesData(Grouped[Answer]):
    """An `Answer` for each question and method, in that order.

    Attributes
    ----------
    focus
        The index of the question at hand, if there is one and any others are its benchmarks.
    on_belief
        The decision on each of a scenario's questions that has a belief and no answer yet.
    pool
        The column whose values were pooled, if that was asked for.
    """

    assumptions: Assumptions
    focus: int | None
    on_belief: dict[str, Verdict]
    pool: str | None

    @property
    def leading(self) -> Sequence[Answer]:
        """Each question's answer by the first method."""
        return self.results[:: len(self.assumptions.methods)]

    @property
    def of_interest(self) -> Sequence[int]:
        """The indices of a scenario's own questions if any has an answer, and else of them all."""
        own = [index for index, answer in enumerate(self.leading) if answer.decision]
        if not own:
            return range(len(self.leading))
        # Only benchmarks are set aside: any other question may be a slip that should be seen.
        others = (
            index
            for index, answer in enumerate(self.leading)
            if not (answer.experiments and answer.families)
        )
        return sorted({*own, *others})

    def answers_to(self, question: int) -> Sequence[Answer]:
        """Return each method's answer to one question."""
        methods = len(self.assumptions.methods)
        return self.results[question * methods : (question + 1) * methods]


class NextRound(NamedTuple):
    """Whether more evidence would pay, by the best plan among the scenario's candidates.

    Attributes
    ----------
    pays
        None if no plan could be made, for the reason in `note`.
    most_value
        The expected loss of deciding now, which no evidence can be worth more than.
    selected
        The names of the candidates in that plan.
    """

    pays: bool | None
    most_value: float
    cost: float = 0.0
    value: float = 0.0
    selected: Sequence[str] = ()
    note: str = ""


@dataclass(frozen=True)
class Explanation:
    """What a report says beyond the answers. What was not asked for is None.

    Attributes
    ----------
    missed_bias
        By question, the least missed bias that undoes its conclusion, where it was worked out.
    subject, evidence, pictures
        Of the question at hand.
    """

    missed_bias: dict[int, float] = field(default_factory=dict)
    held_out: HeldOut | None = None
    next_round: NextRound | None = None
    subject: StudySet | None = None
    evidence: Evidence | None = None
    pictures: Pictures | None = None
