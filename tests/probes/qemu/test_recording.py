"""What `record program` finds in programs whose work is known."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.workloads.references import FETCH, READ, WRITE
from jitterlab.workloads.traces.reader import Reader

with_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")


def total(recording):
    return sum(recording.instructions.by_thread.values())


def references(path):
    return np.concatenate([*Reader(path)])


def rows(recording, call):
    return recording.sync[recording.sync["call"] == call]


def test_work_lies_between_the_calls_where_it_was_done(record):
    recording = record("uneven", 10_000)
    locks = rows(recording, "lock")
    assert locks["thread"].tolist() == [1] * 10 + [2] * 10 + [3] * 10
    assert np.median(locks["instructions_before"] - 30_000 * locks["thread"]) == pytest.approx(20, abs=20)
    assert rows(recording, "create")["object"].tolist() == rows(recording, "join")["object"].tolist() == [1, 2, 3]
    barriers = rows(recording, "barrier")
    assert barriers["parties"].tolist() == [3] * 30
    starts, ends = (barriers[name].to_numpy().reshape(3, 10) for name in ("start_ns", "end_ns"))
    assert (starts.max(axis=0) < ends.min(axis=0)).all()
    assert (recording.warnings, recording.details["exit_status"]) == ([], 0)


def test_the_preloaded_library_adds_no_instruction(record, known):
    def a_round(count):
        return (count(2000) - count(1000)) / 1000

    alone = a_round(lambda size: jl.record_memory([known, "locks", str(size)], "trace").summary["instructions"])
    assert a_round(lambda size: total(record("locks", size))) == pytest.approx(alone, abs=0.5)


def test_threads_that_follow_one_another_stay_apart(record):
    recording = record("succession", 10_000)
    counts = recording.instructions.by_thread
    assert [counts[thread] for thread in range(1, 101)] == pytest.approx([31_500] * 100, abs=1500)
    assert rows(recording, "join")["object"].tolist() == [*range(1, 101)]


def test_a_static_program_has_its_threads_and_futexes(record, build):
    recording = record("uneven", 10_000, program=build("-O2", "-static"))
    assert rows(recording, "create")["object"].tolist() == rows(recording, "join")["object"].tolist() == [1, 2, 3]
    waits, wakes = rows(recording, "futex-wait"), rows(recording, "futex-wake")
    assert (waits["result"] == "ok").sum() == wakes["parties"].sum() > 0
    assert ["statically linked" in warning for warning in recording.warnings] == [True]


def test_sleeps_are_rows_but_a_poll_that_cannot_wait_is_none(record):
    sleeps = rows(record("sleep"), "sleep")
    assert ((sleeps["end_ns"] - sleeps["start_ns"]) >= 20e6).tolist() == [True, True]


def test_a_string_instruction_has_each_address(record):
    found = references(record("string", 5000, markers=True).path)
    for kind in (READ, WRITE):
        assert np.diff(found["address"][(found["kind"] == kind) & (found["size"] == 1)]).tolist() == [1] * 4999


def test_an_instruction_across_two_pages_counts_once(record):
    found = references(record("cross").path)
    own = found[(found["kind"] == FETCH) & (found["address"] >> 13 == 0x70000000 >> 13)]
    assert own["size"].tolist() == [1, 1, 10, 1, 1] * 1000


def test_a_program_that_takes_signals_can_be_read(record):
    recording = record("signals")
    assert np.count_nonzero(references(recording.path)["kind"] == FETCH) == total(recording)


def test_an_atomic_instruction_reads_and_writes(record):
    found = references(record("repeat", 1000).path)
    words = found[(found["kind"] != FETCH) & (found["size"] == 4)]
    addresses, counts = np.unique(words["address"], return_counts=True)
    assert words["kind"][words["address"] == addresses[counts.argmax()]].tolist() == [READ, WRITE] * 2000


class TestSpinning:
    @pytest.mark.parametrize("level", ["-O2", pytest.param("-O0", marks=pytest.mark.slow)])
    @pytest.mark.parametrize("kind", ["bare", "pause", "yield", "exchange", "compare", "backoff"])
    def test_it_is_a_wait_for_the_store_that_ends_it(self, record, build, kind, level):
        recording = record(f"spin-{kind}", 100_000, program=build(level))
        (spin,), (release,) = (rows(recording, call).itertuples() for call in ("spin", "spin-release"))
        assert (spin.thread, release.thread, spin.object) == (2, 1, release.object)
        assert spin.start_ns < release.start_ns < spin.end_ns
        assert recording.instructions.by_thread[2] == pytest.approx(300_000, rel=0.01)

    def test_a_bounded_spin_before_a_futex_is_dropped(self, record):
        recording = record("bounded", 100_000)
        assert recording.instructions.by_thread[2] == pytest.approx(300_000, rel=0.01)
        assert recording.details["spin_instructions"] > 0

    @pytest.mark.parametrize("level", ["-O2", "-O0"])
    def test_counted_loops_over_one_address_are_work(self, record, build, level):
        recording = record("repeat", 20_000, program=build(level))
        assert (recording.details["spin_instructions"], len(rows(recording, "spin"))) == (0, 0)
        assert recording.instructions.by_thread[1] > 4 * 3 * 20_000


class TestRegions:
    def test_skip_and_limit_cut_at_the_instruction(self, record):
        whole = references(record("marked", markers=True).path)
        part = record("marked", markers=True, skip=1001, limit=500)
        fetches = np.flatnonzero(whole["kind"] == FETCH)
        assert references(part.path).tolist() == whole[fetches[1001] : fetches[1501]].tolist()

    def test_an_endless_program_is_ended_at_the_limit(self, record):
        recording = record("endless", skip=200_000, limit=3_000_000)
        assert (total(recording), recording.details["exit_status"], recording.warnings) == (3_000_000, None, [])

    @pytest.mark.parametrize(("options", "rounds"), [({"markers": True}, 1), ({"begin": "work", "end": "report"}, 6)])
    def test_markers_or_functions_bound_it_and_the_program_goes_on(self, record, capfd, options, rounds):
        assert total(record("marked", 100_000, **options)) == pytest.approx(300_000 * rounds, abs=2000)
        assert capfd.readouterr().out == "done\n"

    def test_threads_that_are_under_way_begin_with_it(self, record):
        recording = record("uneven", 100_000, skip=6_000_000, limit=6_000_000)
        assert 6_000_000 - 3 * 1024 <= total(recording) <= 6_000_000
        assert rows(recording, "start")["start_ns"].tolist() == [0] * 4
        assert (set(rows(recording, "barrier")["parties"]), len(rows(recording, "create"))) == ({3}, 0)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"skip": 10**9}, r"ran only [\d,]+ instructions"),
            ({"markers": True}, "passed no marker"),
            ({"begin": "absent"}, "never entered 'absent'"),
        ],
    )
    def test_a_region_that_never_comes_leaves_an_old_file_alone(self, record, tmp_path, options, message):
        (tmp_path / "known.parquet").write_text("old")
        with pytest.raises(jl.InputError, match=message):
            record("work", **options)
        assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.slow
@with_valgrind
class TestBesideValgrind:
    def test_each_threads_instructions_are_within_one_percent(self, record, known, tmp_path):
        tool = ["valgrind", "--tool=callgrind", "--separate-threads=yes", "--callgrind-out-file=calls"]
        subprocess.run([*tool, known, "uneven", "100000"], check=True, capture_output=True)
        theirs = [int(re.search(r"totals: (\d+)", each.read_text())[1]) for each in sorted(tmp_path.glob("calls-*"))]
        ours = list(record("uneven", 100_000).instructions.by_thread.values())
        assert ours[1:] == pytest.approx(theirs[1:], rel=0.01)

    @pytest.mark.parametrize("mode", ["stream", "chase", "columns"])
    def test_instructions_and_misses_are_close_to_cachegrinds(self, record, known, mode):
        tool = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", "--D1=32768,8,64"]
        said = subprocess.run([*tool, known, mode, "10"], check=True, capture_output=True, text=True).stderr
        instructions, misses = (
            int(re.search(rf"{name}: +([\d,]+)", said)[1].replace(",", "")) for name in ("I +refs", "D1 +misses")
        )
        result = jl.cache(record(mode, 10).path, l1d="32KiB,8,64")
        assert result.summary["instructions"] == pytest.approx(instructions, rel=0.01)
        assert result.tables["levels"]["misses"][0] == pytest.approx(misses, rel=0.02)
