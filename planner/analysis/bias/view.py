"""The report, the JSON and the rows of `bias`."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from estimators.design import DEFAULT_CORRELATION
from estimators.errors import option
from planner.analysis.bias.result import Bias, BiasesData
from planner.analysis.groups.bands import Band
from planner.analysis.groups.figures import controls_band, forest
from planner.analysis.groups.view import (
    GROUPS_SHOWN,
    Display,
    common_payload,
    failures,
    flat_row,
    group_column,
    group_label,
    input_warnings,
    left_out,
    more_rows,
    p_clause,
)
from planner.report import numbers
from planner.report.document import Block, Column, Facts, Report, Table, Text
from scenarios.tables import listed

# Up to this many sets each get a block for a scenario.
SETS_TO_PASTE = 12
FIT_NAMES = {
    "reml": "restricted maximum likelihood",
    "ml": "maximum likelihood",
    "pm": "Paule-Mandel",
    "dl": "DerSimonian-Laird",
    "moments": "unweighted moments",
    "sure": "Stein's unbiased risk estimate",
}


def payload(data: BiasesData) -> dict[str, Any]:
    correlation = data.results[0].bias_correlation if len(data.settings) == 1 else None
    found = {"results": list(map(vars, data)), "fit": data.fit, "bias_correlation": correlation}
    return found | common_payload(data)


def rows(data: BiasesData) -> list[dict[str, Any]]:
    return [flat_row(one, {k: v for k, v in vars(one).items() if k != "group"}) for one in data]


def report(data: BiasesData, bands: Sequence[Band] = ()) -> Report:
    display = Display.of(data)
    first = [*(_one(data[0], display) if len(data) == 1 else _many(data, display))]
    # The correlations follow the opening sentence, since the table of sets can be long.
    first[1:1] = _correlations(data)
    first += [*input_warnings(data), *left_out(data), *_to_paste(data)]
    details = [_fit_facts(data[0], data.fit, display)] if len(data) == 1 else [_limits(data)]
    details += [controls_band(band, display) for band in bands]
    assumed = Text(
        "Every control's true effect is nil, and its error is independent and normal, with the SE "
        "given. A benchmark's experiment is unbiased. The biases are drawn from one normal "
        f"distribution, fitted by {FIT_NAMES[data.fit]}. It describes a new study only if that "
        "study's design and data are like theirs."
    )
    source = "benchmarks" if all(one.from_benchmarks for one in data) else "controls"
    return Report(f"Bias, from the {source}", first, [assumed], details)


def _counted(one: Bias) -> str:
    if one.from_benchmarks:
        return f"{one.benchmarks:,} benchmarks"
    return f"{one.controls:,} controls"


def _one(one: Bias, display: Display) -> Iterator[Block]:
    new_study = display.interval(one.prediction_lower, one.prediction_upper)
    if display.ratio:
        new_study = f"a factor of {new_study}"
    yield Text(
        f"The {_counted(one)} have a mean bias of {numbers.number(one.bias_mean)} and a spread of "
        f"{numbers.number(one.bias_sd)}{display.on_logs}. A new study like them is off by "
        f"{new_study} ({display.interval_name}), before any sampling error.",
        "lead",
    )
    if one.benchmarks and not one.from_benchmarks:
        beyond = (
            f"a further spread of {numbers.number(one.mismatch_sd)}"
            if one.mismatch_sd
            else "no bias"
        )
        yield Text(f"{numbers.count(one.benchmarks, 'benchmark')}: {beyond} beyond the controls'.")
    if one.shape and one.shape_p is not None:
        yield Text(
            f"The biases look too {one.shape} for a normal distribution ({p_clause(one.shape_p)}). "
            f"Check the controls, and try estimate with {option('method', 'nonparametric')}.",
            "warning",
        )


def _fit_facts(one: Bias, fit: str, display: Display) -> Block:
    number = numbers.number
    mean = f"{number(one.bias_mean)} (SE {number(one.bias_mean_se)})"
    if display.ratio:
        mean += f", a ratio of {display.value(one.bias_mean)}"
    limits = f"{display.interval_name} {numbers.interval(one.bias_sd_lower, one.bias_sd_upper)}"
    if not one.bias_sd_upper:
        most = number(one.posterior_sd_upper)
        limits = f"they scatter less than their SEs imply; it may reach {most}"
    items = [
        ("Mean bias", mean),
        ("Spread", f"{number(one.bias_sd)} ({limits})"),
        ("A new study's bias", numbers.interval(one.prediction_lower, one.prediction_upper)),
        ("Expected absolute error", number(one.expected_absolute_error)),
        ("Q", f"{number(one.q)} for {_counted(one)} ({p_clause(one.q_p_value)})"),
        ("I²", f"{numbers.percent(one.i2)} of their scatter is bias"),
    ]
    if not math.isnan(one.held_out_coverage):
        share = numbers.percent(one.held_out_coverage)
        items.append(("Held-out coverage", f"{share}, each calibrated by the others"))
    return Facts(f"Fitted by {FIT_NAMES[fit]}{display.on_logs}", items)


def _many(data: BiasesData, display: Display) -> Iterator[Block]:
    fitted = [one for one in data if not one.error]
    means, spreads = [one.bias_mean for one in fitted], [one.bias_sd for one in fitted]
    yield Text(
        f"In {numbers.count(len(fitted), 'set')}, the mean bias runs from "
        f"{numbers.interval(min(means), max(means))} and the spread from "
        f"{numbers.interval(min(spreads), max(spreads))}{display.on_logs}.",
        "lead",
    )
    if odd := [f"{group_label(one)} ({one.shape})" for one in fitted if one.shape]:
        yield Text(
            f"In {numbers.count(len(odd), 'set')} the biases do not look normal, where chance "
            f"alone would flag about 1 in 100: {listed(odd, 3, '; ')}.",
            "warning",
        )
    shown = fitted[:GROUPS_SHOWN]
    # One number of decimals lines the columns up: enough for two digits of the least SE.
    decimals = 1 - math.floor(math.log10(min(one.bias_mean_se for one in shown)))

    def cell(x: float) -> str:
        return f"{x:z,.{decimals}f}" if 0 <= decimals <= 5 and abs(x) < 1e6 else numbers.number(x)

    columns = {"Controls": [f"{one.controls:,}" for one in shown]}
    if any(one.benchmarks for one in shown):
        columns["Benchmarks"] = [f"{one.benchmarks:,}" for one in shown]
    columns["Mean"] = [cell(one.bias_mean) for one in shown]
    columns["Its SE"] = [cell(one.bias_mean_se) for one in shown]
    columns["Spread"] = [cell(one.bias_sd) for one in shown]
    yield Table(
        "Each set",
        [group_column(shown), *map(Column, columns)],
        list(zip(map(group_label, shown), *columns.values(), strict=True)),
        note=more_rows(len(fitted) - len(shown)),
    )
    spans = [
        display.span(group_label(one), one.bias_mean, one.prediction_lower, one.prediction_upper)
        for one in shown
    ]
    noun = "bias, as a ratio" if display.ratio else "bias"
    yield forest(f"A new study's bias, with its {display.interval_name}", spans, display, noun)
    yield from failures(data.results)


def _limits(data: BiasesData) -> Block:
    shown = [one for one in data if not one.error][:GROUPS_SHOWN]
    titles = ("Limits of the spread", "A new study's bias", "I²", "Held out")
    cells = [
        (
            group_label(one),
            numbers.interval(one.bias_sd_lower, one.bias_sd_upper, 2),
            numbers.interval(one.prediction_lower, one.prediction_upper, 2),
            numbers.percent(one.i2),
            numbers.percent(one.held_out_coverage),
        )
        for one in shown
    ]
    note = "Held out: the share that show no effect, each calibrated by the others."
    title = f"Fitted by {FIT_NAMES[data.fit]}{Display.of(data).on_logs}"
    return Table(title, [group_column(shown), *map(Column, titles)], cells, note=note)


def _correlations(data: BiasesData) -> Iterator[Block]:
    settings = data.questions.setting.tolist()
    learnt = {at: one for at, one in zip(settings, data, strict=True) if one.repeated}
    cells = [
        (
            ", ".join(data.settings[at].values()),
            f"{one.repeated:,}",
            f"{one.bias_correlation:.2f}",
            f"{one.bias_correlation_lower:.2f} to {one.bias_correlation_upper:.2f}",
        )
        for at, one in list(learnt.items())[:GROUPS_SHOWN]
    ]
    interval = Display.of(data).interval_name
    if cells and len(data.settings) == 1:
        [(_, repeated, median, limits)] = cells
        yield Text(
            f"Studies of one question share their bias: across families its correlation is "
            f"{median} ({interval} {limits}), from {repeated} controls that repeat."
        )
    elif cells:
        columns = [Column(", ".join(data.settings[0]), numeric=False)]
        columns += map(Column, ("Repeated", "Correlation", interval))
        note = more_rows(len(learnt) - len(cells))
        yield Table("The correlation of biases across families", columns, cells, note=note)
    elif len(data) > len(data.settings):
        yield Text(
            "No control repeats across families, so the correlation of their biases cannot be "
            f"learnt. Plans assume {DEFAULT_CORRELATION:g}."
        )


def _to_paste(data: BiasesData) -> Iterator[Block]:
    fitted = [(one, name) for one, name in zip(data, data.families, strict=True) if not one.error]
    if len(fitted) > SETS_TO_PASTE:
        return
    lines = []
    if len(data.settings) == 1 and data[0].repeated:
        lines += ["# Above the scenario's first [heading]:"]
        lines += [f"bias_correlation = {data[0].bias_correlation:.3f}", ""]
    for number, (one, family) in enumerate(fitted):
        name = group_label(one) if one.group else family
        lines += [*_family_block(one, name, explain=number == 0), ""]
    yield Text("To plan with this, paste into a scenario:")
    yield Text("\n".join(lines[:-1]), "code")


def _family_block(one: Bias, name: str, *, explain: bool) -> list[str]:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
    lines, spread = [f"[family.{key}]"], one.bias_sd
    # A fit near 0 mostly reflects few or noisy controls, and would make a plan promise too much.
    if spread < one.posterior_sd / 2:
        lines.append("# The posterior median: the fit is too low to plan on.")
        spread = one.posterior_sd
    lines.append(f"bias_sd = {_toml(spread)}")
    if one.from_benchmarks:
        lines.append("# Benchmarks show the whole bias, so none is missed.")
    elif one.benchmarks:
        lines.append("# What the benchmarks show beyond the controls:")
    elif explain:
        lines.append("# Controls cannot show what they miss. Raise this")
        lines.append("# unless they share all of the study's confounding.")
    lines.append(f"mismatch_sd = {_toml(one.mismatch_sd if one.benchmarks else 0.0)}")
    # Pasted beside the controls that it was made from, the prior would count them twice.
    if explain:
        lines.append("# A prior, if this table will not be in the results:")
    lines.append(f"# bias_mean = {_toml(one.bias_mean)}")
    lines.append(f"# bias_mean_se = {_toml(one.bias_mean_se)}")
    return lines


def _toml(x: float) -> str:
    return repr(float(f"{x:.4g}"))
