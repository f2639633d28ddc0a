"""What the reports of `estimate` and `bias` share: ratios, groups, and the rows left out."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from planner.analysis.groups.result import Grouped, Record
from planner.report import numbers
from planner.report.document import Block, Column, Table, Text
from planner.report.files import csv_text

# A screen lists this many groups; files and JSON hold them all.
GROUPS_SHOWN = 80
FAILURES_SHOWN = 5
ROWS_NAMED = 6


@dataclass(frozen=True)
class Scale:
    """How figures are written: logs of ratios as ratios, and intervals at their level."""

    ratio: bool
    level: float

    @classmethod
    def of(cls, result: Grouped[Any]) -> "Scale":
        return cls(result.ratio, result.level)

    @property
    def noun(self) -> str:
        return "Ratio" if self.ratio else "Effect"

    @property
    def interval_name(self) -> str:
        return f"{100 * self.level:.10g}% interval"

    def shown(self, x: float) -> float:
        if not self.ratio:
            return x
        return math.inf if x > 700 else math.exp(x)

    def value(self, x: float) -> str:
        return numbers.number(self.shown(x))

    def interval(self, lower: float, upper: float) -> str:
        if math.isnan(lower):
            return numbers.UNDEFINED
        return numbers.interval(self.shown(lower), self.shown(upper))

    def both(self, x: float, lower: float, upper: float) -> str:
        return f"{self.value(x)} ({self.interval(lower, upper)})"


def p_clause(p: float) -> str:
    """As in a sentence: p = 0.03, or p < 0.0001."""
    written = numbers.p_value(p)
    return f"p < {written[1:]}" if written.startswith("<") else f"p = {written}"


def group_label(record: Record) -> str:
    return ", ".join(value or "(empty)" for value in record.group.values()) or "(all)"


def group_column(records: Sequence[Record]) -> Column:
    names = dict.fromkeys(name for record in records[:GROUPS_SHOWN] for name in record.group)
    return Column(", ".join(names) or "Group", numeric=False)


def more_rows(hidden: int) -> str:
    return f"And {hidden:,} more: --output FILE.csv and --json hold them all." if hidden > 0 else ""


def failures(records: Sequence[Record]) -> Iterator[Block]:
    """The groups that have no answer."""
    if failed := [record for record in records if record.error]:
        yield Table(
            f"No answer for {numbers.count(len(failed), 'group')}",
            [group_column(failed), Column("Why", numeric=False)],
            [(group_label(record), record.error or "") for record in failed[:FAILURES_SHOWN]],
            note=more_rows(len(failed) - FAILURES_SHOWN),
        )


def input_warnings(result: Grouped[Any]) -> list[Block]:
    """Where a table may have been meant otherwise than it was read."""
    return [Text(warning, "warning") for warning in result.questions.warnings]


def left_out(result: Grouped[Any]) -> Iterator[Block]:
    """The rows that were not used, counted by reason, and what was assumed of the rest."""
    lines = defaultdict(list)
    for row in result.dropped:
        lines[PurePath(row.table).name, row.reason].append(row.row)
    sentences = []
    for (table, reason), rows in lines.items():
        listed = ", ".join(map(str, rows[:ROWS_NAMED])) + ", ..." * (len(rows) > ROWS_NAMED)
        which = f"row {listed}" if len(rows) == 1 else f"{len(rows):,} rows ({listed})"
        sentences.append(f"Left out of {table}, {which}: {reason}.")
    if sentences := [*sentences, *result.questions.notes]:
        yield Text(" ".join(sentences), "note")


def common_payload(result: Grouped[Any]) -> dict[str, Any]:
    return {
        "dropped": [row._asdict() for row in result.dropped],
        "scale": "ratio" if result.ratio else "difference",
        "level": result.level,
        "notes": [*result.questions.warnings, *result.questions.notes],
    }


def csv(result: Grouped[Any]) -> str:
    """Every record as a row, on the analysis scale."""
    rows = result.rows()
    header = list(dict.fromkeys(name for row in rows for name in row))
    return csv_text(header, ([row.get(name) for name in header] for row in rows))
