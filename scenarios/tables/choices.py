"""What the user says about a table's columns: `--column`, `columns=` and `[columns]`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from estimators.errors import InputError, option
from scenarios.tables.labels import label_key

ColumnChoices = Mapping[str, "str | float | Sequence[str] | ColumnChoices"]

_NA_MEANINGS = {"label": True, "missing": False}


@dataclass
class Choices:
    """The user's choices, parsed. Fields are spelt as the user spelt them.

    Attributes
    ----------
    headers
        From `FIELD=HEADER`: the header of each field's column.
    meanings
        From `FIELD.MEANING=WORD;WORD`: for each field, the meaning of each word, by `label_key`.
    constants
        From `FIELD.all=VALUE`: the value of a field in every row.
    na_is_label
        From `NA=label` or `NA=missing`: what NA means in a column of words.
    """

    headers: dict[str, str] = field(default_factory=dict)
    meanings: dict[str, dict[str, str]] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    na_is_label: bool | None = None

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys([*self.headers, *self.meanings, *self.constants]))

    def meaning(self, name: str, word: str) -> str:
        """Return what a word means under a field. The word * stands for every other one."""
        meanings = self.meanings[name]
        return meanings.get(label_key(word), meanings.get("*", word) if word else word)


def parse_choices(columns: ColumnChoices | None) -> Choices:
    """Parse a flat or nested mapping, such as {"se": "Error", "kind.experiment": "geo test"}."""
    choices = Choices()
    for name, values in flattened(columns):
        field_name, _, meaning = name.rpartition(".") if "." in name else (name, "", "")
        if name.upper() == "NA":
            if values[0].lower() not in _NA_MEANINGS:
                raise InputError(f"NA is either label or missing, not '{values[0]}'.")
            choices.na_is_label = _NA_MEANINGS[values[0].lower()]
        elif not meaning:
            choices.headers[name] = values[0]
        elif meaning == "all":
            choices.constants[field_name] = values[0]
        else:
            words = (word for value in values for word in re.split(r"\s*;\s*", value))
            known = choices.meanings.setdefault(field_name, {})
            known.update({label_key(word): meaning for word in words})
    return choices


def flattened(columns: ColumnChoices | None, prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    """Yield each choice's dotted name, and its values as text."""
    if columns is not None and not isinstance(columns, Mapping):
        raise InputError(f"Give {option('columns')} as a mapping, such as {{'se': 'Error'}}.")
    for key, value in (columns or {}).items():
        name = f"{prefix}{key}".strip()
        if isinstance(value, Mapping) and not prefix:
            yield from flattened(value, f"{name}.")
            continue
        values = list(value) if isinstance(value, list | tuple) and "." in name else [value]
        if not values or not all(isinstance(each, str | int | float) for each in values):
            raise InputError(f"In {option('columns')}, '{name}' needs a header, as text.")
        yield name, [str(each).strip() for each in values]
