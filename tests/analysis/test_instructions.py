"""`inspect`, `cache` and the refusals, for recordings of invented instructions."""

import pytest

import jitterlab as jl
from tests.instruction_recordings import Instruction, Program


@pytest.fixture
def recording(tmp_path):
    """Two threads copy 3,000 and 1,000 lines that are a page apart, from one source to targets of their own."""
    program = Program()
    block = program.block(Instruction("move"), Instruction("move"), Instruction("branch"))
    for thread, lines in enumerate([3000, 1000]):
        for offset in range(0, 4096 * lines, 4096):
            source, target = 2**40 + offset, 2 ** (41 + thread) + offset
            program.run(block, (0, "r", source), (0, "r", source + 8), (1, "w", target), thread=thread)
    return program.save(tmp_path / "copy.parquet")


def test_inspect_counts_instructions_accesses_and_lines(recording):
    result = jl.inspect(recording.path)
    expected = {"instructions": 12_000, "threads": 2, "loads": 4000, "stores": 4000, "code_bytes": 64}
    expected |= {"footprint_bytes": 64 * 7000, "shared_bytes": 64 * 1000, "busiest_thread_share": 0.75}
    assert {key: result.summary[key] for key in expected} == expected
    assert result.tables["threads"]["footprint_bytes"].tolist() == [64 * 6000, 64 * 2000]
    assert result.tables["mix"][["operation", "instructions"]].to_numpy().tolist() == [["move", 8000], ["branch", 4000]]
    assert result.plots == ["threads", "mix", "footprint"]
    assert "12,000 instructions in 2 threads" in result.to_html()


def test_cache_takes_the_threads_as_one_stream_and_says_so(recording):
    result = jl.cache(recording.path, l1d="1MiB,16384,64")
    assert (result.summary["instructions"], result.summary["references"]) == (12_000, 20_000)
    assert result.tables["levels"]["misses"].tolist() == [7000]
    assert any("has 2 threads" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "command", ["compare F F", "run --noise F", "inspect F F", "inspect F --threshold 1us", "convert F trace.json"]
)
def test_what_needs_noise_refuses_it(recording, cli, command):
    ran = cli(*(recording.path if word == "F" else word for word in command.split()))
    assert (ran.status, "instructions and no noise" in ran.err) == (2, True)
