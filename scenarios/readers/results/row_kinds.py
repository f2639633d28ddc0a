"""What kind of study each row is: by its own word, by its known truth, or by its table's role."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import KIND_CODES, Kind
from estimators.errors import option
from scenarios.kinds import kind_hint, parse_kind
from scenarios.readers.results.columns import TRUTHS
from scenarios.readers.results.studies import Texts, candidate_name
from scenarios.tables import InputTable
from scenarios.tables.labels import label_key, word_key
from scenarios.tables.missing import is_left_empty

# Rows that are no study of any kind.
SETUP, POSITIVE_CONTROL, UNKNOWN_TRUTH, POOLED, UNSTATED, MISSPELT = range(-1, -7, -1)
_OTHER_WORDS = {"setup": SETUP, "positivecontrol": POSITIVE_CONTROL}

Role = Literal["results", "experiments", "controls"]


def stated_kinds(table: InputTable) -> Ints | None:
    """Return the kinds in the column `kind`, or None if there is none."""
    if "kind" not in table:
        return None
    codes, words = table.distinct("kind")
    meanings = np.array([UNSTATED if is_left_empty(w) else _meaning(w) for w in words], np.int64)
    # A column called "type" may be about something else.
    in_doubt = word_key(table.header("kind")) == "type" and "kind" not in table.chosen
    if in_doubt and (meanings < 0).all():
        table.mark_unread("kind")
        return None
    return meanings[codes]


def kinds_from_truth(table: InputTable) -> Ints | None:
    """Return the kinds that OHDSI's column of true effects implies, or None if there is none."""
    column = next((name for name in TRUTHS if name in table), None)
    if column is None:
        return None
    truth = table.numbers(column)
    if column == "groundTruth":
        cases = [truth == 0, truth == 1]
        return np.select(cases, [Kind.CALIBRATION, Kind.OBSERVATIONAL], UNKNOWN_TRUTH)
    is_null = truth == (0 if column == "trueLogRr" else 1)
    unknown = np.isnan(truth)
    of_interest = unknown
    if "outcomeOfInterest" in table:
        of_interest = unknown & (table.numbers("outcomeOfInterest") == 1)
    kinds = [Kind.CALIBRATION, Kind.OBSERVATIONAL, UNKNOWN_TRUTH]
    return np.select([is_null, of_interest, unknown], kinds, POSITIVE_CONTROL)


def row_kinds(size: int, role: Role, stated: Ints | None, known: Ints | None) -> Ints:
    """Join the `stated` kinds, those `known` from the truth, and the role of the table."""
    kind = np.full(size, UNSTATED) if stated is None else stated
    if known is not None:
        # Only a known truth of no effect makes a control, whatever the row is called.
        belied = (kind == Kind.CALIBRATION) & (known != Kind.CALIBRATION)
        doubted = np.where(known == POSITIVE_CONTROL, POSITIVE_CONTROL, UNKNOWN_TRUTH)
        kind = np.select([kind == UNSTATED, belied], [known, doubted], kind)
    if role == "experiments":
        of_interest = (kind == Kind.OBSERVATIONAL) & (stated is None)
        return np.where((kind == UNSTATED) | of_interest, Kind.EXPERIMENT, kind)
    if role == "controls" and stated is None and known is None:
        return np.full(size, Kind.CALIBRATION)
    return kind


def fill_from_candidates(kind: Ints, names: Texts, candidates: Mapping[str, str]) -> None:
    """Give each row of no stated kind that of the candidate it is named after, in place."""
    for row in np.flatnonzero(kind == UNSTATED) if candidates else ():
        if match := candidate_name(names[row], candidates):
            kind[row] = _meaning(candidates[match])


def kind_faults(
    table: InputTable, role: Role, kind: Ints, usable: Bools, pairs_with: Texts
) -> list[str]:
    unstated = kind == UNSTATED
    if "kind" not in table and unstated.any() and not (kind >= 0).any():
        return [_no_kinds(table)]
    if len(table) and unstated.all() and any(table.labels("kind")):
        return [_no_kinds(table)]
    faults = [
        f"{table.where(row)}: the kind is missing. Give one of: {', '.join(KIND_CODES)}."
        for row in np.flatnonzero(unstated & usable).tolist()
    ]
    if (misspelt := np.flatnonzero(kind == MISSPELT)).size:
        words = table.text("kind")
        first_rows = {label_key(words[row]): row for row in misspelt[::-1].tolist()}
        faults += [
            f"{table.where(row)}: {words[row][:40]!r} is not a kind. {kind_hint(words[row])}"
            for row in sorted(first_rows.values())
        ]
    if role == "experiments":
        faults += [
            f"{table.where(row)}: this is no experiment. Pass the table without "
            f"{option('experiments')}."
            for row in np.flatnonzero(kind > Kind.EXPERIMENT).tolist()
        ]
    if "pairs_with" in table:
        misplaced = (pairs_with != "") & (kind >= 0) & (kind != Kind.CALIBRATION)
        faults += [
            f"{table.where(row)}: only a control can have pairs_with. Move it to the control's row."
            for row in np.flatnonzero(misplaced).tolist()
        ]
    return faults


def _no_kinds(table: InputTable) -> str:
    if "seLogRr" in table and "analysisId" in table:
        truths = {"groundTruth": "outcomeId", "groundTruth.1": "ID;ID", "groundTruth.0": "*"}
        return (
            f"{table.source} does not say which of its rows are controls. OHDSI lists them in "
            "another table: name the folder or zip that holds both. If all but some outcomes are "
            f"negative controls, list those: {option('columns', truths)}."
        )
    if "kind" in table and (words := [word for word in table.labels("kind") if word]):
        return f"{table.source} does not say what its rows are. {kind_hint(words[0])}"
    return (
        f"{table.source} does not say what its rows are. Add a column 'kind' (experiment, "
        f"observational or calibration), name it with {option('columns', {'kind': 'HEADER'})}, "
        f"or pass a table of experiments as {option('experiments')}."
    )


def _meaning(word: str) -> int:
    kind = parse_kind(word)
    return KIND_CODES[kind] if kind else _OTHER_WORDS.get(word_key(word), MISSPELT)
