"""Controls that share the bias of one observational study."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import replace

import numpy as np

from estimators.arrays import Ints
from estimators.bias.moments import pool
from estimators.design import Kind
from estimators.errors import MAX_FAULTS_SHOWN, InputError, suggestion
from scenarios.evidence.copies import DEFAULT_FAMILY
from scenarios.evidence.studies import Studies


def link_pairs(studies: Studies, group: Ints, expected: Container[str]) -> tuple[Studies, Ints]:
    """The studies with their paired controls pooled, and each one's partner row, or -1.

    Controls of one study share one bias, so they are pooled by inverse variance into the first of
    them, and the rest count for nothing. A control may name a study that is `expected` but has
    not come in; it is then an ordinary control.
    """
    partner = np.full(len(studies), -1)
    controls = np.flatnonzero((studies.pairs_with != "") & np.isfinite(studies.se)).tolist()
    if not controls:
        return studies, partner

    in_group: dict[tuple[int | None, str], list[int]] = defaultdict(list)
    wanted = {*studies.pairs_with[controls]}
    for row in np.flatnonzero(studies.kind == Kind.OBSERVATIONAL).tolist():
        # A plan's only copy of "cohort" is called "cohort#1".
        for name in {studies.name[row], studies.name[row].removesuffix("#1")} & wanted:
            in_group[group[row], name].append(row)
            in_group[None, name].append(row)

    name, family = studies.name.copy(), studies.family.copy()
    shared: dict[object, list[int]] = defaultdict(list)
    faults: list[str] = []
    for row in controls:
        target = studies.pairs_with[row]
        found = in_group.get((group[row], target)) or in_group.get((None, target), [])
        # A row that is still empty gives way to the same study's result from elsewhere.
        found = [study for study in found[:99] if np.isfinite(studies.se[study])] or found
        if len(found) == 1:
            partner[row] = found[0]
            family[row] = family[row] or family[found[0]]
        shared[group[row], found[0] if found else target].append(row)
        if len(found) > 1:
            fault = "which names several studies. Give each its own name."
        elif found and family[row] != family[found[0]]:
            fault = f"which is of family '{family[found[0]]}'. A pair belongs to one family."
        elif not found and target not in expected:
            known = studies.name[studies.kind == Kind.OBSERVATIONAL][:1000]
            hint = suggestion(target, known) if len(faults) < MAX_FAULTS_SHOWN else ""
            fault = f"which is no observational study here. {hint}"
        else:
            family[row] = family[row] or DEFAULT_FAMILY
            continue
        faults.append(f"{studies.where(row)}: pairs_with is '{target}', {fault}")
    if faults:
        raise InputError(*faults)

    estimate, se = studies.estimate.copy(), studies.se.copy()
    for first, *others in shared.values():
        if others:
            pooled = pool(estimate[[first, *others]], se[[first, *others]] ** -2.0)
            estimate[first], se[first] = pooled.mean, pooled.weight**-0.5
            name[first] = f"{studies.label(first)} and {len(others):,} more, pooled"
            estimate[others], se[others], partner[others] = 0.0, np.inf, -1
    return replace(studies, name=name, estimate=estimate, se=se, family=family), partner
