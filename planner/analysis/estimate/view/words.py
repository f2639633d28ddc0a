"""Phrases and small tables that the reports of one question and of many share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.calibrated.diagnostics import StudyFigures
from estimators.design import Kind
from estimators.methods import METHODS
from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.diagnostics import HeldOut, StudySet
from planner.analysis.estimate.result import EstimatesData, NextRound
from planner.analysis.groups.view import Display
from planner.report import numbers
from planner.report.document import Block, Column, Span, Text
from scenarios.tables import listed

FAMILIES_SHOWN = 20


def display_of(data: EstimatesData) -> Display:
    """Return how to write the figures, in the scenario's unit if there is one question."""
    display, scenario = Display.of(data), data.assumptions.scenario
    if scenario is None or data.focus is None:
        return display
    factor, unit = scenario.unit_of(data.questions.names[data.focus] or None)
    if data.ratio:
        return replace(display, measure=unit or display.measure)
    return replace(display, factor=factor, unit=unit)


def money(data: EstimatesData, amount: float) -> str:
    """Write an expected amount to three digits, in the scenario's currency."""
    scenario = data.assumptions.scenario
    rounded = numbers.money(float(f"{amount:.3g}") if amount >= 0.005 else 0.0)
    return f"{rounded} {scenario.currency if scenario else ''}".rstrip()


def weightiest(subject: StudySet, figures: StudyFigures | None, among: Bools, most: int) -> Ints:
    """Return the `most` weightiest of these studies, by kind and then as they were given."""
    weight = figures.weight if figures else 1.0 / subject.design.se
    rows = np.flatnonzero(among)
    kept = rows[np.argsort(-weight[rows], kind="stable")[:most]]
    return kept[np.lexsort((subject.studies.line[kept], subject.studies.kind[kept]))]


def study_label(subject: StudySet, row: int) -> str:
    """Name a study, with its family if there are several."""
    studies = subject.studies
    name, family, question = studies.name[row], studies.family[row], studies.question[row]
    if question and name in ("", question):
        # A question's name alone would not tell its experiment from its observational study.
        kind = Kind(studies.kind[row])
        if kind == Kind.CALIBRATION:
            name = question
        elif subject.design.question[row] == 0:
            name = kind.name.capitalize()
        else:
            name = f"{question}, {kind.name.lower()}"
    if len(subject.families) < 2 or not family or family in name:
        return name or studies.label(row)
    return family if name in ("", "Observational") else f"{family}: {name}"


def family_spans(answer: Answer, display: Display) -> list[Span]:
    """Return the own answers of the weightiest families, in their order."""
    used = answer.used_families
    kept = set(sorted(used, key=lambda name: used[name].se)[:FAMILIES_SHOWN])
    return [display.span(n, f.estimate, f.lower, f.upper) for n, f in used.items() if n in kept]


def answer_columns(display: Display) -> list[Column]:
    return [Column(display.noun.capitalize()), Column(display.interval_name), Column("p")]


def answer_cells(answer: Answer, display: Display) -> list[str]:
    limits = display.interval(answer.lower, answer.upper)
    return [display.value(answer.estimate), limits, numbers.p_value(answer.p_value)]


def starred(method: str) -> str:
    return f"{method} *" if METHODS[method].overconfident else method


def overconfident_note(methods: Sequence[str]) -> str:
    reasons = [f"{name}, {why}" for name in methods if (why := METHODS[name].overconfident)]
    return f"* Known to be overconfident: {'; '.join(reasons)}." if reasons else ""


def overconfident_warning(method: str) -> Iterator[Block]:
    if why := METHODS[method].overconfident:
        yield Text(f"This method is overconfident, {why}.", "warning")


def controls_line(held_out: HeldOut | None, level: float) -> Iterator[tuple[str, str]]:
    if held_out and held_out.tried:
        covered, tried, pooled = held_out
        how = "pooled and calibrated as the effect is" if pooled else "calibrated by the others"
        yield (
            "Controls",
            f"{covered:,} of {tried:,} ({numbers.percent(covered / tried)}) show no effect when "
            f"{how}; {100 * level:.10g}% should",
        )


def more_evidence(data: EstimatesData, next_round: NextRound) -> str:
    """Say whether more evidence would pay."""
    if next_round.pays is None:
        most = money(data, next_round.most_value)
        return f"could be worth at most {most}. {next_round.note}".rstrip()
    if not next_round.pays:
        return "would not pay: no plan of the scenario's candidates is worth its cost"
    value, cost = money(data, next_round.value), money(data, next_round.cost)
    return f"would pay: it is worth {value} and costs {cost} ({listed(next_round.selected, 4)})"
