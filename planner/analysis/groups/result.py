"""What the results of `estimate` and `bias` share: one record for each group of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from estimators.errors import NoAnswerError
from scenarios.evidence.questions import Questions
from scenarios.readers.results.studies import Dropped


class GroupRecord(Protocol):
    @property
    def group(self) -> dict[str, str]: ...
    @property
    def error(self) -> str | None: ...


R = TypeVar("R", bound=GroupRecord)


@dataclass(frozen=True, repr=False)
class Grouped(Generic[R]):
    """Records, of which at least one has an answer. It can be indexed and looped over.

    Attributes
    ----------
    main
        The record whose fields can be read from here, if one speaks for the whole.
    """

    results: tuple[R, ...]
    main: R | None
    questions: Questions
    level: float
    inputs: Sequence[str]

    def __post_init__(self) -> None:
        if all(result.error for result in self.results):
            groups = len(self.questions.groups)
            opening = f"None of the {groups:,} groups has an answer. The first: "
            reason = f"{opening if groups > 1 else ''}{self.results[0].error}"
            left_out = [
                f"{row.table}, row {row.row} was left out: {row.reason}." for row in self.dropped
            ]
            raise NoAnswerError(reason, *self.questions.account.warnings, *left_out)

    @property
    def dropped(self) -> list[Dropped]:
        """The rows that were left out, and why."""
        return self.questions.account.dropped

    @property
    def ratio(self) -> bool:
        """Whether the figures are logs of ratios."""
        return self.questions.account.ratio

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[R]:
        return iter(self.results)

    def __getitem__(self, index: int) -> R:
        return self.results[index]

    def __getattr__(self, name: str) -> Any:
        # While a copy is being made there are no results yet, and Python asks for hooks.
        if name.startswith("_") or name == "results" or not hasattr(self.results[0], name):
            raise AttributeError(f"{type(self).__name__} has no attribute '{name}'")
        if self.main is None:
            groups = len(self.questions.groups)
            raise AttributeError(f"There are {groups:,} groups: read .{name} from one of .results.")
        return getattr(self.main, name)

    def __repr__(self) -> str:
        more = f" and {len(self) - 1:,} more" if len(self) > 1 else ""
        return f"<{type(self).__name__}: {self.results[0]}{more}>"


def by_columns(by: str | Sequence[str]) -> list[str]:
    """Return the columns of "a,b", or of a list."""
    names = by.split(",") if isinstance(by, str) else by
    return list(dict.fromkeys(filter(None, map(str.strip, names))))
