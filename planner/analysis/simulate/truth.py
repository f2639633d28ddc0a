"""The world that a simulation draws from, where it differs from the scenario's assumptions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from estimators.arrays import LARGEST
from estimators.design import Design
from estimators.errors import option, suggestion
from estimators.forecast.factors import BIAS_SHAPES
from estimators.forecast.programme import Programme
from planner.analysis.simulate.trial import Trial
from scenarios.draft import Decision
from scenarios.model import Scenario

ByFamily = float | Mapping[str, float] | None

# The question of a scenario that names none.
UNNAMED = Decision(name="", unit="", threshold=0.0, mean=0.0, sd=math.inf, stake=None, weight=1.0)


@dataclass(frozen=True)
class Truth:
    """What replaces the scenario's values when results are drawn. None keeps a value.

    Attributes
    ----------
    bias_sd, mismatch_sd
        For every family, or for those named.
    missed_bias
        Added to every observational study of a question of interest, and to no control.
    bias_shape
        A key of `BIAS_SHAPES`.
    """

    bias_sd: ByFamily = None
    mismatch_sd: ByFamily = None
    experiment_sd: float | None = None
    bias_correlation: float | None = None
    missed_bias: float = 0.0
    bias_shape: str = "normal"

    @property
    def as_assumed(self) -> bool:
        return self == Truth()

    def faults(self, families: Sequence[str]) -> Iterator[str]:
        spreads = [("experiment_sd", self.experiment_sd or 0.0)]
        for key in ("bias_sd", "mismatch_sd"):
            given = self._by_family(key, families)
            for name in sorted(given.keys() - set(families)):
                hint = suggestion(name, families)
                yield f"{option('true_' + key)}: there is no family '{name}'. {hint}"
            spreads += [(key, value) for value in dict.fromkeys(given.values())]
        for key, value in spreads:
            if not 0 <= value <= LARGEST:
                yield f"{option('true_' + key)} is {value:g}. Give a value from 0 to {LARGEST:g}."
        if not 0 <= (correlation := self.bias_correlation or 0.0) <= 1:
            yield f"{option('true_bias_correlation')} is {correlation:g}. Give one from 0 to 1."
        if not abs(self.missed_bias) <= LARGEST:
            yield f"The missed bias is {self.missed_bias:g}. Keep it within ±{LARGEST:g}."
        if self.bias_shape not in BIAS_SHAPES:
            hint = suggestion(str(self.bias_shape), BIAS_SHAPES)
            yield f"There is no bias shape '{self.bias_shape}'. {hint}"
        if not families and not replace(self, experiment_sd=None).as_assumed:
            yield "The scenario has only experiments, so leave out the options on biases."

    def trial(self, programme: Programme, scenario: Scenario) -> Trial:
        """Return a programme's trial in this world. Its analysis keeps the scenario's values."""
        design = self._design(programme.design, sorted(scenario.all_families))
        drawn = programme.replace(design=design).single_copies()
        decisions = [scenario.decision(name) for name in scenario.questions] or [UNNAMED]
        return Trial(drawn, decisions, self.bias_shape, self.missed_bias)

    def _by_family(self, key: str, families: Sequence[str]) -> Mapping[str, float]:
        """Return the values given for `bias_sd` or `mismatch_sd`."""
        given = getattr(self, key)
        if given is None:
            return {}
        return given if isinstance(given, Mapping) else dict.fromkeys(families, given)

    def _design(self, assumed: Design, families: Sequence[str]) -> Design:
        spreads = self._by_family("bias_sd", families)
        mismatches = self._by_family("mismatch_sd", families)
        models = tuple(
            replace(
                model,
                bias_sd=spreads.get(name, model.bias_sd),
                mismatch_sd=mismatches.get(name, model.mismatch_sd),
            )
            for name, model in zip(families, assumed.families, strict=True)
        )
        given = {"experiment_sd": self.experiment_sd, "bias_correlation": self.bias_correlation}
        changes = {key: value for key, value in given.items() if value is not None}
        return assumed.replace(families=models, **changes)
