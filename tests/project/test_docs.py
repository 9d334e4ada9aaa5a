"""Every example in the manual, the docstrings and examples/ runs."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.processes import run_python

import tilefill

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}
PACKAGE = Path(tilefill.__file__).parent


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_python("\n".join([*EXAMPLES[page], "print('done')"])).endswith("done")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_docstrings():
    names = {"np": np, "tilefill": tilefill}
    results = [doctest.testmod(module, extraglobs=names) for module in (tilefill, tilefill.kernels)]
    written = sum(path.read_text("utf-8").count(">>> ") for path in PACKAGE.rglob("*.py"))
    assert sum(result.attempted for result in results) == written
    assert not any(result.failed for result in results)


@pytest.mark.parametrize(
    ("command", "model", "file", "words"),
    [
        (["detr.py"], "facebook/detr-resnet-50", "preprocessor_config.json", "the masks are equal"),
        (["text_epoch.py", "--epochs=1"], "openai-community/gpt2", "tokenizer.json", "packed: all"),
    ],
)
def test_examples_that_download(command, model, file, words):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(model, file)
    except OSError as error:
        pytest.skip(f"cannot download {model}, perhaps because we are offline: {error}")
    script, *arguments = command
    command = [sys.executable, ROOT / "examples" / script, *arguments]
    assert words in subprocess.check_output(command, text=True, timeout=300)


@pytest.mark.parametrize(
    ("script", "arguments", "last_words"),
    [
        ("demo.py", [], "demo.png"),
        ("patches.py", [], "match their processors"),
        ("runtime.py", [], "match NumPy"),
        ("onnx_reference.py", [], "match the reference"),
        ("data_loader.py", ["--batches", "4"], "Batches each second"),
    ],
)
def test_examples(script, arguments, last_words, tmp_path):
    command = [sys.executable, ROOT / "examples" / script, *arguments]
    assert last_words in subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300)
