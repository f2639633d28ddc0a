"""The parts of a report that look inside one estimate."""

import math
from collections.abc import Iterator

import numpy as np

from estimators.design import Kind
from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.diagnostics import Evidence
from planner.analysis.estimate.result import EstimatesData, Explanation
from planner.analysis.estimate.view import many, words
from planner.analysis.groups.figures import controls_band, densities
from planner.analysis.groups.view import GROUPS_SHOWN, Display, more_rows
from planner.report import numbers
from planner.report.document import Block, Column, Facts, Table

STUDIES_SHOWN = 20
# More controls than `ALL_CONTROLS` are a crowd, of which only the most surprising are listed.
ALL_CONTROLS, SOME_CONTROLS = 12, 5


def blocks(data: EstimatesData, explanation: Explanation) -> Iterator[Block]:
    evidence, display = explanation.evidence, words.display_of(data)
    if evidence is None:
        return
    answer = data.leading[data.focus or 0]
    yield Facts("How far it holds", list(_margins(evidence, answer, display)))
    yield from _families(answer, display)
    yield from _studies(evidence, display)
    if len(data.leading) > 1:
        yield many.answers_table(data, range(len(data.leading)), {}, "Every question")
    if pictures := explanation.pictures:
        yield from (controls_band(band, display) for band in pictures.bands)
        yield densities(pictures.effects, pictures.densities, display)


def _margins(evidence: Evidence, answer: Answer, display: Display) -> Iterator[tuple[str, str]]:
    line = f"{numbers.number(display.factor * answer.se)}{display.on_logs}"
    if display.ratio:
        logs = Display(False, display.level).both(answer.estimate, answer.lower, answer.upper)
        line += f", where the answer is {logs}"
    yield "SE", line
    if answer.used_families:
        if math.isnan(answer.conflict_p):
            yield "Conflict", "cannot be tested without an experiment or a second family"
        yield "Mismatch", _mismatch(evidence.tipping_mismatch_sd, answer, display)
        yield "Worth", _worth(evidence, display)
    if evidence.by_study and len(evidence.studies) > 1:
        shifts = np.abs(evidence.by_study.without - answer.estimate)
        row = int(np.nan_to_num(shifts, nan=-1.0).argmax())
        if np.isnan(shifts[heaviest := int(evidence.by_study.weight.argmax())]):
            name = words.study_label(evidence, heaviest)
            yield "Influence", f"there is no answer without '{name}'"
        elif shifts[row] > 0:
            name, without = words.study_label(evidence, row), evidence.by_study.without[row]
            yield "Influence", f"greatest for '{name}': without it, {display.value(without)}"
    if answer.experiment_sd > 0:
        spread = f"{numbers.number(answer.experiment_sd)}{display.on_logs}"
        yield "Experiments", f"their settings may differ, with experiment_sd {spread}"
    elif 0 < answer.experiments < 10:
        yield "Experiments", "too few to show how the effect differs in settings not tried"


def _mismatch(tipping: float, answer: Answer, display: Display) -> str:
    null = display.mark(0.0)
    if math.isinf(tipping) and answer.holds_null:
        return f"the interval holds {null} already, and would at any mismatch_sd"
    if math.isinf(tipping):
        return f"the interval would leave out {null} at any mismatch_sd"
    size = numbers.number(tipping, 2)
    if display.ratio:
        size += f" (a factor of {display.value(tipping)})"
    change = "leave out" if answer.holds_null else "take in"
    return (
        f"the interval would {change} {null} if the bias that controls miss had a spread, "
        f"mismatch_sd, of {size}"
    )


def _worth(evidence: Evidence, display: Display) -> str:
    if math.isinf(evidence.worth_se):
        return "the other studies add no precision to the experiments"
    se = numbers.number(display.factor * evidence.worth_se)
    worth = f"the observational evidence equals one experiment with SE {se}{display.on_logs}"
    if math.isnan(evidence.worth_experiments):
        return worth
    like = numbers.number(evidence.worth_experiments, 2)
    return f"{worth}, or {like} experiments like those in hand"


def _families(answer: Answer, display: Display) -> Iterator[Block]:
    if not answer.families:
        return
    shown = dict(list(answer.families.items())[:GROUPS_SHOWN])
    families = shown.values()
    columns = {
        "Studies": [f"{family.studies:,}" for family in families],
        "Controls": [f"{family.controls:,}" for family in families],
        "Mean bias": [numbers.number(family.bias_mean) for family in families],
        "Spread": [numbers.number(family.bias_sd) for family in families],
        "Mismatch": [numbers.number(family.mismatch_sd) for family in families],
    }
    if len(shown) > 1:
        columns["Weight"] = [numbers.percent(family.weight) for family in families]
    yield Table(
        f"Bias{display.on_logs}",
        [Column("Family", numeric=False), *map(Column, columns)],
        list(zip(shown, *columns.values(), strict=True)),
        note=more_rows(len(answer.families) - len(shown)),
    )


def _studies(evidence: Evidence, display: Display) -> Iterator[Block]:
    figures, design = evidence.by_study, evidence.design
    if figures is None or len(design.kind) < 2:
        return
    is_control = design.kind == Kind.CALIBRATION
    controls = np.flatnonzero(is_control)
    if crowd := len(controls) > ALL_CONTROLS:
        surprise = np.nan_to_num(figures.p_value[controls], nan=1.0)
        controls = np.sort(controls[np.argsort(surprise, kind="stable")[:SOME_CONTROLS]])
    shown = np.concatenate(
        [words.weightiest(evidence, figures, ~is_control, STUDIES_SHOWN), controls]
    )
    shrunk = "shrunk towards its family's mean" + (", as a ratio" if display.ratio else "")
    offered = (
        ("Weight", figures.weight, numbers.percent, "its share of the precision"),
        ("Bias", figures.bias, display.value, shrunk),
        ("Without", figures.without, display.value, "the answer if it is left out"),
        ("p", figures.p_value, numbers.p_value, "of that study alone, calibrated by the controls"),
    )
    filled = [column for column in offered if not np.isnan(column[1][shown]).all()]
    cells = [
        [words.study_label(evidence, row), ("exp", "obs", "control")[design.kind[row]]]
        + ["" if math.isnan(values[row]) else write(values[row]) for _, values, write, _ in filled]
        for row in shown.tolist()
    ]
    notes = [f"{title}: {meaning}." for title, _, _, meaning in filled]
    if crowd:
        notes.append("The controls shown are the most surprising.")
    if hidden := len(design.kind) - len(shown):
        rest = numbers.percent(max(1.0 - figures.weight[shown].sum(), 0.0))
        cells.append([f"{hidden:,} more", "", rest] + [""] * (len(filled) - 1))
        notes.append("--json lists the rest.")
    columns = [Column("Study", numeric=False), Column("Kind", numeric=False)]
    columns += [Column(title) for title, *_ in filled]
    yield Table("Each study", columns, cells, note=" ".join(notes))
