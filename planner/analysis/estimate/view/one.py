"""The first screen for one question: the answer, what it rests on, and what to do."""

import math
from collections.abc import Iterator, Sequence

from estimators.arrays import Bools
from estimators.design import Kind
from estimators.distributions import student_quantile
from estimators.methods import METHODS
from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.diagnostics import StudySet
from planner.analysis.estimate.result import EstimatesData, Explanation
from planner.analysis.estimate.view import many, words
from planner.analysis.groups.figures import forest
from planner.analysis.groups.view import Display, group_phrase, input_warnings, p_clause
from planner.report import numbers
from planner.report.document import Block, Chart, Column, Facts, Span, Table, Text

STUDIES_DRAWN = 20
CAVEATS_SHOWN = 3


def first_screen(data: EstimatesData, explanation: Explanation) -> Iterator[Block]:
    focus, display = data.focus or 0, words.display_of(data)
    answers = data.answers_to(focus)
    answer = answers[0]
    if answer.error:
        yield Text(answer.error, "warning")
        yield _methods(answers, display)
        return
    if answer.in_conflict:
        yield Text(_conflict(answer, data, display), "warning")
    yield Text(_sentence(answer, display), "lead")
    if answer.used_families:
        yield Text(_rests_on(answer, explanation.missed_bias.get(focus, math.nan), display))
    if data.on_belief:
        yield from many.decisions(data, explanation)
    else:
        yield from _decision(data, answer, explanation, display)
    yield from _cautions(answer)
    yield from input_warnings(data)
    yield from _forest(answer, explanation.subject, display)
    if len(answers) > 1:
        yield _methods(answers, display)
    checks = [*words.controls_line(explanation.held_out, data.level), *_checks(answer)]
    checks += _shared_bias(answer, explanation.subject)
    if checks:
        yield Facts("Checks", checks)


def _sentence(answer: Answer, display: Display) -> str:
    subject = "The" if answer.method == "calibrated" else f"By method {answer.method}, the"
    subject += f" {display.noun}"
    if any(answer.group.values()):
        subject += f" for {group_phrase(answer)}"
    value = f"{display.value(answer.estimate)} {display.unit}".rstrip()
    limits = f"{display.interval_name} {display.interval(answer.lower, answer.upper)}"
    if not answer.threshold:
        return f"{subject} is {value} ({limits}; {p_clause(answer.p_value)})."
    mark, chance = display.mark(answer.threshold), numbers.percent(answer.p_above)
    return f"{subject} is {value} ({limits}). The chance that it is above {mark} is {chance}."


def _rests_on(answer: Answer, missed: float, display: Display) -> str:
    """Say how large a missed bias would undo the conclusion, and what the experiments say."""
    used = answer.used_families.values()
    basis = "controls"
    if not any(family.controls for family in used):
        basis = "benchmarks" if any(family.benchmarks for family in used) else "assumptions"
    mark = display.mark(answer.threshold)
    conclusion = f"it is {'above' if answer.side > 0 else 'below'} {mark}"
    own = display.both(
        answer.experiments_estimate, answer.experiments_lower, answer.experiments_upper
    )
    alone = "The experiments alone give" if answer.experiments > 1 else "The experiment alone gives"
    if answer.side and answer.side == answer.experiments_side:
        return f"{alone} {own}, so {conclusion} whatever bias the {basis} miss."
    first = f"That {conclusion} rests on the {basis}"
    if not answer.side:
        first = f"The interval holds {mark}, so it does not settle which side the truth is on"
    elif math.isfinite(missed):
        size = f"{display.size(missed)} {display.unit}".rstrip()
        first += f": a bias of {size} that they miss would undo it"
    if not answer.experiments:
        return f"{first}. There is no experiment to check it against."
    verdict = {0: f"which holds {mark}", 1: f"wholly above {mark}", -1: f"wholly below {mark}"}
    return f"{first}. {alone} {own}, {verdict[answer.experiments_side]}."


def _decision(
    data: EstimatesData, answer: Answer, explanation: Explanation, display: Display
) -> Iterator[Block]:
    if not (verdict := answer.decision):
        return
    items = [
        ("Act as if", f"the {display.noun} is {verdict.act} {display.mark(answer.threshold)}"),
        ("Chance that this is wrong", numbers.percent(verdict.p_wrong)),
    ]
    if verdict.expected_loss is not None:
        items.append(("Expected loss", words.money(data, verdict.expected_loss)))
    if explanation.next_round:
        items.append(("More evidence", words.more_evidence(data, explanation.next_round)))
    scenario, name = data.assumptions.scenario, data.questions.names[data.focus or 0]
    has_belief = scenario and scenario.questions[name].belief
    yield Facts("Decision, with your earlier belief" if has_belief else "Decision", items)


def _conflict(answer: Answer, data: EstimatesData, display: Display) -> str:
    used = answer.used_families
    ranked = sorted(used, key=lambda name: used[name].estimate)
    claims = [
        f"{f'{name!r}' if len(used) > 1 else 'the observational evidence'} gives "
        f"{display.value(used[name].estimate)}"
        for name in dict.fromkeys([ranked[0], ranked[-1]])
    ]
    if answer.experiments:
        claims.append(f"the experiments give {display.value(answer.experiments_estimate)}")
    if not (METHODS[answer.method].guarded and data.assumptions.guards.conflict):
        response = "The answer below takes no account of that, so its interval may be too narrow."
    elif answer.taken_in > 0:
        response = "The answer trusts the controls less, and takes in the experiments' interval."
    else:
        response = "The answer trusts the controls less."
    return (
        f"The studies conflict ({p_clause(answer.conflict_p)}). Corrected for bias, "
        f"{', '.join(claims[:-1])}, but {claims[-1]}. The controls miss some bias, or the studies "
        f"measure different effects. {response}"
    )


def _cautions(answer: Answer) -> Iterator[Block]:
    yield from words.overconfident_warning(answer.method)
    caveats = [f"Family '{name}': {f.caveat}." for name, f in answer.families.items() if f.caveat]
    shown = caveats[:CAVEATS_SHOWN]
    if len(caveats) > CAVEATS_SHOWN:
        shown.append(f"{len(caveats) - CAVEATS_SHOWN:,} more families are not used in full.")
    if caveats and not answer.used_families:
        shown.append("The answer is that of the experiments alone.")
    if shown:
        yield Text(" ".join(shown), "warning")


def _forest(answer: Answer, subject: StudySet | None, display: Display) -> Iterator[Block]:
    """Draw the answer under each family's own, or with one family under the studies."""
    spans: list[Span] = []
    total, name = len(answer.used_families), answer.method.capitalize()
    if total > 1:
        title, what, name = "Each family once calibrated, and the answer", "families", "Pooled"
        spans = words.family_spans(answer, display)
    else:
        title, what = "The studies as reported, and the answer", "studies"
        if subject:
            among = subject.of_effect(Kind.EXPERIMENT) | subject.of_effect(Kind.OBSERVATIONAL)
            spans, total = _study_spans(subject, among, display), int(among.sum())
        if not answer.used_families and total < 2:
            return
        if not answer.used_families and answer.method == "calibrated":
            name = "Pooled"
    note = f"These are the {len(spans)} most precise of {total:,} {what}."
    note = note if total > len(spans) > 0 else ""
    if answer.experiments and answer.used_families:
        own = answer.experiments_estimate, answer.experiments_lower, answer.experiments_upper
        spans.append(display.span("Experiments only", *own, strong=True))
    spans.append(display.span(name, answer.estimate, answer.lower, answer.upper, strong=True))
    title += f", with {display.interval_name}s"
    yield Chart(title, spans, reference=answer.threshold, note=note, on_pages=False)
    yield forest(title, spans, display, threshold=answer.threshold)


def _study_spans(subject: StudySet, among: Bools, display: Display) -> list[Span]:
    spans, studies = [], subject.studies
    for row in words.weightiest(subject, None, among, STUDIES_DRAWN).tolist():
        middle = studies.estimate[row]
        reach = studies.se[row] * student_quantile((1.0 + display.level) / 2, studies.dof[row])
        spans.append(
            display.span(words.study_label(subject, row), middle, middle - reach, middle + reach)
        )
    return spans


def _checks(answer: Answer) -> Iterator[tuple[str, str]]:
    used = answer.used_families.values()
    if answer.widening > 1.005:
        factor = numbers.number(answer.widening)
        yield "Widened", f"{factor} times, until the interval covered enough of those controls"
    if benchmarks := sum(family.benchmarks for family in used):
        past = numbers.count(benchmarks, "study", "studies")
        yield "Benchmarks", f"calibrated by {past} of other questions, each beside an experiment"
    if math.isfinite(answer.conflict_p) and not answer.in_conflict and answer.method != "illusion":
        line = f"none found ({p_clause(answer.conflict_p)})"
        if answer.taken_in > 0:
            line += ", but it is near, so the interval takes in part of the experiments'"
        yield "Conflict", line


def _shared_bias(answer: Answer, subject: StudySet | None) -> Iterator[tuple[str, str]]:
    studies = sum(family.studies for family in answer.used_families.values())
    if studies < 2 or not METHODS[answer.method].guarded or subject is None:
        return
    why = "mostly assumed, since no control repeats"
    if answer.correlation_source == "given":
        why = "as given"
    elif answer.correlation_source == "rejected":
        why = "learnt from the controls that repeat, which reject the scenario's value"
    elif answer.correlation_source == "learnt" and (subject.design.question > 0).any():
        why = "learnt from these results"
    yield "Shared bias", f"the studies' biases correlate at {answer.bias_correlation:.2f}, {why}"


def _methods(answers: Sequence[Answer], display: Display) -> Table:
    answered = [answer for answer in answers if not answer.error]
    rows = [(words.starred(a.method), *words.answer_cells(a, display)) for a in answered]
    notes = [words.overconfident_note([answer.method for answer in answered])]
    if idle := [a.method for a in answered if a.families and not a.used_families]:
        notes.append(f"With these studies, only the experiments count in: {', '.join(idle)}.")
    if absent := [answer.method for answer in answers if answer.error]:
        notes.append(f"These studies give no answer by: {', '.join(absent)}.")
    columns = [Column("Method", numeric=False), *words.answer_columns(display)]
    return Table("The methods side by side", columns, rows, note=" ".join(filter(None, notes)))
