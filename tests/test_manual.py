"""The manual's examples work, its links lead somewhere, and its reference pages are current."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from jitterlab.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


# A block marked `py` needs a real cluster, and is not run.
@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem)
def test_a_pages_python_examples_run_in_one_namespace_and_print(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for code in blocks(page, "python"):
        exec(code, namespace)
    assert capsys.readouterr().out


@pytest.mark.slow
def test_the_tutorials_commands_run(tmp_path):
    script = "".join(blocks(ROOT / "docs/getting-started.md", "sh")).rpartition("&& .venv/bin/")[2]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("slower") >= 3


def test_every_command_in_the_manual_exists_with_its_options():
    root, checked = typer.main.get_command(app), 0
    for page in PAGES:
        text = page.read_text(encoding="utf-8").replace("\\\n", " ")
        for line in re.findall(r"^(?:\$ )?jitterlab (.*)$", "".join(blocks(page, "sh|console")), re.MULTILINE) + (
            re.findall(r"`jitterlab ([^`]*)`", text)
        ):
            command, words = root, shlex.split(line.removesuffix("\\"), comments=True)
            while words and hasattr(command, "commands") and not words[0].startswith("-"):
                assert words[0] in command.commands, f"{page.name}: {line}"
                command = command.commands[words.pop(0)]
            known = {flag for each in command.params for flag in each.opts + each.secondary_opts} | {"--help"}
            for word in words[: next((i for i, each in enumerate(words) if each in ("--", "&", "&&", "|")), None)]:
                assert not word.startswith("--") or word.partition("=")[0] in known, f"{page.name}: {line}"
            checked += 1
    assert checked > 40


def test_the_reference_pages_are_current(tmp_path):
    folder = ROOT / "docs/reference"
    subprocess.run([sys.executable, folder / "generate.py", tmp_path], check=True)  # away from other tests' kinds
    for name in ("commands.md", "keys.md", "api.md"):
        assert (folder / name).read_bytes() == (tmp_path / name).read_bytes(), "Run python docs/reference/generate.py"


def test_ci_calls_the_readmes_test_command():
    commands = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert len(commands) == 1
    assert commands[0] in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), f"it links to {file}"
        assert not anchor or anchor in anchors(target), f"it links to {file}#{anchor}"
