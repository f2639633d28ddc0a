"""The world that a simulation draws from, where it differs from the scenario's assumptions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from estimators.arrays import LARGEST
from estimators.design import Design
from estimators.errors import suggestion
from estimators.forecast.sampling import BIAS_SHAPES

ByFamily = float | Mapping[str, float] | None


@dataclass(frozen=True)
class Truth:
    """What replaces the scenario's values when results are drawn. None keeps a value.

    Attributes
    ----------
    bias_sd, mismatch_sd
        For every family, or for those named.
    missed_bias
        Added to every observational study, and to no control.
    bias_shape
        A key of `BIAS_SHAPES`.
    """

    bias_sd: ByFamily = None
    mismatch_sd: ByFamily = None
    experiment_sd: float | None = None
    missed_bias: float = 0.0
    bias_shape: str = "normal"

    @property
    def as_assumed(self) -> bool:
        return self == Truth()

    def faults(self, families: Sequence[str]) -> Iterator[str]:
        spreads = [("experiment_sd", self.experiment_sd or 0.0)]
        for key in ("bias_sd", "mismatch_sd"):
            given = self.by_family(key, families)
            for name in sorted(given.keys() - set(families)):
                yield f"The true {key}: there is no family '{name}'. {suggestion(name, families)}"
            spreads += [(key, value) for value in dict.fromkeys(given.values())]
        for key, value in spreads:
            if not 0 <= value <= LARGEST:
                yield f"The true {key} is {value:g}. Give a value from 0 to {LARGEST:g}."
        if not abs(self.missed_bias) <= LARGEST:
            yield f"The missed bias is {self.missed_bias:g}. Keep it within ±{LARGEST:g}."
        if self.bias_shape not in BIAS_SHAPES:
            hint = suggestion(str(self.bias_shape), BIAS_SHAPES)
            yield f"There is no bias shape '{self.bias_shape}'. {hint}"
        if not families and not replace(self, experiment_sd=None).as_assumed:
            yield "The scenario has only experiments, so leave out the options on biases."

    def by_family(self, key: str, families: Sequence[str]) -> Mapping[str, float]:
        """The values given for `bias_sd` or `mismatch_sd`."""
        given = getattr(self, key)
        if given is None:
            return {}
        return given if isinstance(given, Mapping) else dict.fromkeys(families, given)

    def design(self, assumed: Design, families: Sequence[str]) -> Design:
        """The design with the true spreads."""
        spreads, mismatches = (self.by_family(key, families) for key in ("bias_sd", "mismatch_sd"))
        models = tuple(
            replace(
                model,
                bias_sd=spreads.get(name, model.bias_sd),
                mismatch_sd=mismatches.get(name, model.mismatch_sd),
            )
            for name, model in zip(families, assumed.families, strict=True)
        )
        spread = assumed.experiment_sd if self.experiment_sd is None else self.experiment_sd
        return assumed.replace(families=models, experiment_sd=spread)
