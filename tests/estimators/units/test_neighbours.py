import numpy as np
import pytest
from scipy.spatial.distance import cdist

from estimators.units import neighbours
from estimators.units.neighbours import TIE, BlockTree, PointTree

SHAPES = {
    "normal": lambda x: x,
    "tied": np.round,
    "heavy-tailed": lambda x: np.sinh(3 * x),
    "close together and far out": lambda x: 1e3 * (x[:, :1] > 0) + 1e-5 * x,
}


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_both_trees_find_every_nearest_point_and_its_ties(monkeypatch, shape, count):
    monkeypatch.setattr(neighbours, "_LEAF_SIZE", 1)
    monkeypatch.setattr(neighbours, "_NEIGHBOURS_AT_ONCE", 200)
    points, queries = np.split(SHAPES[shape](np.random.default_rng(0).normal(size=(900, 8))), [600])
    distances = cdist(queries, points)
    needed = distances <= np.sort(distances)[:, count - 1 : count] + TIE
    for tree in (BlockTree(points, 4), PointTree(points)):
        query, point, distance = map(np.concatenate, zip(*tree.near(queries, count), strict=True))
        found = np.zeros_like(needed)
        found[query, point] = True
        assert found[needed].all() and found.sum() == len(query) < distances.size / 2 + 1e4
        np.testing.assert_allclose(distance, distances[query, point])
