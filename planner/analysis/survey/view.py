"""The report, JSON and rows of `survey`."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from estimators.errors import option as spelt
from planner.analysis.nonresponse.view import points
from planner.analysis.survey.result import SurveyData, SurveyOption
from planner.report.document import Block, Column, Facts, Figure, Report, Table, Text
from planner.report.drawing import COLOURS, GREY
from planner.report.numbers import count, money, percent
from scenarios.tables import unread_by_source, unread_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# What each model calls its tries and its units.
_WORDS = {"attempts": ("Attempts", "People"), "strata": ("People each", "Strata")}
NEARLY_AS_GOOD = 1.02


def payload(result: SurveyData) -> dict[str, Any]:
    pilot = result.pilot
    return {
        "best": asdict(result.best),
        "options": [asdict(option) for option in result.options],
        "model": result.model,
        "budget": result.budget,
        "level": result.level,
        "min_response": result.min_response,
        "response": _response(result),
        "shares": {answer: population.share for answer, population in result.populations.items()},
        "pilot_fits": result.pilot_fits,
        "unread_columns": unread_by_source(pilot.source, pilot.unread) if pilot else {},
    }


def rows(result: SurveyData) -> list[dict[str, Any]]:
    return [asdict(option) | {"best": option is result.best} for option in result.options]


def report(result: SurveyData) -> Report:
    best = result.best
    lead = (
        f"Sample {_design(result, best)}, for {_cost(best)}. You will then know the share to "
        f"within about ±{points(best.width / 2, best.width).removesuffix('%')} percentage points "
        f"({100 * result.level:g}% interval)."
    )
    blocks: list[Block] = [Text(lead, "lead")]
    if not result.pilot_fits:
        warning = "The model does not fit the pilot: see what 'studyfolio nonresponse' says of it."
        blocks.append(Text(warning, "warning"))
    blocks.append(Text(_basis(result)))
    if notes := " ".join(_notes(result)):
        blocks.append(Text(notes, "note"))
    details: list[Block] = [_trade_off(result), Facts("Costs and population", list(_facts(result)))]
    blocks.append(Figure("Width of the interval", partial(_draw, result)))
    assumption = (
        "Each width is that of the interval of 'studyfolio nonresponse' on the data that the "
        "assumed population is expected to give, unweighted, with non-respondents counted."
    )
    return Report("Survey design", blocks, [Text(assumption)], details)


def _response(result: SurveyData) -> float:
    return next(iter(result.populations.values())).rate


def _cost(option: SurveyOption) -> str:
    return money(round(option.cost, 0 if option.cost > 1000 else 6))


def _basis(result: SurveyData) -> str:
    """Say what the forecast rests on, and what the simplest survey would give."""
    best, first = result.best, result.options[0]
    source = "From the pilot," if result.pilot else "As assumed,"
    units = _WORDS[result.model][1].lower()
    text = (
        f"{source} {percent(_response(result))} respond at one try, so this reaches "
        f"{percent(best.responded)} of the {units}."
    )
    if first is best:
        return text
    margin = points(first.width / 2, best.width).removesuffix("%")
    return f"{text} The same budget on {_design(result, first)} would give ±{margin}."


def _design(result: SurveyData, option: SurveyOption) -> str:
    if result.model == "attempts":
        people = count(option.units, "person", "people")
        most = "up to " if option.tries > 1 else ""
        return f"{people} with {most}{count(option.tries, 'attempt')} each"
    return (
        f"{count(option.units, 'stratum', 'strata')} of {count(option.tries, 'person', 'people')}"
    )


def _trade_off(result: SurveyData) -> Table:
    width = result.best.width
    rows = [
        [
            str(option.tries),
            f"{option.units:,}",
            _cost(option),
            percent(option.responded, 1),
            points(option.width, width),
            points(option.lasting_width, width),
        ]
        for option in result.options
    ]
    titles = (*_WORDS[result.model], "Cost", "Reached", "Width", "Lasting")
    note = "* The narrowest. Reached: with any response. Lasting: the width that no budget removes."
    marked = [(result.options.index(result.best), 4)]
    return Table("What the budget buys", list(map(Column, titles)), rows, note=note, marked=marked)


def _notes(result: SurveyData) -> Iterator[str]:
    best = result.best
    simplest = next(o for o in result.options if o.width <= NEARLY_AS_GOOD * best.width)
    if simplest is not best:
        yield f"Within 2% as narrow: {_design(result, simplest)}."
    if best.tries == result.up_to:
        yield (
            f"The interval is still narrowing at {result.up_to}, the most considered: see "
            f"{spelt('up_to')}."
        )
    if result.model == "attempts" and best.tries > 1:
        yield "The cost is an expectation: it depends on how soon people respond."
    if result.pilot:
        sample = next(iter(result.pilot.samples.values()))
        if best.tries > sample.planned.max():
            yield f"The pilot went only to {sample.planned.max():.0f}: the rest is extrapolated."
        if result.pilot.unread:
            yield unread_sentence(result.pilot.source, result.pilot.unread)


def _facts(result: SurveyData) -> Iterator[tuple[str, str]]:
    unit = "attempt" if result.model == "attempts" else "person in a stratum"
    yield "Budget", money(result.budget)
    yield f"First {unit}", money(result.first_cost)
    yield "Each further one", money(result.further_cost)
    if result.pilot:
        yield "Pilot", result.pilot.source
    floor = f", and at least {percent(result.min_response)}" if result.min_response else ""
    yield "Chance of response", f"{percent(_response(result))} on average{floor}"
    shares = (f"{answer} {percent(p.share)}" for answer, p in result.populations.items())
    yield "Shares", ", ".join(shares)


def _draw(result: SurveyData, ax: "Axes") -> None:
    tries = [option.tries for option in result.options]
    widths = [100 * option.width for option in result.options]
    lasting = [100 * option.lasting_width for option in result.options]
    ax.plot(tries, widths, "o-", color=COLOURS[0], label="At this budget")
    ax.plot(tries, lasting, "--", color=GREY, label="With no limit on the budget")
    best = result.best
    ax.plot(best.tries, 100 * best.width, "o", color=COLOURS[1], markersize=11, label="Narrowest")
    ax.set_xticks(tries[:: 1 + len(tries) // 21])
    ax.set_ylim(bottom=0)
    ax.set_xlabel(_WORDS[result.model][0])
    ax.set_ylabel("Percentage points")
    ax.legend()
