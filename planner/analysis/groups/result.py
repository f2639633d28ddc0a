"""What the results of `estimate` and `bias` share: one record for each group of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from estimators.errors import NoAnswerError
from planner.analysis.shown import Shown
from scenarios.evidence.questions import Questions
from scenarios.evidence.studies import Dropped


class Record(Protocol):
    @property
    def group(self) -> dict[str, str]: ...
    @property
    def error(self) -> str | None: ...


R = TypeVar("R", bound=Record)


@dataclass(frozen=True, repr=False)
class Grouped(Shown, Generic[R]):
    """Records, of which at least one has an answer. It can be indexed and looped over."""

    results: tuple[R, ...]
    questions: Questions
    level: float

    def __post_init__(self) -> None:
        if all(result.error for result in self.results):
            groups = len(self.questions.groups)
            opening = f"None of the {groups:,} groups has an answer. The first: " * (groups > 1)
            left_out = [
                f"{row.table}, row {row.row} was left out: {row.reason}." for row in self.dropped
            ]
            raise NoAnswerError(f"{opening}{self.results[0].error}", *left_out)

    @property
    def dropped(self) -> list[Dropped]:
        """The rows that were left out, and why."""
        return self.questions.dropped

    @property
    def ratio(self) -> bool:
        """Whether the figures are logs of ratios."""
        return self.questions.ratio

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each record, ready for a data frame."""
        return [_flat(vars(result)) for result in self.results]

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
        if (groups := len(self.questions.groups)) > 1:
            raise AttributeError(f"There are {groups:,} groups: read .{name} from one of .results.")
        return getattr(self.results[0], name)

    def __repr__(self) -> str:
        more = f" and {len(self) - 1:,} more" * (len(self) > 1)
        return f"<{type(self).__name__}: {self.results[0]}{more}>"


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    figures = {name: value for name, value in fields.items() if name not in ("group", "families")}
    labels = {f"group {n}" if n in figures else n: value for n, value in fields["group"].items()}
    families = fields.get("families", {})
    if len(families) == 1:
        [family] = families.values()
        figures |= {name: getattr(family, name) for name in ("bias_mean", "bias_sd", "mismatch_sd")}
    return labels | figures


def by_columns(by: str | Sequence[str]) -> list[str]:
    """The columns of "a,b", or of a list."""
    names = by.split(",") if isinstance(by, str) else by
    return list(dict.fromkeys(filter(None, map(str.strip, names))))
