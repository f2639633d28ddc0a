"""The parts of a report that look inside one estimate."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from estimators.arrays import Ints
from estimators.design import Kind
from estimators.distributions import normal_quantile
from estimators.errors import StudyfolioError
from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.diagnostics import Evidence
from planner.analysis.groups.figures import controls_band, posteriors
from planner.analysis.groups.view import Scale, p_clause
from planner.report import numbers
from planner.report.document import Block, Column, Facts, Span, Table

STUDIES_SHOWN = 20
# More controls than `ALL_CONTROLS` are a crowd, of which only the most surprising are listed.
ALL_CONTROLS, SOME_CONTROLS = 12, 5
FAMILIES_DRAWN = 4


def chosen(evidence: Evidence, kinds: Sequence[Kind], most: int) -> tuple[Ints, int]:
    """The `most` weightiest studies, or most surprising controls, and how many there are."""
    rows = np.flatnonzero(np.isin(evidence.design.kind, kinds))
    weight = evidence.by_study.weight if evidence.by_study else 1.0 / evidence.design.se
    if evidence.by_study and list(kinds) == [Kind.CALIBRATION]:
        weight = -np.nan_to_num(evidence.by_study.p_value)
    kept = rows[np.argsort(-weight[rows], kind="stable")[:most]]
    studies = evidence.studies
    return kept[np.lexsort((studies.line[kept], studies.kind[kept]))], len(rows)


def forest_spans(
    evidence: Evidence, answers: Sequence[Answer], scale: Scale
) -> tuple[list[Span], str]:
    """The studies of the effect as they were reported, the experiments' answer, and the answer."""
    z, studies, answer = normal_quantile((1.0 + scale.level) / 2), evidence.studies, answers[0]

    def span(name: str, estimate: float, lower: float, upper: float, strong: bool = False) -> Span:
        return Span(name, lower, upper, scale.both(estimate, lower, upper), estimate, strong)

    def normal(name: str, estimate: float, se: float, strong: bool = False) -> Span:
        return span(name, estimate, estimate - z * se, estimate + z * se, strong)

    rows, total = chosen(evidence, (Kind.EXPERIMENT, Kind.OBSERVATIONAL), STUDIES_SHOWN)
    spans = [
        normal(studies.label(row), studies.estimate[row], studies.se[row]) for row in rows.tolist()
    ]
    if answer.experiments and answer.families:
        spans.append(
            normal("Experiments only", answer.experiments_estimate, answer.experiments_se, True)
        )
    spans.append(
        span(answer.method.capitalize(), answer.estimate, answer.lower, answer.upper, True)
    )
    notes = [f"These are the {len(rows)} weightiest of {total:,} studies."] * (total > len(rows))
    notes += ["There is no experiment."] * (not answer.experiments)
    return spans, " ".join(notes)


def checks(evidence: Evidence, answer: Answer, scale: Scale) -> Iterator[Block]:
    if items := list(_checks(evidence, answer, scale)):
        yield Facts("How far it holds", items)


def _checks(evidence: Evidence, answer: Answer, scale: Scale) -> Iterator[tuple[str, str]]:
    logs = " on the log scale" * scale.ratio
    if any(math.isfinite(family.se) for family in answer.families.values()):
        if math.isnan(answer.conflict_p):
            yield "Conflict", "cannot be tested without an experiment or a second family"
        elif answer.method != "illusion":
            found = "found" if answer.in_conflict else "none found"
            yield "Conflict", f"{found} ({p_clause(answer.conflict_p)})"
        yield "Mismatch", _margin(evidence.tipping_mismatch_sd, answer, scale)
        yield "Worth", _worth(evidence, logs)
    covered, tried = evidence.controls_covered
    if tried:
        yield (
            "Controls",
            f"{covered:,} of {tried:,} ({numbers.percent(covered / tried)}) show no effect when "
            f"calibrated by the others; {100 * scale.level:.10g}% should",
        )
    if evidence.by_study and len(evidence.studies) > 1:
        shifts = np.abs(evidence.by_study.without - answer.estimate)
        row = int(np.nan_to_num(shifts, nan=-1.0).argmax())
        if np.isnan(shifts[heaviest := int(evidence.by_study.weight.argmax())]):
            yield "Influence", f"there is no answer without '{evidence.studies.label(heaviest)}'"
        elif shifts[row] > 0:
            without = scale.value(evidence.by_study.without[row])
            yield (
                "Influence",
                f"greatest for '{evidence.studies.label(row)}': without it, {without}",
            )
    if answer.experiment_sd > 0:
        spread = numbers.number(answer.experiment_sd)
        yield "Experiments", f"their settings may differ, with experiment_sd {spread}{logs}"
    elif 0 < answer.experiments < 10:
        yield "Experiments", "too few to show how the effect differs in settings not tried"


def _margin(tipping: float, answer: Answer, scale: Scale) -> str:
    if math.isinf(tipping) and answer.holds_null:
        return f"the interval holds {scale.shown(0.0):g} already, and would at any mismatch_sd"
    if math.isinf(tipping):
        return "no bias that the controls miss, however uncertain, changes the conclusion"
    size = numbers.number(tipping, 2) + f" (a factor of {scale.value(tipping)})" * scale.ratio
    change = "leave out" if answer.holds_null else "take in"
    return (
        f"the interval would {change} {scale.shown(0.0):g} if the bias that controls miss had a "
        f"spread, mismatch_sd, of {size}"
    )


def _worth(evidence: Evidence, logs: str) -> str:
    if math.isinf(evidence.worth_se):
        return "the other studies add no precision to the experiments"
    se = numbers.number(evidence.worth_se)
    worth = f"the observational evidence equals one experiment with SE {se}{logs}"
    if math.isnan(evidence.worth_experiments):
        return worth
    like = numbers.number(evidence.worth_experiments, 2)
    return f"{worth}, or {like} experiments like those in hand"


def families(answer: Answer, scale: Scale) -> Iterator[Block]:
    titles = ("Studies", "Controls", "Mean bias", "Spread", "Mismatch")
    rows = [
        (name, f"{f.studies:,}", f"{f.controls:,}", *map(numbers.number, f[:3]))
        for name, f in answer.families.items()
    ]
    if rows:
        columns = [Column("Family", numeric=False), *map(Column, titles)]
        yield Table("Bias" + ", on the log scale" * scale.ratio, columns, rows)


def studies(evidence: Evidence, scale: Scale) -> Iterator[Block]:
    figures, design = evidence.by_study, evidence.design
    if figures is None or len(design.kind) < 2:
        return
    rows, total = chosen(evidence, (Kind.EXPERIMENT, Kind.OBSERVATIONAL), STUDIES_SHOWN)
    crowd = (design.kind == Kind.CALIBRATION).sum() > ALL_CONTROLS
    controls, held = chosen(evidence, [Kind.CALIBRATION], SOME_CONTROLS if crowd else ALL_CONTROLS)
    shown = np.concatenate([rows, controls])
    as_ratio = ", as a ratio" * scale.ratio
    offered = (
        ("Weight", figures.weight, numbers.percent, "its share of the precision"),
        ("Bias", figures.bias, scale.value, f"shrunk towards its family's mean{as_ratio}"),
        ("Without", figures.without, scale.value, "the answer if it is left out"),
        ("p", figures.p_value, numbers.p_value, "of that study alone, calibrated by the controls"),
    )
    filled = [column for column in offered if not np.isnan(column[1][shown]).all()]
    cells = [
        [evidence.studies.label(row), ("exp", "obs", "control")[design.kind[row]]]
        + ["" if math.isnan(values[row]) else write(values[row]) for _, values, write, _ in filled]
        for row in shown.tolist()
    ]
    notes = [f"{title}: {meaning}." for title, _, _, meaning in filled]
    notes += ["The controls shown are the most surprising."] * bool(crowd)
    if hidden := total + held - len(shown):
        rest = numbers.percent(max(1.0 - figures.weight[shown].sum(), 0.0))
        cells.append([f"{hidden:,} more", "", rest] + [""] * (len(filled) - 1))
        notes.append("--json lists the rest.")
    columns = [Column("Study", numeric=False), Column("Kind", numeric=False)]
    columns += [Column(title) for title, *_ in filled]
    yield Table("Each study", columns, cells, note=" ".join(notes))


def figures(evidence: Evidence, answers: Sequence[Answer], scale: Scale) -> Iterator[Block]:
    design, y, answer = evidence.design, evidence.studies.estimate, answers[0]
    drawable = [(i, name) for i, (name, f) in enumerate(answer.families.items()) if f.controls > 1]
    for index, name in drawable[:FAMILIES_DRAWN]:
        controls, observed = (
            (y[rows], design.se[rows])
            for kind in (Kind.CALIBRATION, Kind.OBSERVATIONAL)
            for rows in [(design.family == index) & (design.kind == kind)]
        )
        title = "The controls and their fitted bias" + f": {name}" * (len(answer.families) > 1)
        yield controls_band(title, controls, observed, scale)
    yield posteriors(lambda: _overlaid(evidence, answers), evidence.density, scale)


def _overlaid(evidence: Evidence, answers: Sequence[Answer]) -> list[Answer]:
    """The methods asked for; beside a single one, the default, the experiments and the plug-in."""
    shown = {answer.method: answer for answer in answers if not answer.error}
    for method in ("calibrated", "experiments", "plug-in"):
        with suppress(StudyfolioError):
            fit = evidence.assumptions.run(method, evidence.design, evidence.studies.estimate)
            shown.setdefault(method, Answer({}, method, float(fit.estimate), float(fit.se)))
    # A method that falls back on the experiments would only hide their curve.
    distinct: dict[tuple[float, float], Answer] = {}
    for answer in shown.values():
        distinct.setdefault((answer.estimate, answer.se), answer)
    return list(distinct.values())
