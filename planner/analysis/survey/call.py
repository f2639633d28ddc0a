"""The survey that gives the narrowest interval for a budget."""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np

from estimators.errors import InputError, NoAnswerError, option, suggestion
from estimators.nonresponse.expected import ENDLESS, expected_width
from estimators.nonresponse.grid import Population, assumed, of_groups
from estimators.nonresponse.models import Attempts, Strata
from planner.analysis.nonresponse.call import at_floor, option_faults
from planner.analysis.result import CommandResult, View
from planner.analysis.survey import view
from planner.analysis.survey.result import SurveyData, SurveyOption
from scenarios.readers.responses import read_responses
from scenarios.readers.responses.cells import MAX_COUNT
from scenarios.tables import ColumnChoices, TableSource

MODELS = {"attempts": Attempts(), "strata": Strata()}
MAX_TRIES = {"attempts": 100, "strata": 30}
FIRST_TRIES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70)
# The width has clearly risen once it is this many times the least so far.
TURNED = 1.03
MAX_GROUPS = 100
# Widths are computed to about this relative precision, so a smaller gain is no gain.
PRECISION = 5e-4


class Survey(SurveyData, CommandResult):
    """The result of `survey`."""

    view: ClassVar[View] = view


def survey(
    budget: float,
    first_cost: float,
    further_cost: float,
    *,
    pilot: TableSource | None = None,
    response: float | None = None,
    share: float | None = None,
    groups: Sequence[tuple[float, float, float]] = (),
    model: str | None = None,
    up_to: int = 20,
    max_attempts: int | None = None,
    truncated: bool = False,
    min_response: float = 0.0,
    level: float = 0.95,
    columns: ColumnChoices | None = None,
) -> Survey:
    """Choose the sample size and the attempts, or the number of strata and their size.

    Parameters
    ----------
    first_cost, further_cost
        Of the first and of each further attempt on a person; or for strata, of the first and of
        each further person sampled in one.
    pilot, max_attempts, truncated, columns
        A table as `nonresponse` reads it, whose fitted population is taken as the truth.
    response, share
        Instead of a pilot: the mean probability of response at one attempt, and the share of yes.
    groups
        Instead of either: the population as (size, probability of response, share of yes).
    model
        "attempts" or "strata". By default the pilot's, or else attempts.
    up_to
        The most attempts, or people in a stratum, that would be acceptable.
    min_response, level
        As the final analysis will set them.
    """
    faults = option_faults(truncated, min_response, level)
    faults += _money_faults(budget, first_cost, further_cost)
    faults += _population_faults(pilot is not None, response, share, groups, min_response)
    if pilot is None and (truncated or max_attempts is not None or columns):
        faults.append(
            f"{option('truncated')}, {option('max_attempts')} and {option('columns')} describe a "
            f"{option('pilot')}. To plan, set {option('up_to')}."
        )
    if model is not None and model not in MODELS:
        faults.append(f"There is no survey model '{model}'. {suggestion(str(model), MODELS)}")
    if faults:
        raise InputError(*faults)

    responses, fits = None, True
    if pilot is not None:
        responses = read_responses(
            pilot, model, max_attempts=max_attempts, truncated=truncated, columns=columns
        )
        model = responses.model
    model = model or "attempts"
    if up_to not in range(1, MAX_TRIES[model] + 1):
        raise InputError(
            f"{option('up_to')} is {up_to}. For {model}, give 1 to {MAX_TRIES[model]}."
        )
    if responses:
        fitted = at_floor(responses, min_response, level)
        populations = {found.answer: found.fit.population for found in fitted.results}
        fits = not fitted.misfit
    elif response is not None and share is not None:
        populations = {"yes": assumed(MODELS[model], response, share, min_response)}
    else:
        populations = {"yes": of_groups(*np.array(groups, dtype=float).T)}

    # Each of two answers has the other's width.
    distinct = list(populations.values())[: 1 if len(populations) == 2 else None]
    process = MODELS[model]

    def design(tries: int) -> SurveyOption:
        further, responded = _effort(process, tries, distinct[0])
        each = first_cost + further_cost * further
        units = math.floor(budget / each * (1 + 1e-12))
        width, lasting = (
            max(expected_width(process, tries, size, p, min_response, level) for p in distinct)
            for size in (units, ENDLESS)
        )
        return SurveyOption(
            tries, units, min(units * each, budget), responded, width, min(width, lasting)
        )

    options = [found for found in _search(design, int(up_to)) if found.units]
    if not options:
        raise NoAnswerError(f"A budget of {budget:g} is less than the first cost, {first_cost:g}.")
    best = _best(options)
    if best.width > 1 - PRECISION:
        raise NoAnswerError("So few would respond that no survey says anything about the share.")
    return Survey(
        best=best,
        options=tuple(options),
        model=model,
        budget=budget,
        first_cost=first_cost,
        further_cost=further_cost,
        up_to=up_to,
        min_response=min_response,
        level=level,
        populations=populations,
        pilot=responses,
        pilot_fits=fits,
        inputs=responses.files if responses else (),
    )


def _search(design: Callable[[int], SurveyOption], up_to: int) -> list[SurveyOption]:
    """Try ever more tries until the width clearly rises, then bisect around the best."""
    found: dict[int, SurveyOption] = {}
    for tries in [*(n for n in FIRST_TRIES if n < up_to), up_to]:
        found[tries] = design(tries)
        if tries > 4 and found[tries].width > TURNED * _best(found.values()).width:
            break
    while True:
        tried = sorted(found)
        at = tried.index(_best(found.values()).tries)
        middles = {(a + b) // 2 for a, b in pairwise(tried[max(at - 1, 0) : at + 2])} - set(found)
        if middles and tried[at] == up_to:
            middles = {up_to - 1}
        if not middles:
            return [found[tries] for tries in tried]
        found |= {tries: design(tries) for tries in middles}


def _best(options: Collection[SurveyOption]) -> SurveyOption:
    least = min(found.width for found in options)
    ties = (found for found in options if found.width <= least * (1 + PRECISION))
    return min(ties, key=lambda found: found.tries)


def _effort(model: Strata, tries: int, population: Population) -> tuple[float, float]:
    """Return the expected tries after the first, and the chance of any response."""
    reached = model.reach(np.arange(1.0, tries + 1), population.rates) @ population.mass.sum(axis=1)
    # Calls stop at the first response; a stratum's sample is drawn in full.
    further = (1.0 - reached[:-1]).sum() if isinstance(model, Attempts) else tries - 1
    return float(further), float(reached[-1])


def _money_faults(budget: float, first_cost: float, further_cost: float) -> list[str]:
    amounts = {"budget": budget, "first_cost": first_cost, "further_cost": further_cost}
    faults = [
        f"{option(name)} is {amount:g}. Give a finite amount, 0 or more."
        for name, amount in amounts.items()
        if not 0 <= amount < math.inf
    ]
    if not faults and (first_cost == 0 or budget > MAX_COUNT * first_cost):
        faults.append(
            f"At a {option('first_cost')} of {first_cost:g}, the budget buys more than the limit "
            f"of {MAX_COUNT:,.0f} units. Check both amounts."
        )
    return faults


def _population_faults(
    pilot: bool,
    response: float | None,
    share: float | None,
    groups: Sequence[Sequence[float]],
    floor: float,
) -> list[str]:
    given = pilot + (response is not None or share is not None) + bool(len(groups))
    if given != 1 or (response is None) != (share is None):
        return [
            f"Describe the population in one way: {option('pilot')}, {option('response')} with "
            f"{option('share')}, or {option('groups')}."
        ]
    if len(groups) > MAX_GROUPS:
        return [f"There are {len(groups):,} groups. Give at most {MAX_GROUPS}."]
    faults = []
    probabilities = [(option("response"), response, floor), (option("share"), share, 0.0)]
    for number, group in enumerate(groups, 1):
        if len(group) != 3 or not 0 < group[0] < 1e100:
            faults.append(f"Group {number} needs a size above 0, a response and a share.")
            continue
        probabilities.append((f"The response of group {number}", group[1], floor))
        probabilities.append((f"The share of group {number}", group[2], 0.0))
    return faults + [
        f"{name} is {value:g}. Give a probability from {option('min_response') if low else 0} to 1."
        for name, value, low in probabilities
        if value is not None and not low <= value <= 1
    ]
