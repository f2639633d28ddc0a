"""What an estimate is told: the method, and the values that options and a scenario fix."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from estimators.arrays import LARGEST
from estimators.calibrated import Calibrated
from estimators.calibrated.posterior import Guards
from estimators.design import BiasModel, Design
from estimators.errors import InputError, suggestion
from estimators.methods import METHODS, check_method, estimate_effect

if TYPE_CHECKING:
    from scenarios import Scenario

# The options that a method has no use for.
_UNUSED = {
    "experiments": ("bias_sd", "bias_mean", "mismatch_sd"),
    "zero-mean": ("bias_mean",),
    "illusion": ("bias_mean",),
    "paired-sure": ("bias_mean",),
    "nonparametric": ("bias_sd", "bias_mean"),
}
_VALUES = ("bias_sd", "bias_mean", "mismatch_sd", "experiment_sd")


@dataclass(frozen=True)
class Assumptions:
    """Options fix values. A scenario's spreads are floors; its `bias_sd` binds only if known."""

    method: str
    fit: str | None
    level: float
    scenario: "Scenario | None"
    bias_sd: float | None
    bias_mean: float | None
    mismatch_sd: float | None
    experiment_sd: float | None

    def __post_init__(self) -> None:
        if faults := list(self._faults()):
            raise InputError(*faults)

    def _faults(self) -> Iterator[str]:
        if self.method not in (names := [*METHODS, "all"]):
            yield f"There is no method '{self.method}'. {suggestion(str(self.method), names)}"
            return
        able = (name for name, method in METHODS.items() if self.fit in method.fits)
        try:
            judged = next(able, "plug-in") if self.method == "all" else self.method
            check_method(judged, self.fit, self.level)
        except InputError as error:
            yield from error.faults
        if self.fit and self.bias_sd is not None:
            yield "--bias-sd leaves no spread to fit. Leave it out, or leave out --fit."
        for name in _VALUES:
            value, option = getattr(self, name), "--" + name.replace("_", "-")
            least = -LARGEST if name == "bias_mean" else 0.0
            if value is not None and not least <= value <= LARGEST:
                yield f"{option} is {value:g}. It must lie between {least:g} and {LARGEST:g}."
            elif value is not None and name in _UNUSED.get(self.method, ()):
                yield f"Method {self.method} has no use for {option}. Leave it out."
        if self.method == "oracle" and not self._oracle_is_told:
            yield (
                "The oracle must be given the distribution of bias. Add --bias-mean and --bias-sd, "
                "or a scenario whose families have bias_mean, bias_mean_se and bias_sd."
            )

    @property
    def _oracle_is_told(self) -> bool:
        families = list(self.scenario.all_families.values()) if self.scenario else []
        return all(
            option is not None or (families and all(getattr(f, key) is not None for f in families))
            for option, key in ((self.bias_sd, "bias_sd"), (self.bias_mean, "bias_mean_se"))
        )

    @property
    def methods(self) -> list[str]:
        if self.method != "all":
            return [self.method]
        return [name for name in METHODS if name != "oracle" or self._oracle_is_told]

    @property
    def guards(self) -> Guards:
        return Guards(conflict=self.mismatch_sd is None, spread=self.experiment_sd is None)

    @property
    def least_experiment_sd(self) -> float:
        if self.experiment_sd is not None:
            return self.experiment_sd
        return self.scenario.experiment_sd if self.scenario else 0.0

    def fit_of(self, method: str) -> str | None:
        """The fit that a method uses, if it has a choice."""
        fits = METHODS[method].fits
        return self.fit if self.fit in fits else next(iter(fits), None)

    def models(self, families: Iterable[str]) -> dict[str, BiasModel]:
        declared = self.scenario.all_families if self.scenario else {}
        models = {}
        for name in families:
            model = declared[name].bias_model() if name in declared else BiasModel()
            if self.bias_sd is not None:
                model = replace(model, bias_sd=self.bias_sd, bias_sd_known=True)
            if self.bias_mean is not None:
                model = replace(model, bias_mean=self.bias_mean, bias_mean_se=0.0)
            if self.mismatch_sd is not None:
                model = replace(model, mismatch_sd=self.mismatch_sd)
            models[name] = model
        return models

    def run(
        self, method: str, design: Design, y: ArrayLike, se: ArrayLike | None = None
    ) -> Calibrated:
        return estimate_effect(
            design,
            y,
            se=se,
            method=method,
            fit=self.fit_of(method),
            level=self.level,
            guard_conflict=self.guards.conflict,
            guard_spread=self.guards.spread,
        )
