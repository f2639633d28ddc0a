"""The report, JSON and rows of `effect`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from planner.analysis.effect.result import ColumnEffect, EffectData
from planner.analysis.groups.figures import forest
from planner.analysis.groups.view import Display
from planner.report.document import Block, Column, Facts, Figure, Report, Table, Text
from planner.report.numbers import count, interval, number, p_value, percent
from scenarios.tables import listed, unread_by_source, unread_sentence

MAX_ROWS_SHOWN = 60
MAX_BALANCE_SHOWN = 12
MAX_WARNINGS_SHOWN = 10

# Each method's name, and its standard error without and with clusters.
_METHODS = {
    "means": ("difference in means", "Neyman's", "CR2"),
    "ols": ("regression", "HC2", "CR2"),
    "lin": ("Lin's regression, with slopes for each arm", "HC2", "CR2"),
    "ipw": ("inverse-probability weighting", "sandwich", "sandwich"),
    "aipw": ("augmented inverse-probability weighting", "sandwich", "sandwich"),
    "matching": ("matching with bias correction", "Abadie and Imbens's", "sandwich"),
}
_FIELDS = ("estimate", "se", "lower", "upper", "p_value", "df", "n", "n_treated", "clusters")


def payload(result: EffectData) -> dict[str, Any]:
    headline = {} if result.grouped else _figures(result.only)
    return {
        **headline,
        "outcome": result.outcome,
        "treated": result.treated,
        "untreated": result.untreated,
        "method": result.settings.method,
        "estimand": result.settings.estimand,
        "level": result.level,
        "results": [
            {"group": e.group, "column": e.column, "control": e.is_control, **_figures(e)}
            for e in result.estimates
        ],
        "balance": [asdict(balance) for balance in result.estimates[0].balance],
        "redundant": _redundant(result),
        "missing": result.missing,
        "other_levels": result.other_levels,
        "dropped": [{"row": row, "reason": reason} for row, reason in result.skipped],
        "failed": [
            {"group": f.group, "column": f.column, "reason": f.reason} for f in result.failures
        ],
        "warnings": result.warnings,
        "cluster": result.cluster,
        "unread_columns": unread_by_source(result.source, result.unread),
    }


def rows(result: EffectData) -> list[dict[str, Any]]:
    return [
        {**e.group, "column": e.column, "control": e.is_control, **_figures(e)}
        for e in result.estimates
    ]


def report(result: EffectData) -> Report:
    warnings = result.warnings
    blocks: list[Block] = [Text(_lead(result), "lead"), Text(_basis(result))]
    blocks += [Text(warning, "warning") for warning in warnings[:MAX_WARNINGS_SHOWN]]
    if hidden := len(warnings[MAX_WARNINGS_SHOWN:]):
        blocks.append(Text(f"--json lists {count(hidden, 'more warning')}.", "warning"))
    if len(result.estimates) > 1 or result.grouped:
        blocks.append(_estimates(result))
    if notes := " ".join(_notes(result)):
        blocks.append(Text(notes, "note"))
    blocks.append(_forest(result))

    details: list[Block] = [Facts("Study", list(_facts(result)))]
    if len(result.estimates) > 1 or result.grouped:
        details.append(_errors(result))
    if result.estimates[0].balance:
        details.append(_balance(result.estimates[0]))
    assumption = (
        "The estimate is causal if the treatment was randomised, or if the covariates account for "
        "all that decides both treatment and outcome. Rows left out must be like the rest."
    )
    return Report(f"Effect on {result.outcome}", blocks, [Text(assumption)], details)


def _figures(estimate: ColumnEffect) -> dict[str, Any]:
    return {field: getattr(estimate, field) for field in (*_FIELDS, "unit_sd")}


def _redundant(result: EffectData) -> list[str]:
    return list(dict.fromkeys(term for e in result.estimates for term in e.redundant))


def _lead(result: EffectData) -> str:
    contrast = f"{result.treatment} = {result.treated} against {result.untreated}"
    if result.grouped:
        studies = sum(not estimate.is_control for estimate in result.estimates)
        return f"{count(studies, 'study', 'studies')} of {contrast}, one for each group."
    return (
        f"The effect of {contrast} on {result.outcome} is {number(result.estimate)} "
        f"({percent(result.level)} interval {interval(result.lower, result.upper)})."
    )


def _basis(result: EffectData) -> str:
    """Say who was compared, and what must hold for the estimate to be an effect."""
    outcomes = [e for e in result.estimates if not e.is_control]
    treated, total = sum(e.n_treated for e in outcomes), sum(e.n for e in outcomes)
    compared = f"It compares {treated:,} treated with {total - treated:,} untreated"
    if result.cluster and not result.grouped:
        compared += f", in {result.only.clusters:,} clusters by {result.cluster}"
    condition = "the treatment was randomised"
    if result.covariates and result.settings.method != "means":
        compared += f", adjusted for {listed(result.covariates, 6)}"
        condition += ", or nothing else decides both it and the outcome"
    whom = "on the treated " if result.settings.estimand == "att" else ""
    return f"{compared}. That is the treatment's effect {whom}only if {condition}."


def _facts(result: EffectData) -> Iterator[tuple[str, str]]:
    settings = result.settings
    method, plain, clustered = _METHODS[settings.method]
    if not result.grouped:
        only = result.only
        yield "Standard error", number(only.se)
        yield "p-value", p_value(only.p_value)
        yield "Units", f"{only.n_treated:,} treated, {only.n - only.n_treated:,} untreated"
        if only.clusters:
            yield "Clusters", f"{only.clusters:,}"
        yield "unit_sd", f"{number(only.unit_sd)} (to size a study with the same split of arms)"
    if settings.method == "matching":
        method += f", {count(settings.matches, 'match', 'matches')} a unit"
    yield "Method", method if settings.normalised else f"{method}, unnormalised"
    if settings.method not in ("means", "ols"):
        yield (
            "Averaged over",
            "all units (ATE)" if settings.estimand == "ate" else "the treated (ATT)",
        )
    error = clustered if result.cluster else plain
    if settings.bootstrap:
        error = f"bootstrap, {settings.bootstrap:,} resamples"
    yield "Variance", error + (f", clustered by {result.cluster}" if result.cluster else "")
    if result.covariates:
        use = "Checked, not adjusted for" if settings.method == "means" else "Adjusted for"
        yield use, ", ".join(result.covariates)


def _estimates(result: EffectData) -> Table:
    titles = ("Estimate", f"{percent(result.level)} interval", "Units")
    rows = [
        [e.label or e.column, number(e.estimate), interval(e.lower, e.upper), f"{e.n:,}"]
        for e in result.estimates[:MAX_ROWS_SHOWN]
    ]
    notes = []
    if any(e.is_control for e in result.estimates):
        notes.append("A control's true effect is 0, so its estimate measures bias.")
    if result.standardised:
        notes.append("Controls are rescaled to the outcome's standard deviation.")
    if hidden := len(result.estimates) - len(rows):
        notes.append(f"--json and --output hold {hidden:,} more.")
    columns = [Column("", numeric=False), *map(Column, titles)]
    return Table("Estimates", columns, rows, note=" ".join(notes))


def _errors(result: EffectData) -> Table:
    titles = ("SE", "Degrees of freedom", "unit_sd")
    rows = [
        [e.label or e.column, number(e.se), number(e.df), "" if e.is_control else number(e.unit_sd)]
        for e in result.estimates[:MAX_ROWS_SHOWN]
    ]
    return Table("Standard errors", [Column("", numeric=False), *map(Column, titles)], rows)


def _balance(estimate: ColumnEffect) -> Table:
    worst = sorted(estimate.balance, key=lambda b: -abs(b.before if b.after is None else b.after))
    titles = ["Difference"] if worst[0].after is None else ["Before", "After"]
    rows = [
        [b.term, *(f"{value:z.2f}" for value in (b.before, b.after) if value is not None)]
        for b in worst[:MAX_BALANCE_SHOWN]
    ]
    note = "Treated minus untreated, in standard deviations."
    if len(worst) > len(rows):
        note += f" These are the largest of {len(worst):,}."
    return Table(
        "Balance", [Column("Covariate", numeric=False), *map(Column, titles)], rows, note=note
    )


def _notes(result: EffectData) -> Iterator[str]:
    if result.unit_id:
        yield f"Rows with the same {result.unit_id} count as one cluster, not as separate units."
    if result.missing:
        gaps = listed((f"{size:,} in {name}" for name, size in result.missing.items()), 10)
        yield f"Missing values: {gaps}. Each estimate leaves out the rows that lack one it needs."
    if result.other_levels:
        yield f"Left out: {count(result.other_levels, 'row')} in other arms of {result.treatment}."
    for row, reason in result.skipped[:MAX_WARNINGS_SHOWN]:
        yield f"Left out: row {row}, {reason}."
    if redundant := _redundant(result):
        yield f"Left out as constant, or as following from other covariates: {listed(redundant)}."
    if result.unread:
        yield unread_sentence(result.source, result.unread)


def _forest(result: EffectData) -> Figure:
    display = Display(ratio=False, level=result.level)
    spans = [
        display.span(e.label or e.column, e.estimate, e.lower, e.upper, strong=not e.is_control)
        for e in result.estimates[:MAX_ROWS_SHOWN]
    ]
    return forest(f"Each estimate, with its {display.interval_name}", spans, display)
