import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pandas as pd
import pytest

import jitterlab as jl

SCENARIO = """
replications = 3
[machine]
cores = 4
[workload]
kind = "phases"
phases = 20
work = "1ms"
[noise.timer]
kind = "periodic"
period = "4ms"
duration = "15us"
[noise.daemons]
kind = "poisson"
rate = "200Hz"
duration = { kind = "lognormal", median = "80us", sigma = 0.7 }
[noise.node]
kind = "replay"
file = "node.csv"
"""
EXPERIMENT = """
scenario = "base.toml"
[factors]
"noise.timer.enabled" = [false, true]
"machine.cores" = [2, 4, 8]
"""


@pytest.fixture
def experiment(tmp_path):
    """An experiment file of 6 treatments and 3 replications, with its scenario and a recording."""
    folder = tmp_path / "study"
    folder.mkdir()
    (folder / "node.csv").write_text("# span: 10ms\nstart_ns,duration_ns\n1000,50000\n4000000,120000\n")
    (folder / "base.toml").write_text(SCENARIO)
    (folder / "experiment.toml").write_text(EXPERIMENT)
    return folder / "experiment.toml"


@pytest.fixture
def scenario(experiment):
    return jl.Scenario.load(experiment.with_name("base.toml"))


@pytest.fixture
def same_table():
    def check(result, expected):
        pd.testing.assert_frame_equal(result.tables["results"], expected.tables["results"], check_exact=True)

    return check


@pytest.fixture
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait


@pytest.fixture
def stored():
    def count(folder):
        uri = f"file:{folder}/trials.sqlite?mode=ro"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as database:
            return database.execute("SELECT count(*) FROM trials").fetchone()[0]
        return 0

    return count


@pytest.fixture
def start():
    """Start the command line in a process of its own, which ends with the test."""
    started = []

    def run(*arguments, **options):
        command = [sys.executable, "-m", "jitterlab", *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()
