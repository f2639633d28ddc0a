"""The report, JSON and rows of `nonresponse`."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from estimators.errors import option
from estimators.nonresponse.shares import Share
from planner.analysis.nonresponse.result import NonresponseData
from planner.report.document import Block, Column, Facts, Figure, Report, Table, Text
from planner.report.drawing import COLOURS, GREY, label
from planner.report.numbers import count, number, p_value, percent
from scenarios.tables import unread_by_source, unread_sentence
from scenarios.tables.labels import label_key

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


def payload(result: NonresponseData) -> dict[str, Any]:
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
            for other in result.floors
        ],
        "dropped": [{"row": row, "reason": reason} for row, reason in result.responses.dropped],
        "unread_columns": unread_by_source(result.responses.source, result.responses.unread),
    }


def rows(result: NonresponseData) -> list[dict[str, Any]]:
    return [
        {
            **_figures(share),
            "naive": share.naive,
            "worst_case_lower": share.worst_case[0],
            "worst_case_upper": share.worst_case[1],
            "lasting_width": share.lasting_width,
        }
        for share in result.results
    ]


def report(result: NonresponseData) -> Report:
    main = _main_answers(result)
    blocks: list[Block] = [Text(_lead(main[0]), "lead")]
    if result.misfit:
        remedy = f"Lower {option('min_response')}, or check" if result.min_response else "Check"
        warning = (
            f"The model does not fit (p-value {p_value(result.fit_p)}), so the interval may "
            f"mislead. {remedy} the table of fit, under {option('details', True)}."
        )
        blocks.append(Text(warning, "warning"))
    if len(result.results) > 1:
        blocks.append(_shares(result))
    blocks.append(Text(_lasting(main[0], _units(result)[1])))
    if notes := " ".join(_notes(result)):
        blocks.append(Text(notes, "note"))

    details: list[Block] = [_bounds(result)]
    if result.floors:
        details.append(_sensitivity(result, [share.answer for share in main]))
    details += [_fit(result), Facts("Data", list(_facts(result)))]
    draw = _draw_people if main[0].sample.max_attempts else _draw_strata
    details += [
        Figure(f"Fitted population: {label(share.answer)}", partial(draw, result, share))
        for share in main
    ]
    assumptions = [
        Text(_MODELS[result.responses.model][1]),
        Text("Many populations fit equally well. The plot shows one; the interval spans them all."),
    ]
    return Report("Non-response", blocks, assumptions, details)


def points(value: float, width: float) -> str:
    """Format a share as a percentage, with the decimals that suit an interval of this width."""
    return percent(value, min(max(1 - math.floor(math.log10(max(100 * width, 1e-9))), 1), 5))


def _span(lower: float, upper: float, width: float) -> str:
    return f"{points(lower, width)} to {points(upper, width)}"


def _figures(share: Share) -> dict[str, Any]:
    return {name: getattr(share, name) for name in ("answer", "estimate", "lower", "upper")}


def _main_answers(result: NonresponseData) -> list[Share]:
    """Return yes first, then the commonest. The second of two answers only mirrors the first."""
    ranked = sorted(result.results, key=lambda s: (label_key(s.answer) != "yes", -s.estimate))
    return ranked[: 1 if len(ranked) == 2 else MAX_ANSWERS_DETAILED]


def _units(result: NonresponseData) -> tuple[str, str]:
    return ("person", "people") if result.results[0].sample.max_attempts else ("stratum", "strata")


def _lead(share: Share) -> str:
    return (
        f"The share of '{share.answer}' is {points(share.estimate, share.width)} "
        f"({100 * share.level:g}% interval {_span(share.lower, share.upper, share.width)}). "
        f"Respondents alone give {points(share.naive, share.width)}."
    )


def _lasting(share: Share, units: str) -> str:
    part = share.lasting_width / share.width
    if part < 0.01:
        return f"Nearly all of the interval's width is noise, which more {units} would remove."
    remedy = "More attempts" if share.sample.max_attempts else "Larger samples in each stratum"
    return (
        f"About {percent(part, 0)} of the interval's width, {number(100 * share.lasting_width, 2)} "
        f"points, would remain with any number of {units}. {remedy} would reduce that part."
    )


def _shares(result: NonresponseData) -> Table:
    titles = ["Estimate", f"{100 * result.level:g}% interval", "Respondents alone"]
    rows = [
        [
            s.answer,
            points(s.estimate, s.width),
            _span(s.lower, s.upper, s.width),
            points(s.naive, s.width),
        ]
        for s in result.results
    ]
    return Table("Shares", [Column("Answer", False), *map(Column, titles)], rows)


def _bounds(result: NonresponseData) -> Table:
    rows = [
        [s.answer, _span(*s.worst_case, s.width), points(s.lasting_width, s.width)]
        for s in result.results
    ]
    note = (
        "Worst case: this sample, if none or all of those who did not respond would say it. "
        "Lasting width: the part of the interval that no sample size removes."
    )
    columns = [Column("Answer", False), Column("Worst case"), Column("Lasting width")]
    return Table("What non-response hides", columns, rows, note=note)


def _sensitivity(result: NonresponseData, answers: Sequence[str]) -> Table:
    rows: list[list[str]] = []
    marked = []
    for answer in answers:
        for other in result.floors:
            share, width = other[answer], result[answer].width
            floor = f"{other.min_response:g}" + (
                " (used)" if other.min_response == result.min_response else ""
            )
            if other.misfit:
                marked.append((len(rows), 3))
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


def _fit(result: NonresponseData) -> Table:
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
    title = f"Fit of the model, in {'weighted ' if sample.weighted else ''}{_units(result)[1]}"
    return Table(title, [first, Column("Observed"), Column("Fitted")], rows, note=note)


def _facts(result: NonresponseData) -> Iterator[tuple[str, str]]:
    sample, model = result.results[0].sample, result.responses.model
    yield "Table", result.responses.source
    most = f", at most {sample.max_attempts}" if model == "attempts" else ""
    yield "Model", _MODELS[model][0] + most + (", truncated" if result.truncated else "")
    yield "Sample", count(sample.count.sum(), *_units(result))
    yield "Respondents", f"{sample.count @ sample.responded:,.0f}"
    if sample.weighted:
        least = min(share.sample.size for share in result.results)
        yield "Weighted, worth", count(round(least), *_units(result))
    if result.method == "em":
        yield "Estimate", "1,000 EM steps; the plot and the fit are the regularised method's"


def _notes(result: NonresponseData) -> Iterator[str]:
    if header := result.responses.call_log:
        people = count(result.results[0].sample.count.sum(), "person", "people")
        yield f"The table has a row for each call, and {people} by {header}."
    if early := result.responses.stopped_early:
        yield (
            f"{count(early, 'non-respondent')} had fewer attempts than the most allowed, and "
            "count as if more would have failed too."
        )
    for row, reason in result.responses.dropped[:MAX_ROWS_LISTED]:
        yield f"Left out: row {row}, {reason}."
    if hidden := len(result.responses.dropped[MAX_ROWS_LISTED:]):
        yield f"--json lists {count(hidden, 'more row')} left out."
    if unread := result.responses.unread:
        yield unread_sentence(result.responses.source, unread)


def _draw_strata(result: NonresponseData, share: Share, ax: "Axes") -> None:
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


def _draw_people(result: NonresponseData, share: Share, ax: "Axes") -> None:
    across, (others, own) = share.fit.population.density()
    ax.stairs(own + others, across, baseline=own, fill=True, color=GREY, alpha=0.4, label="Others")
    ax.stairs(own, across, fill=True, color=COLOURS[0], label=f"'{label(share.answer)}'")
    ax.set_xlim(0, 1)
    ax.set_xlabel("Chance of response at one attempt")
    ax.set_ylabel("Density of people")
    ax.legend()
