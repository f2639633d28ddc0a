"""Tables with a row for each arm, rewritten with a row for each comparison."""

import re
from collections.abc import Sequence

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.errors import InputError, option
from scenarios.readers.ids import UNTREATED
from scenarios.readers.results.columns import ARM_COUNTS, ESTIMATES, LIMITS, OUTCOMES, SITES
from scenarios.readers.results.studies import Texts, combine, encode, texts
from scenarios.readers.results.values.counts import count_fields
from scenarios.tables import InputTable, listed
from scenarios.tables.column import PackedColumn
from scenarios.tables.labels import label_key, usual_spellings, word_key

# Only in a table that has neither estimates nor both arms' counts do these headers mean this.
_HEADERS = {
    "name": "id|test|experiment|campaign|authors?",
    "arm": "group|variant|variation|treatment|trt|intervention|condition|cell",
    **{f"arm_{part}": words for part, words in ARM_COUNTS.items()},
}


def pair_arms(table: InputTable, by: Sequence[str]) -> None:
    """If each row is an arm, give each treated arm its control's counts, and drop other rows.

    Treatments of different names are different questions.
    """
    if count_fields(table) or ("arm" not in table.chosen and any(f in table for f in ESTIMATES)):
        return
    parts = _bind_columns(table)
    if not parts:
        return
    written = table.labels("arm")
    arms = texts(map(usual_spellings(written).__getitem__, written))
    is_control = _control_arms(table, arms)
    is_treated = arms == "treated"
    if not is_treated.any():
        is_treated = ~is_control & (arms != "")
    control_row = _control_rows(table, by, is_control)
    for part in parts:
        values, header = table.numbers(f"arm_{part}"), table.header(f"arm_{part}")
        table.put(f"treated_{part}", PackedColumn.of_values(values), header)
        table.put(f"control_{part}", PackedColumn.of_values(values[control_row]), header)
    compared = is_treated & (control_row >= 0)
    if len(set(arms[compared])) > 1:
        asked = table.labels("question") if "question" in table else [""] * len(table)
        questions = (": ".join(filter(None, pair)) for pair in zip(asked, arms, strict=True))
        table.put("question", PackedColumn.of_text(questions), "question")
    reasons = dict.fromkeys(np.flatnonzero(~compared).tolist(), "an arm with none to compare it to")
    table.leave_out(reasons | dict.fromkeys(control_row[compared].tolist(), ""))
    table.ignore(*ESTIMATES, "se", "variance", *LIMITS)


def _bind_columns(table: InputTable) -> tuple[str, ...]:
    """Find the columns, and return the counts that each arm has: none if rows are no arms."""
    found = {}
    for field, words in _HEADERS.items():
        headers = [h for h, _ in table.unread_columns() if re.fullmatch(words, word_key(h))]
        if headers and field not in table:
            found[field] = headers[0]
    present = {field for field in _HEADERS if field in found or field in table}
    if not {"arm", "arm_n"} <= present and "arm" not in table.chosen:
        return ()
    for field, header in found.items():
        table.bind(field, header)
    parts = ("mean", "sd", "n") if {"arm_mean", "arm_sd"} & present else ("events", "n")
    if {"arm_mean", "arm_n"} <= present and "arm_sd" not in present and "se" in table:
        sd = table.numbers("se") * np.sqrt(np.abs(table.numbers("arm_n")))
        table.put("arm_sd", PackedColumn.of_values(sd), "the SD that its SE implies")
    table.require(*(f"arm_{part}" for part in parts), *(["name"] if len(table) > 2 else []))
    return parts


def _control_arms(table: InputTable, arms: Texts) -> Bools:
    is_control = np.array([UNTREATED.fullmatch(label_key(arm)) is not None for arm in arms], bool)
    if len(table) and not is_control.any():
        raise InputError(
            f"{table.source} has a row for each arm, and no '{table.header('arm')}' is called "
            f"control. Say which is, with {option('columns', {'arm.control': 'WORD'})}. "
            f"WORD is one of: {listed(dict.fromkeys(filter(None, arms)))}."
        )
    return is_control


def _control_rows(table: InputTable, by: Sequence[str], is_control: Bools) -> Ints:
    """Return the row of the control arm of each row's study and question, or -1."""
    apart = [name for name in ("name", "question", "year", *OUTCOMES, *SITES, *by) if name in table]
    keys = (encode(map(label_key, table.peek(name).text()))[0] for name in apart)
    study = combine(len(table), keys)[0]
    controls = np.flatnonzero(is_control)
    control_row = np.full(len(table), -1)
    control_row[study[controls[::-1]]] = controls[::-1]
    if len(again := controls[control_row[study[controls]] != controls]):
        choice = option("columns", {"question": "HEADER"})
        raise InputError(
            f"{table.where(again[0])} is a second control arm of its study. Add the two up or, if "
            f"a column tells their questions apart, give {choice}."
        )
    return control_row[study]
