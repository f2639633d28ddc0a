"""The parts of a scenario. Each is validated when it is made, and then frozen."""

import math
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError, model_validator

from estimators.design import BiasModel
from estimators.errors import InputError
from scenarios.validation import fields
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
    Share,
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

    bias_sd: fields.SpreadOrRange | None = Field(
        None, description="Spread of the biases, or its 95% range; else from `results`."
    )
    bias_sd_known: StrictBool = Field(False, description="The analysis need not learn `bias_sd`.")
    mismatch_sd: Spread = Field(0.0, description="Spread of the bias that controls miss.")
    bias_mean: Number = Field(0.0, description="Centre of the prior on the mean bias.")
    bias_mean_se: Spread | None = Field(None, description="SE of that prior; 0 makes it known.")
    bias_correlation: Share | None = Field(
        None, description="Correlation of two biases on one question, within this family."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        faults = []
        if self.bias_sd_known and (self.bias_sd is None or self.bias_sd_range):
            faults.append("bias_sd_known needs a value of bias_sd. Give one number.")
        if self.bias_mean and self.bias_mean_se is None:
            faults.append("bias_mean needs bias_mean_se. Give it, or 0 if the mean is known.")
        if faults:
            raise InputError(*faults)
        return self

    @property
    def bias_sd_range(self) -> tuple[float, float] | None:
        """The 95% range of a log-normal spread, if `bias_sd` is a range."""
        return self.bias_sd if isinstance(self.bias_sd, tuple) else None

    @property
    def planned_bias_sd(self) -> float | None:
        """The spread that a single-stage plan takes: for a range, its geometric middle."""
        if isinstance(self.bias_sd, tuple):
            return math.sqrt(math.prod(self.bias_sd))
        return self.bias_sd

    def bias_model(self) -> BiasModel:
        """Return the family as the estimators take it. A missing `bias_sd` becomes 0."""
        return BiasModel(
            bias_sd=self.planned_bias_sd or 0.0,
            bias_sd_known=self.bias_sd_known,
            mismatch_sd=self.mismatch_sd,
            bias_correlation=self.bias_correlation,
            bias_mean=self.bias_mean,
            bias_mean_se=math.inf if self.bias_mean_se is None else self.bias_mean_se,
        )


class Question(Part):
    """One effect of interest, and the decision that hangs on it. Ratios are written as ratios."""

    unit: str = Field("", max_length=100, description="What the effect is measured in.")
    threshold: Number | None = Field(None, description="Where the decision flips: no effect.")
    belief: fields.NumberRange | None = Field(None, description="Today's 95% range of the effect.")
    stake: Amount | None = Field(None, description="Money per unit of effect, or of its log.")
    weight: Amount = Field(1.0, description="Without stakes, how much its variance counts.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.stake is not None and self.belief is None:
            raise InputError("a stake needs a belief. Give today's 95% range, as [low, high].")
        return self


class Setup(Part):
    """A cost that is paid once, if anything funded requires it."""

    name: Name
    cost: Amount
    months: Amount = Field(0.0, description="Duration, after all that it requires.")
    requires: Names = Field((), description="Studies and set-ups that it needs, all of them.")


class Study(Part):
    """A candidate. Its precision comes from `se`, from `unit_sd`, or from a design (`measure`)."""

    name: Name
    kind: KindName
    cost: Amount = Field(description="Of one copy; for a sized study, the fixed part.")
    se: fields.NoiseOrByName | None = Field(
        None, description="Standard error of one copy; or one for each question that it answers."
    )
    question: Name | None = Field(None, description="What it asks. A control may serve all.")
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
    units: Count | None = Field(None, description="A fixed size, in individuals.")
    measure: fields.Measure | None = Field(None, description="What a design measures in a unit.")
    sd: Noise | None = Field(None, description="SD of one unit's outcome, for a mean.")
    baseline: Noise | None = Field(None, description="The untreated risk, rate or mean.")
    follow_up: Noise | None = Field(None, description="Time that each unit is followed for.")
    treated_share: fields.InnerShare | None = Field(None, description="0.5 by default.")
    r2: fields.ShareBelowOne | None = Field(None, description="Variance that covariates explain.")
    attrition: fields.ShareBelowOne | None = Field(None, description="Share of units lost.")
    take_up: fields.ShareAboveZero | None = Field(None, description="Share that takes treatment.")
    icc: Share | None = Field(None, description="Correlation of two outcomes in one cluster.")
    cluster_size: fields.SizeOrRange | None = Field(
        None, description="Units in a cluster, or a range for the planner to choose from."
    )
    cluster_cost: Amount | None = Field(None, description="Cost of each cluster.")
    unit_name: Name | None = Field(None, description="The report's word for units: patients.")
    cluster_name: Name | None = Field(None, description="The report's word for clusters: villages.")

    @property
    def is_sized(self) -> bool:
        """Whether the planner chooses its size, or its cluster size."""
        return self.se is None and (self.units is None or isinstance(self.cluster_size, tuple))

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
    question: Name | None = None
    dof: Noise | None = Field(None, description="Degrees of freedom of `se`, if it has few.")


class Limit(Part):
    """The range allowed for a resource, or for the number of studies of a kind."""

    min: Amount = 0.0
    max: Annotated[float, Field(strict=True, ge=0)] = math.inf

    @model_validator(mode="before")
    @classmethod
    def _number_is_maximum(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Limit) else {"max": value}


class Variant(Part):
    """A what-if for `compare`."""

    name: Name
    cost_factor: dict[Name, Amount] = Field(
        default_factory=dict, description="Factors on costs, by kind, family or name."
    )
    set: dict[Name, Any] = Field(default_factory=dict, description="New values, by dotted key.")
    weight: Amount | None = Field(None, description="How likely it is, beside the others.")
