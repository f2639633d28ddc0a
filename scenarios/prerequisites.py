"""The graph of what needs what: cycles, closures, earliest finishes and the critical path."""

import math
from collections.abc import Collection, Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from scenarios.draft import Draft


class Prerequisites:
    """A scenario's studies and set-ups, each with an edge to all that it needs."""

    def __init__(self, scenario: Draft) -> None:
        self._scenario = scenario
        self.needs = {setup.name: setup.requires for setup in scenario.setups if setup.requires}
        self.needs |= {s.name: s.needs for s in scenario.studies if s.requires or s.pairs_with}

    @cached_property
    def _months(self) -> dict[str, float]:
        months = {setup.name: setup.months for setup in self._scenario.setups}
        return months | {study.name: study.months for study in self._scenario.studies}

    @cached_property
    def _networkx(self) -> Any:
        # Imported here, since it takes longer than most plans do, and few of them need it.
        import networkx

        return networkx

    @cached_property
    def _graph(self) -> Any:
        edges = ((name, need) for name, needs in self.needs.items() for need in needs)
        graph = self._networkx.DiGraph()
        graph.add_edges_from(edges)
        return graph

    @cached_property
    def _order(self) -> list[str]:
        """The names in topological order: each comes after all that it needs."""
        return list(TopologicalSorter(self.needs).static_order())

    @cached_property
    def depth(self) -> float:
        """The most prerequisites that stand one behind the other: without end in a ring."""
        try:
            order = self._order
        except CycleError:
            return math.inf
        depths: dict[str, int] = {}
        for name in order:
            depths[name] = max((depths[need] + 1 for need in self.needs.get(name, ())), default=0)
        return max(depths.values(), default=0)

    def cycle(self) -> list[str]:
        """Names that need each other in a ring, or nothing if there is no such ring."""
        if self.depth < math.inf:
            return []
        return [name for name, _ in self._networkx.find_cycle(self._graph)]

    def closure(self, names: Iterable[str]) -> set[str]:
        """All that these need, directly or not."""
        direct = {need for name in names for need in self.needs.get(name, ())}
        if not direct:
            return direct
        return {name for layer in self._networkx.bfs_layers(self._graph, direct) for name in layer}

    def dependants(self, name: str) -> set[str]:
        """All that need this, directly or not."""
        return (
            self._networkx.ancestors(self._graph, name)
            if self.needs and name in self._graph
            else set()
        )

    @cached_property
    def met(self) -> frozenset[str]:
        """What needs no more money or time: results, and the set-ups that they required."""
        progress = self._scenario.progress
        setups = {setup.name for setup in self._scenario.setups}
        return progress.done | (self.closure(progress.returned) & setups)

    @cached_property
    def starts(self) -> dict[str, float]:
        """The earliest month in which each name that needs something can start."""
        starts: dict[str, float] = {}
        for name in self._order:
            ends = (starts[need] + self._months[need] for need in self.waits_for(name))
            # Rounded, so that 0.1 and 0.2 months meet a deadline of 0.3.
            starts[name] = round(max(ends, default=0.0), 9)
        return starts

    def waits_for(self, name: str) -> list[str]:
        """What this needs directly and is not yet met."""
        return [need for need in self.needs.get(name, ()) if need not in self.met]

    def start(self, name: str) -> float:
        return self.starts.get(name, 0.0)

    def finish(self, name: str) -> float:
        return round(self.start(name) + self._months[name], 9)

    def critical_path(self, names: Collection[str]) -> list[str]:
        """The chain, first to last, that sets when the last of these ends."""
        path: list[str] = []
        while names:
            path.append(max(sorted(names), key=self.finish))
            names = self.waits_for(path[-1])
        return path[::-1]
