"""A scenario and its parts: validated once, then frozen."""

import math
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from estimators.design import BiasModel
from estimators.errors import InputError
from scenarios.evidence.copies import DEFAULT_FAMILY, Progress
from scenarios.validation import fields
from scenarios.validation.checks import cross_faults
from scenarios.validation.faults import Origin, describe
from scenarios.validation.fields import (
    Amount,
    Cap,
    Count,
    KindName,
    Name,
    Names,
    Noise,
    Number,
    Scale,
    Spread,
)


class Part(BaseModel):
    """What every part shares: no unknown keys, no changes, and errors in plain words."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(*describe(error, type(self), values, Origin())) from None

    # Tells pydantic that nested parts need not go through this constructor, so that the faults
    # of all of them are collected with their paths.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    def replace(self, **changes: Any) -> Self:
        """A copy with these values changed, validated again."""
        kept = {key: getattr(self, key) for key in self.model_fields_set}
        return type(self)(**kept | changes)


class Family(Part):
    """One design on one kind of data, whose studies draw their biases from one distribution."""

    bias_sd: Spread | None = Field(None, description="Spread of the biases; else from `results`.")
    bias_sd_known: StrictBool = Field(False, description="The analysis need not learn `bias_sd`.")
    mismatch_sd: Spread = Field(0.0, description="Spread of the bias that controls miss.")
    bias_mean: Number = Field(0.0, description="Centre of the prior on the mean bias.")
    bias_mean_se: Spread | None = Field(None, description="SE of that prior; 0 makes it known.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        faults = []
        if self.bias_sd_known and self.bias_sd is None:
            faults.append("bias_sd_known needs a value of bias_sd. Give it.")
        if self.bias_mean and self.bias_mean_se is None:
            faults.append("bias_mean needs bias_mean_se. Give it, or 0 if the mean is known.")
        if faults:
            raise InputError(*faults)
        return self

    def bias_model(self) -> BiasModel:
        """The family as the estimators take it. A missing `bias_sd` becomes 0."""
        return BiasModel(
            self.bias_sd or 0.0,
            self.bias_sd_known,
            self.mismatch_sd,
            self.bias_mean,
            math.inf if self.bias_mean_se is None else self.bias_mean_se,
        )


class Setup(Part):
    """A cost that is paid once, if anything funded requires it."""

    name: Name
    cost: Amount
    months: Amount = Field(0.0, description="Duration, after all that it requires.")
    requires: Names = Field((), description="Studies and set-ups that it needs, all of them.")


class Study(Part):
    """A candidate. It has an `se`, or else a `unit_sd` and a size that the planner chooses."""

    name: Name
    kind: KindName
    cost: Amount = Field(description="Of one copy; for a sized study, the fixed part.")
    se: Noise | None = Field(None, description="Standard error of one copy.")
    family: Name | None = Field(None, description="May be left out when there is only one.")
    min_count: Count = Field(0, description="Copies that must be funded.")
    max_count: Cap | None = Field(None, description="Most copies: 1 by default, or inf.")
    requires: Names = Field((), description="Studies and set-ups that it needs, all of them.")
    excludes: Names = Field((), description="Never funded together with any of these.")
    pairs_with: Name | None = Field(None, description="The study whose own bias it shares.")
    months: Amount = Field(0.0, description="Duration, after all that it requires.")
    uses: dict[Name, Amount] = Field(default_factory=dict, description="Resources for one copy.")
    unit_cost: Amount | None = Field(None, description="Cost of each unit of a sized study.")
    unit_sd: Noise | None = Field(None, description="se = unit_sd / sqrt(units).")
    min_units: Count | None = Field(None, description="Smallest size, if funded: 1 by default.")
    max_units: Cap | None = Field(None, description="Largest size: unlimited by default.")

    @property
    def most_copies(self) -> float:
        return max(1, self.min_count) if self.max_count is None else self.max_count

    @property
    def unit_range(self) -> tuple[float, float]:
        return self.min_units or 1, math.inf if self.max_units is None else self.max_units

    @property
    def needs(self) -> tuple[str, ...]:
        """What must come first: all that it requires, and the study that it pairs with."""
        return (*self.requires, self.pairs_with) if self.pairs_with else self.requires


class Result(Part):
    """A completed study. It counts toward every plan, at no cost."""

    name: Name
    kind: KindName
    estimate: Number
    se: Noise
    family: Name | None = None
    pairs_with: Name | None = None


class Limit(Part):
    """The range allowed for a resource, or for the number of studies of a kind."""

    min: Amount = 0.0
    max: Annotated[float, Field(strict=True, ge=0)] = math.inf


def _limit(value: Any) -> Any:
    return value if isinstance(value, dict | Limit) else {"max": value}


class Variant(Part):
    """A what-if for `compare`."""

    name: Name
    cost_factor: dict[Name, Amount] = Field(
        default_factory=dict, description="Factors on costs, by kind, family or name."
    )
    set: dict[Name, Any] = Field(default_factory=dict, description="New values, by dotted key.")
    weight: Amount | None = Field(None, description="How likely it is, beside the others.")


class Scenario(Part):
    """Candidates, costs, rules and assumptions: all that a plan depends on."""

    name: Name = "Scenario"
    budget: Amount | None = None
    currency: str = Field("", max_length=40, description="A label for amounts of money.")
    scale: Scale = Field("difference", description="For `ratio`, SEs are on the log scale.")
    experiment_sd: Spread = Field(0.0, description="Spread of the effect among experiments.")
    deadline_months: Amount | None = Field(None, description="Everything must end by then.")
    weight: Amount | None = Field(None, description="How likely it is, for `compare`.")
    families: dict[Name, Family] = Field(default_factory=dict, max_length=fields.MAX_FAMILIES)
    setups: tuple[Setup, ...] = Field((), max_length=fields.MAX_CANDIDATES)
    studies: tuple[Study, ...] = Field((), max_length=fields.MAX_CANDIDATES)
    results: tuple[Result, ...] = ()
    limits: dict[Name, Annotated[Limit, BeforeValidator(_limit)]] = Field(
        default_factory=dict, max_length=fields.MAX_LIMITS
    )
    variants: tuple[Variant, ...] = ()
    files: tuple[str, ...] = Field((), description="What it was read from, never overwritten.")
    notes: tuple[str, ...] = Field((), description="Rows of those files that were left out.")

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        origin = info.context if isinstance(info.context, Origin) else Origin(self.source)
        if faults := cross_faults(self, origin):
            raise InputError(*faults)
        return self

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
        return Progress.of(self)
