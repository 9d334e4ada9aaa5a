import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import tilefill

PACKAGE = Path(tilefill.__file__).parent


def test_imports_run_one_way():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name("." * node.level + (node.module or ""), package)
                names = {f"{base}.{alias.name}" for alias in node.names}
                graph[module] |= names & paths.keys() | ({base} if node.module else set())
    order = list(graphlib.TopologicalSorter(graph).static_order())  # raises on a cycle
    assert (
        order.index("tilefill._plan") < order.index("tilefill._dispatch") < order.index("tilefill")
    )
