"""Fuzz scenarios, experiments, the stores of sweeps, and the tables that `analyze` reads."""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from decimal import Decimal

import pytest
import tomli_w

import jitterlab as jl
from jitterlab.base.config import paths_relative_to
from jitterlab.base.table_reader import read_table
from jitterlab.doe import sources
from jitterlab.experiments.sweep import _Sweep
from jitterlab.simulation import presets
from jitterlab.simulation.plan import Plan
from tests.hardening.fuzzing import as_json, fuzz, may_be_refused, saved
from tests.hardening.mutations import VALUES, damaged_bytes, damaged_text, damaged_tree

SCENARIOS = ["machine", "cluster", "tasks", "fitted", "caches", "dvfs", "replay", "superfunctions"]
EXPERIMENTS = [
    {
        "scenario": {"machine": {"cores": 2}, "workload": {"kind": "phases", "phases": 2}},
        "factors": {"machine.cores": [1, 2], "workload.work": ["1ms", "2ms"], "seed": [1, 2]},
        "design": "fractional",
        "generators": ["C=AB"],
        "exclude": [{"machine.cores": 1, "seed": 1}],
        "replications": 2,
        "order": "standard",
    },
    {
        "command": ["true", "{size}"],
        "factors": {"size": [1, 2], "mode": ["a", "b"]},
        "env": {"MODE": "{mode}"},
        "affinity": "0",
        "timeout": "1s",
        "inputs": ["tasks.toml"],
        "discard": 1,
        "seed": 3,
    },
]  # only ever prepared, never run
RUNS = "# runs\nsize;mode;time (s)\n1;a;1,5\n2;a;2,25\n1;b;1,75\n2;b;3\n1;a;1,25\n2;a;2,5\n1;b;2\n2;b;3,5\n"
HYPERFINE = {
    "results": [{"command": f"x {n}", "parameters": {"n": n}, "times": [n, 2.5], "exit_codes": [0, 0]} for n in (1, 2)]
}
GOOGLE = {
    "context": {},
    "benchmarks": [
        {"name": f"B/size:{n}", "real_time": n + r, "cpu_time": n, "time_unit": "ns"} for n in (1, 2) for r in (0, 1)
    ],
}
SWEEP = {"scenario": EXPERIMENTS[0]["scenario"], "factors": {"machine.cores": [1, 2]}, "replications": 2}


def all_keys(folder, name):
    """Return a scenario with its defaults written out, so that they get damaged too."""
    scenario = jl.Scenario.preset(name) if name in presets.names() else jl.Scenario.load(folder / f"{name}.toml")
    return scenario.to_dict(defaults=True)


@pytest.mark.parametrize("name", [*SCENARIOS, "core2-quad", "jitter-unit"])
@fuzz(6)
def test_a_scenario_with_an_odd_value_is_refused_or_can_be_written_again(folder, name, draw):
    tables = damaged_tree(draw, all_keys(folder, name))
    with may_be_refused(), paths_relative_to(folder):
        scenario = jl.Scenario.of(tables)
        assert jl.Scenario.of(tomllib.loads(scenario.to_toml())).to_toml() == scenario.to_toml()
        Plan(scenario)


@fuzz(60)
def test_a_damaged_scenario_file_or_assignment(folder, draw):
    path = folder / f"{draw.choice(SCENARIOS)}.toml"
    with may_be_refused():
        assert jl.Scenario.load(saved(folder / "damaged.toml", damaged_text(draw, path.read_text()))).cores >= 1
    key = draw.choice(["machine.cores", "noise.timer.duration.kind", "workload.tasks.a.work", "scheduler.kind"])
    with may_be_refused():
        assert jl.Scenario.load(path).update(
            {damaged_text(draw, key) if draw.randrange(2) else key: draw.choice(VALUES)}
        )


@fuzz(60)
def test_a_damaged_experiment(folder, draw):
    keys = tomllib.loads(tomli_w.dumps(damaged_tree(draw, draw.choice(EXPERIMENTS))))
    with may_be_refused():
        assert _Sweep(keys, folder / "experiment.toml").trials >= 1


@fuzz(40)
def test_a_tables_numbers_are_those_in_its_cells(folder, draw):
    with may_be_refused():
        table = read_table(saved(folder / "runs.csv", damaged_text(draw, RUNS)))
        column = table.cells.columns[-1]
        for cell, value in zip(table.cells[column], table.numbers(column), strict=True):
            digits = cell.replace(" ", "").replace("'", "").replace("\u00a0", "")
            readings = [digits.replace(".", "").replace(",", "."), digits.replace(",", "")]
            assert value in [float(Decimal(reading)) for reading in readings if reading.count(".") < 2]


def damaged_runs(draw, folder):
    if draw.randrange(2):
        text = damaged_text(draw, draw.choice([RUNS, as_json(HYPERFINE), as_json(GOOGLE)]))
    else:
        text = as_json(damaged_tree(draw, draw.choice([HYPERFINE, GOOGLE]), [None, *VALUES]))
    return saved(folder / "runs", text)


@fuzz(40)
def test_damaged_runs_of_a_benchmark_tool(folder, draw):
    with may_be_refused():
        assert len(sources.load(damaged_runs(draw, folder), "time").table.cells.columns)


@pytest.mark.slow
@fuzz(30)
def test_whatever_runs_are_read_can_be_analysed(folder, draw):
    with may_be_refused():
        assert json.loads(jl.analyze(damaged_runs(draw, folder), response="time").to_json())["summary"]


@fuzz(6)
def test_a_damaged_store_is_refused_or_gives_every_trial_once(folder, draw):
    whole, out = folder / "whole", folder / "damaged"
    if not whole.exists():
        jl.sweep(SWEEP, out=whole)
    shutil.rmtree(out, ignore_errors=True)
    store = shutil.copytree(whole, out / draw.choice([".", "shard-1-of-1"])) / "trials.sqlite"
    if draw.randrange(3):
        with closing(sqlite3.connect(store, isolation_level=None)) as database:
            (summary,) = database.execute("SELECT summary FROM trials").fetchone()
            odd = [None, -1, 0, 1.5, "x", "[]", "{},{}", b"\xff", damaged_text(draw, summary)]
            odd += [as_json(damaged_tree(draw, json.loads(summary))) for _ in range(4)]
            column = draw.choice(["treatment", "replication", "ended_ns", "reason", "summary", "summary", "summary"])
            change = f"UPDATE OR IGNORE trials SET {column} = ? WHERE treatment = 1 AND replication = 1"
            database.execute(change, [draw.choice(odd)])
    else:
        content = store.read_bytes()
        at = draw.choice([at for at in range(0, len(content), 16) if any(content[at : at + 16])])
        saved(store, content[:at] + damaged_bytes(draw, content[at : at + 16]) + content[at + 16 :])
    with may_be_refused():
        table = jl.sweep(SWEEP, out=out).tables["results"]
        assert table[["treatment", "replication"]].to_numpy().tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
