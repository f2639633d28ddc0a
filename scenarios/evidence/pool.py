"""A scenario's candidates and completed studies as one design."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.design import KIND_CODES, OWN_QUESTION, Design, Kind
from estimators.errors import InputError
from estimators.kernel.questions import ALL_QUESTIONS
from scenarios.evidence.so_far import ResultsSoFar, results_so_far
from scenarios.model import Scenario, Study
from scenarios.readers.results.studies import candidate_name
from scenarios.validation.faults import Origin

if TYPE_CHECKING:
    from estimators.forecast.programme import Programme

_ROW_FIELDS = ("kind", "se", "family", "partner", "count", "question", "dof")


@dataclass(frozen=True)
class Pool:
    """The rows of every study that a plan may hold, at the spreads to plan with.

    First comes one row for each candidate, with a count of 0. The completed studies follow, and
    last the further rows of studies that need several.

    Attributes
    ----------
    design
        A sized study has the SE of one step there.
    questions
        The names of the labels 0, 1, ... that the scenario asks; "" if it names no question.
    candidate
        For each row, the candidate whose copies it counts, or -1.
    serves
        For each row, the only question for which a control counts, or `ALL_QUESTIONS`.
    early_controls
        A control that came in before the study that it pairs with has two rows: one as an ordinary
        control, and one for when the study is funded. Each entry is (study, ordinary, paired).
    completed
        The rows of `so_far.results`.
    """

    design: Design
    questions: tuple[str, ...]
    candidate: Ints
    serves: Ints
    early_controls: tuple[tuple[int, int, int], ...]
    completed: Ints
    so_far: ResultsSoFar

    @property
    def families(self) -> tuple[str, ...]:
        """The names of the design's families, in order."""
        return self.so_far.families

    def counts(self, copies: Floats) -> Floats:
        """Return the count of every row, given the copies of each candidate in one plan or many."""
        counts = np.where(self.candidate >= 0, copies[..., self.candidate], self.design.count)
        for study, ordinary, paired in self.early_controls:
            counts[..., paired] = copies[..., study]
            counts[..., ordinary] = 1.0 - copies[..., study]
        return counts

    def programme(self, design: Design) -> "Programme":
        """Return a design of the pool's rows with the results so far, and how it is analysed."""
        from estimators.forecast.programme import Programme

        told = self.so_far.analysis
        estimates, se = np.full(len(design.se), np.nan), design.se.copy()
        estimates[self.completed], se[self.completed] = self.so_far.estimates, told.se
        for _, ordinary, paired in self.early_controls:
            estimates[paired] = estimates[ordinary]
        analysis = design.replace(
            se=se,
            families=told.families,
            experiment_sd=told.experiment_sd,
            bias_correlation=told.bias_correlation,
            correlation_use=told.correlation_use,
        )
        return Programme(design, estimates, analysis, self.serves)


def study_pool(scenario: Scenario, candidates: Sequence[Study]) -> Pool:
    """Return the pool of these candidates, in their order, and of the scenario's results."""
    so_far = results_so_far(scenario)
    questions = tuple(scenario.questions) or ("",)
    offered, asked, controls = _candidates(scenario, candidates, so_far)
    _check_spreads(scenario, so_far, offered)
    done = _credited(so_far)
    completed = len(candidates) + np.arange(len(so_far.results))
    further, answered = _further_answers(scenario, candidates, offered)
    position = {study.name: i for i, study in enumerate(candidates)} if so_far.results else {}
    early = _early_controls(so_far, position)
    design = _joined(offered, done, done.take(early), further)

    candidate = np.full(len(design.kind), -1)
    candidate[: len(candidates)] = np.arange(len(candidates))
    candidate[len(candidate) - len(answered) :] = answered
    serves = np.full(len(design.kind), ALL_QUESTIONS)
    serves[: len(candidates)] = asked
    for row, result in zip(completed, so_far.results, strict=True):
        if name := candidate_name(result.name, position):
            serves[row] = asked[position[name]]

    early_controls = []
    for paired, index in enumerate(early.tolist(), start=len(candidates) + len(completed)):
        study = controls[paired] = so_far.results[index].pairs_with or ""
        design.count[paired] = 0.0
        design.question[completed[index]] = OWN_QUESTION
        serves[paired] = serves[completed[index]]
        early_controls.append((position[study], int(completed[index]), paired))
    if controls:
        names = [study.name for study in candidates] + [result.name for result in so_far.results]
        names += [""] * len(early) + [candidates[index].name for index in answered]
        partners = {row: scenario.progress.result_name(name) for row, name in controls.items()}
        _pair(design, names, serves, partners)
    return Pool(
        design=design,
        questions=questions,
        candidate=candidate,
        serves=_where_it_matters(design, serves, len(questions)),
        early_controls=tuple(early_controls),
        completed=completed,
        so_far=so_far,
    )


def _candidates(
    scenario: Scenario, candidates: Sequence[Study], so_far: ResultsSoFar
) -> tuple[Design, Ints, dict[int, str]]:
    """Return each candidate's row on its first question, the question that it names, and pairs."""
    # A study without a family belongs to the only one.
    families: dict[str | None, int] = defaultdict(int)
    families.update((name, index) for index, name in enumerate(so_far.families))
    labels = {name: label for label, name in enumerate(scenario.questions)}
    kinds, members, ses, unusual = [], [], [], []
    # One pass, since a large catalogue does not fit the processor's cache.
    for row, study in enumerate(candidates):
        noise = study.se
        is_plain = isinstance(noise, float)
        kinds.append(KIND_CODES[study.kind])
        members.append(families[study.family])
        ses.append(noise if is_plain else math.nan)
        if study.question or study.pairs_with or not is_plain:
            unusual.append(row)
    kind, family = np.array([kinds, members], dtype=np.int64)
    se = np.array(ses, dtype=float)
    dof = np.full(len(se), math.inf)
    asked = np.full(len(se), ALL_QUESTIONS)
    pairs = {}
    for row in unusual:
        study = candidates[row]
        if study.pairs_with:
            pairs[row] = study.pairs_with
        if study.is_sized:
            se[row] = scenario.sizings(study)[0].step_sd
        else:
            _, se[row], dof[row] = scenario.copy_of(study)
        if name := next(iter(study.se)) if isinstance(study.se, dict) else study.question:
            asked[row] = labels[name]
    offered = so_far.design.replace(
        kind=kind,
        se=se,
        family=np.where(kind == Kind.EXPERIMENT, -1, family),
        partner=np.full(len(se), -1),
        count=np.zeros(len(se)),
        question=np.where(kind == Kind.CALIBRATION, OWN_QUESTION, np.maximum(asked, 0)),
        dof=dof,
    )
    return offered, asked, pairs


def _further_answers(
    scenario: Scenario, candidates: Sequence[Study], offered: Design
) -> tuple[Design, Ints]:
    """Return the rows for each question after a candidate's first, and the candidate of each."""
    labels = {name: label for label, name in enumerate(scenario.questions)}
    answers = [
        (index, labels[name], se)
        for index, study in enumerate(candidates if len(labels) > 1 else ())
        if isinstance(study.se, dict)
        for name, se in list(study.se.items())[1:]
    ]
    table = np.array(answers, dtype=float).reshape(-1, 3)
    answered, question = table[:, :2].T.astype(np.int64)
    return offered.take(answered).replace(question=question, se=table[:, 2]), answered


def _credited(so_far: ResultsSoFar) -> Design:
    """Return the completed studies, with a larger SE for experiments that count for less."""
    design = so_far.design
    variance = (design.se**2 + design.experiment_sd**2) / so_far.credit - design.experiment_sd**2
    return design.replace(se=np.where(so_far.credit < 1, np.sqrt(variance), design.se))


def _early_controls(so_far: ResultsSoFar, candidates: dict[str, int]) -> Ints:
    """Return the completed controls that pair with a candidate that is still to come."""
    waiting = [result.pairs_with in candidates for result in so_far.results]
    return np.flatnonzero(np.array(waiting, dtype=bool) & (so_far.design.partner < 0))


def _joined(*parts: Design) -> Design:
    """Return the rows of several designs, with the assumptions of the first."""
    if not any(len(part.kind) for part in parts[1:]):
        return parts[0]
    rows = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ROW_FIELDS}
    sizes = [len(part.kind) for part in parts]
    offsets = np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows["partner"] += offsets * (rows["partner"] >= 0)
    return parts[0].replace(**rows)


def _pair(design: Design, names: list[str], serves: Ints, partners: dict[int, str]) -> None:
    """Point each control at its study's row, on the question that the control names."""
    rows = defaultdict(list)
    wanted = set(partners.values())
    for row, name in enumerate(names):
        if name in wanted:
            rows[name].append(row)
    for control, name in partners.items():
        suitable = [r for r in rows[name] if serves[control] in (ALL_QUESTIONS, design.question[r])]
        # A study that has come in is found rather than its candidate.
        study = max(suitable or rows[name], key=lambda row: design.count[row])
        design.partner[control] = study
        design.question[control] = design.question[study]


def _where_it_matters(design: Design, serves: Ints, questions: int) -> Ints:
    """Keep a lone control to its question only if another question uses its family too."""
    if questions == 1:
        return np.full(len(serves), ALL_QUESTIONS)
    serves = np.where((design.kind == Kind.CALIBRATION) & (design.question < 0), serves, -1)
    studies = (design.kind == Kind.OBSERVATIONAL) & (design.question < questions)
    uses = np.zeros((questions, len(design.families) + 1), dtype=bool)
    uses[design.question[studies], design.family[studies]] = True
    by_others = uses.sum(axis=0)[design.family] - uses[serves, design.family]
    return np.where(by_others > 0, serves, ALL_QUESTIONS)


def _check_spreads(scenario: Scenario, so_far: ResultsSoFar, offered: Design) -> None:
    faults = [
        f"{Origin(scenario.source).place('families', name)}: bias_sd is missing, and there are "
        f"too few completed studies to learn it. Give it under [family.{name}], or add controls "
        "to `results`."
        for index, name in enumerate(so_far.families)
        if name in so_far.unknown_spreads
        and (index in offered.family or index in so_far.design.family)
    ]
    if faults:
        raise InputError(*faults)
