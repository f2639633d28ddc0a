"""What `survey` finds, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

from estimators.nonresponse.grid import Population
from scenarios.readers.responses import Responses


@dataclass(frozen=True)
class SurveyOption:
    """`units` people with up to `tries` attempts each, or `units` strata of `tries` people.

    Attributes
    ----------
    cost, responded
        The expected cost, and the expected fraction of units with any response.
    width, lasting_width
        Of the interval on expected data, and with endless units: for the least certain answer.
    """

    tries: int
    units: int
    cost: float
    responded: float
    width: float
    lasting_width: float


@dataclass(frozen=True)
class SurveyData:
    """The `best` of the `options` that the budget allows, and the population assumed.

    Attributes
    ----------
    populations
        For each answer, the assumed distribution of the chance of response and of that answer.
    pilot, pilot_fits
        The pilot's table, if one was given, and whether the model passes its test of fit there.
    """

    best: SurveyOption
    options: tuple[SurveyOption, ...]
    model: str
    budget: float
    first_cost: float
    further_cost: float
    up_to: int
    min_response: float
    level: float
    populations: dict[str, Population]
    pilot: Responses | None
    pilot_fits: bool
    inputs: Sequence[str]
