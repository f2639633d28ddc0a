"""The scenarios of a comparison: files, their variants, and a grid of values over them all."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from estimators.errors import InputError
from scenarios.model import Scenario
from scenarios.variation.changes import (
    KeyTarget,
    apply_variant,
    changed,
    check_value,
    describe,
    find_target,
)

MAX_SCENARIOS = 20_000


@dataclass(frozen=True)
class Cell:
    """One scenario of a grid: which base it starts from, and its value of each varied key.

    `label` is the name, but calls a file "base" where it stands among its own variants only.
    """

    name: str
    label: str
    base: int
    values: tuple[float, ...]
    weight: float | None


@dataclass(frozen=True)
class Grid:
    """Every base at every combination of values. A cell's scenario is built only on demand.

    `origins` says in words where each base comes from: its file, or what its variant changes.
    """

    bases: tuple[Scenario, ...]
    origins: tuple[str, ...]
    axes: dict[str, tuple[float, ...]]
    targets: tuple[tuple[KeyTarget, ...], ...]
    one_file: bool

    @classmethod
    def of(
        cls, scenarios: Sequence[Scenario], vary: Mapping[str, Iterable[float]], *, variants: bool
    ) -> "Grid":
        """Check every key, value and variant, and the size of the grid."""
        axes = {key: _values(key, values) for key, values in vary.items()}
        size = sum(1 + variants * len(scenario.variants) for scenario in scenarios)
        check_size(size * math.prod(map(len, axes.values())))
        bases: list[Scenario] = []
        origins: list[str] = []
        faults: list[str] = []
        for scenario in _named_apart(scenarios):
            bases.append(scenario)
            origins.append(f"as in {Path(scenario.source).name}" if scenario.source else "as given")
            for variant in scenario.variants if variants else ():
                if len(scenarios) > 1:
                    variant = variant.replace(name=f"{scenario.name}: {variant.name}"[-500:])
                try:
                    bases.append(apply_variant(scenario, variant))
                    origins.append(describe(variant))
                except InputError as error:
                    faults += error.faults
        targets = tuple(tuple(_targets(base, axes, faults)) for base in bases)
        if faults:
            raise InputError(*dict.fromkeys(faults))
        return cls(tuple(_named_apart(bases)), tuple(origins), axes, targets, len(scenarios) == 1)

    def __len__(self) -> int:
        return len(self.bases) * math.prod(map(len, self.axes.values()))

    def cells(self) -> list[Cell]:
        """Base by base, with the last key changing fastest. Weights, if any, sum to 1."""
        combinations = list(product(*self.axes.values()))
        cells = []
        for index, (base, weight) in enumerate(zip(self.bases, self._weights(), strict=True)):
            start = [base.name] if len(self.bases) > 1 or not self.axes else []
            plain = self.one_file and not index and len(self.bases) > 1
            short = ["base"] if plain and all(b.name != "base" for b in self.bases) else start
            share = None if weight is None else weight / len(combinations)
            for values in combinations:
                settings = [f"{k}={v:.15g}" for k, v in zip(self.axes, values, strict=True)]
                cells.append(
                    Cell(
                        ", ".join(start + settings),
                        ", ".join(short + settings),
                        index,
                        values,
                        share,
                    )
                )
        return cells

    def scenario(self, cell: Cell) -> Scenario:
        base = self.bases[cell.base]
        if not self.axes:
            return base
        return changed(
            base, zip(self.targets[cell.base], cell.values, strict=True), cell.name[:500]
        )

    def _weights(self) -> Sequence[float | None]:
        stated = [base.weight for base in self.bases if base.weight is not None]
        if not stated:
            return [None] * len(self.bases)
        # Probabilities leave the rest to the unweighted. Among other weights, those count as 1.
        left, unweighted = round(1 - math.fsum(stated), 12), len(self.bases) - len(stated)
        default = left / unweighted if unweighted and left >= 0 and max(stated) < 1 else 1.0
        weights = [default if base.weight is None else base.weight for base in self.bases]
        if not (total := math.fsum(weights)):
            raise InputError("Every scenario has weight 0. Give at least one a positive weight.")
        return [weight / total for weight in weights]


def check_size(scenarios: int) -> None:
    if scenarios > MAX_SCENARIOS:
        raise InputError(
            f"That makes {scenarios:,} scenarios, and the limit is {MAX_SCENARIOS:,}. "
            "Vary fewer keys or values."
        )


def _values(key: str, given: Iterable[float]) -> tuple[float, ...]:
    try:
        values = () if isinstance(given, str) else tuple(map(float, given))
    except (TypeError, ValueError):
        values = ()
    if not values or any(map(math.isnan, values)):
        raise InputError(f"'{key}' needs a list of numbers to vary over.")
    if repeated := [value for value, times in Counter(values).items() if times > 1]:
        raise InputError(f"'{key}' has the value {repeated[0]:g} twice. Give each once.")
    return values


def _targets(
    base: Scenario, axes: Mapping[str, Sequence[float]], faults: list[str]
) -> list[KeyTarget]:
    targets: list[KeyTarget] = []
    for key, values in axes.items():
        try:
            target = find_target(base, key)
            # What a field allows is a range, perhaps of whole numbers: three values test them all.
            for value in {min(values), max(values), min(values, key=float.is_integer)}:
                check_value(base, target, value)
        except InputError as error:
            faults += [f"{base.source or base.name}: {fault}" for fault in error.faults]
            continue
        faults += [
            f"'{other.key}' and '{key}' set the same value. Keep one of them."
            for other in targets
            if target.overrides(other)
        ]
        targets.append(target)
    return targets


def _named_apart(scenarios: Sequence[Scenario]) -> list[Scenario]:
    """Copies of a file keep its `name`, so those are told apart by file, or else by number."""
    names = Counter(scenario.name for scenario in scenarios)
    files = Counter((scenario.name, scenario.source) for scenario in scenarios)
    apart = []
    for number, scenario in enumerate(scenarios, start=1):
        if names[scenario.name] > 1:
            own_file = scenario.source and files[scenario.name, scenario.source] == 1
            name = scenario.source if own_file else f"{scenario.name} ({number})"
            scenario = scenario.model_copy(update={"name": name})
        apart.append(scenario)
    return apart
