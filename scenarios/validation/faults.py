"""Say where a fault is, and turn pydantic's findings into short sentences with a remedy."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from estimators.errors import StudyfolioError, suggestion
from scenarios.validation.fields import ONE, SEVERAL

# The scenario's collections, by the name that one of their entries has in a file.
FILE_KEYS = {
    "studies": "study",
    "setups": "setup",
    "families": "family",
    "questions": "question",
    "variants": "variant",
}
# Starts the name of an entry that holds the place of a faulty one.
STAND_IN = "\0"
_ENTRY = FILE_KEYS | {"results": "result", "limits": "limit"}
_DEMANDS = {
    "float_type": "must be a number, written without quotes or units",
    "finite_number": "must be a finite number",
    "string_type": "must be text in quotes",
    "string_too_short": "must not be empty",
    "string_too_long": "must have at most {max_length} characters",
    "bool_type": "must be true or false",
    "tuple_type": "must be a list",
    "dict_type": "must be a table of names and values",
    "model_type": "must be a table of keys and values",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:g}",
    "literal_error": "must be {expected}",
}
_REMEDIES = {"cost": "Give it, or 0 if there is none."}


@dataclass(frozen=True)
class Origin:
    """Where a scenario's entries were written.

    Attributes
    ----------
    rows
        For a collection, a function from an entry's index to its table and row, or to None for
        an entry of the scenario's own file.
    excused
        Names whose own entries are faulty, so that referring to them is no further fault.
    """

    file: str = ""
    rows: Mapping[str, Callable[[int], str | None]] = field(default_factory=dict)
    excused: frozenset[str] = frozenset()

    def place(self, collection: str, index: int | str, name: Any = None) -> str:
        """The file and the entry, such as `plan.toml, study 2 ('cohort')`."""
        if isinstance(index, str):
            return self.within(f"{_ENTRY[collection]} '{index}'")
        row = self.rows[collection](index) if collection in self.rows else None
        place = row or self.within(f"{_ENTRY[collection]} {index + 1}")
        return f"{place} ('{name}')" if isinstance(name, str) else place

    def within(self, part: str) -> str:
        return ", ".join(filter(None, (self.file, part)))

    def fault(self, text: str) -> str:
        """A fault of the scenario as a whole."""
        return f"{self.file}: {text}" if self.file else text


def describe(
    error: ValidationError, model: type[BaseModel], values: Mapping[str, Any], origin: Origin
) -> Iterator[str]:
    """One sentence for each of pydantic's findings about `values`."""
    for finding in error.errors(include_url=False):
        path, owner, place = list(finding["loc"]), model, origin.file
        if len(path) > 1 and path[0] in _ENTRY:
            collection, index, *path = path
            entries = values[str(collection)]
            listed = isinstance(index, int) and isinstance(entries, list | tuple)
            entry = entries[index] if listed else None
            name = entry.get("name") if isinstance(entry, dict) else None
            place = origin.place(str(collection), index, name)
            owner = _entry_model(model.model_fields[str(collection)].annotation)
        elif not place and "studies" not in model.model_fields:
            name = values.get("name")
            place = model.__name__.lower() + (f" '{name}'" if name else "")
        cause = finding.get("ctx", {}).get("error")
        if isinstance(cause, StudyfolioError):
            # The scenario's own checks have placed their faults already.
            placed = "studies" in owner.model_fields
            yield from (fault if placed else f"{place}: {fault}" for fault in cause.faults)
            continue
        names = [part for part in path if isinstance(part, str) and part not in (ONE, SEVERAL)]
        key = ".".join(FILE_KEYS.get(name, name) for name in names)
        text = _sentence(finding, key or "it", owner)
        yield f"{place}: {text}" if place else text


def _entry_model(annotation: Any) -> Any:
    """The model inside an annotation such as `tuple[Study, ...]`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_entry_model, get_args(annotation))), None)


def _sentence(finding: Mapping[str, Any], key: str, owner: type[BaseModel]) -> str:
    problem, context = finding["type"], finding.get("ctx", {})
    if problem == "extra_forbidden":
        return f"'{key}' is not a key here. {suggestion(key, owner.model_fields)}"
    if problem == "missing":
        return f"{key} is missing. {_REMEDIES.get(key, 'Give it.')}"
    if problem == "too_long":
        return f"more than {context['max_length']:,} entries of {key}. Split the scenario."
    given = repr(finding["input"])
    given = given if len(given) <= 40 else given[:37] + "..."
    if problem == "greater_than_equal" and context["ge"] > 0 >= finding["input"]:
        demand = "must be above 0"
    elif problem in _DEMANDS:
        demand = _DEMANDS[problem].format(**context)
    else:
        demand = str(context.get("error", finding["msg"]))
    return f"{key} = {given} {demand}" + ("" if demand.endswith(("?", ".")) else ".")
