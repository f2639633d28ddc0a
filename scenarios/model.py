"""A scenario: validated once, then frozen."""

from typing import Any, Self

from pydantic import ValidationInfo, model_validator

from estimators.errors import InputError
from scenarios.attachments import attach_tables, is_table
from scenarios.draft import Draft
from scenarios.parts import Family, Limit, Part, Question, Result, Setup, Study, Variant
from scenarios.validation.checks import cross_faults
from scenarios.validation.faults import Origin

__all__ = ["Family", "Limit", "Part", "Question", "Result", "Scenario", "Setup", "Study", "Variant"]


class Scenario(Draft):
    """Candidates, costs, rules and assumptions: all that a plan depends on.

    `studies` and `results` may each be a table: a data frame, a mapping of columns, or a path.
    """

    @model_validator(mode="before")
    @classmethod
    def _read_tables(cls, values: Any) -> Any:
        sources = {key: values[key] for key in ("studies", "results") if is_table(values.get(key))}
        if not sources:
            return values
        values = {key: value for key, value in values.items() if key not in sources}
        if faults := attach_tables(values, sources).faults:
            raise InputError(*faults)
        return values

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        origin = info.context if isinstance(info.context, Origin) else Origin(self.source)
        if faults := cross_faults(self, origin):
            raise InputError(*faults)
        return self
