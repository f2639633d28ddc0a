"""The report and the JSON of `bias`."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from planner.analysis.bias.call import Bias, Biases
from planner.analysis.groups.figures import controls_band, forest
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
from planner.report.document import Block, Column, Facts, Report, Span, Table, Text

# Up to this many sets each get a plot and a block for a scenario.
FEW_SETS = 6
FIT_NAMES = {
    "reml": "restricted maximum likelihood",
    "ml": "maximum likelihood",
    "pm": "Paule-Mandel",
    "dl": "DerSimonian-Laird",
    "moments": "unweighted moments",
    "sure": "Stein's unbiased risk estimate",
}


def payload(result: Biases) -> dict[str, Any]:
    return {"results": list(map(vars, result)), "fit": result.fit} | common_payload(result)


def report(result: Biases) -> Report:
    fitted = [(index, one) for index, one in enumerate(result) if not one.error]
    blocks = [*(_one(result) if len(result) == 1 else _many(result)), *left_out(result)]
    blocks += input_warnings(result)
    if len(fitted) <= FEW_SETS:
        blocks.append(Text("To plan with this, paste into a scenario:"))
        blocks += [Text(_family_block(one, _name(result, i)), "code") for i, one in fitted]
    assumed = Text(
        "Every control's true effect is nil, and its error is independent and normal, with the SE "
        f"given. The biases are drawn from one normal distribution, fitted by "
        f"{FIT_NAMES[result.fit]}. It describes a new study only if that study's design and data "
        "are like the controls'."
    )
    return Report("Bias, from the controls", blocks, [assumed])


def _one(result: Biases) -> Iterator[Block]:
    one, scale, number = result[0], Scale.of(result), numbers.number
    new_study = scale.interval(one.prediction_lower, one.prediction_upper)
    yield Text(
        f"The {one.controls:,} controls have a mean bias of {number(one.bias_mean)} and a spread "
        f"of {number(one.bias_sd)}{' on the log scale' * scale.ratio}. A new study like them is "
        f"off by {'a factor of ' * scale.ratio}{new_study} ({scale.interval_name}), before any "
        "sampling error.",
        "lead",
    )
    if one.shape and one.shape_p is not None:
        yield Text(
            f"The biases look too {one.shape} for a normal distribution ({p_clause(one.shape_p)}). "
            "Check the controls, and try estimate --method nonparametric.",
            "warning",
        )
    as_ratio = f", a ratio of {scale.value(one.bias_mean)}" * scale.ratio
    limits = f"{scale.interval_name} {numbers.interval(one.bias_sd_lower, one.bias_sd_upper)}"
    if not one.bias_sd_upper:
        limits = (
            f"they scatter less than their SEs imply; it may reach {number(one.posterior_sd_upper)}"
        )
    items = [
        ("Mean bias", f"{number(one.bias_mean)} (SE {number(one.bias_mean_se)}){as_ratio}"),
        ("Spread", f"{number(one.bias_sd)} ({limits})"),
        ("A new study's bias", numbers.interval(one.prediction_lower, one.prediction_upper)),
        ("Expected absolute error", number(one.expected_absolute_error)),
        ("Q", f"{number(one.q)} for {one.controls:,} controls ({p_clause(one.q_p_value)})"),
        ("I²", f"{numbers.percent(one.i2)} of their scatter is bias"),
    ]
    if not math.isnan(one.held_out_coverage):
        share = numbers.percent(one.held_out_coverage)
        items.append(("Held-out coverage", f"{share}, each calibrated by the others"))
    yield Facts(f"Fitted by {FIT_NAMES[result.fit]}" + ", on the log scale" * scale.ratio, items)
    yield _band(result, 0)


def _band(result: Biases, index: int) -> Block:
    one, questions = result[index], result.questions
    rows = questions.row[questions.question == index]
    title = "The controls and their fitted bias" + f": {group_label(one)}" * bool(one.group)
    controls = questions.studies.estimate[rows], questions.studies.se[rows]
    return controls_band(title, controls, None, Scale.of(result))


def _many(result: Biases) -> Iterator[Block]:
    scale = Scale.of(result)
    fitted = [one for one in result if not one.error]
    means, spreads = ([getattr(one, name) for one in fitted] for name in ("bias_mean", "bias_sd"))
    yield Text(
        f"In {numbers.count(len(fitted), 'set')} of controls, the mean bias runs from "
        f"{numbers.interval(min(means), max(means))} and the spread from "
        f"{numbers.interval(min(spreads), max(spreads))}{', on the log scale' * scale.ratio}.",
        "lead",
    )
    if odd := [one for one in fitted if one.shape]:
        named = "; ".join(f"{group_label(one)} ({one.shape})" for one in odd[:3])
        yield Text(
            f"In {numbers.count(len(odd), 'set')} the biases do not look normal, where chance "
            f"alone would flag about 1 in 100: {named}{'; and others' * (len(odd) > 3)}.",
            "warning",
        )
    shown = fitted[:GROUPS_SHOWN]
    # One number of decimals lines the columns up: enough for two digits of the least SE.
    decimals = 1 - math.floor(math.log10(min(one.bias_mean_se for one in shown)))

    def cell(x: float) -> str:
        return f"{x:z,.{decimals}f}" if 0 <= decimals <= 5 and abs(x) < 1e6 else numbers.number(x)

    yield Table(
        f"Fitted by {FIT_NAMES[result.fit]}",
        [group_column(shown), *map(Column, ("Controls", "Mean", "Its SE", "Spread"))],
        [
            (
                group_label(o),
                f"{o.controls:,}",
                *map(cell, (o.bias_mean, o.bias_mean_se, o.bias_sd)),
            )
            for o in shown
        ],
        note=more_rows(len(fitted) - len(shown))
        or "--output FILE.csv and --json add the intervals, Q, I² and the checks.",
    )
    spans = [
        Span(group_label(one), *limits, scale.both(one.bias_mean, *limits), one.bias_mean)
        for one in shown
        for limits in [(one.prediction_lower, one.prediction_upper)]
    ]
    yield forest(f"A new study's bias, with its {scale.interval_name}", spans, scale, "Bias")
    if len(fitted) <= FEW_SETS:
        yield from (_band(result, index) for index, one in enumerate(result) if not one.error)
    yield from failures(result.results)


def _name(result: Biases, index: int) -> str:
    """A set is named by its group, or else by its controls' family."""
    questions = result.questions
    first = questions.row[questions.question.searchsorted(index)]
    return group_label(result[index]) if result[index].group else questions.studies.family[first]


def _family_block(one: Bias, name: str) -> str:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
    lines, spread = [f"[family.{key}]"], one.bias_sd
    # A fit near 0 mostly reflects few or noisy controls, and would make a plan promise too much.
    if spread < one.posterior_sd / 2:
        lines.append("# The posterior median: the fit is too low to plan on.")
        spread = one.posterior_sd
    lines += [
        f"bias_sd = {_toml(spread)}",
        # Pasted beside the controls that it was made from, the prior would count them twice.
        "# A prior, if these controls will not be in the results:",
        f"# bias_mean = {_toml(one.bias_mean)}",
        f"# bias_mean_se = {_toml(one.bias_mean_se)}",
    ]
    return "\n".join(lines)


def _toml(x: float) -> str:
    return repr(float(f"{x:.4g}"))
