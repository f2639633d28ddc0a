"""The report of several questions: a row for each, and what to do about each."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.result import EstimatesData, Explanation
from planner.analysis.estimate.view import words
from planner.analysis.groups.figures import forest
from planner.analysis.groups.view import (
    GROUPS_SHOWN,
    Display,
    failures,
    group_column,
    group_label,
    group_phrase,
    input_warnings,
    labels_of,
    more_rows,
)
from planner.report import numbers
from planner.report.document import Block, Chart, Column, Facts, Span, Table, Text
from scenarios.tables import listed

# The terminal draws a forest of up to this many lines.
LINES_DRAWN = 30
# The opening sentence names up to this many questions, in up to this many characters.
QUESTIONS_NAMED, LONGEST_LIST = 6, 80


def first_screen(data: EstimatesData, explanation: Explanation) -> Iterator[Block]:
    display, methods = Display.of(data), data.assumptions.methods
    leading, chosen = data.leading, data.of_interest
    answered = [leading[index] for index in chosen if not leading[index].error]
    if conflicts := sorted((a for a in leading if a.in_conflict), key=lambda a: a.conflict_p):
        yield Text(
            f"The studies conflict in {numbers.count(len(conflicts), 'question')}, where chance "
            f"alone would flag about 1 in 100: {listed(map(group_phrase, conflicts), 5, '; ')}.",
            "warning",
        )
    yield Text(_sentence(data, len(chosen), answered, display), "lead")
    yield from input_warnings(data)
    if len(methods) == 1:
        yield from words.overconfident_warning(methods[0])
    yield from decisions(data, explanation)
    for title, questions in _by_scale(data, chosen).items():
        yield answers_table(data, questions, explanation.missed_bias, title)
        shown = [leading[index] for index in questions if not leading[index].error]
        yield from _forest(shown, _display_of(data, shown[0]))
    if checks := list(words.controls_line(explanation.held_out, data.level)):
        yield Facts("Checks", checks)
    yield from _caveats(answered)
    yield from failures(data.leading)


def _by_scale(data: EstimatesData, questions: Sequence[int]) -> dict[str, Sequence[int]]:
    """Return the questions of each table of answers, by its title."""
    if not data.questions.account.ratio_questions:
        return {"Answers": questions}
    leading = data.leading
    answered = [index for index in questions if not leading[index].error]
    scales = dict.fromkeys(leading[index].scale for index in answered)
    return {f"Answers: {s}s": [i for i in answered if leading[i].scale == s] for s in scales}


def _display_of(data: EstimatesData, answer: Answer) -> Display:
    return replace(Display.of(data), ratio=answer.scale == "ratio")


def _caveats(answered: Sequence[Answer]) -> Iterator[Block]:
    """Count the answers in which a family was not used in full, and say why in the first."""
    partial = [answer for answer in answered if any(f.caveat for f in answer.families.values())]
    if partial:
        name, why = next((n, f.caveat) for n, f in partial[0].families.items() if f.caveat)
        yield Text(
            f"In {numbers.count(len(partial), 'answer')}, a family is not used in full. "
            f"For {group_phrase(partial[0])}, that is '{name}': {why}.",
            "warning",
        )


def details(data: EstimatesData) -> Iterator[Block]:
    """Table any benchmarks that were set aside, and each family's own answer to each question."""
    display = Display.of(data)
    if len(chosen := data.of_interest) < len(data.leading):
        aside = sorted(set(range(len(data.leading))) - set(chosen))
        yield answers_table(data, aside, {}, "The benchmarks")
    shown = data.leading[:GROUPS_SHOWN]
    parts = [
        (answer, name, family)
        for answer in shown
        for name, family in answer.used_families.items()
        if len(answer.families) > 1 or answer.experiments
    ]
    rows = [
        [
            group_label(answer),
            name,
            display.value(family.estimate),
            display.interval(family.lower, family.upper),
            numbers.p_value(family.p_value),
            numbers.percent(family.weight),
        ]
        for answer, name, family in parts[: 4 * GROUPS_SHOWN]
    ]
    if rows:
        columns = [group_column(data.leading), Column("Family", numeric=False)]
        columns += [*words.answer_columns(display), Column("Weight")]
        is_whole = len(rows) == len(parts) and len(shown) == len(data.leading)
        note = "" if is_whole else "These are the first: --json holds them all."
        title = "Each family alone, once calibrated"
        if len({name for _, name, _ in parts}) == 1:
            title = "The observational studies alone, once calibrated"
            del columns[1]
            for cells in rows:
                del cells[1]
        yield Table(title, columns, rows, note=note)


def _sentence(data: EstimatesData, asked: int, answered: Sequence[Answer], display: Display) -> str:
    """Give a few decisions by name, or else say which intervals leave out the threshold."""
    acts = [
        f"{group_label(answer)} is {answer.decision.act} {display.mark(answer.threshold)}"
        for answer in answered
        if answer.decision
    ]
    if 0 < len(acts) <= QUESTIONS_NAMED:
        return f"Act as if {_with_and(acts)}."
    opening = numbers.count(asked, "question is", "questions are") + " answered"
    if len(answered) < asked:
        opening = f"Of {asked:,} questions, {len(answered):,} could be answered"
    if (method := data.assumptions.methods[0]) != "calibrated":
        opening += f" by method {method}"
    marks = {answer.threshold for answer in answered}
    mark = "its threshold" if len(marks) > 1 else display.mark(next(iter(marks), 0.0))
    if data.questions.account.ratio_questions:
        mark = "no effect"
    found = []
    for side, word in ((1, "above"), (-1, "below")):
        if clear := [answer for answer in answered if answer.side == side]:
            which = _with_and([group_phrase(answer) for answer in clear[:QUESTIONS_NAMED]])
            is_long = len(clear) > QUESTIONS_NAMED or len(which) > LONGEST_LIST
            if is_long or len(labels_of(clear[0])) > 1:
                which = f"{len(clear):,} of them"
            found.append(f"wholly {word} {mark} for {which}")
    if not found:
        return f"{opening}. Every {display.interval_name} holds {mark}."
    return (
        f"{opening}. The {display.interval_name} is {', and '.join(found)}, with no correction "
        "for asking many."
    )


def _with_and(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def answers_table(
    data: EstimatesData, questions: Sequence[int], missed_bias: Mapping[int, float], title: str
) -> Table:
    methods = data.assumptions.methods
    answered = [(q, answer) for q in questions for answer in data.answers_to(q) if not answer.error]
    indices, shown = zip(*answered[:GROUPS_SHOWN], strict=True)
    display = _display_of(data, shown[0])
    columns = [group_column(shown), *words.answer_columns(display)]
    rows = [[group_label(answer), *words.answer_cells(answer, display)] for answer in shown]
    notes = [more_rows(len(answered) - len(shown))]

    def add(heading: str, cells: Sequence[str], note: str = "") -> None:
        if any(cells):
            columns.append(Column(heading))
            notes.append(note)
            for row, cell in zip(rows, cells, strict=True):
                row.append(cell)

    if any(answer.threshold for answer in shown):
        # The p-value is about no effect, which is then not what is asked.
        columns[-1] = Column("Above")
        notes.append("Above: the chance that it exceeds the threshold.")
        for row, answer in zip(rows, shown, strict=True):
            row[-1] = numbers.percent(answer.p_above)
    if len(methods) > 1:
        columns.insert(1, Column("Method", numeric=False))
        for row, answer in zip(rows, shown, strict=True):
            row.insert(1, words.starred(answer.method))
        notes.append(words.overconfident_note(methods))
    else:
        add(
            "Undone by",
            [_undone_by(missed_bias.get(index, math.nan), display) for index in indices],
            "Undone by: the least bias, missed in calibration, that undoes the conclusion.",
        )
        add("Experiments alone", [_experiments_alone(answer, display) for answer in shown])
    return Table(title, columns, rows, note=" ".join(filter(None, notes)))


def _undone_by(bias: float, display: Display) -> str:
    if math.isnan(bias):
        return ""
    return "none" if math.isinf(bias) else display.size(bias).replace("a factor of ", "×")


def _experiments_alone(answer: Answer, display: Display) -> str:
    if not (answer.experiments and answer.used_families):
        return ""
    return display.interval(answer.experiments_lower, answer.experiments_upper)


def decisions(data: EstimatesData, explanation: Explanation) -> Iterator[Block]:
    """Table the decision on each of a scenario's questions."""
    display = Display.of(data)
    decided = [(group_label(a), a.decision) for a in data.leading if a.decision]
    decided += [(f"{name} (no result yet)", verdict) for name, verdict in data.on_belief.items()]
    rows = []
    for name, verdict in decided[:GROUPS_SHOWN]:
        row = [name, f"{verdict.act} {display.mark(verdict.threshold)}"]
        row.append(numbers.percent(verdict.p_wrong))
        if verdict.expected_loss is not None:
            row.append(words.money(data, verdict.expected_loss))
        rows.append(row)
    if not rows:
        return
    columns = [Column("Question", numeric=False), Column("Act as if it is", numeric=False)]
    columns += [Column("Chance of error"), Column("Expected loss")]
    title, note = "Decisions, with any earlier beliefs", more_rows(len(decided) - len(rows))
    yield Table(title, columns[: len(rows[0])], rows, note=note)
    if explanation.next_round:
        sentence = f"More evidence {words.more_evidence(data, explanation.next_round)}"
        yield Text(sentence.removesuffix(".") + ".")


def _forest(answered: Sequence[Answer], display: Display) -> Iterator[Block]:
    """Draw each answer, under the answers of its families if they fit on the plot."""
    shown = answered[:GROUPS_SHOWN]
    parts = [words.family_spans(a, display) if len(a.used_families) > 1 else [] for a in shown]
    if len(shown) + sum(map(len, parts)) > GROUPS_SHOWN:
        parts = [[] for _ in shown]
    spans: list[Span] = []
    for answer, own in zip(shown, parts, strict=True):
        whole = display.span(group_label(answer), answer.estimate, answer.lower, answer.upper)
        spans.append(replace(whole, strong=any(parts)))
        spans += [replace(span, label=f"in {span.label}") for span in own]
    if not spans:
        return
    title = "Each pooled answer, and under it each family's" if any(parts) else "Each answer"
    title += f", with {display.interval_name}s"
    if len(shown) < len(answered):
        title += f": the first {len(shown)}"
    marks = {answer.threshold for answer in shown}
    threshold = marks.pop() if len(marks) == 1 else 0.0
    if len(spans) <= (LINES_DRAWN if any(parts) else LINES_DRAWN // 2):
        yield Chart(title, spans, reference=threshold, on_pages=False)
    yield forest(title, spans, display, threshold=threshold)
