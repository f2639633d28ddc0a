"""A scenario's values, and what follows from them, before they are checked against each other."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import Field

from estimators.distributions import NOMINAL_SES
from estimators.study_designs import StudyDesign
from scenarios.evidence.copies import DEFAULT_FAMILY, Declared
from scenarios.evidence.progress import Progress
from scenarios.parts import Family, Limit, Part, Question, Result, Setup, Study, Variant
from scenarios.sizing import FORMULA_KEYS, Sizing, sizings
from scenarios.validation import fields
from scenarios.validation.fields import Amount, Name, Scale, Share, Spread


class Decision(NamedTuple):
    """A question on the analysis scale. Its belief is N(mean, sd²); `sd` is inf without one."""

    name: str
    unit: str
    threshold: float
    mean: float
    sd: float
    stake: float | None
    weight: float


class Copy(NamedTuple):
    """One copy of a study whose size is given. `dof` is the degrees of freedom of its SE."""

    cost: float
    se: float
    dof: float


class Draft(Part):
    """A scenario whose values are valid one by one. `Scenario` also checks them together."""

    name: Name = "Scenario"
    budget: Amount | None = None
    currency: str = Field("", max_length=40, description="A label for amounts of money.")
    scale: Scale = Field("difference", description="For `ratio`, SEs are on the log scale.")
    experiment_sd: Spread = Field(0.0, description="Spread of the effect among experiments.")
    bias_correlation: Share | None = Field(
        None,
        description="Correlation of two biases on one question: 0.9 if unknown.",
    )
    deadline_months: Amount | None = Field(None, description="Everything must end by then.")
    weight: Amount | None = Field(None, description="How likely it is, for `compare`.")
    families: dict[Name, Family] = Field(default_factory=dict, max_length=fields.MAX_FAMILIES)
    questions: dict[Name, Question] = Field(default_factory=dict, max_length=fields.MAX_QUESTIONS)
    setups: tuple[Setup, ...] = Field((), max_length=fields.MAX_CANDIDATES)
    studies: tuple[Study, ...] = Field((), max_length=fields.MAX_CANDIDATES)
    results: tuple[Result, ...] = ()
    limits: dict[Name, Limit] = Field(default_factory=dict, max_length=fields.MAX_LIMITS)
    variants: tuple[Variant, ...] = ()
    columns: dict[Name, Any] = Field(
        default_factory=dict, description="For a field, the header of its column in the tables."
    )
    files: tuple[str, ...] = Field((), description="What it was read from, never overwritten.")
    notes: tuple[str, ...] = Field((), description="Rows of those files that were left out.")

    @property
    def source(self) -> str:
        """The scenario's file, or an empty text if it was built from objects."""
        return self.files[0] if self.files else ""

    @cached_property
    def all_families(self) -> dict[str, Family]:
        """The declared families. If there are none, those that the studies imply."""
        if self.families:
            return self.families
        entries: list[Study | Result] = [*self.studies, *self.results]
        named = {entry.family for entry in entries if entry.kind != "experiment"}
        names = sorted(name for name in named if name) or [DEFAULT_FAMILY] * len(named)
        return dict.fromkeys(names, Family())

    def family_of(self, entry: Study | Result) -> str | None:
        """The family that a study belongs to: None for an experiment, or if it is unclear."""
        if entry.kind == "experiment":
            return None
        if entry.family or len(self.all_families) != 1:
            return entry.family
        return next(iter(self.all_families))

    @cached_property
    def progress(self) -> Progress:
        """What the results mean for the candidates."""
        return Progress.of(self.results, self.declared) if self.results else Progress()

    @cached_property
    def declared(self) -> Declared:
        """The candidates, families and questions that results may name."""
        candidates = {study.name: study for study in self.studies}
        return Declared(candidates, list(self.all_families), list(self.questions))

    @property
    def has_stakes(self) -> bool:
        """Whether its questions have stakes. Either all have, or none."""
        return any(question.stake is not None for question in self.questions.values())

    def decision(self, name: str) -> Decision:
        """Return a question on the analysis scale, which is that of logs for ratios."""
        question = self.questions[name]
        on_scale = math.log if self.scale == "ratio" else float
        mean, sd = 0.0, math.inf
        if question.belief:
            low, high = map(on_scale, question.belief)
            mean = (low + high) / 2
            sd = (high - low) / NOMINAL_SES
        return Decision(
            name=name,
            unit=question.unit,
            threshold=0.0 if question.threshold is None else on_scale(question.threshold),
            mean=mean,
            sd=sd,
            stake=question.stake,
            weight=question.weight,
        )

    def unit_of(self, question: str | None = None) -> tuple[float, str]:
        """Return the factor and the word with which reports show a difference.

        A difference of risks is shown in percentage points, unless its question names a unit.
        """
        if question is None and len(self.questions) == 1:
            [question] = self.questions
        if question in self.questions and self.questions[question].unit:
            return 1.0, self.questions[question].unit
        asking = (s for s in self.studies if s.measure and s.question in (None, question))
        if self.scale == "difference" and {study.measure for study in asking} == {"risk"}:
            return 100.0, "percentage points"
        return 1.0, ""

    def questions_of(self, study: Study) -> tuple[str, ...]:
        """Return the questions that a candidate answers or, for a control, serves.

        A control without a question serves all, unless it is paired: it then follows its study.
        """
        if isinstance(study.se, dict):
            return tuple(study.se)
        if study.question:
            return (study.question,)
        if partner := self._paired_studies.get(study.pairs_with or ""):
            return self.questions_of(partner)
        return tuple(self.questions)

    @cached_property
    def _paired_studies(self) -> dict[str, Study]:
        partners = {study.pairs_with for study in self.studies}
        return {s.name: s for s in self.studies if s.name in partners and not s.pairs_with}

    def design_of(self, study: Study) -> StudyDesign | None:
        """Return a study's design; None if it gives `se` or `unit_sd`."""
        if study.measure is None:
            return None
        given = {key: value for key in FORMULA_KEYS if (value := getattr(study, key)) is not None}
        return StudyDesign(ratio=self.scale == "ratio", **given)

    def sizings(self, study: Study) -> Sequence[Sizing]:
        """Return a `Sizing` for each cluster size on offer; none for a study with a plain `se`."""
        return sizings(study, ratio=self.scale == "ratio")

    def copy_of(self, study: Study, question: str | None = None) -> Copy:
        """Return the cost, SE and degrees of freedom of one copy of a study that is not sized."""
        if isinstance(study.se, dict):
            return Copy(study.cost, study.se[question or next(iter(study.se))], math.inf)
        if study.se is not None:
            return Copy(study.cost, study.se, math.inf)
        [sizing] = self.sizings(study)
        steps = sizing.min_steps
        return Copy(sizing.cost(steps), sizing.se(steps), sizing.dof(steps))
