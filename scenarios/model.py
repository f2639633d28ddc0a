"""A scenario: validated once, then frozen."""

from typing import Self

from pydantic import ValidationInfo, model_validator

from estimators.errors import InputError
from scenarios.draft import Draft
from scenarios.parts import Family, Limit, Part, Question, Result, Setup, Study, Variant
from scenarios.validation.checks import cross_faults
from scenarios.validation.faults import Origin

__all__ = ["Family", "Limit", "Part", "Question", "Result", "Scenario", "Setup", "Study", "Variant"]


class Scenario(Draft):
    """Candidates, costs, rules and assumptions: all that a plan depends on."""

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        origin = info.context if isinstance(info.context, Origin) else Origin(self.source)
        if faults := cross_faults(self, origin):
            raise InputError(*faults)
        return self
