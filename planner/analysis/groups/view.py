"""What the reports of `estimate` and `bias` share: ratios, groups, and the rows left out."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from planner.analysis.groups.result import Grouped, GroupRecord
from planner.report import numbers
from planner.report.document import Block, Column, Span, Table, Text

# A screen lists this many groups; files and JSON hold them all.
GROUPS_SHOWN = 80
FAILURES_SHOWN = 5
ROWS_NAMED = 6


@dataclass(frozen=True)
class Display:
    """How figures are written: logs of ratios as ratios, and intervals at their level.

    A difference is multiplied by `factor`, and is then in `unit`, such as percentage points.
    """

    ratio: bool
    level: float
    measure: str = ""
    factor: float = 1.0
    unit: str = ""

    @classmethod
    def of(cls, result: Grouped[Any]) -> "Display":
        return cls(result.ratio, result.level, result.questions.account.measure)

    @property
    def noun(self) -> str:
        return self.measure or ("ratio" if self.ratio else "effect")

    @property
    def interval_name(self) -> str:
        return f"{100 * self.level:.10g}% interval"

    @property
    def on_logs(self) -> str:
        return " on the log scale" if self.ratio else ""

    def shown(self, x: float) -> float:
        if not self.ratio:
            return self.factor * x
        return math.inf if x > 700 else math.exp(x)

    def value(self, x: float) -> str:
        return numbers.number(self.shown(x))

    def mark(self, x: float) -> str:
        """Write a threshold as it was typed."""
        return f"{self.shown(x):.6g}"

    def size(self, x: float) -> str:
        """Write the size of a bias: a percentage for ratios."""
        if self.ratio and x < math.log(2):
            return numbers.percent(math.expm1(x))
        return f"a factor of {self.value(x)}" if self.ratio else numbers.number(self.shown(x), 2)

    def interval(self, lower: float, upper: float) -> str:
        if math.isnan(lower):
            return numbers.UNDEFINED
        return numbers.interval(self.shown(lower), self.shown(upper))

    def both(self, x: float, lower: float, upper: float) -> str:
        return f"{self.value(x)} ({self.interval(lower, upper)})"

    def span(self, name: str, x: float, lower: float, upper: float, strong: bool = False) -> Span:
        return Span(name, lower, upper, self.both(x, lower, upper), x, strong)


def p_clause(p: float) -> str:
    """Write a p-value as in a sentence: p = 0.03, or p < 0.0001."""
    written = numbers.p_value(p)
    return f"p < {written[1:]}" if written.startswith("<") else f"p = {written}"


def labels_of(record: GroupRecord) -> dict[str, str]:
    """Return a record's labels, without OHDSI's second name for its question."""
    labels = list(record.group.items())
    if len(labels) > 1 and labels[-1] == ("question", labels[-2][1]):
        labels.pop()
    return dict(labels)


def group_label(record: GroupRecord) -> str:
    blank = {"question": "the effect at hand"}
    names = (value or blank.get(name, "(empty)") for name, value in labels_of(record).items())
    return ", ".join(names) or "(all)"


def group_phrase(record: GroupRecord) -> str:
    """Return a record's label for a sentence, in which a bare id needs its column's name."""
    labels = labels_of(record)
    if not any(value.isdecimal() for value in labels.values()):
        return group_label(record)
    words = (f"{name} {value}" if value.isdecimal() else value for name, value in labels.items())
    return ", ".join(filter(None, words))


def group_column(records: Sequence[GroupRecord]) -> Column:
    names = dict.fromkeys(name for record in records[:GROUPS_SHOWN] for name in labels_of(record))
    return Column(", ".join(names) or "Group", numeric=False)


def more_rows(hidden: int) -> str:
    return f"And {hidden:,} more: --output FILE.csv and --json hold them all." if hidden > 0 else ""


def failures(records: Sequence[GroupRecord]) -> Iterator[Block]:
    """Table the groups that have no answer."""
    if failed := [record for record in records if record.error]:
        yield Table(
            f"No answer for {numbers.count(len(failed), 'group')}",
            [group_column(failed), Column("Why", numeric=False)],
            [(group_label(record), record.error or "") for record in failed[:FAILURES_SHOWN]],
            note=more_rows(len(failed) - FAILURES_SHOWN),
        )


def input_warnings(result: Grouped[Any]) -> list[Block]:
    """Say where a table may have been meant otherwise than it was read."""
    return [Text(warning, "warning") for warning in result.questions.account.warnings]


def left_out(result: Grouped[Any]) -> Iterator[Block]:
    """Name the rows and columns that were not used, and what was assumed of the rest."""
    lines = defaultdict(list)
    for row in result.dropped:
        lines[row.table, row.reason].append(row.row)
    sentences = []
    for (table, reason), rows in lines.items():
        listed = ", ".join(map(str, rows[:ROWS_NAMED]))
        if len(rows) > ROWS_NAMED:
            listed += ", ..."
        which = f"row {listed}" if len(rows) == 1 else f"each of {len(rows):,} rows ({listed})"
        sentences.append(f"Left out of {PurePath(table).name}, {which}: {reason}.")
    account = result.questions.account
    if sentences := [*sentences, *account.notes, *account.unread_sentences]:
        yield Text(" ".join(sentences), "note")


def common_payload(result: Grouped[Any]) -> dict[str, Any]:
    account = result.questions.account
    scale = "ratio" if result.ratio else "difference"
    return {
        "dropped": [row._asdict() for row in result.dropped],
        "scale": "mixed" if account.ratio_questions else scale,
        "measure": account.measure or None,
        "level": result.level,
        "pooled_by": account.pooled_by or None,
        "unread_columns": account.unread,
        "notes": [*account.warnings, *account.notes, *account.unread_sentences],
    }


def flat_row(record: GroupRecord, figures: dict[str, Any]) -> dict[str, Any]:
    """Return a record's labels and these figures as one row."""
    group = record.group.items()
    return {f"group {name}" if name in figures else name: value for name, value in group} | figures
