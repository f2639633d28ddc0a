"""The kinds of value that a scenario may hold, with their limits."""

import math
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, StringConstraints, Tag

from estimators import study_designs
from estimators.arrays import LARGEST, SMALLEST
from scenarios import kinds

KINDS: tuple[str, ...] = get_args(kinds.KindName)
MAX_COUNT = 10**9
MAX_CANDIDATES = 1_000_000
MAX_FAMILIES = 200
MAX_QUESTIONS = 500
MAX_CLUSTER_SIZES = 10_000
MAX_LIMITS = 1_000
MAX_CHAIN = 1_000
# The two forms of a key that takes one value or several. They appear in pydantic's paths.
ONE, SEVERAL = "<one>", "<several>"
_COLLECTIONS = (list, tuple, dict)


def _whole(value: float) -> float:
    if value == math.inf:
        return value
    if not value.is_integer() or value > MAX_COUNT:
        raise ValueError(f"must be a whole number from 0 to {MAX_COUNT:,}")
    return int(value)


def _not_vanishing(value: float) -> float:
    if 0 < value < SMALLEST:
        raise ValueError(f"must be 0 or at least {SMALLEST:g}")
    return value


def _kind(value: Any) -> Any:
    if value in KINDS or not isinstance(value, str):
        return value
    if kind := kinds.parse_kind(value):
        return kind
    raise ValueError(f"is not a kind of study. {kinds.kind_hint(value)}")


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _share(value: float) -> float:
    if 1 < value <= 100:
        raise ValueError(f"must be a share, not a percentage. Write {value / 100:g}.")
    if not 0 <= value <= 1:
        raise ValueError("must be a share from 0 to 1")
    return value


def _above_zero(value: float) -> float:
    if value < SMALLEST:
        raise ValueError("must be above 0")
    return value


def _below_one(value: float) -> float:
    if value >= 1:
        raise ValueError("must be below 1. It is a share: 0.01 is 1%.")
    return value


def _two_values(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("must be a range of two numbers, as [low, high]")
    return value


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("is out of order. Write [low, high], with low below high.")
    return ends


def _form(value: Any) -> str:
    return SEVERAL if isinstance(value, _COLLECTIONS) else ONE


# Strict, or `true` would pass for 1.
Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-LARGEST, le=LARGEST)]
Amount = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0, le=LARGEST)]
Noise = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=SMALLEST, le=LARGEST)]
Spread = Annotated[Amount, AfterValidator(_not_vanishing)]
Count = Annotated[Amount, AfterValidator(_whole)]
Cap = Annotated[float, Field(strict=True, ge=0), AfterValidator(_whole)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
KindName = Annotated[kinds.KindName, BeforeValidator(_kind)]
Scale = Annotated[Literal["difference", "ratio"], BeforeValidator(_lower_case)]
Measure = Annotated[study_designs.Measure, BeforeValidator(_lower_case)]

Share = Annotated[Number, AfterValidator(_share)]
ShareAboveZero = Annotated[Share, AfterValidator(_above_zero)]
ShareBelowOne = Annotated[Share, AfterValidator(_below_one)]
InnerShare = Annotated[ShareAboveZero, AfterValidator(_below_one)]
Size = Annotated[Count, AfterValidator(_above_zero)]

_Value = TypeVar("_Value")
_Values = TypeVar("_Values")
_Range = Annotated[tuple[_Value, _Value], BeforeValidator(_two_values), AfterValidator(_rising)]
_OneOr = Annotated[
    Annotated[_Value, Tag(ONE)] | Annotated[_Values, Tag(SEVERAL)], Discriminator(_form)
]
NumberRange = _Range[Number]
SpreadOrRange = _OneOr[Spread, _Range[Noise]]
SizeOrRange = _OneOr[Size, _Range[Size]]
NoiseOrByName = _OneOr[Noise, dict[Name, Noise]]
