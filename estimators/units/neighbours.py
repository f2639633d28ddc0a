"""Exact nearest neighbours, with their ties, by k-d trees.

SciPy's tree takes one query at a time, which is fastest in few dimensions. In ten, a query reaches
dozens of leaves, so `BlockTree` sends all the queries down together, and each leaf meets those
that reach it in one matrix product. That product is in single precision and only screens the
pairs: the distances that decide a match are exact.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from estimators.arrays import Floats, Ints

# Distances that differ by less than this are tied.
TIE = 1e-9
# A bound on the relative error of a single-precision product, for each term in it.
_ROUNDING = 2.0**-21
_BLOCK_CELLS = 600_000
_NEIGHBOURS_AT_ONCE = 400_000
# Starting a thread costs more than a smaller search.
_QUERIES_PER_THREAD = 5_000
_LEAF_SIZE = 320

# A query's index, a point's index and their distance, sorted by query and then by distance.
Pairs = tuple[Ints, Ints, Floats]


class PointTree:
    """SciPy's k-d tree of `points` (points × dimensions)."""

    def __init__(self, points: Floats) -> None:
        from scipy.spatial import KDTree

        self.points = points
        self._tree = KDTree(points, leafsize=32, balanced_tree=False)

    def near(self, queries: Floats, count: int) -> Iterator[Pairs]:
        """Yield each query's `count` nearest points and all that tie with those, in batches.

        A query is in one batch only. It may come with a few farther points.
        """
        count = min(count, len(self.points))
        pending, asked = np.arange(len(queries)), count + 1
        while len(pending):
            asked, tied = min(asked, len(self.points)), []
            for batch in np.array_split(pending, len(pending) * asked // _NEIGHBOURS_AT_ONCE + 1):
                workers = -1 if len(batch) > _QUERIES_PER_THREAD else 1
                ranks = range(1, asked + 1)
                distance, point = self._tree.query(queries[batch], ranks, workers=workers)
                done = distance[:, -1] > distance[:, count - 1] + TIE
                done |= asked == len(self.points)
                tied.append(batch[~done])
                yield np.repeat(batch[done], asked), point[done].ravel(), distance[done].ravel()
            pending, asked = np.concatenate(tied), 4 * asked


@dataclass(frozen=True)
class _Leaf:
    """Some points, with `terms` such that terms @ (x − centre, 1) = |x − p|² − |x − centre|²."""

    members: Ints
    centre: Floats
    terms: np.ndarray
    squared_radius: float


@dataclass(frozen=True)
class _Split:
    """Two subtrees, and the range of their points, together and each, along `axis`."""

    axis: int
    children: tuple["_Split | _Leaf", "_Split | _Leaf"]
    span: tuple[float, float]
    child_spans: tuple[tuple[float, float], tuple[float, float]]


class BlockTree:
    """A k-d tree of `points` (points × dimensions), for finding up to `most` neighbours."""

    def __init__(self, points: Floats, most: int) -> None:
        self.points = points
        self._rounding = _ROUNDING * (points.shape[1] + 2)
        self._leaf_size = max(_LEAF_SIZE, 16 * most)
        self._root = self._build(np.arange(len(points)), points)

    def near(self, queries: Floats, count: int) -> Iterator[Pairs]:
        """Yield what `PointTree.near` does."""
        count = min(count, len(self.points))
        homes = self._homes(self._root, np.arange(len(queries)), queries)
        # Queries that lie close together reach the same leaves, so they share a batch.
        order = np.concatenate([rows for _, rows in homes])
        threads = min(len(order) // _QUERIES_PER_THREAD + 1, os.cpu_count() or 1, 4)
        size = max(len(order) * count // _NEIGHBOURS_AT_ONCE + 1, threads)
        with ThreadPoolExecutor(threads) as pool:
            batches = np.array_split(order, size)
            yield from pool.map(lambda batch: self._search(queries, batch, count), batches)

    def _search(self, queries: Floats, batch: Ints, count: int) -> Pairs:
        search = _BatchSearch(queries[batch], count, self._rounding)
        for leaf, rows in self._homes(self._root, np.arange(len(batch)), search.queries):
            search.start(leaf, rows)
        search.descend(self._root, np.arange(len(batch)), np.zeros(len(batch)))
        query, point = search.pairs()
        distance = np.linalg.norm(search.queries[query] - self.points[point], axis=1)
        order = np.lexsort([distance, query])
        return batch[query[order]], point[order], distance[order]

    def _build(self, members: Ints, points: Floats) -> _Split | _Leaf:
        if len(members) <= self._leaf_size:
            centre = points.mean(axis=0)
            norms = np.einsum("ij,ij->i", points - centre, points - centre)
            # Lowering each norm by its share of the rounding makes the screen err towards keeping.
            terms = np.column_stack([-2 * (points - centre), norms * (1 - self._rounding)])
            return _Leaf(members, centre, terms.astype(np.float32), float(norms.max()))
        sample = points[:: len(points) // 64]
        axis = int(np.abs(sample - sample.mean(axis=0)).sum(axis=0).argmax())
        values = points[:, axis]
        is_low = values < values.mean()
        # The mean parts tied values cleanly. Where it would leave one side small, halve by rank.
        if min(is_low.sum(), (~is_low).sum()) < len(values) / 4:
            is_low[:] = False
            is_low[np.argpartition(values, len(values) // 2)[: len(values) // 2]] = True
        low, high = (self._build(members[side], points[side]) for side in (is_low, ~is_low))
        least, greatest = values.min(), values.max()
        spans = (least, values[is_low].max()), (values[~is_low].min(), greatest)
        return _Split(axis, (low, high), (least, greatest), spans)

    def _homes(
        self, node: _Split | _Leaf, rows: Ints, queries: Floats
    ) -> Iterator[tuple[_Leaf, Ints]]:
        """Yield each leaf with the queries that fall into it."""
        if isinstance(node, _Leaf):
            yield node, rows
            return
        is_low = 2 * queries[rows, node.axis] < node.child_spans[0][1] + node.child_spans[1][0]
        for child, side in zip(node.children, (is_low, ~is_low), strict=True):
            if side.any():
                yield from self._homes(child, rows[side], queries)


class _BatchSearch:
    """The search for some queries. `reach` bounds the squared distance that each still needs."""

    def __init__(self, queries: Floats, count: int, rounding: float) -> None:
        self.queries, self.count, self.rounding = queries, count, rounding
        self.by_axis = np.ascontiguousarray(queries.T)
        # Upper bounds on the squared distances to `count` different points.
        self.nearest = np.empty((len(queries), count))
        self.reach = np.empty(len(queries))
        self.home = np.empty(len(queries), np.int64)
        self.found: list[tuple[Ints, Ints, Floats]] = []

    def start(self, leaf: _Leaf, rows: Ints) -> None:
        """Bound each query's reach by the points of its own leaf."""
        for block, norms, products in self._products(leaf, rows):
            if self.count == 1:
                least = products.min(axis=0, keepdims=True)
            else:
                least = np.partition(products, self.count - 1, axis=0)[: self.count]
            self.nearest[block] = (least + self._upper_offset(leaf, norms)).T
        self.home[rows] = leaf.members[0]
        self._update_reach(rows)

    def descend(self, node: _Split | _Leaf, rows: Ints, gap: Floats) -> None:
        """Visit a subtree. `gap` bounds each query's squared distance to it from below."""
        if isinstance(node, _Leaf):
            self._screen(node, rows)
            return
        values = self.by_axis[node.axis].take(rows)
        # What `gap` counts along this axis is at most the gap to the subtree's own span.
        others = np.maximum(gap - _squared_gap(values, node.span), 0.0)
        for child, span in zip(node.children, node.child_spans, strict=True):
            child_gap = others + _squared_gap(values, span)
            within = np.flatnonzero(child_gap <= self.reach.take(rows))
            if len(within):
                self.descend(child, rows.take(within), child_gap.take(within))

    def pairs(self) -> tuple[Ints, Ints]:
        """Return the queries and points of the pairs that are still within reach."""
        query, point, lower = map(np.concatenate, zip(*self.found, strict=True))
        kept = lower <= self.reach[query]
        return query[kept], point[kept]

    def _screen(self, leaf: _Leaf, rows: Ints) -> None:
        for block, norms, products in self._products(leaf, rows):
            lower_offset = norms * (1 - self.rounding)
            least = products.min(axis=0)
            hit = np.flatnonzero(least + lower_offset <= self.reach.take(block))
            if not len(hit):
                continue
            block, lower_offset = block[hit], lower_offset[hit]
            self._tighten(leaf, block, least[hit] + self._upper_offset(leaf, norms[hit]))
            products = products.take(hit, axis=1)
            limits = np.nextafter((self.reach[block] - lower_offset).astype(np.float32), np.inf)
            point, query = np.divmod(np.flatnonzero(products <= limits), len(hit))
            lower = products[point, query] + lower_offset[query]
            self.found.append((block[query], leaf.members[point], lower))

    def _tighten(self, leaf: _Leaf, rows: Ints, upper: Floats) -> None:
        """Count a leaf's nearest point in place of each query's farthest, if it is nearer."""
        farthest = self.nearest[rows].argmax(axis=1)
        nearer = (upper < self.nearest[rows, farthest]) & (self.home[rows] != leaf.members[0])
        self.nearest[rows[nearer], farthest[nearer]] = upper[nearer]
        self._update_reach(rows[nearer])

    def _update_reach(self, rows: Ints) -> None:
        distance = np.sqrt(np.maximum(self.nearest[rows].max(axis=1), 0.0))
        self.reach[rows] = (distance * (1 + 1e-9) + 2 * TIE) ** 2

    def _upper_offset(self, leaf: _Leaf, norms: Floats) -> Floats:
        return norms * (1 + self.rounding) + 2 * self.rounding * leaf.squared_radius

    def _products(self, leaf: _Leaf, rows: Ints) -> Iterator[tuple[Ints, Floats, np.ndarray]]:
        """Yield blocks of queries, their |x − centre|², and their products: points × queries."""
        size = _BLOCK_CELLS // len(leaf.members) + 1
        for first in range(0, len(rows), size):
            block = rows[first : first + size]
            centred = self.queries.take(block, axis=0) - leaf.centre
            extended = np.ones((len(block), len(leaf.centre) + 1), np.float32)
            extended[:, :-1] = centred
            yield block, np.einsum("ij,ij->i", centred, centred), leaf.terms @ extended.T


def _squared_gap(values: Floats, span: tuple[float, float]) -> Floats:
    gap = values - values.clip(*span)
    return gap * gap
