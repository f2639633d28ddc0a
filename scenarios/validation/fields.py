"""The kinds of value that a scenario may hold, with their limits."""

import math
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from estimators.arrays import LARGEST, SMALLEST
from estimators.errors import suggestion
from scenarios import kinds

KINDS: tuple[str, ...] = get_args(kinds.KindName)
MAX_COUNT = 10**9
MAX_CANDIDATES = 1_000_000
MAX_FAMILIES = 200
MAX_LIMITS = 1_000
MAX_CHAIN = 1_000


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
    raise ValueError(f"is not a kind of study. {suggestion(value, KINDS)}")


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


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
