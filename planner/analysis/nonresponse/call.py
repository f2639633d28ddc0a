"""A population share despite non-response."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from estimators.errors import InputError, option, suggestion
from estimators.nonresponse.shares import estimate_shares
from planner.analysis.nonresponse import view
from planner.analysis.nonresponse.result import NonresponseData
from planner.analysis.result import CommandResult, View
from planner.report.document import Report
from planner.report.plain import builtin
from scenarios.readers.responses import Responses, read_responses
from scenarios.tables import ColumnChoices, TableSource

METHODS = ("regularised", "em")
FLOORS = (0.0, 0.05, 0.1, 0.2, 0.3)
HIGHEST_FLOOR = 0.99
# Each respondent of a truncated table may stand for up to 1/floor people.
LOWEST_TRUNCATED_FLOOR = 0.001
LEVELS = (0.5, 0.9999)


class Nonresponse(NonresponseData, CommandResult):
    """The result of `nonresponse`.

    `sensitivity` takes four more fits, so it waits for the whole report, the JSON or the user.
    """

    view: ClassVar[View] = view

    @cached_property
    def sensitivity(self) -> tuple["Nonresponse", ...]:
        """The same analysis at several floors on the probability of response."""
        others = {f for f in FLOORS if f != self.min_response and (f or not self.truncated)}
        fits = [at_floor(self.responses, floor, self.level, self.method) for floor in others]
        return tuple(sorted([self, *fits], key=lambda fit: fit.min_response))

    def report(self) -> Report:
        return view.report(replace(self, floors=self.sensitivity))

    def to_dict(self) -> dict[str, Any]:
        return builtin(view.payload(replace(self, floors=self.sensitivity)))

    def show(self, *, details: bool = False) -> None:
        from planner.report.terminal import print_report

        print_report(self.report().whole() if details else view.report(self))


def nonresponse(
    table: TableSource,
    model: str | None = None,
    *,
    max_attempts: int | None = None,
    truncated: bool = False,
    min_response: float = 0.0,
    level: float = 0.95,
    method: str = "regularised",
    columns: ColumnChoices | None = None,
) -> Nonresponse:
    """Estimate the population's share of each answer, allowing non-respondents to differ.

    Parameters
    ----------
    table
        A path, a data frame or a mapping of columns. Strata: `sampled`, `responded`, `yes`.
        Attempts: `attempts`, `answer` (empty for no response), `count`. Either may have `weight`.
    model
        "strata", "poisson", "attempts" or "bernoulli". By default the columns decide.
    max_attempts
        The attempts allowed for each person; by default the most in the table.
    truncated
        Units without any response were not counted. This needs `min_response`.
    min_response
        The least probability that anyone responds, at each attempt. For Poisson strata, the least
        probability that a stratum has any respondent.
    method
        "regularised", or "em" for the published estimate. The interval is the same.
    columns
        The header of a field's column, or what its words mean: {"answer.NA": "busy;voicemail"}.
    """
    if faults := option_faults(truncated, min_response, level, method):
        raise InputError(*faults)
    responses = read_responses(
        table, model, max_attempts=max_attempts, truncated=truncated, columns=columns
    )
    return at_floor(responses, min_response, level, method)


def option_faults(
    truncated: bool, floor: float, level: float, method: str = METHODS[0]
) -> list[str]:
    faults = []
    if not 0 <= floor <= HIGHEST_FLOOR:
        faults.append(
            f"{option('min_response')} is {floor:g}. Give a probability from 0 to {HIGHEST_FLOOR}."
        )
    elif truncated and floor < LOWEST_TRUNCATED_FLOOR:
        faults.append(
            f"{option('truncated')} needs {option('min_response')}, of {LOWEST_TRUNCATED_FLOOR} or "
            "more: without a floor on the probability of response, any number of people could be "
            "missing."
        )
    if not LEVELS[0] <= level <= LEVELS[1]:
        faults.append(f"{option('level')} is {level:g}. Give {LEVELS[0]} to {LEVELS[1]}.")
    if method not in METHODS:
        faults.append(f"There is no method '{method}'. {suggestion(str(method), METHODS)}")
    return faults


def at_floor(
    responses: Responses, floor: float, level: float, method: str = METHODS[0]
) -> Nonresponse:
    shares = estimate_shares(responses.samples, floor=floor, level=level, em=method == "em")
    return Nonresponse(shares, responses, floor, level, method, inputs=responses.files)
