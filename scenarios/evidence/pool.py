"""A scenario's studies as the arrays that the estimators take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimators.arrays import Floats
from estimators.design import KIND_CODES, OWN_QUESTION, BiasModel, Design, Kind
from estimators.errors import InputError
from scenarios.model import Result, Scenario, Study
from scenarios.validation.faults import Origin


@dataclass(frozen=True)
class Pool:
    """Candidates, with a count of 0, and after them the completed studies.

    Attributes
    ----------
    design
        A sized study has the SE of one unit there.
    families
        The names of the design's families, in order.
    early_controls
        A control that came in before the study that it pairs with has two rows: one as an ordinary
        control, and one for when the study is funded. Each entry is (study, ordinary, paired).
    """

    design: Design
    families: tuple[str, ...]
    early_controls: tuple[tuple[int, int, int], ...]

    @property
    def bias_sds(self) -> dict[str, float]:
        """Each family's `bias_sd`: as given, or else learnt from its completed studies."""
        models = zip(self.families, self.design.families, strict=True)
        return {name: model.bias_sd for name, model in models}

    def counts(self, copies: Floats) -> Floats:
        """The count of every row, given the copies of each candidate in one plan or in several."""
        counts = np.empty((*copies.shape[:-1], len(self.design.count)))
        counts[...] = self.design.count
        counts[..., : copies.shape[-1]] = copies
        for study, ordinary, paired in self.early_controls:
            counts[..., paired] = copies[..., study]
            counts[..., ordinary] = 1.0 - copies[..., study]
        return counts


def study_pool(scenario: Scenario, candidates: Sequence[Study]) -> Pool:
    """The pool of these candidates, in their order, and of the scenario's results."""
    results = _pooled(scenario.progress.results)
    names = tuple(sorted(scenario.all_families))
    done = {result.name for result in results}
    early = [i for i, r in enumerate(results) if r.pairs_with and r.pairs_with not in done]
    rows: list[Study | Result] = [*candidates, *results, *(results[i] for i in early)]
    design = _design(scenario, rows, names)
    first, last = len(candidates), len(candidates) + len(results)
    design.count[first:last] = 1.0
    early_controls = []
    for paired, index in enumerate(early, start=last):
        design.partner[first + index] = -1
        design.question[first + index] = OWN_QUESTION
        early_controls.append((int(design.partner[paired]), first + index, paired))
    models = _bias_models(scenario, names, design, first, results)
    return Pool(design.replace(families=models), names, tuple(early_controls))


def _pooled(results: Sequence[Result]) -> list[Result]:
    """The results by name, with the controls that share one study's bias merged into one."""
    shared = defaultdict(list)
    for index, result in enumerate(sorted(results, key=lambda result: result.name)):
        shared[result.pairs_with or index].append(result)
    merged = []
    for first, *others in shared.values():
        if others:
            from estimators.bias.moments import pool

            estimates, ses = np.array([(r.estimate, r.se) for r in (first, *others)]).T
            pooled = pool(estimates, ses**-2.0)
            first = first.replace(estimate=float(pooled.mean), se=float(pooled.weight) ** -0.5)
        merged.append(first)
    return merged


def _design(scenario: Scenario, rows: Sequence[Study | Result], families: Sequence[str]) -> Design:
    # A study without a family belongs to the only one.
    index: dict[str | None, int] = defaultdict(int, {name: i for i, name in enumerate(families)})
    kinds, members, ses, controls = [], [], [], []
    # One pass, since a large catalogue does not fit the processor's cache.
    for i, row in enumerate(rows):
        kinds.append(KIND_CODES[row.kind])
        members.append(index[row.family])
        ses.append(row.se or getattr(row, "unit_sd", None))
        if row.pairs_with:
            controls.append((i, row.pairs_with))
    kind, family = np.array([kinds, members], dtype=np.int64)
    se, partner = np.array(ses, dtype=float), np.full(len(rows), -1)
    if controls:
        # Results come last, so a study that has come in is found rather than its candidate.
        position = {row.name: i for i, row in enumerate(rows)}
        for control, name in controls:
            partner[control] = position[scenario.progress.result_name(name)]
    family[kind == Kind.EXPERIMENT] = -1
    blank = [BiasModel()] * max(len(families), 1)
    design = Design(kind, se, family, partner, 0.0, blank, scenario.experiment_sd)
    return design.replace(bias_correlation=scenario.bias_correlation)


def _bias_models(
    scenario: Scenario, names: Sequence[str], design: Design, first: int, results: list[Result]
) -> tuple[BiasModel, ...]:
    families = [scenario.all_families[name] for name in names]
    models = [family.bias_model() for family in families]
    completed = design.replace(families=tuple(models)).take(first + np.arange(len(results)))
    faults = []
    for index, (name, family) in enumerate(zip(names, families, strict=True)):
        if family.bias_sd is not None or index not in design.family:
            continue
        from estimators.calibrated import bias_sd_quantiles

        estimates = [result.estimate for result in results]
        enough = index in completed.family
        median = bias_sd_quantiles(completed, estimates, index, 0.5) if enough else np.nan
        if np.isfinite(median):
            models[index] = replace(models[index], bias_sd=float(median))
        else:
            faults.append(
                f"{Origin(scenario.source).place('families', name)}: bias_sd is missing, and "
                f"there are too few completed studies to learn it. Give it under [family.{name}], "
                "or add controls to `results`."
            )
    if faults:
        raise InputError(*faults)
    return tuple(models)
