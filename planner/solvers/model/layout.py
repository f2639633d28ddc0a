"""What each column of a problem counts."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.errors import InputError
from scenarios.model import Scenario, Setup, Study
from scenarios.prerequisites import Prerequisites
from scenarios.sizing import Sizings, cluster_sizes
from scenarios.validation.faults import Origin

# Each cluster size on offer takes two columns.
MAX_SIZES = 200_000


class Sized(NamedTuple):
    """One entry for each cluster size of each sized study, in the order of the studies.

    Attributes
    ----------
    study, switch, steps
        The columns that fund the study, that choose this size, and that count its units or
        clusters. Where a study has one size, its own column is the switch.
    """

    study: Ints
    switch: Ints
    steps: Ints
    sizings: Sizings

    def of(self, study: int) -> range:
        """Return the entries of the study in this column."""
        return range(*np.searchsorted(self.study, [study, study + 1]).tolist())


_NONE = np.zeros(0, dtype=np.int64)
_NONE_SIZED = Sized(_NONE, _NONE, _NONE, Sizings(_NONE, *np.zeros((len(fields(Sizings)) - 1, 0))))


@dataclass(frozen=True)
class Layout:
    """The columns of a problem.

    First come the new copies of each study, in the order of their names so that no plan depends
    on the order of rows. The unpaid set-ups follow, and then the helper columns: the steps of the
    sized studies, their switches, and the flags.

    Attributes
    ----------
    names
        Of the studies and then the set-ups.
    flags
        For a study of several copies that an exclusion names, a column that is 1 if any is funded.
    ruled
        By column, the studies that have a count, a partner, a design or an exclusion. In a
        large catalogue they are few, and each pass over all the studies is dear.
    stated_costs
        Each study's `cost`.
    """

    studies: tuple[Study, ...]
    setups: tuple[Setup, ...]
    names: list[str]
    sized: Sized
    flags: Mapping[int, int]
    ruled: Mapping[int, Study]
    stated_costs: Floats

    @classmethod
    def of(cls, scenario: Scenario, prerequisites: Prerequisites) -> "Layout":
        # One pass, in the order in memory, since a large catalogue does not fit the cache.
        names, costs, unusual = [], [], []
        for index, s in enumerate(scenario.studies):
            names.append(s.name)
            costs.append(s.cost)
            if s.min_count or s.max_count is not None or s.pairs_with or s.se is None or s.excludes:
                unusual.append(index)
        order = sorted(range(len(names)), key=names.__getitem__)
        studies = tuple(map(scenario.studies.__getitem__, order))
        rank = np.array(order)
        columns = np.flatnonzero(np.isin(rank, unusual, kind="table")) if unusual else rank[:0]
        ruled = {column: studies[column] for column in columns.tolist()}
        unpaid = (setup for setup in scenario.setups if setup.name not in prerequisites.met)
        setups = tuple(sorted(unpaid, key=attrgetter("name")))
        sized = _sized(scenario, ruled, len(studies) + len(setups))
        rivals = {name for s in ruled.values() if s.excludes for name in (s.name, *s.excludes)}
        flagged = [i for i, s in ruled.items() if s.name in rivals and s.most_copies > 1]
        first = len(studies) + len(setups) + len(sized.steps) + _choices(sized).size
        flags = {study: first + index for index, study in enumerate(flagged)}
        return cls(
            studies=studies,
            setups=setups,
            names=[*map(names.__getitem__, order), *(setup.name for setup in setups)],
            sized=sized,
            flags=flags,
            ruled=ruled,
            stated_costs=np.array(costs, dtype=float)[rank],
        )

    def __len__(self) -> int:
        return len(self.owner)

    @cached_property
    def column(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def owner(self) -> Ints:
        """For each column, the column of the study or set-up that it belongs to."""
        study = self.sized.study
        named = np.arange(len(self.studies) + len(self.setups))
        flagged = np.array(list(self.flags), dtype=np.int64)
        return np.concatenate([named, study, study[self.choices], flagged])

    @cached_property
    def choices(self) -> Ints:
        """The entries of `sized` whose study has several cluster sizes."""
        return _choices(self.sized)

    @property
    def meanings(self) -> list[tuple[str, str, Hashable]]:
        """What each column stands for, in any scenario: its sort, name and cluster size."""
        names, sized = self.names, self.sized
        owners = map(names.__getitem__, sized.study.tolist())
        sizes = list(zip(owners, sized.sizings.cluster_size.tolist(), strict=True))
        choices = [sizes[entry] for entry in self.choices.tolist()]
        return [
            *(("study", study.name, None) for study in self.studies),
            *(("setup", setup.name, None) for setup in self.setups),
            *(("units", name, size) for name, size in sizes),
            *(("size", name, size) for name, size in choices),
            *(("flag", names[column], None) for column in self.flags),
        ]


def _choices(sized: Sized) -> Ints:
    return np.flatnonzero(sized.switch != sized.study)


def _sized(scenario: Scenario, ruled: Mapping[int, Study], first: int) -> Sized:
    studies = {column: study for column, study in ruled.items() if study.is_sized}
    if not studies:
        return _NONE_SIZED
    if sum(len(cluster_sizes(study)) for study in studies.values()) > MAX_SIZES:
        fault = f"the studies offer over {MAX_SIZES:,} cluster sizes in all, which is the limit."
        raise InputError(Origin(scenario.source).fault(f"{fault} Narrow their cluster_size."))
    offered = [scenario.sizings(study) for study in studies.values()]
    numbers = np.array([len(sizes) for sizes in offered], dtype=np.int64)
    study = np.array(list(studies), dtype=np.int64).repeat(numbers)
    table = {
        field.name: np.concatenate([getattr(sizes, field.name) for sizes in offered])
        for field in fields(Sizings)
    }
    usable = table["min_steps"] <= table["max_steps"]
    # A study that no size suits keeps one, so that a rule can say why it is not funded.
    firsts = np.cumsum(numbers) - numbers
    usable[firsts] |= np.bincount(study, usable)[study[firsts]] == 0
    study = study[usable]
    is_choice = np.bincount(study)[study] > 1
    switch = np.where(is_choice, first + len(study) + np.cumsum(is_choice) - 1, study)
    sizings = Sizings(**{name: values[usable] for name, values in table.items()})
    return Sized(study, switch, first + np.arange(len(study)), sizings)
