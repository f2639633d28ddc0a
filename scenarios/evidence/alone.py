"""Studies that are questions of their own: OHDSI's rows of interest, and all under `--each`."""

from collections import Counter
from dataclasses import replace

import numpy as np

from estimators.design import Kind
from scenarios.evidence.entries import refuse_unclear
from scenarios.evidence.gathering.join import Gathered
from scenarios.evidence.gathering.settings import label_codes
from scenarios.evidence.repeats import without
from scenarios.readers.results.studies import Studies, combine, encode, repeated, texts


def named_apart(given: Gathered) -> Studies:
    """Give its own question to each of OHDSI's rows of interest that shares a name and family."""
    studies = given.studies
    rows = np.flatnonzero(studies.alone)
    keys = [given.setting[rows], encode(studies.family[rows])[0], encode(studies.question[rows])[0]]
    code = combine(len(rows), keys)[0]
    shared = rows[np.bincount(code, minlength=1)[code] > 1]
    if not len(shared):
        return studies
    question = studies.question.copy()
    question[shared] = texts(_with_row(studies, row, question[row]) for row in shared)
    return replace(studies, question=question)


def _with_row(studies: Studies, row: int, name: str) -> str:
    return f"{name} (row {studies.line[row]})" if name else f"row {studies.line[row]}"


def each_alone(given: Gathered) -> Gathered:
    """Make each observational study a question. An experiment stays if it has one such study."""
    studies, setting = given.studies, given.setting.tolist()
    observed = np.flatnonzero(studies.kind == Kind.OBSERVATIONAL).tolist()
    uses = Counter((setting[row], studies.name[row]) for row in observed)
    question = studies.question.copy()
    rivals: dict[object, list[int]] = {}
    for row in observed:
        name = studies.name[row]
        is_clear = name and uses[setting[row], name] == 1
        question[row] = name if is_clear else _with_row(studies, row, name)
        for key in (None, studies.question[row], (setting[row], studies.question[row])):
            rivals.setdefault(key, []).append(row)

    astray = []
    for row in np.flatnonzero((studies.kind == Kind.EXPERIMENT) & np.isfinite(studies.se)).tolist():
        asked = None if given.unasked[row] else studies.question[row]
        found = rivals.get((setting[row], studies.question[row])) or rivals.get(asked, [])
        if len(found) > 1:
            astray.append(row)
        elif found:
            question[row] = question[found[0]]
    passed = given.by_sheet([sheet.role == "experiments" for sheet in given.sheets])
    refuse_unclear(given, np.array([row for row in astray if passed[row]], dtype=np.int64))
    reason = "an experiment, and each study is taken alone"
    given.account.dropped.extend(studies.drop(row, reason) for row in astray)

    # A control that served one question now serves every study of its family.
    is_control = studies.kind == Kind.CALIBRATION
    asked_before = set(studies.question[~is_control].tolist())
    question[is_control] = texts("" if q in asked_before else q for q in question[is_control])
    question[astray] = question[observed[0]] if astray else ""
    labels = dict(given.labels)
    biased = studies.kind != Kind.EXPERIMENT
    if len(set(studies.family[biased].tolist())) > 1:
        labels.setdefault("family", np.where(biased, studies.family, repeated(None, 1)))
    studies = replace(studies, question=question, alone=studies.kind == Kind.OBSERVATIONAL)
    return replace(
        given,
        studies=without(studies, np.array(astray, dtype=np.int64)),
        labels=labels,
        setting=label_codes(labels, len(studies)),
        unasked=np.zeros(len(studies), bool),
    )
