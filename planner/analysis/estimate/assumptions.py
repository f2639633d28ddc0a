"""What an estimate is told: the method, and the values that options and a scenario fix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from estimators.arrays import LARGEST
from estimators.calibrated import Calibrated, Guards
from estimators.design import BiasModel, Design
from estimators.errors import InputError, option, suggestion
from estimators.methods import METHODS, check_method, estimate_effect
from scenarios.evidence.batches import Priors

if TYPE_CHECKING:
    from scenarios.model import Scenario

# The options that a method has no use for.
_UNUSED = {
    "experiments": ("bias_sd", "bias_mean", "mismatch_sd", "bias_correlation"),
    "zero-mean": ("bias_mean", "bias_correlation"),
    "illusion": ("bias_mean", "bias_correlation"),
    "plug-in": ("bias_correlation",),
    "paired-sure": ("bias_mean", "bias_correlation"),
    "nonparametric": ("bias_sd", "bias_mean"),
}
# The values that an option may fix, each with its range.
FIXABLE = {
    "bias_mean": (-LARGEST, LARGEST),
    "bias_sd": (0.0, LARGEST),
    "mismatch_sd": (0.0, LARGEST),
    "experiment_sd": (0.0, LARGEST),
    "bias_correlation": (0.0, 1.0),
}


@dataclass(frozen=True)
class Assumptions:
    """Options fix values. A scenario's spreads are floors; its `bias_sd` binds only if known."""

    method: str
    fit: str | None
    level: float
    scenario: Scenario | None
    bias_sd: float | None
    bias_mean: float | None
    mismatch_sd: float | None
    experiment_sd: float | None
    bias_correlation: float | None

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
            yield f"{option('bias_sd')} leaves no spread to fit. Leave out it or {option('fit')}."
        for name, value in self.fixed.items():
            least, most = FIXABLE[name]
            if not least <= value <= most:
                yield f"{option(name)} is {value:g}. It must lie between {least:g} and {most:g}."
            elif name in _UNUSED.get(self.method, ()):
                yield f"Method {self.method} has no use for {option(name)}. Leave it out."
        if self.method == "oracle" and not self._oracle_is_told:
            yield (
                f"The oracle must be given the distribution of bias. Add {option('bias_mean')} and "
                f"{option('bias_sd')}, or a scenario whose families have bias_mean, bias_mean_se "
                "and bias_sd."
            )

    @property
    def fixed(self) -> dict[str, float]:
        """The values that options fix."""
        return {name: value for name in FIXABLE if (value := getattr(self, name)) is not None}

    @property
    def _oracle_is_told(self) -> bool:
        families = list(self.scenario.all_families.values()) if self.scenario else []
        return all(
            given is not None or (families and all(getattr(f, key) is not None for f in families))
            for given, key in ((self.bias_sd, "bias_sd"), (self.bias_mean, "bias_mean_se"))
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
    def priors(self) -> Priors:
        priors = Priors(self._model)
        if self.scenario:
            priors = Priors(
                self._model, self.scenario.experiment_sd, self.scenario.bias_correlation
            )
        if self.experiment_sd is not None:
            priors = replace(priors, experiment_sd=self.experiment_sd)
        if self.bias_correlation is not None:
            priors = replace(
                priors, bias_correlation=self.bias_correlation, correlation_use="fixed"
            )
        return priors

    def fit_of(self, method: str) -> str | None:
        """Return the fit that a method uses, if it has a choice."""
        fits = METHODS[method].fits
        return self.fit if self.fit in fits else next(iter(fits), None)

    def _model(self, name: str) -> BiasModel:
        declared = self.scenario.all_families if self.scenario else {}
        # A scenario's only family also describes each database that is pooled.
        family = next(iter(declared.values())) if len(declared) == 1 else declared.get(name)
        model = family.bias_model() if family else BiasModel()
        if self.bias_sd is not None:
            model = replace(model, bias_sd=self.bias_sd, bias_sd_known=True)
        if self.bias_mean is not None:
            model = replace(model, bias_mean=self.bias_mean, bias_mean_se=0.0)
        if self.mismatch_sd is not None:
            model = replace(model, mismatch_sd=self.mismatch_sd)
        if self.bias_correlation is not None and model.bias_correlation is not None:
            within = max(model.bias_correlation, self.bias_correlation)
            model = replace(model, bias_correlation=within)
        return model

    def run(
        self,
        method: str,
        design: Design,
        y: ArrayLike,
        se: ArrayLike | None = None,
        dof: ArrayLike | None = None,
        threshold: ArrayLike = 0.0,
    ) -> Calibrated:
        """Fit one method to a data set, or to a batch of them."""
        return estimate_effect(
            design,
            y,
            se=se,
            dof=dof,
            method=method,
            fit=self.fit_of(method),
            level=self.level,
            threshold=threshold,
            guard_conflict=self.guards.conflict,
            guard_spread=self.guards.spread,
        )
