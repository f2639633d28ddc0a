"""Split a subproblem's columns into sections that can be listed one at a time."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from planner.solvers.bounds.lagrangian import DualBound
from planner.solvers.enumeration.states import Check

# A column with more counts than this is listed alone.
BLOCK = 64
# A rule's columns are told apart until the last is listed, so long rules are too dear to list.
LONGEST_RULE = 8


@dataclass
class Section:
    """Columns whose weights add to one of a group's sums, in the order in which to list them.

    Attributes
    ----------
    part
        Which of the kernel's sums that is.
    borrowed
        Columns of other sections that this one's rules name, such as a licence.
    """

    group: int
    part: int
    columns: list[int] = field(default_factory=list)
    borrowed: set[int] = field(default_factory=set)
    checks: list[Check] = field(default_factory=list)


def sections(proof: DualBound) -> list[Section]:
    """Return two sections a family, one for the small experiments, and one for each large one."""
    subproblem = proof.subproblem
    objective, last = subproblem.precision, subproblem.precision.groups - 1
    is_control = (objective.gains[1] > 0) & (objective.gains[0] == 0)
    number = 2 * objective.group + is_control
    large = np.flatnonzero((objective.group == last) & (subproblem.upper >= BLOCK))
    number[large] = 2 * last + 1 + np.arange(len(large))
    found = [Section(group, part) for group in range(last) for part in (0, 1)]
    found += [Section(last, 2) for _ in range(1 + len(large))]
    home: list[int] = number.tolist()
    checks = _checks(proof)
    if checks:
        _assign(checks, home, set(np.flatnonzero(~objective.gains.any(axis=0)).tolist()), found)
    # The dearest losses first: they add few states, so the lists stay short for longer.
    for column in np.argsort(-np.abs(proof.reduced), kind="stable").tolist():
        found[home[column]].columns.append(column)
    for section in found:
        if section.checks:
            section.columns = _linked_order(section)
    return found


def _checks(proof: DualBound) -> list[Check]:
    subproblem, rows = proof.subproblem, proof.subproblem.rows
    prices = proof.multipliers.rules[subproblem.row_ids].tolist()
    checks = [Check({}, *values) for values in zip(rows.limit.tolist(), prices, strict=True)]
    for row, column, value in zip(
        *(a.tolist() for a in (rows.row, rows.column, rows.value)), strict=True
    ):
        checks[row].terms[column] = value
    return checks


def _assign(
    checks: list[Check], home: list[int], weightless: set[int], found: list[Section]
) -> None:
    """Give each rule to the section of its least shared column, which set-ups then follow."""
    rules_naming: dict[int, int] = defaultdict(int)
    for check in checks:
        for column in check.terms:
            rules_naming[column] += 1
    unplaced = set(weightless)
    for check in sorted(checks, key=lambda check: check.terms.keys() <= weightless):
        leader = min(check.terms, key=lambda c: (c in unplaced, c in weightless, rules_naming[c]))
        section = found[home[leader]]
        section.checks.append(check)
        for column in check.terms:
            if column in unplaced:
                home[column] = home[leader]
                unplaced.remove(column)
            elif home[column] != home[leader]:
                section.borrowed.add(column)


def _linked_order(section: Section) -> list[int]:
    """Order columns depth first along the rules, so that few wait for a rule at any one time."""
    linked: dict[int, list[int]] = defaultdict(list)
    for check in section.checks:
        for column in check.terms:
            linked[column] += check.terms
    order = dict.fromkeys(column for column in section.columns if column not in linked)
    waiting = sorted(linked, key=lambda column: len(linked[column]))
    while waiting:
        if (column := waiting.pop()) not in order:
            order[column] = None
            waiting += linked[column]
    return list(order)
