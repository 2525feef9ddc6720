"""The library's modules import each other in no circle, even for their types."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in (ROOT / "irolib").rglob("*.py")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in MODULES else node.module


def test_there_is_no_circle_of_imports():
    graph = {name: set(imported_by(p)) & MODULES.keys() for name, p in MODULES.items()}
    order = list(TopologicalSorter(graph).static_order())  # it raises on a circle
    assert order.index("irolib.risk") < order.index("irolib.training")
