"""The source has no import cycle, and no two classes of one name."""

import ast
from collections import Counter
from pathlib import Path

import networkx

ROOT = Path(__file__).parents[1]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for package in ("estimators", "scenarios", "planner")
    for path in (ROOT / package).rglob("*.py")
}


def nodes(kind):
    return [
        (name, n) for name, tree in TREES.items() for n in ast.walk(tree) if isinstance(n, kind)
    ]


def test_no_import_cycle_even_for_types_or_inside_functions():
    graph = networkx.DiGraph()
    for name, node in nodes(ast.ImportFrom):
        assert not node.level, f"{name} has a relative import, which this test cannot follow"
        for alias in node.names:
            module = f"{node.module}.{alias.name}"
            graph.add_edge(name, module if module in TREES else node.module)
    assert [part for part in networkx.strongly_connected_components(graph) if len(part) > 1] == []


def test_no_two_classes_share_a_name():
    uses = Counter(node.name for _, node in nodes(ast.ClassDef))
    assert [name for name, count in uses.items() if count > 1] == []
