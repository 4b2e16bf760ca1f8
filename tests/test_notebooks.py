"""The notebooks run, can be read without running, and tell nothing of the machine that ran them."""

import ast
import getpass
import json
import re
import runpy
import socket
from pathlib import Path

import pytest

import jitterlab as jl

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"), key=lambda path: int(path.name.partition("-")[0]))
MOST_BYTES = 400_000
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

WITHOUT_TRACEFS = """
from jitterlab.probes import tracefs

def refuse():
    raise PermissionError(1, "Operation not permitted")

tracefs._mounted_root, tracefs._detached_mount = lambda: None, refuse
"""


def load(path):
    return json.loads(path.read_text(encoding="utf-8"))


def sources(notebook, *kinds):
    return ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] in kinds]


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", ())]


def texts(value):
    """Yield every string in some JSON, without its pictures."""
    if isinstance(value, str):
        yield re.sub(r'data:image/png;base64,[^"]*', "", value)
    elif isinstance(value, dict):
        yield from texts([item for key, item in value.items() if key != "image/png"])
    elif isinstance(value, list):
        for item in value:
            yield from texts(item)


def traces_of_a_machine(notebook):
    """Return any absolute path in the outputs and metadata, and this host's and user's names."""
    stored = [outputs(notebook), notebook["metadata"], [cell["metadata"] for cell in notebook["cells"]]]
    text = "\n".join(texts(stored))
    written = "\n".join(sources(notebook, "code", "markdown"))  # "root" is also a word of the story
    words, story = (set(re.findall(r"\w(?:[\w.-]*\w)?", each)) for each in (text, written))
    paths = re.findall(r"(?<![\w.<])(?:/[\w.-]+){2,}", text)
    return {*paths, *({socket.gethostname(), getpass.getuser()} & (words - story))}


def execute(notebook):
    pytest.importorskip("nbclient")
    import nbformat

    return runpy.run_path(str(FOLDER / "refresh.py"))["execute"](nbformat.reads(json.dumps(notebook), as_version=4))


def test_there_are_eleven_and_the_index_links_to_each():
    links = re.findall(r"\]\((.*\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert links == [path.name for path in NOTEBOOKS]
    assert len(links) == 11


@each_notebook
def test_a_notebook_is_stored_as_one_whole_run_with_pictures(path):
    notebook = load(path)
    counts = [cell["execution_count"] for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert counts == list(range(1, len(counts) + 1)), "Run python notebooks/refresh.py"
    assert not [each for each in outputs(notebook) if each["output_type"] == "error" or each.get("name") == "stderr"]
    assert sum("image/png" in each.get("data", ()) for each in outputs(notebook)) >= 2
    assert path.stat().st_size < MOST_BYTES


@each_notebook
def test_a_notebook_tells_nothing_of_the_machine(path):
    notebook = load(path)
    assert not traces_of_a_machine(notebook)
    assert set(notebook["metadata"]) == {"kernelspec", "language_info"}
    assert not any(cell["metadata"] for cell in notebook["cells"])


def test_a_path_a_host_and_a_user_would_be_noticed(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "node-17")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    text = "ada ran ../data/a.parquet and '/home/x/b.py' on node-17. <b>irq/timer</b>"
    cell = {"cell_type": "code", "source": "", "metadata": {}, "outputs": [{"text": [text]}]}
    assert traces_of_a_machine({"cells": [cell], "metadata": {}}) == {"ada", "node-17", "/home/x/b.py"}


@each_notebook
def test_a_notebook_uses_only_the_public_interface(path):
    for node in ast.walk(ast.parse("\n".join(sources(load(path), "code")))):
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            assert getattr(node.value, "id", None) != "jl" or node.attr in jl.__all__
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert not re.search(r"jitterlab\.|jitterlab import (?!ops$)", ast.unparse(node))


@each_notebook
def test_a_notebooks_links_lead_somewhere(path):
    links = re.findall(r"\]\(([\w./-]+)\)", "\n".join(sources(load(path), "markdown")))
    assert links
    assert not [link for link in links if not (FOLDER / link).exists()]


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_and_its_last_cell_confirms_its_text(path):
    notebook = load(path)
    assert "assert " in sources(notebook, "code")[-1]
    ran = execute(notebook)
    assert not [each for each in outputs(ran) if each.get("name") == "stderr"]
    assert not traces_of_a_machine(ran)


@pytest.mark.slow
def test_without_tracefs_the_measuring_notebook_says_so_and_goes_on():
    notebook = load(FOLDER / "2-measuring.ipynb")
    first = next(cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    first["source"] = WITHOUT_TRACEFS + "".join(first["source"])
    printed = outputs(execute(notebook))[0]["text"]
    assert "Operation not permitted" in printed
    assert "This machine lost" in printed
    assert "named source" not in printed
