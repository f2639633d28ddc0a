"""Rows that pool the other rows, known by their labels and by their numbers."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from scenarios.readers.results.values.reader import RowValues
from scenarios.tables.column import PackedColumn
from scenarios.tables.totals import speaks_of_summary, summary_rows

# Beyond this a table is no forest plot, and only labels are looked at.
MAX_ROWS_SEARCHED = 2_000
# A match is accepted if the window that rounding leaves is at most this large: the product of its
# half-widths for the estimate and the SE, each in SEs. A real study falls into such a window
# about that often, so it is wide only for a row whose name is unlike the studies', and middling
# for a row at either end of a table whose names follow no pattern.
_WINDOW_IF_UNLIKE, _WINDOW_AT_AN_END, _WINDOW_ELSEWHERE = 0.02, 2e-3, 1e-4
# Under a label such as "pooled", Mantel-Haenszel's and Peto's pools must match too.
_LABELLED_SLACK = 0.1


def pooled_by_label(names: PackedColumn, kind: Ints, estimate: Floats, usable: Bools) -> Ints:
    """Return the rows named as a summary whose estimate lies among two or more of their kind."""
    rows, others = np.array(summary_rows(names), dtype=np.int64), usable.copy()
    others[rows] = False
    among = np.zeros(len(rows), bool)
    for each in np.unique(kind[rows]):
        if each >= 0 and len(rest := estimate[others & (kind == each)]) > 1:
            inside = (rest.min() <= estimate[rows]) & (estimate[rows] <= rest.max())
            among |= (kind[rows] == each) & inside
    return rows[among]


def pooled_by_numbers(
    names: Sequence[str], group: Ints, values: RowValues, usable: Bools, labelled: Ints
) -> list[int]:
    """Return the rows that equal a fixed-effect or random-effects pool of others in their group.

    The others are all the studies above the row, or those since the last pooled row, or for a
    row at the top, those below it. `labelled` are the pooled rows that are already known.
    """
    search = _PoolSearch(names, values, set(labelled.tolist()))
    members: dict[int, list[int]] = {}
    for row in np.flatnonzero(usable).tolist():
        members.setdefault(group[row], []).append(row)
    with np.errstate(all="ignore"):
        return [row for rows in members.values() if len(rows) > 2 for row in search.scan(rows)]


class _PoolSearch:
    def __init__(self, names: Sequence[str], values: RowValues, labelled: set[int]) -> None:
        self.names, self.values, self.labelled = names, values, labelled
        self.estimate, self.se = values.estimate, values.se
        self.summaries = set(filter(speaks_of_summary, set(names)))

    @cached_property
    def roundings(self) -> tuple[Floats, Floats]:
        """Those of the estimates and SEs. A cell such as 0.7 among 0.62 has lost a last zero."""
        of_estimate, of_se = (np.minimum(part, 3 * np.median(part)) for part in self.as_written)
        return of_estimate, of_se

    @cached_property
    def as_written(self) -> Floats:
        return np.nan_to_num(self.values.roundings(), posinf=0.0)

    def scan(self, rows: list[int]) -> list[int]:
        names = Counter(self.names[row] for row in rows)
        patterns = _usual_patterns(names)
        unlike = self.summaries | {n for n in names if not all(fits(n) for fits in patterns)}
        weights = (self.se[rows] ** -2.0).tolist()
        studies: list[int] = []
        block: list[int] = []
        block_weight, block_is_closed, found = 0.0, False, []
        for position, row in enumerate(rows):
            name, weight = self.names[row], weights[position]
            at_an_end = position == 0 or position >= len(rows) - 2
            window = _WINDOW_ELSEWHERE
            if name in unlike:
                window = _WINDOW_IF_UNLIKE
            elif row == rows[-1] or (at_an_end and set(patterns) <= {bool}):
                window = _WINDOW_AT_AN_END
            sets = [block, studies] if len(studies) > len(block) else [block]
            if not block or block_is_closed:
                sets.append(self._below(rows[position + 1 :]))
            # In the middle of a block, only a row with the weight of the whole block is tried.
            tried = at_an_end or window > _WINDOW_ELSEWHERE or block_is_closed
            tried = tried or 0.8 * block_weight < weight < 1.25 * block_weight
            if row in self.labelled:
                block_is_closed = True
            elif tried and any(self._pools(row, others, window) for others in sets):
                block_is_closed = True
                found.append(row)
            else:
                if block_is_closed:
                    block, block_weight, block_is_closed = [], 0.0, False
                block.append(row)
                studies.append(row)
                block_weight += weight
        return found

    def _below(self, rows: list[int]) -> list[int]:
        """Return these rows up to the first that is named as a summary."""
        ends = (i for i, row in enumerate(rows) if self.names[row] in self.summaries)
        return rows[: next(ends, len(rows))]

    def _pools(self, row: int, others: list[int], window: float) -> bool:
        if len(others) < 2:
            return False
        y, se = self.estimate[others], self.se[others]
        own, own_se = self.estimate[row], self.se[row]
        fixed_se = np.sum(se**-2.0) ** -0.5
        spread = y - y.sum() / len(y)
        largest_se = math.sqrt((2 * spread @ spread / (len(y) - 1) + se @ se / len(y)) / len(y))
        if not (0.85 * fixed_se < own_se < 1.15 * largest_se and y.min() < own < y.max()):
            return False
        slack = _LABELLED_SLACK if self.names[row] in self.summaries else 0.0
        if self._matches(row, others, 0.0, window, slack):
            return True
        if own_se < fixed_se:
            return False
        from estimators.bias import fit_bias

        spreads = (float(fit_bias(y, se, method=method).sd) for method in ("dl", "reml"))
        return any(sd > 0 and self._matches(row, others, sd, window, slack) for sd in spreads)

    def _matches(self, row: int, others: list[int], sd: float, window: float, slack: float) -> bool:
        """Return whether a row is the pool of the others, whose true effects have this SD."""
        y, se = self.estimate[others], self.se[others]
        weights = 1 / (se**2 + sd**2)
        shares, pooled_se = weights / weights.sum(), weights.sum() ** -0.5
        mean = shares @ y
        gaps = np.abs([self.estimate[row] - mean, self.se[row] - pooled_se]) / pooled_se
        if gaps.max() > 0.3:
            return False
        if gaps.max() <= slack:
            return True
        is_unlike = window == _WINDOW_IF_UNLIKE
        # A real study is seldom as precise as many others together, but may well be as precise
        # as their random-effects pool.
        if not sd or is_unlike:
            window *= max(1, len(others) / 3)
        else:
            window /= 10
        if gaps.prod() > window:
            return False
        # Propagate the rounding of the others' cells to the pool, to first order.
        of_estimate, of_se = self.roundings
        relative = of_se[others] * se * weights
        moved_mean = shares * (of_estimate[others] + 2 * relative * np.abs(y - mean))
        moved_se = shares * (relative * pooled_se + (of_estimate[others] if sd else 0.0))
        moved = np.linalg.norm([moved_mean, moved_se], axis=1)
        allowed = (np.array([of_estimate[row], of_se[row]]) + moved) / pooled_se + 1e-3
        if is_unlike and (gaps > allowed).any():
            # A pool is often typed in with fewer digits than its studies have.
            allowed = (self.as_written[:, row] + moved) / pooled_se + 1e-3
        return bool((gaps <= allowed).all() and np.prod((gaps + allowed) / 2) <= window)


def _usual_patterns(names: Counter[str]) -> list[Callable[[str], bool]]:
    """Return the tests that most names pass: being given, a digit, and one first word."""

    def first_word(name: str) -> str:
        return re.split(r"[\W\d_]", name.casefold(), maxsplit=1)[0]

    def has_digit(name: str) -> bool:
        return re.search(r"\d", name) is not None

    most = names.total() / 2
    first_words: Counter[str] = Counter()
    for name, count in names.items():
        first_words[first_word(name)] += count
    word, uses = first_words.most_common(1)[0]
    patterns: list[Callable[[str], bool]] = [bool, has_digit]
    if word and uses > most:
        patterns.append(lambda name: first_word(name) == word)
    return [fits for fits in patterns if sum(names[name] for name in filter(fits, names)) > most]
