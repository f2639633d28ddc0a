"""What `nonresponse` finds, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

from estimators.nonresponse.shares import Share
from scenarios.readers.responses import Responses

MISFIT_LEVEL = 0.01


@dataclass(frozen=True)
class NonresponseData:
    """The share of each answer. `result["yes"]` is one of `results`.

    Attributes
    ----------
    responses
        The table, as it was read.
    floors
        The same analysis at several values of `min_response`, once it has been asked for.
    """

    results: tuple[Share, ...]
    responses: Responses
    min_response: float
    level: float
    method: str
    inputs: Sequence[str]
    floors: tuple["NonresponseData", ...] = ()

    def __getitem__(self, answer: str) -> Share:
        return {share.answer: share for share in self.results}[answer]

    @property
    def fit_p(self) -> float | None:
        """The p-value of the model's fit: the answers' least, with Bonferroni's correction."""
        tested = [s.check.p_value for s in self.results if s.check.p_value is not None]
        # Of two answers, each one's test is the other's.
        tests = len(tested) if len(tested) > 2 else 1
        return min(min(tested) * tests, 1.0) if tested else None

    @property
    def misfit(self) -> bool:
        return self.fit_p is not None and self.fit_p < MISFIT_LEVEL

    @property
    def truncated(self) -> bool:
        return self.results[0].sample.truncated
