"""A machine is read from the timings of invented ones, and measured for real."""

import json

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.analysis.plateaus import plateaus
from jitterlab.predict.machine import Timings, describe
from jitterlab.predict.program_scenario import with_program
from jitterlab.probes.topology import SYSFS, HostCache, Topology
from tests.analysis.sync.timelines import handover
from tests.instruction_recordings import Instruction, Program
from tests.mpi_recordings import halo

KIB, MIB = 2**10, 2**20
SIZES = np.round(2 ** np.arange(12, 28, 1 / 3)).astype(int)
STATED = {
    HostCache(1, "data", 32 * KIB, 8, 64): 1,
    HostCache(1, "instructions", 32 * KIB, 8, 64): 1,
    HostCache(2, "both", MIB, 16, 64): 1,
    HostCache(3, "both", 32 * MIB, 16, 64): 2,
}


def staircase(last_size, last_ns=20):
    return np.select([SIZES <= 32 * KIB, SIZES <= MIB, last_size >= SIZES], [2, 7, last_ns], 102)


def described(chase, walks=(0, 0, 0, 10, 10, 10)):
    walks = pd.Series(walks, 256 * 2 ** np.arange(6))
    timings = Timings(0.5, pd.Series(chase, SIZES), walks, overlapped=8.5, streamed=5.1, transfer=40)
    return describe(Topology([(0,), (1,)], STATED, None, []), timings)


def test_plateaus_are_found_through_scatter_and_spikes():
    noisy = staircase(8 * MIB) * np.random.default_rng(1).lognormal(0, 0.05, len(SIZES))
    noisy[[3, 20]] *= 2
    found = plateaus(SIZES, noisy, 4)
    assert [each.latency for each in found] == pytest.approx([2, 7, 20, 102], rel=0.05)
    assert [each.size for each in found[:-1]] == pytest.approx([32 * KIB, MIB, 8 * MIB], rel=0.15)


def test_latencies_are_stalls_beyond_a_first_level_hit():
    result = described(staircase(32 * MIB))
    machine = jl.Machine.of(result.provenance["machine"])
    caches = machine.memory.caches
    assert (machine.frequency, machine.pipeline.load_latency, machine.pipeline.miss_buffers) == (2e9, 4, 12)
    assert [(caches[name].size, caches[name].latency) for name in ("l1d", "l2", "l3")] == [
        (32 * KIB, 0),
        (MIB, 10),
        (32 * MIB, 36),
    ]
    assert (machine.memory.latency, machine.memory.transfer, caches["l2"].prefetcher.degree) == (100, 40, 20)
    assert (machine.memory.tlbs["tlb"].entries, machine.memory.tlbs["tlb"].penalty) == (1024, 20)
    assert not result.warnings


def test_a_last_level_that_is_smaller_than_stated_is_written_as_measured():
    result = described(staircase(4 * MIB))
    assert result.provenance["machine"]["memory"]["caches"]["l3"]["size"] == pytest.approx(4 * MIB, rel=0.15)
    assert "Linux gives 32 MiB for the l3" in result.warnings[0]


def test_what_does_not_show_is_left_out_and_named():
    result = described(staircase(32 * MIB, last_ns=100), walks=[0] * 6)
    memory = jl.Machine.of(result.provenance["machine"]).memory
    assert ({*memory.caches}, memory.tlbs) == ({"l1i", "l1d", "l2"}, {})
    assert len(result.warnings) == 2


def chase(path, lines, turns=20_000):
    program, order = Program(), np.random.default_rng(1).permutation(lines).tolist()
    block = program.block(Instruction("move", addresses_by=(1,), writes=(1,)))
    for turn in range(turns):
        program.run(block, (0, "r", 64 * order[turn % lines]))
    program.save(path)
    return path


def test_a_chase_on_the_described_machine_takes_the_time_that_was_measured(tmp_path):
    machine = jl.Scenario(machine=described(staircase(32 * MIB)).provenance["machine"], replications=1)
    short, long = (
        jl.simulate(with_program(machine, chase(tmp_path / f"{turns}.parquet", 4096, turns))).summary["runtime_ns"]
        for turns in (20_000, 40_000)
    )
    assert (long - short) / 20_000 == pytest.approx(7, rel=0.02)


def test_without_a_scenario_each_sort_of_program_gets_its_machine(tmp_path):
    handover().save(threads := tmp_path / "threads.parquet")
    halo((4,)).save(ranks := tmp_path / "ranks.parquet")
    found = [with_program(None, each) for each in (chase(tmp_path / "chase.parquet", 64, 100), threads, ranks)]
    assert [each.cores for each in found] == [16, 16, 4]
    assert [each._machine.memory is not None for each in found] == [True, False, False]
    assert all(each.noise.keys() == jl.Scenario.preset("default").noise.keys() for each in found)


@pytest.mark.slow
@pytest.mark.skipif(not (SYSFS / "cpu0/cache/index0").exists(), reason="Linux lists no caches here")
def test_this_machine_is_measured_and_runs_a_program(tmp_path):
    from typer.testing import CliRunner

    from jitterlab.cli.app import app

    def summary(*words):
        ran = CliRunner().invoke(app, [*map(str, words), "--json"])
        assert ran.exit_code == 0, ran.output
        return json.loads(ran.stdout)["summary"]

    measured = summary("record", "machine", "-o", mine := tmp_path / "mine.toml")
    assert 20 < measured["memory_latency_ns"] < 2000
    assert summary("run", mine, "--program", chase(tmp_path / "chase.parquet", 64))["instructions"] == 20_000
