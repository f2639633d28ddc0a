"""The report and the JSON of `estimate`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from estimators.calibrated.guards import CONFLICT_LEVEL
from estimators.design import Kind
from estimators.methods import METHODS
from planner.analysis.estimate import details as details
from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.call import Estimates
from planner.analysis.estimate.diagnostics import Evidence
from planner.analysis.groups.figures import forest
from planner.analysis.groups.view import (
    GROUPS_SHOWN,
    Scale,
    common_payload,
    failures,
    group_column,
    group_label,
    input_warnings,
    left_out,
    more_rows,
    p_clause,
)
from planner.report import numbers
from planner.report.document import Block, Chart, Column, Facts, Report, Span, Table, Text

# Up to this many groups get a forest plot in the terminal, and their margins against mismatch.
FEW_GROUPS = 15
STUDIES_LISTED = 100_000


def payload(result: Estimates) -> dict[str, Any]:
    results = [
        vars(answer) | {"families": {name: f._asdict() for name, f in answer.families.items()}}
        for answer in result.results
    ]
    if len(result.questions.groups) == 1 and not result[0].error:
        results[0]["diagnostics"] = _diagnostics(result.evidence())
    return {"results": results} | common_payload(result)


def _diagnostics(evidence: Evidence) -> dict[str, Any]:
    rows = details.chosen(evidence, list(Kind), STUDIES_LISTED)[0]
    studies, kinds = evidence.studies.take(rows), [kind.name.lower() for kind in Kind]
    columns = {
        "name": [studies.label(row) for row in range(len(studies))],
        "kind": [kinds[kind] for kind in studies.kind.tolist()],
        "family": [family or None for family in studies.family],
        "estimate": studies.estimate.tolist(),
        "se": studies.se.tolist(),
    }
    if evidence.by_study:
        columns |= {name: v[rows].tolist() for name, v in evidence.by_study._asdict().items()}
    covered, tried = evidence.controls_covered
    return {
        "tipping_mismatch_sd": evidence.tipping_mismatch_sd,
        "worth_se": evidence.worth_se,
        "worth_experiments": evidence.worth_experiments,
        "held_out_coverage": covered / tried if tried else None,
        "studies_not_listed": len(evidence.studies) - len(studies),
        "studies": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
    }


def report(result: Estimates) -> Report:
    single = len(result.questions.groups) == 1
    blocks = [*(_one(result) if single else _many(result)), *left_out(result)]
    title = "Estimate of the effect" if single else "Estimates of the effect"
    # Among many groups, a few conflicts are to be expected by chance.
    leading = _leading(result)
    if any(answer.conflict_p * len(leading) < CONFLICT_LEVEL for answer in leading):
        title = f"Conflict in the evidence: {title.lower()}"
    return Report(title, blocks, list(_assumptions(result)))


def _leading(result: Estimates) -> Sequence[Answer]:
    """Each question's answer by the first method."""
    return result.results[:: len(result.assumptions.methods)]


def _one(result: Estimates) -> Iterator[Block]:
    scale, answer = Scale.of(result), result[0]
    if answer.error:
        yield Text(answer.error, "warning")
        yield _methods(result.results, scale)
        return
    evidence = result.evidence()
    if answer.in_conflict:
        yield Text(_conflict(answer, result, scale), "warning")
    yield Text(_sentence(answer, scale), "lead")
    yield from _cautions(answer)
    yield from input_warnings(result)
    spans, note = details.forest_spans(evidence, result.results, scale)
    title = f"The studies as reported, and the answer, with {scale.interval_name}s"
    yield Chart(title, spans, reference=0.0, note=note, on_pages=False)
    yield forest(title, spans, scale)
    if len(result) > 1:
        yield _methods(result.results, scale)
    yield from details.checks(evidence, answer, scale)
    yield from details.families(answer, scale)
    yield from details.studies(evidence, scale)
    yield from details.figures(evidence, result.results, scale)


def _sentence(answer: Answer, scale: Scale) -> str:
    way = "" if answer.method == "calibrated" else f"By method {answer.method}, "
    subject = f"{way}the {scale.noun.lower()}" + f" for {group_label(answer)}" * bool(answer.group)
    sentence = (
        f"{subject[0].upper()}{subject[1:]} is {scale.value(answer.estimate)} "
        f"({scale.interval_name} {scale.interval(answer.lower, answer.upper)}; "
        f"{p_clause(answer.p_value)})."
    )
    if not scale.ratio:
        return f"{sentence} Its SE is {numbers.number(answer.se)}."
    logs = Scale(False, scale.level).both(answer.estimate, answer.lower, answer.upper)
    return f"{sentence} On the log scale that is {logs}, with SE {numbers.number(answer.se)}."


def _conflict(answer: Answer, result: Estimates, scale: Scale) -> str:
    used = {name: f for name, f in answer.families.items() if math.isfinite(f.se)}
    named = {n: f"family '{n}'" if len(used) > 1 else "the observational evidence" for n in used}
    claims = [f"{named[n]} gives {scale.value(f.estimate)}" for n, f in list(used.items())[:6]]
    if answer.experiments:
        claims.append(f"the experiments give {scale.value(answer.experiments_estimate)}")
    if not (METHODS[answer.method].guarded and result.assumptions.guards.conflict):
        response = "The answer below takes no account of that, so its interval may be too narrow."
    else:
        widest = numbers.number(max(family.mismatch_sd for family in used.values()))
        response = f"The answer trusts the controls less: mismatch_sd is raised to {widest}."
    return (
        f"The studies conflict ({p_clause(answer.conflict_p)}). Corrected for bias, "
        f"{', '.join(claims[:-1])}, but {claims[-1]}. The controls miss some bias, or the studies "
        f"measure different effects. {response}"
    )


def _cautions(answer: Answer) -> Iterator[Block]:
    if why := METHODS[answer.method].overconfident:
        yield Text(f"This method is overconfident, {why}.", "warning")
    caveats = [f"Family '{n}': {f.caveat}." for n, f in answer.families.items() if f.caveat]
    if caveats:
        shown = caveats[:5] + [f"And so for {len(caveats) - 5} more."] * (len(caveats) > 5)
        if not any(math.isfinite(family.se) for family in answer.families.values()):
            shown.append("The answer is that of the experiments alone.")
        yield Text(" ".join(shown), "warning")


def _methods(answers: Sequence[Answer], scale: Scale) -> Table:
    answered = [answer for answer in answers if not answer.error]
    rows = [
        (answer.method + " *" * bool(METHODS[answer.method].overconfident), *_cells(answer, scale))
        for answer in answered
    ]
    idle = [
        answer.method
        for answer in answered
        if answer.families and not any(math.isfinite(f.se) for f in answer.families.values())
    ]
    notes = [_overconfident([answer.method for answer in answered])]
    notes += [f"With these studies, only the experiments count in: {', '.join(idle)}."] * bool(idle)
    if absent := [answer.method for answer in answers if answer.error]:
        notes.append(f"These studies give no answer by: {', '.join(absent)}.")
    columns = [Column("Method", numeric=False), *_columns(scale)]
    return Table("The methods side by side", columns, rows, note=" ".join(filter(None, notes)))


def _overconfident(methods: Sequence[str]) -> str:
    reasons = [f"{name}, {why}" for name in methods if (why := METHODS[name].overconfident)]
    return f"* Known to be overconfident: {'; '.join(reasons)}." if reasons else ""


def _columns(scale: Scale) -> list[Column]:
    return [Column(scale.noun), Column(scale.interval_name), Column("p")]


def _cells(answer: Answer, scale: Scale) -> tuple[str, str, str]:
    limits = scale.interval(answer.lower, answer.upper)
    return scale.value(answer.estimate), limits, numbers.p_value(answer.p_value)


def _many(result: Estimates) -> Iterator[Block]:
    scale, leading, methods = Scale.of(result), _leading(result), result.assumptions.methods
    answered = [answer for answer in leading if not answer.error]
    if conflicts := [answer for answer in answered if answer.in_conflict]:
        worst = sorted(conflicts, key=lambda answer: answer.conflict_p)[:5]
        yield Text(
            f"The studies conflict in {numbers.count(len(conflicts), 'group')}, where chance alone "
            f"would flag about 1 in 100: {'; '.join(map(group_label, worst))}"
            f"{'; and others' * (len(conflicts) > 5)}.",
            "warning",
        )
    above, below = sum(a.lower > 0 for a in answered), sum(a.upper < 0 for a in answered)
    null = scale.shown(0.0)
    yield Text(
        f"Method {methods[0]} answers {len(answered):,} of the {len(leading):,} questions. Of "
        f"their {scale.interval_name}s, {above:,} lie wholly above {null:g} and {below:,} wholly "
        "below, with no correction for asking many.",
        "lead",
    )
    yield from input_warnings(result)
    if len(methods) == 1 and (why := METHODS[methods[0]].overconfident):
        yield Text(f"This method is overconfident, {why}.", "warning")
    spans = [
        Span(group_label(a), a.lower, a.upper, scale.both(a.estimate, a.lower, a.upper), a.estimate)
        for a in answered[:GROUPS_SHOWN]
    ]
    title = f"Each answer, with its {scale.interval_name}"
    if 0 < len(answered) <= FEW_GROUPS:
        yield Chart(title, spans, reference=0.0, on_pages=False)
    yield _groups(result, scale)
    if spans:
        yield forest(
            title + f": the first {len(spans)}" * (len(spans) < len(answered)), spans, scale
        )
    if partial := sum(any(f.caveat for f in a.families.values()) for a in answered):
        yield Text(
            f"In {numbers.count(partial, 'answer')}, a family could not be used in full. "
            "With --json, its caveat says why.",
            "warning",
        )
    yield from failures(leading)


def _groups(result: Estimates, scale: Scale) -> Table:
    methods = result.assumptions.methods
    answered = [(index, answer) for index, answer in enumerate(result) if not answer.error]
    shown = answered[:GROUPS_SHOWN]
    columns = [group_column(result.results), *_columns(scale)]
    rows = [[group_label(answer), *_cells(answer, scale)] for _, answer in shown]
    notes = [more_rows(len(answered) - len(shown))]
    if len(methods) > 1:
        columns.insert(1, Column("Method", numeric=False))
        for row, (_, answer) in zip(rows, shown, strict=True):
            row.insert(1, answer.method + " *" * bool(METHODS[answer.method].overconfident))
        notes.append(_overconfident(methods))
    elif len(answered) <= FEW_GROUPS and any(answer.families for _, answer in shown):
        columns.append(Column("Tips at"))
        for row, (index, answer) in zip(rows, shown, strict=True):
            tipping = result.evidence(index).tipping_mismatch_sd
            # An interval that holds the null already has no finding to lose.
            never = "" if answer.holds_null else "never"
            row.append(numbers.number(tipping, 2) if math.isfinite(tipping) else never)
        notes.append(
            "Tips at: the mismatch_sd, or bias that controls miss, that changes the conclusion."
        )
    return Table("Answers", columns, rows, note=" ".join(filter(None, notes)))


def _assumptions(result: Estimates) -> Iterator[Block]:
    told = result.assumptions
    items = []
    for name in told.methods:
        fit = told.fit_of(name)
        items.append((f"Method {name}", METHODS[name].summary + f" (fit: {fit})" * bool(fit)))
    fixed = {n: getattr(told, n) for n in ("bias_mean", "bias_sd", "mismatch_sd", "experiment_sd")}
    items += [(name, f"fixed at {numbers.number(v)}") for name, v in fixed.items() if v is not None]
    if told.scenario:
        items.append(("Priors and floors", f"from the scenario {told.scenario.name}"))
    items.append(("Results", ", ".join(dict.fromkeys(result.questions.studies.source))))
    yield Facts("", items)
    yield Text(
        "All the studies are about one effect, and their errors are independent and normal, with "
        "the SEs given. Experiments are unbiased. Within a family, studies and controls draw their "
        "biases from one distribution, and every control's true effect is nil. A bias that the "
        "controls miss cannot be seen unless it is larger than the experiments' noise."
    )
