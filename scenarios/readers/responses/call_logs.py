"""Call logs, which have a row for each call where other tables have one for each person."""

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError, option
from scenarios.readers.ids import UNIT_ID, repeating_ids
from scenarios.readers.responses.cells import ResponseCells
from scenarios.tables import InputTable
from scenarios.tables.labels import word_key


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
    table.mark_read(header)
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
        person = repeating_ids(table.column("id"))
        return None if person is None else (table.header("id"), person)
    unanswered_early = attempts is not None and (~answered & (attempts < attempts.max())).any()
    for header, column in table.unread_columns():
        is_id = UNIT_ID.fullmatch(word_key(header))
        if not (is_id or unanswered_early):
            continue
        person = repeating_ids(column)
        if person is not None and (is_id or _runs_as_calls(person, attempts, answered)):
            return header, person
    return None


def _runs_as_calls(person: Ints, attempts: Floats | None, answered: Bools) -> bool:
    """Return whether each person's rows are attempts 1, 2, 3 and so on, up to a first answer."""
    if attempts is None:
        return False
    order = np.lexsort([attempts, person])
    follows = np.diff(person[order], prepend=-1) == 0
    expected = np.where(follows, np.roll(attempts[order], 1) + 1, 1)
    return bool((attempts[order] == expected).all() and not answered[order][:-1][follows[1:]].any())
