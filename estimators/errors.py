"""The errors that studyfolio raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_FAULTS_SHOWN = 20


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


def suggestion(word: str, known: Iterable[str], lead: str = "Choose from") -> str:
    """A sentence that offers the nearest known word, or else lists the first few."""
    by_lower_case = {choice.lower(): choice for choice in known}
    if close := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    choices = list(by_lower_case.values())
    if not choices:
        return "None is defined."
    return f"{lead}: {', '.join(choices[:20])}{', ...' if len(choices) > 20 else ''}."
