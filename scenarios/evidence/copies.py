"""Fill in what a result leaves out, from the candidate that it is a copy of and its neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from estimators.design import KIND_CODES, Kind
from estimators.errors import MAX_FAULTS_SHOWN, suggestion
from scenarios.readers.results.studies import Studies, Texts, candidate_name, repeated, texts
from scenarios.tables.labels import usual_spellings

if TYPE_CHECKING:
    from scenarios.parts import Study

DEFAULT_FAMILY = "default"


class Fault(NamedTuple):
    """What is wrong with a row. `about` is the name that it refers to in vain, if any."""

    row: int
    text: str
    about: str = ""


@dataclass(frozen=True)
class Declared:
    """The candidates, families and questions of a scenario. Without a scenario there are none."""

    candidates: Mapping[str, Study] = field(default_factory=dict)
    families: Sequence[str] = ()
    questions: Sequence[str] = ()

    def family_of(self, candidate: Study) -> str:
        """Return a candidate's family, which it may leave out if there is only one."""
        if candidate.kind == "experiment":
            return ""
        return candidate.family or (self.families[0] if len(self.families) == 1 else "")

    def questions_of(self, candidate: Study) -> Sequence[str]:
        """Return the questions that a result of this candidate may name."""
        if isinstance(candidate.se, dict):
            return list(candidate.se)
        return [candidate.question] if candidate.question else self.questions


def respelt(labels: Texts, declared: Sequence[str]) -> Texts:
    """Return the labels, each spelt as it is declared, or else as it first appears."""
    if not labels.any():
        return labels
    distinct = list(dict.fromkeys([*declared, *labels.tolist()]))
    usual = usual_spellings(distinct)
    if all(name == spelling for name, spelling in usual.items()):
        return labels
    return texts(map(usual.__getitem__, labels))


def match_copies(studies: Studies, declared: Declared) -> tuple[Studies, Texts, list[Fault]]:
    """Give each row named after a candidate that candidate's family, partner and question.

    Returns the rows, the name of each one's candidate ("" if it has none), and the faults.
    """
    copy_of = repeated("", len(studies))
    if not declared.candidates:
        return studies, copy_of, []
    family, question = studies.family.copy(), studies.question.copy()
    pairs_with = studies.pairs_with.copy()
    faults, other_family = [], {}
    for row, name in enumerate(studies.name):
        if not (match := candidate_name(name, declared.candidates)):
            continue
        candidate = declared.candidates[match]
        own_family, asked = declared.family_of(candidate), declared.questions_of(candidate)
        is_control = studies.kind[row] == Kind.CALIBRATION
        if KIND_CODES[candidate.kind] != studies.kind[row]:
            kind = Kind(studies.kind[row]).name.lower()
            text = f"its kind is {kind}, but the candidate's is {candidate.kind}. Correct one."
            faults.append(Fault(row, text))
        elif own_family and family[row] not in ("", own_family):
            other_family[row] = match
        elif is_control or not question[row] or question[row] in asked:
            copy_of[row] = match
            family[row] = family[row] or own_family
            pairs_with[row] = pairs_with[row] or candidate.pairs_with or ""
            question[row] = question[row] or candidate.question or ""
    # A name may recur in other families, once the candidate itself has come in.
    returned = set(copy_of)
    faults += [
        Fault(row, f"its family is not that of the candidate '{match}'. Correct one.")
        for row, match in other_family.items()
        if match not in returned
    ]
    filled = replace(studies, family=family, question=question, pairs_with=pairs_with)
    return filled, copy_of, faults


def fill_families(studies: Studies, declared: Declared) -> tuple[Studies, list[Fault]]:
    """Put rows without a family in the only one. A paired control waits for its study's."""
    named = set(studies.family.tolist()) - {""}
    faults: list[Fault] = []
    if declared.families and (unknown := named - set(declared.families)):
        rows = [row for row, name in enumerate(studies.family) if name in unknown]
        faults += _unknown_families(studies, rows, declared.families)
    blank = (studies.kind != Kind.EXPERIMENT) & (studies.family == "") & (studies.pairs_with == "")
    if not blank.any():
        return studies, faults
    choices = list(declared.families) or sorted(named) or [DEFAULT_FAMILY]
    if len(choices) > 1:
        text = f"the family is missing. {suggestion('', choices)}"
        faults += [Fault(row, text) for row in _with_result(studies, blank)]
    family = studies.family.copy()
    family[blank] = choices[0]
    return replace(studies, family=family), faults


def _unknown_families(studies: Studies, rows: list[int], known: Sequence[str]) -> Iterable[Fault]:
    for count, row in enumerate(rows):
        name = studies.family[row]
        hint = suggestion(name, known) if count < MAX_FAULTS_SHOWN else ""
        yield Fault(row, f"the scenario has no family '{name}'. {hint}", about=name)


def fill_questions(studies: Studies, declared: Declared) -> tuple[Studies, list[Fault]]:
    """Give a scenario's only question to the studies of an effect that name none."""
    if not declared.questions:
        return studies, []
    blank = (studies.kind != Kind.CALIBRATION) & (studies.question == "")
    faults = []
    if len(declared.questions) > 1:
        text = f"the question is missing. {suggestion('', declared.questions)}"
        faults = [Fault(row, text) for row in _with_result(studies, blank)]
    question = studies.question.copy()
    question[blank] = declared.questions[0]
    return replace(studies, question=question), faults


def _with_result(studies: Studies, chosen: np.ndarray) -> list[int]:
    return np.flatnonzero(chosen & np.isfinite(studies.se)).tolist()
