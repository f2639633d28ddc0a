"""A population share despite non-response."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from estimators.errors import InputError, suggestion
from estimators.nonresponse.shares import Share, estimate_shares
from planner.analysis.shown import Shown
from scenarios.readers.responses import Responses, read_responses
from scenarios.tables import TableSource

METHODS = ("regularised", "em")
FLOORS = (0.0, 0.05, 0.1, 0.2, 0.3)
HIGHEST_FLOOR = 0.99
# Each respondent of a truncated table may stand for up to 1/floor people.
LOWEST_TRUNCATED_FLOOR = 0.001
LEVELS = (0.5, 0.9999)
MISFIT_LEVEL = 0.01


@dataclass(frozen=True)
class Nonresponse(Shown):
    """The share of each answer. `result["yes"]` is one of `results`."""

    command: ClassVar[str] = "nonresponse"

    results: tuple[Share, ...]
    responses: Responses
    min_response: float
    level: float
    method: str

    def __getitem__(self, answer: str) -> Share:
        return {share.answer: share for share in self.results}[answer]

    @property
    def fit_p(self) -> float | None:
        """The p-value of the model's fit: the answers' least, allowing for their number."""
        tested = [s.check.p_value for s in self.results if s.check.p_value is not None]
        # Of two answers, each one's test is the other's.
        return min(min(tested) * (len(tested) if len(tested) > 2 else 1), 1.0) if tested else None

    @property
    def misfit(self) -> bool:
        return self.fit_p is not None and self.fit_p < MISFIT_LEVEL

    @cached_property
    def sensitivity(self) -> tuple["Nonresponse", ...]:
        """The same analysis at several floors on the probability of response."""
        floors = {self.min_response, *(f for f in FLOORS if f or not self.truncated)}
        return tuple(
            self
            if floor == self.min_response
            else at_floor(self.responses, floor, self.level, self.method)
            for floor in sorted(floors)
        )

    @property
    def truncated(self) -> bool:
        return self.results[0].sample.truncated


def nonresponse(
    table: TableSource,
    model: str | None = None,
    *,
    max_attempts: int | None = None,
    truncated: bool = False,
    min_response: float = 0.0,
    level: float = 0.95,
    method: str = "regularised",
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
    """
    if faults := option_faults(truncated, min_response, level, method):
        raise InputError(*faults)
    responses = read_responses(table, model, max_attempts=max_attempts, truncated=truncated)
    return at_floor(responses, min_response, level, method)


def option_faults(
    truncated: bool, floor: float, level: float, method: str = METHODS[0]
) -> list[str]:
    faults = []
    if not 0 <= floor <= HIGHEST_FLOOR:
        faults.append(f"--min-response is {floor:g}. Give a probability from 0 to {HIGHEST_FLOOR}.")
    elif truncated and floor < LOWEST_TRUNCATED_FLOOR:
        faults.append(
            f"--truncated needs --min-response, of {LOWEST_TRUNCATED_FLOOR} or more: without a "
            "floor on the probability of response, any number of people could be missing."
        )
    if not LEVELS[0] <= level <= LEVELS[1]:
        faults.append(f"--level is {level:g}. Give {LEVELS[0]} to {LEVELS[1]}.")
    if method not in METHODS:
        faults.append(f"There is no method '{method}'. {suggestion(str(method), METHODS)}")
    return faults


def at_floor(
    responses: Responses, floor: float, level: float, method: str = METHODS[0]
) -> Nonresponse:
    shares = estimate_shares(responses.samples, floor=floor, level=level, em=method == "em")
    return Nonresponse(shares, responses, floor, level, method)
