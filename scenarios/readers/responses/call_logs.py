"""Call logs, which have a row for each call where other tables have one for each person."""

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError, option
from scenarios.readers.responses.cells import ResponseCells
from scenarios.tables import InputTable
from scenarios.tables.column import PackedColumn
from scenarios.tables.labels import UNIT_ID, word_key
from scenarios.tables.missing import is_missing


def keep_last_calls(table: InputTable) -> str | None:
    """Reduce a call log to each person's answer, or else their last call.

    Return the header of the column that identifies people, or None if the table is no call log.
    """
    if not len(table) or ("count" in table and "id" not in table.chosen):
        return None
    answers = ResponseCells(table).answers("answer")[0]
    attempts = table.numbers("attempts") if "attempts" in table else None
    found = _people(table, attempts, answers >= 0)
    if found is None:
        return None
    header, person = found
    table.column(header)
    if attempts is None:
        attempts = np.arange(len(table), dtype=float)
    # Within a person, the earliest answer comes first; without one, the latest call.
    order = np.lexsort([np.where(answers >= 0, attempts, -attempts), answers < 0, person])
    is_first = np.diff(person[order], prepend=-1) != 0
    kept = order[is_first][np.cumsum(is_first) - 1]
    contradicted = (answers[order] >= 0) & (answers[order] != answers[kept])
    if contradicted.any():
        row, first = order[contradicted.argmax()], kept[contradicted.argmax()]
        raise InputError(
            f"{table.where(row)} gives another answer than row {table.lines[first]}, which has the "
            f"same {header}. Keep one answer a person. If a word such as 'busy' means no response, "
            f"give {option('columns', {'answer.NA': 'busy'})}. If the rows are different people, "
            f"give {option('columns', {'id.all': 'NA'})}."
        )
    table.leave_out(dict.fromkeys(order[~is_first].tolist(), ""))
    return header


def _people(table: InputTable, attempts: Floats | None, answered: Bools) -> tuple[str, Ints] | None:
    """Find the column in which people repeat: by its header, or by how the calls run under it."""
    if "id" in table.chosen:
        person = _repeating(table.column("id"))
        return None if person is None else ("id", person)
    unanswered_early = attempts is not None and (~answered & (attempts < attempts.max())).any()
    for header in table.unread:
        is_id = UNIT_ID.fullmatch(word_key(header))
        if not (is_id or unanswered_early) or table.headers.count(header) > 1:
            continue
        person = _repeating(table.peek(header))
        if person is not None and (is_id or _runs_as_calls(person, attempts, answered)):
            return header, person
    return None


def _repeating(column: PackedColumn) -> Ints | None:
    """Return a code for each row's id, if any repeats. A row without one is a person of its own."""
    if column.all_differ():
        return None
    codes, levels = column.distinct()
    lacking = np.array([is_missing(level) for level in levels])[codes]
    if np.bincount(codes[~lacking]).max(initial=0) < 2:
        return None
    return np.where(lacking, len(levels) + np.arange(len(codes)), codes)


def _runs_as_calls(person: Ints, attempts: Floats | None, answered: Bools) -> bool:
    """Return whether each person's rows are attempts 1, 2, 3 and so on, up to a first answer."""
    if attempts is None:
        return False
    order = np.lexsort([attempts, person])
    follows = np.diff(person[order], prepend=-1) == 0
    expected = np.where(follows, np.roll(attempts[order], 1) + 1, 1)
    return bool((attempts[order] == expected).all() and not answered[order][:-1][follows[1:]].any())
