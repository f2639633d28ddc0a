"""Several tables and a scenario as one set of studies, in which each study counts once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import KIND_CODES, Kind
from estimators.errors import InputError, suggestion
from scenarios.evidence.copies import DEFAULT_FAMILY, candidate_name
from scenarios.evidence.studies import Studies, combine, encode, repeated, texts
from scenarios.readers.results.sheet import Sheet
from scenarios.tables.labels import usual_spellings

if TYPE_CHECKING:
    from scenarios.model import Scenario

# Two records of one study may differ by this share of its SE, through rounding.
SAME_RESULT = 0.05


def with_families(sheets: Sequence[Sheet], scenario: "Scenario | None") -> list[Studies]:
    """Each sheet's studies, with a family spelt as in the scenario, or else as it first was."""
    parts = [sheet.studies for sheet in sheets]
    if scenario or len(parts) > 1:
        names = chain(scenario.all_families if scenario else (), *(part.family for part in parts))
        usual = usual_spellings(list(dict.fromkeys(names)))
        parts = [replace(part, family=texts(map(usual.__getitem__, part.family))) for part in parts]
    return [_completed(part, scenario) for part in parts]


def _completed(studies: Studies, scenario: "Scenario | None") -> Studies:
    """The studies, with what their candidates and their neighbours imply filled in."""
    family, pairs_with = studies.family.copy(), studies.pairs_with.copy()
    biased = studies.kind != Kind.EXPERIMENT
    faults = _from_candidates(studies, scenario, family, pairs_with) if scenario else []
    declared = list(scenario.all_families) if scenario else []
    if declared:
        hints = {
            name: suggestion(name, declared) for name in list({*family} - {"", *declared})[:99]
        }
        faults += [
            f"{studies.where(row)}: the scenario has no family '{name}'. {hints[name]}"
            for row, name in enumerate(family if hints else ())
            if name in hints
        ]
    # A paired control takes its study's family, once that study has been found.
    if (blank := biased & (family == "") & (pairs_with == "")).any():
        choices = declared or sorted({*family} - {""}) or [DEFAULT_FAMILY]
        family[blank] = choices[0]
        if len(choices) > 1:
            faults += [
                f"{studies.where(row)}: the family is missing. {suggestion('', choices)}"
                for row in np.flatnonzero(blank & np.isfinite(studies.se)).tolist()
            ]
    if faults:
        raise InputError(*faults)
    return replace(studies, family=family, pairs_with=pairs_with)


def _from_candidates(
    studies: Studies, scenario: "Scenario", family: np.ndarray, pairs_with: np.ndarray
) -> list[str]:
    candidates = {study.name: study for study in scenario.studies}
    faults = []
    for row, name in enumerate(studies.name if candidates else ()):
        if not (match := candidate_name(name, candidates)):
            continue
        candidate = candidates[match]
        if KIND_CODES[candidate.kind] != studies.kind[row]:
            faults.append(
                f"{studies.where(row)}: the scenario's '{match}' is of kind {candidate.kind}, "
                "and this row is not. Correct one."
            )
        family[row] = family[row] or scenario.family_of(candidate) or ""
        pairs_with[row] = pairs_with[row] or candidate.pairs_with or ""
    return faults


def further_results(scenario: "Scenario", tabled: Studies | None) -> Studies:
    """The scenario's results, except those that a table also holds."""
    results = scenario.progress.results
    own = Studies(
        texts(result.name for result in results),
        np.array([KIND_CODES[result.kind] for result in results], dtype=np.int64),
        np.array([result.estimate for result in results], dtype=float),
        np.array([result.se for result in results], dtype=float),
        texts(result.family or "" for result in results),
        texts(result.pairs_with or "" for result in results),
        np.zeros(len(results), bool),
        repeated(scenario.source or "the scenario", len(results)),
        np.zeros(len(results), np.int64),
    )
    if tabled is None or not results:
        return own
    tabled = tabled.take(np.isfinite(tabled.se))
    by_name = {name: row for row, name in enumerate(tabled.name)}
    by_value = {v: row for row, v in enumerate(zip(tabled.estimate, tabled.se, strict=True))}
    both = Studies.join([tabled, own])
    new, faults = np.ones(len(own), bool), []
    for index, result in enumerate(results):
        # A row that has no name of its own in its table gets one in a scenario: "name (row 7)".
        twin = by_value.get((result.estimate, result.se)) if " (row " in result.name else None
        if (twin := by_name.get(result.name, twin)) is not None:
            new[index] = False
            if not _agree(both, np.array(twin), np.array(len(tabled) + index)):
                faults.append(_clash(both, twin, len(tabled) + index))
    if faults:
        raise InputError(*faults)
    return own.take(new)


def repeats(studies: Studies, group: Ints, unique_names: Bools) -> Sequence[tuple[int, int]]:
    """Each row that repeats a study of another table, with the row that it repeats.

    Where `unique_names` holds, a name that is used again for anything else is refused.
    """
    lone_table = studies.source[0] == studies.source[-1]
    if (lone_table and not unique_names.any()) or len({*studies.name}) == len(studies):
        return []
    keys = group, studies.kind, encode(studies.family)[0], encode(studies.name)[0]
    named = np.flatnonzero((studies.name != "") & np.isfinite(studies.se))
    code, first = combine(len(named), (key[named] for key in keys))
    again = named != named[first[code]]
    later, earlier = named[again], named[first[code]][again]
    same = _agree(studies, earlier, later) & (studies.source[earlier] != studies.source[later])
    clash = ~same & unique_names[earlier] & unique_names[later]
    if clash.any():
        pairs = zip(earlier[clash], later[clash], strict=True)
        raise InputError(*(_clash(studies, first_row, row) for first_row, row in pairs))
    return list(zip(later[same].tolist(), earlier[same].tolist(), strict=True))


def _agree(studies: Studies, first: Ints, second: Ints) -> Bools:
    gaps = (np.abs(values[first] - values[second]) for values in (studies.estimate, studies.se))
    same_kind = studies.kind[first] == studies.kind[second]
    return same_kind & (np.maximum(*gaps) <= SAME_RESULT * studies.se[first])


def _clash(studies: Studies, first: int, second: int) -> str:
    name = studies.name[first]
    return (
        f"{studies.where(first)} and {studies.where(second)} are both named '{name}'. Remove one, "
        "rename one if it is another study, or set them apart with --by."
    )
