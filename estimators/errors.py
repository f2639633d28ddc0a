"""The errors that studyfolio raises on purpose."""

import shlex
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from difflib import get_close_matches

MAX_FAULTS_SHOWN = 20

# The command line sets this, so that a message names what its reader can type.
ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
# The keywords whose option has another name.
_FLAGS = {"columns": "column", "groups": "group"}


class StudyfolioError(Exception):
    """A failure that the user can act on. Each argument is one fault, with its remedy."""

    @property
    def faults(self) -> tuple[str, ...]:
        return self.args

    def __str__(self) -> str:
        shown = list(self.faults[:MAX_FAULTS_SHOWN])
        if hidden := len(self.faults) - len(shown):
            shown.append(f"... and {hidden:,} more")
        return "\n".join(shown)


class InputError(StudyfolioError, ValueError):
    """The input is wrong. The command line exits with 2."""


class NoAnswerError(StudyfolioError):
    """The input is valid, but the question has no answer. The command line exits with 3."""


def option(keyword: str, value: object = None) -> str:
    """Spell a setting for a message: `--target-se 0.1` in a command, `target_se=0.1` in Python.

    A value of True is a flag. A mapping is a repeated `--column FIELD=HEADER`.
    """
    if not ON_COMMAND_LINE.get():
        return f"`{keyword}`" if value is None else f"{keyword}={value!r}"
    flag = "--" + _FLAGS.get(keyword, keyword).replace("_", "-")
    if value is None or value is True:
        return flag
    if isinstance(value, Mapping):
        return " ".join(f"{flag} {shlex.quote(f'{key}={text}')}" for key, text in value.items())
    return f"{flag} {shlex.quote(str(value))}"


def suggestion(word: str, known: Iterable[str], lead: str = "Choose from") -> str:
    """A sentence that offers the nearest known word, or else lists the first few."""
    by_lower_case = {choice.lower(): choice for choice in known}
    if close := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    choices = list(by_lower_case.values())
    if not choices:
        return "None is defined."
    return f"{lead}: {', '.join(choices[:20])}{', ...' if len(choices) > 20 else ''}."
