"""What users' editors and type checkers see of the array functions."""

import ast
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tilefill

PACKAGE = Path(tilefill.__file__).parent
STUB = ast.parse((PACKAGE / "_api/__init__.pyi").read_bytes()).body
CLASSES = {node.name: node for node in STUB if isinstance(node, ast.ClassDef)}
OVERLOADS = [node for node in STUB if isinstance(node, ast.FunctionDef)]
FUNCTIONS = [name for name, value in vars(tilefill._api).items() if inspect.isfunction(value)]


def test_mypy_on_a_users_file(tmp_path):
    user = Path(__file__).with_name("typed_user.py")
    options = ["--strict", "--config-file=", "--follow-imports=silent"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *options, user],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(PACKAGE.parent)},
        capture_output=True,
        text=True,
    )
    assert checked.stdout.startswith("Success"), checked.stdout + checked.stderr


def keys(annotation):
    """Those of the typed dictionaries that `annotation` names, and of their bases."""
    for node in ast.walk(annotation):
        if isinstance(node, ast.Name) and (found := CLASSES.get(node.id)):
            yield from [line.target.id for line in found.body if isinstance(line, ast.AnnAssign)]
            yield from [key for base in found.bases for key in keys(base)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_stub_has_the_functions_own_parameters(name):
    parameters = inspect.signature(getattr(tilefill, name)).parameters.values()
    keywords = set()
    for overload in [node.args for node in OVERLOADS if node.name == name]:
        positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        assert [argument.arg for argument in overload.args] == positional
        keywords |= {argument.arg for argument in overload.kwonlyargs}
        keywords |= set(keys(overload.kwarg)) if overload.kwarg else set()
    assert keywords == {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    assert name in [node.name for node in OVERLOADS]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_docstring_covers_arguments_and_errors_and_has_an_example(name):
    function = getattr(tilefill, name)
    text, _, example = function.__doc__.partition(">>> ")
    words = set(re.findall(r"\w+", text))
    assert set(inspect.signature(function).parameters) <= words
    assert words & {"Raises", "errors"}
    assert f"tilefill.{name}(" in example
