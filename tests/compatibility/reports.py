"""Runs on the stored files, and the answers that they gave when they were stored."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

from typer.testing import CliRunner

from jitterlab.cli.app import app

STORED = Path(__file__).with_name("stored")


@contextlib.contextmanager
def inside_a_copy(folder):
    """Work in a copy of stored files, which no run may change."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(STORED / folder, scratch, dirs_exist_ok=True)
        with contextlib.chdir(scratch):
            yield


def report(folder, command):
    """Return what a command prints with --json."""
    with inside_a_copy(folder):
        ran = CliRunner().invoke(app, [*command.split(), "--json"], catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def answers():
    """Yield each folder, command and stored answer. One that was corrected gives way to those that still hold."""
    for path in sorted(STORED.glob("*/answers.json")):
        corrections = path.with_name("corrected.json")
        corrected = json.loads(corrections.read_text()) if corrections.exists() else {}
        for command, answer in json.loads(path.read_text()).items():
            for each in corrected.get(command, {command: answer}).items():
                yield path.parent.name, *each
