"""The keys of each command's JSON, from runs on the stored files."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

from typer.testing import CliRunner

from jitterlab.cli.app import app

STORED = Path(__file__).with_name("stored")

RUNS = {
    "first-release": [
        "presets",
        "presets minimal",
        "run machine.toml --what-if",
        "run cluster.toml",
        "run tasks.toml",
        "measure --duration 200ms",
        "inspect attributed.parquet --deadline 100us",
        "inspect histogram.parquet",
        "inspect attributed.parquet measured.parquet",
        "compare attributed.parquet attributed.csv",
        "fit attributed.parquet --source daemon",
        "convert attributed.parquet copy.csv",
        "scale --noise attributed.parquet --ranks 1,4 --phases 10 --what-if",
        "scale --goal schedule.goal",
        "sweep experiment.toml --out again",
        "analyze sweep --response slowdown --baseline 1 --detect 0.02",
        "reproduce noise-sources --quick",
    ],
    "programs": [
        "inspect phases.sync.parquet",
        "fit phases.sync.parquet",
        "run replay.toml",
        "run caches.toml",
        "run caches.toml --set machine.memory.kind=analytic --set placement.kind=watch",
        "run dvfs.toml",
        "run superfunctions.toml",
        "cache phases.lackey.zst --l1i 1KiB,2,64 --l1d 1KiB,2,64 --l2 8KiB,4,64",
        "place mcf-like eon-like art-like gcc-like --machine core2-quad",
    ],
}
_OF_THIS_MACHINE = {"measure": ["cpus"]}  # the other tables may have no row, and so no keys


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


def keys_of(folder, command):
    """Yield the facts of one command's JSON."""
    printed, subject = report(folder, command), f"jitterlab {command} --json"
    yield from ((subject, key) for key in printed)
    for part in ("summary", "provenance"):
        yield from ((f"{subject}: {part}", key) for key in printed[part])
    for name, rows in printed["tables"].items():
        if name in _OF_THIS_MACHINE.get(command.split()[0], [name]):
            yield f"{subject}: tables", name
            yield from ((f"{subject}: tables.{name}", column) for row in rows[:1] for column in row)


def keys():
    """The keys of every run's summary, provenance and tables."""
    for folder, commands in RUNS.items():
        for command in commands:
            yield from keys_of(folder, command)


def answers():
    """Yield each folder, command and stored answer. One that was corrected gives way to those that still hold."""
    for path in sorted(STORED.glob("*/answers.json")):
        corrections = path.with_name("corrected.json")
        corrected = json.loads(corrections.read_text()) if corrections.exists() else {}
        for command, answer in json.loads(path.read_text()).items():
            for each in corrected.get(command, {command: answer}).items():
                yield path.parent.name, *each
