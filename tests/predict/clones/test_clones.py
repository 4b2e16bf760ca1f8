"""A clone against its recording, and all that takes or refuses one."""

import gzip
import re
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.predict.clones import fitting
from tests.analysis.sync.timelines import call, lock, recording, unlock
from tests.instruction_recordings import Instruction, Program, clone_of, executing, handovers, loops

CACHES = {
    "l1i": {"level": 1, "holds": "instructions", "size": "32KiB", "ways": 8},
    "l1d": {"level": 1, "holds": "data", "size": "32KiB", "ways": 8},
    "l2": {"level": 2, "size": "256KiB", "ways": 8, "latency": 10},
}
MEMORY = {"caches": CACHES, "latency": "80ns", "transfer": "30ns", "pages": "contiguous"}


def run(program, cores=2, memory=MEMORY, **core):
    machine = {"cores": cores, "memory": memory, "pipeline": core}
    return jl.simulate(jl.Scenario(machine=machine, workload=jl.ProgramReplay(recording=program), replications=1))


def misses(result):
    return result.tables["caches"].set_index("level")["misses"]


def events(result):
    return result.tables["memory_events"].set_index("event")["count"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    original = loops(tmp_path_factory.mktemp("pair") / "loops.parquet", 1024, threads=2, turns=3000)
    return original, clone_of(original)


@pytest.mark.parametrize("order", [list, lambda lines: Random(1).sample(lines, len(lines))], ids=["in line", "mixed"])
@pytest.mark.parametrize(("kib", "first", "second"), [(16, 256, 256), (128, 32768, 2048), (512, 32768, 32768)])
def test_a_loop_misses_always_or_only_once_as_its_footprint_says(tmp_path, kib, first, second, order):
    original = loops(tmp_path / "p", 16 * kib, turns=32768, order=order)
    recorded, cloned = run(original), run(clone_of(original))
    assert misses(recorded)[["l1d", "l2"]].tolist() == [first, second + 1]  # and the line of code
    assert misses(cloned)[["l1d", "l2"]].tolist() == pytest.approx([first, second], rel=0.05)
    assert cloned.summary["instructions"] == recorded.summary["instructions"]
    tolerance = 0.02 if order is list else 0.08  # a mixed loop's clone gains a few cold lines
    assert cloned.summary["runtime_ns"] == pytest.approx(recorded.summary["runtime_ns"], rel=tolerance)


def test_threads_with_their_own_data_crowd_a_shared_cache_and_share_nothing(tmp_path):
    clone = clone_of(loops(tmp_path / "p", 3072, threads=4, turns=9216))
    shared = run(clone, 4, memory=MEMORY | {"caches": CACHES | {"l2": CACHES["l2"] | {"shared_by": 4}}})
    assert misses(run(clone, 4))["l2"] == pytest.approx(4 * 3072, rel=0.05)
    assert misses(shared)["l2"] == pytest.approx(4 * 9216, rel=0.05)


@pytest.mark.parametrize("in_order", [False, True])
def test_a_consumer_gets_each_line_from_its_producer(tmp_path, in_order):
    original = handovers(tmp_path / "p", lines=2000, rounds=5, each=64)  # eight excerpts between barriers
    recorded, cloned = (run(each, in_order=in_order) for each in (original, clone_of(original)))
    for result, tolerance in ((recorded, 0.001), (cloned, 0.1)):
        assert events(result)["transfers"] == pytest.approx(5 * 2000, rel=tolerance)
        assert events(result)["invalidations"] == pytest.approx(4 * 2000, rel=tolerance)
    assert cloned.summary["runtime_ns"] == pytest.approx(recorded.summary["runtime_ns"], rel=0.05)


@pytest.mark.parametrize("lines", [700, 1024])
def test_the_check_tells_how_many_handovers_within_an_excerpt_a_run_will_lose(tmp_path, lines):
    fitted = jl.fit(handovers(tmp_path / "p", lines), output=tmp_path / "clone")
    check = fitted.tables["checks"].set_index("event").loc["lines from other threads"]
    result = run(jl.read(tmp_path / "clone"))
    assert check["recording_pki"] == pytest.approx(1000 / 32)
    assert check["clone_pki"] == pytest.approx(1000 * events(result)["transfers"] / (320 * lines), rel=0.01)
    assert abs(check["error"]) < 0.2 or any("where its recording has" in warning for warning in result.warnings)


def test_a_clone_s_branches_stay_as_hard_to_foresee(tmp_path):
    program, random = Program(), Random(1)
    test, *ways = (program.block(Instruction(each)) for each in ("branch", "jump", "jump"))
    for _ in range(30_000):
        program.run(test)
        program.run(random.choice(ways))
    assert run(clone_of(program.save(tmp_path / "p")), memory=None).summary["branch_mpki"] == pytest.approx(
        250, rel=0.03
    )


def test_a_segment_that_is_longer_than_an_excerpt_plays_it_again(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_SEGMENTS", 11)
    original = loops(tmp_path / "p", 4096, turns=33_000)
    clone = clone_of(original)
    assert clone.instructions.arrays["segment"] == 3 * 2**14
    assert run(clone).summary["instructions"] == 16 * 33_000
    assert misses(run(clone))["l1d"] == pytest.approx(33_000, rel=0.05)


def test_contended_locks_and_sleeps_keep_their_time(tmp_path):
    holds = [each for at in range(0, 2000, 100) for each in (lock(at + 1), unlock(at + 99))]
    calls = recording([*holds, call("exit", 2001)], [*holds, call("sleep", 2001, 2009), call("exit", 2010)])
    original = executing(tmp_path / "p", calls)
    recorded, cloned = (run(each, memory=None, width=1).summary for each in (original, clone_of(original)))
    assert recorded["runtime_ns"] == pytest.approx(2 * 20 * 990 / 3 + 8000, rel=0.03)
    assert cloned["runtime_ns"] == pytest.approx(recorded["runtime_ns"], rel=0.01)


@pytest.mark.parametrize(
    ("turns", "accesses"),
    [([1], 1), ([2048], 0), ([2049, 1], 1), ([90] * 70, 1), ([90, 0, 90], 1), ([0, 90], 1)],
    ids=["one block", "no data", "just over an excerpt", "70 threads", "an empty thread", "an empty main thread"],
)
def test_an_odd_program_keeps_its_instructions(tmp_path, turns, accesses):
    program = Program()
    block = program.block(*[Instruction()] * 8)
    for thread, count in enumerate(turns):
        program.words[thread], program.counts[thread] = [], 0
        for turn in range(count):
            program.run(block, *[(0, "rw"[turn % 2], 64 * (turn % 40))] * accesses, thread=thread)
    clone = clone_of(program.save(tmp_path / "p"))
    assert f" in {len(turns)} thread" in jl.inspect(clone).headline
    assert run(clone).summary["instructions"] == 8 * sum(turns)
    sampled = run(clone, memory=MEMORY | {"sample": 4}, in_order=True).summary
    assert sampled["instructions"] == pytest.approx(8 * sum(turns), abs=4 * len(turns))


def test_inspect_and_cache_find_the_recording_s_figures(pair):
    recorded, cloned = map(jl.inspect, pair)
    assert cloned.summary == recorded.summary
    assert all(cloned.tables[name].equals(table) for name, table in recorded.tables.items())
    recorded, cloned = (jl.cache(each.path).summary for each in pair)
    for key in ("instructions", "footprint_bytes"):
        assert cloned[key] == pytest.approx(recorded[key], rel=0.05)


def test_cache_finds_one_buffer_between_a_producer_and_its_consumer(tmp_path):
    clone = clone_of(handovers(tmp_path / "p", lines=2000, rounds=5, each=64))
    assert jl.cache(clone.path).summary["footprint_bytes"] < 1.5 * 64 * 2000


def test_the_same_seed_gives_the_same_file_which_may_take_a_clone_s_place(cli, pair):
    found = []
    for seed in (-1, -1):
        assert cli("fit", pair[0].path, "-o", "c.parquet", "--seed", seed).status == 0
        found.append(Path("c.parquet").read_bytes())
    assert found[0] == found[1]


def test_a_clone_never_takes_a_recording_s_place(pair, tmp_path):
    other = loops(tmp_path / "other", 1, turns=1)
    for output in (other.path, pair[0].path):
        before = Path(output).read_bytes()
        with pytest.raises(jl.InputError):
            jl.fit(pair[0].path, output=output)
        assert Path(output).read_bytes() == before


def test_a_sweep_runs_a_clone(pair):
    scenario = jl.Scenario(machine={"cores": 2}, workload=jl.ProgramReplay(file=pair[1].path), replications=1)
    done = jl.sweep(scenario, factors={"machine.cores": [1, 2]}, jobs=1, order="standard")
    one, two = done.tables["results"]["runtime_ns"]
    assert one == pytest.approx(2 * two, rel=0.01)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit {recording}", "Name that file"),
        ("fit {recording} -o x.toml", "Name that file"),
        ("fit {recording} -o x.parquet --source timer", "source: .* no noise"),
        ("fit {clone} -o x.parquet", "a clone already"),
        ("convert {clone} x.csv", "no table to write as csv"),
        ("convert {clone} x.parquet --cpus 0", "Keep all its CPUs"),
        ("compare {clone} {recording}", "Inspect it alone"),
        ("scale --program {clone}", "scaling needs ranks"),
        ("run --noise {clone}", "cannot be a noise source"),
        ("run {clone}", "run --program"),
        ("run --program packed.gz", "Unpack it first"),
        ("run --program cut.parquet", "cut short or damaged"),
        ("run --program flipped.parquet", "cut short or damaged"),
    ],
)
def test_refusals_say_what_to_do(cli, pair, command, message):
    content = Path(pair[1].path).read_bytes()
    Path("packed.gz").write_bytes(gzip.compress(content))
    Path("cut.parquet").write_bytes(content[:-100])
    Path("flipped.parquet").write_bytes(content[:900] + bytes([content[900] ^ 1]) + content[901:])
    ran = cli(*command.format(recording=pair[0].path, clone=pair[1].path).split())
    assert ran.status == 2
    assert re.search(message, ran.err)
    assert not list(Path().glob("x.*"))


def test_a_recording_without_the_instructions_that_it_counts_is_refused(tmp_path):
    for count, message in ((0, "nothing to clone"), (20, "too few instructions")):
        program = Program()
        block = program.block(Instruction())
        program.words[0], program.counts[0] = [block << 1] * (count // 2), count
        with pytest.raises(jl.InputError, match=message):
            clone_of(program.save(tmp_path / f"{count}.parquet"))


@pytest.mark.parametrize("value", [0, -1, 63, 2**16 - 1, 2**40, None])
def test_an_odd_number_in_any_array_is_refused_or_runs(tmp_path, value):
    """The checksums hold, as if another program had written the file."""
    clone, refused = clone_of(handovers(tmp_path / "p", lines=600, rounds=2)), 0
    for name, values in clone.instructions.arrays.items():
        odd = values[:-1] if value is None else np.where(np.arange(len(values)) == len(values) // 2, value, values)
        arrays = {**clone.instructions.arrays, name: odd}
        replace(clone, instructions=replace(clone.instructions, arrays=arrays)).save(tmp_path / name)
        try:
            assert run(jl.read(tmp_path / name)).summary["runtime_ns"] > 0
        except jl.InputError:
            refused += 1
    assert refused
