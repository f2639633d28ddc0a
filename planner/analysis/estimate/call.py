"""Estimate the effect from completed studies."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import scenarios
from estimators.arrays import LARGEST, Floats
from estimators.design import Kind
from estimators.errors import InputError, NoAnswerError, option, suggestion
from planner.analysis.estimate import diagnostics, view
from planner.analysis.estimate.answers import Answer, answer_all
from planner.analysis.estimate.assumptions import Assumptions
from planner.analysis.estimate.diagnostics import Evidence, HeldOut, StudySet
from planner.analysis.estimate.next_round import plan_next_round
from planner.analysis.estimate.result import EstimatesData, Explanation, NextRound
from planner.analysis.estimate.verdict import Verdict, decide
from planner.analysis.groups.result import by_columns
from planner.analysis.result import CommandResult, View
from planner.report.document import Report
from planner.report.plain import builtin
from scenarios.evidence.beliefs import Finding
from scenarios.evidence.gathering.reading import Reading
from scenarios.evidence.questions import Questions, ask
from scenarios.readers.results.row_kinds import Role
from scenarios.tables import TableSource

if TYPE_CHECKING:
    from scenarios.loader import ScenarioSource

# The checks that need further fits are made for up to this many questions, or settings.
QUESTIONS_CHECKED, SETTINGS_CHECKED = 80, 30


class Estimates(EstimatesData, CommandResult):
    """The answers, with the calls that explain them.

    The fields of the answer at hand can be read from here: `.estimate`, `.se`, `.lower`, `.upper`,
    `.p_value`, `.families` and so on. Diagnostics take many more fits than the answers do, so each
    is worked out by its own call, once.
    """

    view: ClassVar[View] = view

    def evidence(self, question: int | None = None) -> Evidence:
        """Diagnose one question: by default the one at hand, or else the first."""
        index = range(len(self.leading))[(self.focus or 0) if question is None else question]
        if error := self.leading[index].error:
            raise NoAnswerError(error)
        if index not in self._diagnosed:
            found = diagnostics.diagnose(
                self._subject(index), self.leading[index], self.assumptions
            )
            self._diagnosed[index] = found
        return self._diagnosed[index]

    @cached_property
    def next_round(self) -> NextRound | None:
        """Whether more evidence would pay; None unless a scenario's questions have stakes."""
        return plan_next_round(self)

    def report(self) -> Report:
        return view.report(self, self._explanation(evidence=True, pictures=True))

    def to_dict(self) -> dict[str, Any]:
        return builtin(view.payload(self, self._explanation(evidence=True, pictures=False)))

    def show(self, *, details: bool = False) -> None:
        from planner.report.terminal import print_report

        report = view.report(self, self._explanation(evidence=details, pictures=False))
        print_report(report.whole() if details else report)

    @cached_property
    def _diagnosed(self) -> dict[int, Evidence]:
        return {}

    def _subject(self, question: int) -> StudySet:
        return StudySet.of(self.questions, question, self.assumptions)

    def _explanation(self, *, evidence: bool, pictures: bool) -> Explanation:
        focus, told = self.focus, self.assumptions
        if focus is None or self.leading[focus].error:
            return Explanation(self._missed_biases(), self._held_out(), self.next_round)
        answer = self.leading[focus]
        diagnosed = self.evidence() if evidence else None
        subject = diagnosed or self._subject(focus)
        if diagnosed:
            missed, held_out = diagnosed.tipping_missed_bias, diagnosed.held_out
        else:
            missed = diagnostics.undoing_bias(subject, answer, told)
            held_out = diagnostics.hold_out(subject, answer, self.level)
        drawn = (
            diagnostics.fit_pictures(subject, self.answers_to(focus), told) if pictures else None
        )
        return Explanation(
            missed_bias={focus: missed},
            held_out=held_out,
            next_round=self.next_round,
            subject=subject,
            evidence=diagnosed,
            pictures=drawn,
        )

    def _missed_biases(self) -> dict[int, float]:
        """Return each question's tipping bias. Among very many, only those that need no search."""
        found, few = {}, len(self.leading) <= QUESTIONS_CHECKED
        for index, answer in enumerate(self.leading):
            needs_search = answer.side and answer.experiments
            if (needs_search and not few) or not answer.used_families:
                continue
            found[index] = diagnostics.margin(answer)
            if needs_search:
                subject = self._subject(index)
                found[index] = diagnostics.undoing_bias(subject, answer, self.assumptions)
        return found

    def _held_out(self) -> HeldOut | None:
        """Hold out the controls of each setting once, unless there are very many settings."""
        first: dict[int, int] = {}
        for index, answer in enumerate(self.leading):
            if not answer.error and answer.used_families:
                first.setdefault(int(self.questions.setting[index]), index)
            if len(first) > SETTINGS_CHECKED:
                return None
        if not first:
            return None
        parts = [
            diagnostics.hold_out(self._subject(index), self.leading[index], self.level)
            for index in first.values()
        ]
        covered, tried, pooled = zip(*parts, strict=True)
        return HeldOut(sum(covered), sum(tried), all(pooled))


def estimate(
    *tables: TableSource,
    experiments: TableSource | Sequence[TableSource] | None = None,
    method: str = "calibrated",
    fit: str | None = None,
    by: str | Sequence[str] = (),
    pool: str | None = None,
    each: bool = False,
    scenario: ScenarioSource | None = None,
    threshold: float | None = None,
    bias_sd: float | None = None,
    bias_mean: float | None = None,
    mismatch_sd: float | None = None,
    experiment_sd: float | None = None,
    bias_correlation: float | None = None,
    level: float = 0.95,
    columns: Mapping[str, Any] | None = None,
    measure: str | None = None,
    unblind: bool = False,
) -> Estimates:
    """Estimate each effect from experiments, observational studies, controls and benchmarks.

    Parameters
    ----------
    tables
        Results: paths, pandas or polars frames, mappings of columns or lists of dicts.
    experiments
        A table, or a list of tables, whose rows are all experiments.
    method, fit
        A named method, or "all"; and how "plug-in" or "zero-mean" fits the biases.
    by, each
        Analyse each group of these columns apart, or each observational study.
    pool
        A column whose values are families of one question, such as the databases of a network.
    scenario
        Supplies priors, floors on the spreads, completed results, candidates and decisions.
    threshold
        The effect for `p_above`. A ratio is written as a ratio, as in a scenario.
    bias_sd, bias_mean, mismatch_sd, experiment_sd, bias_correlation
        Fix a value for every family, instead of learning it or guarding it.
    level
        Of the intervals.
    columns, measure, unblind
        The header of each field; what to compute from counts; and whether to use blinded results.

    Raises
    ------
    NoAnswerError
        If no question has an answer. Otherwise a question without one is among the results.
    """
    loaded = None if scenario is None else scenarios.load(scenario)
    told = Assumptions(
        method=method,
        fit=fit,
        level=level,
        scenario=loaded,
        bias_sd=bias_sd,
        bias_mean=bias_mean,
        mismatch_sd=mismatch_sd,
        experiment_sd=experiment_sd,
        bias_correlation=bias_correlation,
    )
    sources = _sources(tables, experiments)
    if not sources and loaded is None:
        raise InputError("Give a table of results, such as: studyfolio estimate results.csv")
    reading = Reading(by_columns(by), pool, columns, measure, unblind)
    questions = ask(sources, reading, each=each, scenario=loaded)
    results = answer_all(questions, told, _thresholds(questions, told, threshold))
    if loaded and loaded.questions:
        questions.account.warnings += _undeclared(questions, list(loaded.questions))
        names = [name for name in questions.names for _ in told.methods]
        results = [_decided(*named, told) for named in zip(results, names, strict=True)]
    leading = results[:: len(told.methods)]
    focus = _focus(questions, leading, told)
    return Estimates(
        results=tuple(results),
        main=None if focus is None else results[focus * len(told.methods)],
        questions=questions,
        level=level,
        inputs=tuple(questions.account.files),
        assumptions=told,
        focus=focus,
        on_belief=_on_belief(questions, leading, told),
        pool=questions.account.pooled_by if pool else None,
    )


def _sources(tables: Sequence[TableSource], experiments: Any) -> list[tuple[TableSource, Role]]:
    if experiments is None:
        experiments = []
    elif not isinstance(experiments, list | tuple) or any(map(_is_row, experiments)):
        experiments = [experiments]
    sources: list[tuple[TableSource, Role]] = [(table, "results") for table in tables]
    sources += [(table, "experiments") for table in experiments]
    seen = set()
    for source, _ in sources:
        identity = os.path.realpath(source) if isinstance(source, str | os.PathLike) else id(source)
        if identity in seen:
            name = source if isinstance(identity, str) else "A table"
            raise InputError(
                f"{name} is given twice, so its studies would count twice. Give it once."
            )
        seen.add(identity)
    return sources


def _is_row(entry: object) -> bool:
    """Whether this is one row of a list of dicts, and not a table of its own."""
    return isinstance(entry, Mapping) and not any(np.ndim(cell) for cell in entry.values())


def _thresholds(questions: Questions, told: Assumptions, given: float | None) -> Floats:
    """Return each question's threshold on the analysis scale: as given, or the scenario's."""
    ratio, scenario = questions.account.ratio, told.scenario
    if scenario and scenario.questions and ratio and scenario.scale != "ratio":
        raise InputError(
            'The results are ratios, and the scenario\'s questions are not. Set scale = "ratio".'
        )
    if given is None:
        declared = scenario.questions if scenario else ()
        own = {name: scenario.decision(name).threshold for name in declared if scenario}
        return np.array([own.get(name, 0.0) for name in questions.names])
    if questions.account.ratio_questions:
        raise InputError(
            f"One {option('threshold')} cannot serve both ratios and differences. Choose the "
            f"questions with {option('measure', 'ratio')} or {option('measure', 'difference')}."
        )
    if not abs(given) <= LARGEST:
        raise InputError(f"{option('threshold')} is {given:g}. Give a finite number.")
    if ratio and given <= 0:
        raise InputError(
            f"{option('threshold')} is {given:g}, and the results are ratios. Give a ratio, such "
            "as 1.3, not its log."
        )
    return np.full(len(questions.names), math.log(given) if ratio else float(given))


def _undeclared(questions: Questions, declared: Sequence[str]) -> list[str]:
    """Warn of the first question that is neither the scenario's nor a benchmark."""
    own = questions.members(questions.asks == 0)
    kind = questions.studies.kind[own.row]
    tried, observed = (own.question[kind == k] for k in (Kind.EXPERIMENT, Kind.OBSERVATIONAL))
    names = (questions.names[index] for index in np.setxor1d(tried, observed).tolist())
    if not (name := next((name for name in names if name not in declared), "")):
        return []
    hint = suggestion(name, declared, "Its questions are")
    return [f"The scenario has no question '{name}', so that answer decides nothing. {hint}"]


def _decided(answer: Answer, name: str, told: Assumptions) -> Answer:
    if answer.error or told.scenario is None or name not in told.scenario.questions:
        return answer
    decision = told.scenario.decision(name)._replace(threshold=answer.threshold)
    limits = answer.lower, answer.upper
    finding = Finding(answer.estimate, answer.se, *limits, answer.conflict_p, told.level)
    return replace(answer, decision=decide(decision, finding, answer.p_above))


def _on_belief(
    questions: Questions, answers: Sequence[Answer], told: Assumptions
) -> dict[str, Verdict]:
    if told.scenario is None:
        return {}
    answered = {name for name, a in zip(questions.names, answers, strict=True) if not a.error}
    return {
        name: decide(told.scenario.decision(name))
        for name, question in told.scenario.questions.items()
        if question.belief and name not in answered
    }


def _focus(questions: Questions, answers: Sequence[Answer], told: Assumptions) -> int | None:
    """Return the only question, or else the effect at hand if the others are its benchmarks."""
    own = list(told.scenario.questions) if told.scenario and told.scenario.questions else [""]
    if len(answers) == 1:
        return 0
    if len(own) > 1 or questions.setting.any() or own[0] not in questions.names:
        return None
    index = questions.names.index(own[0])
    others = [*answers[:index], *answers[index + 1 :]]
    are_benchmarks = all(answer.experiments and answer.families for answer in others)
    return index if are_benchmarks and not answers[index].error else None
