"""Controls that share the bias of one observational study."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from estimators.arrays import Ints
from estimators.design import Kind
from estimators.errors import MAX_FAULTS_SHOWN, suggestion
from scenarios.evidence.copies import DEFAULT_FAMILY, Declared, Fault
from scenarios.readers.results.studies import Studies, candidate_name

# A name that fits this many studies is ambiguous whatever the rest of them say.
MOST_NAMESAKES = 1_000


def find_partners(
    studies: Studies, setting: Ints, declared: Declared
) -> tuple[Studies, Ints, list[Fault]]:
    """Find the study that each paired control names, and give the control its family.

    A control may name a candidate that has not come in; it is then an ordinary control so far.
    Returns the rows with `pairs_with` spelt as the partner is, each partner's row or -1, and the
    faults.
    """
    partner = np.full(len(studies), -1)
    controls = np.flatnonzero(studies.pairs_with != "").tolist()
    if not controls:
        return studies, partner, []
    namesakes = _namesakes(studies, setting, {_stem(name) for name in studies.pairs_with[controls]})
    family, pairs_with = studies.family.copy(), studies.pairs_with.copy()
    faults: list[Fault] = []
    for row in controls:
        target = studies.pairs_with[row]
        found = namesakes.get((setting[row], _stem(target))) or namesakes.get((None, _stem(target)))
        found = _narrowed(studies, row, found or [])
        expected = candidate_name(target, declared.candidates)
        fault, theirs = "", ""
        if studies.kind[row] != Kind.CALIBRATION:
            fault = "but only a control can be paired. Move it to the control."
        elif len(found) > 1:
            fault = "which names several studies. Give each its own name."
        elif found:
            partner[row] = found[0]
            theirs, pairs_with[row] = studies.family[found[0]], studies.name[found[0]]
        elif expected:
            theirs, pairs_with[row] = declared.family_of(declared.candidates[expected]), expected
            fault = _unfit_candidate(declared, expected)
        else:
            hint = _hint(studies, target, declared) if len(faults) < MAX_FAULTS_SHOWN else ""
            fault = f"which is no observational study here. {hint}"
        family[row] = family[row] or theirs or DEFAULT_FAMILY
        if not fault and theirs and family[row] != theirs:
            fault = f"which is of family '{theirs}'. A pair belongs to one family."
        if fault and np.isfinite(studies.se[row]):
            faults.append(Fault(row, f"pairs_with is '{target}', {fault}", about=target))
    return replace(studies, family=family, pairs_with=pairs_with), partner, faults


def pool_pairs(studies: Studies, setting: Ints, partner: Ints) -> Studies:
    """Pool the controls of one study by inverse variance, since they all measure one bias.

    The first of them holds the result, and the rest get an infinite SE.
    """
    shared = defaultdict(list)
    for row in np.flatnonzero((studies.pairs_with != "") & np.isfinite(studies.se)).tolist():
        shared[setting[row], partner[row], studies.pairs_with[row]].append(row)
    several = [rows for rows in shared.values() if len(rows) > 1]
    if not several:
        return studies
    name, estimate, se = studies.name.copy(), studies.estimate.copy(), studies.se.copy()
    for first, *others in several:
        weight = se[[first, *others]] ** -2.0
        estimate[first] = np.average(estimate[[first, *others]], weights=weight)
        se[first] = weight.sum() ** -0.5
        name[first] = f"{studies.label(first)} and {len(others):,} more, pooled"
        estimate[others], se[others] = 0.0, np.inf
    return replace(studies, name=name, estimate=estimate, se=se)


def _stem(name: str) -> str:
    """A saved plan calls its only copy of "cohort" "cohort#1"."""
    return name.removesuffix("#1")


def _namesakes(
    studies: Studies, setting: Ints, wanted: set[str]
) -> dict[tuple[int | None, str], list[int]]:
    """Index the observational studies by setting and name, and under None by name alone."""
    index: dict[tuple[int | None, str], list[int]] = defaultdict(list)
    for row in np.flatnonzero(studies.kind == Kind.OBSERVATIONAL).tolist():
        if (name := _stem(studies.name[row])) in wanted:
            index[setting[row], name].append(row)
            index[None, name].append(row)
    return index


def _narrowed(studies: Studies, control: int, found: list[int]) -> list[int]:
    """Among studies of one name, prefer the control's family, its question, and a result."""
    if len(found) < 2:
        return found
    found = found[:MOST_NAMESAKES]
    for column in (studies.family, studies.question):
        if column[control]:
            found = [row for row in found if column[row] == column[control]] or found
    return [row for row in found if np.isfinite(studies.se[row])] or found


def _unfit_candidate(declared: Declared, name: str) -> str:
    candidate = declared.candidates[name]
    if candidate.kind != "observational":
        return "which is not observational. Name a study that is."
    if candidate.most_copies > 1 or candidate.is_sized:
        return "which must then be one unsized copy. Make it so."
    return ""


def _hint(studies: Studies, target: str, declared: Declared) -> str:
    done = studies.name[(studies.kind == Kind.OBSERVATIONAL) & (studies.name != "")]
    known = [*done[:MOST_NAMESAKES], *list(declared.candidates)[:MOST_NAMESAKES]]
    return suggestion(target, known) if known else "Give that study a name."
