"""The report and JSON of `nonresponse`."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from planner.report.document import Block, Column, Facts, Figure, Report, Table, Text
from planner.report.drawing import COLOURS, GREY, label
from planner.report.numbers import count, number, p_value, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from estimators.nonresponse.shares import Share
    from planner.analysis.nonresponse.call import Nonresponse

MAX_ANSWERS_DETAILED = 4
MAX_ROWS_LISTED = 5
_WITHIN_STRATA = (
    "Within a stratum, responding is unrelated to the answer. Between strata the two may be "
    "related in any way. The strata stand for a larger population of strata, whatever their size."
)
# Each model's name, and what it assumes.
_MODELS = {
    "strata": ("binomial strata", _WITHIN_STRATA),
    "poisson": ("Poisson strata", _WITHIN_STRATA),
    "attempts": (
        "call attempts",
        "Each person has one chance of responding at every attempt, and gives the same answer "
        "whenever reached. Chance and answer may be related in any way.",
    ),
    "bernoulli": (
        "Bernoulli",
        "Each person is asked once, so nothing is learnt about those who do not respond.",
    ),
}


def payload(result: "Nonresponse") -> dict[str, Any]:
    sample, check = result.results[0].sample, result.results[0].check
    return {
        "results": [
            {
                **_figures(share),
                "naive": share.naive,
                "worst_case": dict(zip(("lower", "upper"), share.worst_case, strict=True)),
                "lasting_width": share.lasting_width,
            }
            for share in result.results
        ],
        "model": result.responses.model,
        "method": result.method,
        "level": result.level,
        "min_response": result.min_response,
        "truncated": result.truncated,
        "max_attempts": sample.max_attempts or None,
        "units": int(sample.count.sum()),
        "fit": {
            "p_value": result.fit_p,
            "observed": check.observed.tolist(),
            "fitted": check.fitted.tolist(),
        },
        "sensitivity": [
            {
                "min_response": other.min_response,
                "fit_p": other.fit_p,
                "results": [_figures(share) for share in other.results],
            }
            for other in result.sensitivity
        ],
        "dropped": [{"row": row, "reason": reason} for row, reason in result.responses.dropped],
    }


def report(result: "Nonresponse") -> Report:
    main = _main_answers(result)
    blocks: list[Block] = [Text(_lead(main[0]), "lead")]
    if result.misfit:
        remedy = "Lower --min-response, or check" if result.min_response else "Check"
        warning = (
            f"The model does not fit (p-value {p_value(result.fit_p)}), so the interval may "
            f"mislead. {remedy} the model against the table of fit."
        )
        blocks.append(Text(warning, "warning"))
    if unread := result.responses.unread:
        remedy = "To weight the rows by one of them, name it weight."
        blocks.append(
            Text(f"These columns are not read: {', '.join(unread[:20])}. {remedy}", "note")
        )
    blocks += [_shares(result), Text(_lasting(main[0], _units(result)[1]))]
    blocks += [_sensitivity(result, [share.answer for share in main]), _fit(result)]
    blocks.append(Facts("Data", list(_facts(result))))
    blocks += [Text(note, "note") for note in _notes(result)]
    draw = _draw_people if main[0].sample.max_attempts else _draw_strata
    blocks += [
        Figure(f"Fitted population: {label(share.answer)}", partial(draw, result, share))
        for share in main
    ]
    assumptions = [
        Text(_MODELS[result.responses.model][1]),
        Text("Many populations fit equally well. The plot shows one; the interval spans them all."),
    ]
    return Report("Non-response", blocks, assumptions)


def points(value: float, width: float) -> str:
    """A share as a percentage, with the decimals that an interval of this width calls for."""
    return percent(value, min(max(1 - math.floor(math.log10(max(100 * width, 1e-9))), 1), 5))


def _span(lower: float, upper: float, width: float) -> str:
    return f"{points(lower, width)} to {points(upper, width)}"


def _figures(share: "Share") -> dict[str, Any]:
    return {name: getattr(share, name) for name in ("answer", "estimate", "lower", "upper")}


def _main_answers(result: "Nonresponse") -> list["Share"]:
    """Yes first, then the commonest. The second of two answers only mirrors the first."""
    ranked = sorted(result.results, key=lambda s: (s.answer.casefold() != "yes", -s.estimate))
    return ranked[: 1 if len(ranked) == 2 else MAX_ANSWERS_DETAILED]


def _units(result: "Nonresponse") -> tuple[str, str]:
    return ("person", "people") if result.results[0].sample.max_attempts else ("stratum", "strata")


def _lead(share: "Share") -> str:
    return (
        f"The share of '{share.answer}' is {points(share.estimate, share.width)} "
        f"({100 * share.level:g}% interval {_span(share.lower, share.upper, share.width)}). "
        f"Respondents alone give {points(share.naive, share.width)}."
    )


def _lasting(share: "Share", units: str) -> str:
    part = share.lasting_width / share.width
    if part < 0.01:
        return f"Nearly all of the interval's width is noise, which more {units} would remove."
    remedy = "More attempts" if share.sample.max_attempts else "Larger samples in each stratum"
    return (
        f"About {percent(part, 0)} of the interval's width, {number(100 * share.lasting_width, 2)} "
        f"points, would remain with any number of {units}. {remedy} would reduce that part."
    )


def _shares(result: "Nonresponse") -> Table:
    titles = ["Estimate", f"{100 * result.level:g}% interval", "Naive", "Worst case"]
    note = "Naive: respondents only. Worst case: this sample, if none or all of the rest said it."
    if len(result.results) > 2:
        titles.append("Lasting")
        note += " Lasting: the width that no sample size removes."
    rows = [
        [
            s.answer,
            points(s.estimate, s.width),
            _span(s.lower, s.upper, s.width),
            points(s.naive, s.width),
            _span(*s.worst_case, s.width),
            points(s.lasting_width, s.width),
        ][: len(titles) + 1]
        for s in result.results
    ]
    return Table("Shares", [Column("Answer", False), *map(Column, titles)], rows, note=note)


def _sensitivity(result: "Nonresponse", answers: Sequence[str]) -> Table:
    rows: list[list[str]] = []
    marked = []
    for answer in answers:
        for other in result.sensitivity:
            share, width = other[answer], result[answer].width
            floor = f"{other.min_response:g}" + (" (used)" if other is result else "")
            marked += [(len(rows), 3)] * other.misfit
            rows.append(
                [
                    f"{answer}, {floor}" if len(answers) > 1 else floor,
                    points(share.estimate, width),
                    _span(share.lower, share.upper, width),
                    p_value(other.fit_p),
                ]
            )
    note = (
        "A floor narrows the interval only by assumption: one that is too high can pass the test."
    )
    note += " * The data reject it." if marked else ""
    if len(result.results) > max(len(answers), 2):
        note += " --json has the other answers."
    first = Column("Answer, floor" if len(answers) > 1 else "Floor", numeric=False)
    columns = [first, *map(Column, ("Estimate", "Interval", "Fit p-value"))]
    return Table("If the chance of response has a floor", columns, rows, note=note, marked=marked)


def _fit(result: "Nonresponse") -> Table:
    sample, check = result.results[0].sample, result.results[0].check
    last, units = len(check.observed) - 1, sample.count.sum()
    names = [*map(str, range(last)), f"{last} or more"]
    if sample.max_attempts:
        names = ["never", *(f"attempt {k + 1}" for k in range(last))]
    rows = [
        [name, f"{units * observed:,.0f}", f"{units * fitted:,.1f}"]
        for name, observed, fitted in zip(names, check.observed, check.fitted, strict=True)
        if observed > 0 or units * fitted >= 0.05
    ]
    note = "There are too few to test the fit."
    if result.fit_p is not None:
        note = f"Test of fit, by answer as well: p-value {p_value(result.fit_p)}."
    first = Column("Responded" if sample.max_attempts else "Respondents", numeric=False)
    title = f"Fit of the model, in {'weighted ' * sample.weighted}{_units(result)[1]}"
    return Table(title, [first, Column("Observed"), Column("Fitted")], rows, note=note)


def _facts(result: "Nonresponse") -> Iterator[tuple[str, str]]:
    sample, model = result.results[0].sample, result.responses.model
    yield "Table", result.responses.source
    most = f", at most {sample.max_attempts}" * (model == "attempts")
    yield "Model", _MODELS[model][0] + most + ", truncated" * result.truncated
    yield "Sample", count(sample.count.sum(), *_units(result))
    yield "Respondents", f"{sample.count @ sample.responded:,.0f}"
    if sample.weighted:
        least = min(share.sample.size for share in result.results)
        yield "Weighted, worth", count(round(least), *_units(result))
    if result.method == "em":
        yield "Estimate", "1,000 EM steps; the plot and the fit are the regularised method's"


def _notes(result: "Nonresponse") -> Iterator[str]:
    if early := result.responses.stopped_early:
        yield (
            f"{count(early, 'non-respondent')} had fewer attempts than the most allowed, and "
            "count as if more would have failed too."
        )
    for row, reason in result.responses.dropped[:MAX_ROWS_LISTED]:
        yield f"Left out: row {row}, {reason}."
    if hidden := len(result.responses.dropped[MAX_ROWS_LISTED:]):
        yield f"--json lists {count(hidden, 'more row')} left out."


def _draw_strata(result: "Nonresponse", share: "Share", ax: "Axes") -> None:
    rates, shares, mass = share.fit.population.lumps(bins=20)
    areas = mass * min(12_000, 900 / mass.max())
    ax.scatter(rates, shares, areas, color=COLOURS[0], alpha=0.5, linewidths=0, clip_on=False)
    ax.axhline(share.estimate, color=COLOURS[1], label="Estimate")
    ax.axhline(share.naive, color=GREY, linestyle="--", label="Naive")
    poisson = result.responses.model == "poisson"
    ax.set_xlabel("Expected respondents" if poisson else "Chance of response")
    ax.set_ylabel("Share of yes in the stratum")
    ax.update_datalim([(0, 0), (1, 0)])
    ax.autoscale_view()
    ax.legend(title="A circle's area is its part of all strata", loc="upper left", alignment="left")


def _draw_people(result: "Nonresponse", share: "Share", ax: "Axes") -> None:
    across, (others, own) = share.fit.population.density()
    ax.stairs(own + others, across, baseline=own, fill=True, color=GREY, alpha=0.4, label="Others")
    ax.stairs(own, across, fill=True, color=COLOURS[0], label=f"'{label(share.answer)}'")
    ax.set_xlim(0, 1)
    ax.set_xlabel("Chance of response at one attempt")
    ax.set_ylabel("Density of people")
    ax.legend()
