"""The rules of docs/architecture.md that can be read off the source."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import tilefill
from tilefill._libraries.lookup import LIBRARIES
from tilefill._run.calls import KERNELS

PACKAGE = Path(tilefill.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE.rglob("*.py"))
}

# Each may import only from itself and from those after it.
ORDER = [
    "__main__",
    "__init__",
    "_moved",
    "numpy",
    "torch",
    "kernels",
    "_api",
    "_batch",
    "_arguments",
    "_libraries",
    "_run",
    "_backends",
    "_values",
    "_plan",
    "_errors",
    "_tilefill_native",
]


def layer(module):
    return module.split(".")[1]


def code_of(tree):
    """Every node but the docstrings."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    return [n for n in ast.walk(tree) if not (isinstance(n, ast.Constant) and n in docstrings)]


def imports(module, nodes):
    """Our modules that `nodes` import, at the top of the file or in a function."""
    known = {*TREES, "tilefill._tilefill_native"}
    for node in nodes:
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            names = [f"{base}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            parent = name.rpartition(".")[0]
            candidates = [name, f"{name}.__init__", parent, f"{parent}.__init__"]
            yield from [candidate for candidate in candidates if candidate in known][:1]


@pytest.mark.parametrize("module", TREES)
def test_folders_import_only_from_those_below(module):
    allowed = ORDER[ORDER.index(layer(module)) :]
    assert [m for m in imports(module, ast.walk(TREES[module])) if layer(m) not in allowed] == []


def test_modules_import_in_no_circle():
    """Imports inside a function, or only for the type checker, cannot stop one from loading."""
    graph = {module: set(imports(module, tree.body)) for module, tree in TREES.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # raises on a circle
    assert order.index("tilefill._plan.maps") < order.index("tilefill._run.job")


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.name)
def test_only_its_own_folder_knows_a_library(library):
    """Apart from the lists through which it is found, and the public module of its name."""
    name = library.package.partition(".")[0]
    knowing = set()
    for module, tree in TREES.items():
        for node in code_of(tree):
            words = [value for _, value in ast.iter_fields(node) if isinstance(value, str)]
            if re.search(name, " ".join(words), re.IGNORECASE):
                knowing.add(".".join(module.split(".")[1:3]))
    lists = {"_libraries.lookup", "_libraries.__init__", "_moved"}
    assert knowing - lists - {name} == {f"_libraries.{name}"}


@pytest.mark.parametrize(
    "module", [m for m in TREES if layer(m) == "_backends" or m.endswith("lowering")]
)
def test_back_ends_follow_the_maps_and_not_the_kernels_name(module):
    nodes = code_of(TREES[module])
    assert "kernel" not in [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    compared = [n for node in nodes if isinstance(node, ast.Compare) for n in ast.walk(node)]
    assert not {node.value for node in compared if isinstance(node, ast.Constant)} & set(KERNELS)


def test_only_the_compilers_header_and_the_platforms_know_where_they_are_built():
    native = Path(__file__).parents[2] / "src/native"
    particular = r"__builtin_|__attribute__|__declspec|gnu::|#pragma (?!once)|<(sys/|unistd|win)"
    particular += r"|#\s*(el)?if.*\b_"  # the names of systems and compilers begin with that
    knowing = {
        path.relative_to(native).as_posix()
        for path in native.rglob("*.*")
        if path.parent.name != "platform" and re.search(particular, path.read_text("utf-8"))
    }
    assert knowing == {"core/compiler.h"}


def test_the_architecture_page_names_every_folder_in_order():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    for module in TREES:
        assert all(f"{folder}/" in page for folder in module.split(".")[1:-1])
    rows = re.findall(r"^\| `(\w+)/` \|", page, re.MULTILINE)
    assert rows == [name for name in ORDER if (PACKAGE / name).is_dir()]
