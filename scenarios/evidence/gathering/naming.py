"""Give one name to each question and each study, however the tables and a scenario word it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimators.arrays import Ints
from estimators.design import Kind
from scenarios.readers.results.sheet import Sheet
from scenarios.readers.results.studies import Studies, Texts, combine, encode
from scenarios.tables.labels import label_key, word_key


def common_questions(
    sheets: Sequence[Sheet], declared: Sequence[str] | None
) -> tuple[list[Studies], list[str]]:
    """Return each table's rows with one name for one question, and warnings of what was assumed.

    Names are taken at their word, with two exceptions for tables that each ask one question.
    OHDSI's row of interest is the question that another table or the scenario words otherwise,
    and a lone `outcome` is the effect of a scenario that names no question. `declared` holds the
    scenario's questions, and is None without a scenario.
    """
    parts = [_named_by_study(sheet) for sheet in sheets]
    if len(sheets) == 1 and declared is None:
        return parts, []
    asked = [_asked(part) for part in parts]
    worded = [index for index, names in enumerate(asked) if names - {""}]
    if not worded or any(len(asked[index]) > 1 for index in worded):
        return parts, []
    names = {index: next(iter(asked[index])) for index in worded}
    headers = {index: word_key(sheets[index].asked_by) for index in worded}
    of_interest = [index for index in worded if parts[index].alone.any()]
    wordings = {(headers[index], label_key(names[index])) for index in worded}
    if len({name for _, name in wordings}) > 1 and (
        not of_interest or len(wordings) > len(set(headers.values()))
    ):
        return parts, []

    common = names[(of_interest or worded)[0]]
    if declared is not None and len(declared) == 1 and of_interest:
        common = declared[0]
    elif declared is not None and not declared and "question" not in headers.values():
        common = ""
    warnings = []
    for index in worded:
        if label_key(names[index]) != label_key(common):
            parts[index] = _renamed(parts[index], names[index], common)
            if common:
                source = sheets[index].table.source
                warnings.append(f"'{names[index]}' in {source} is taken to mean '{common}'.")
    return parts, warnings


def undeclared_repeats(studies: Studies, setting: Ints) -> list[str]:
    """Return a note if controls of several families share names, but name no question."""
    controls = (studies.kind == Kind.CALIBRATION) & (studies.question == "")
    if len(set(studies.family[controls].tolist())) < 2:
        return []
    rows = np.flatnonzero(controls & (studies.name != ""))
    keys = [setting[rows], encode(studies.name[rows])[0]]
    name = combine(len(rows), keys)[0]
    in_family = combine(len(rows), [name, encode(studies.family[rows])[0]])[1]
    repeating = np.bincount(name[in_family], minlength=1)[name] > 1
    if not repeating.any():
        return []
    return [
        f"Names of controls such as '{studies.name[rows[repeating][0]]}' recur across families, "
        "and each is taken as a control of its own. If they are the same control, say so in a "
        "column 'question', left empty on the studies of the effect."
    ]


def _named_by_study(sheet: Sheet) -> Studies:
    """Return the rows, named so that those of one study, and only those, share a name."""
    studies, ids = sheet.studies, sheet.study_ids
    rows = np.flatnonzero((studies.kind != Kind.CALIBRATION) & ~studies.alone)
    if (ids[rows] == studies.name[rows]).all():
        return studies
    keys = [studies.kind[rows], encode(studies.family[rows])[0], encode(studies.question[rows])[0]]

    def recurring(column: Texts) -> Ints:
        code = combine(len(rows), [*keys, encode(column[rows])[0]])[0]
        return rows[(np.bincount(code)[code] > 1) & (column[rows] != "")]

    name = studies.name.copy()
    for row in recurring(studies.name).tolist():
        name[row] += f" ({ids[row]})" if ids[row] else f" (row {studies.line[row]})"
    of_one_study = recurring(ids)
    name[of_one_study] = ids[of_one_study]
    return replace(studies, name=name)


def _asked(studies: Studies) -> set[str]:
    return set(studies.question[studies.kind != Kind.CALIBRATION].tolist())


def _renamed(studies: Studies, old: str, new: str) -> Studies:
    question = studies.question.copy()
    question[question == old] = new
    return replace(studies, question=question)
