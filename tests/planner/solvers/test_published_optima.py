import csv

import pytest

import planner
from scenarios import Scenario


def test_pisingers_knapsacks(data):
    with (data / "knapsack" / "optima.csv").open() as file:
        instances = list(csv.DictReader(file))
    assert len(instances) == 21
    for instance in instances:
        size, capacity, *items = map(
            int, (data / "knapsack" / instance["file"]).read_text().split()
        )
        studies = [
            {"name": f"item {i}", "kind": "experiment", "se": items[2 * i] ** -0.5}
            | {"cost": items[2 * i + 1]}
            for i in range(size)
        ]
        plan = planner.plan(Scenario(budget=capacity, studies=studies), gap=0)
        assert plan.precision == pytest.approx(int(instance["published_optimum"]), rel=1e-12)
        assert plan.status == "optimal"


def test_petersens_projects_under_several_budgets(data):
    numbers = map(float, (data / "knapsack" / "mknap1.txt").read_text().split())

    def take(count):
        return [next(numbers) for _ in range(int(count))]

    assert take(1) == [7]
    for _ in range(7):
        size, budgets, optimum = take(3)
        profits, rows, capacities = (
            take(size),
            [take(size) for _ in range(int(budgets))],
            take(budgets),
        )
        studies = [
            {"name": f"project {i}", "kind": "experiment", "se": profit**-0.5, "cost": 1}
            | {"uses": {f"budget {j}": row[i] for j, row in enumerate(rows)}}
            for i, profit in enumerate(profits)
        ]
        limits = {f"budget {j}": capacity for j, capacity in enumerate(capacities)}
        plan = planner.plan(Scenario(budget=size, studies=studies, limits=limits), gap=0)
        assert plan.precision == pytest.approx(optimum, rel=1e-12)
        assert plan.status == "optimal"
