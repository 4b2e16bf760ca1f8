"""Hand-worked timelines, in microseconds. A call may take 10 without jitter."""

from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given

import jitterlab as jl
from tests.analysis.sync.timelines import (
    BARRIER,
    CONDITION,
    SEMAPHORE,
    US,
    any_calls,
    call,
    handover,
    lock,
    recording,
    unlock,
    wait,
)


def jitter(made, **options):
    """Return each kind's events and its time beyond the threshold."""
    table = jl.inspect(made, **options).tables["sync"]
    return {row.type: (row.events, row.excess_ns / US) for row in table.itertuples() if row.events}


def parts(result):
    return {row.part: row.time_ns / US for row in result.tables["critical_parts"].itertuples() if row.time_ns}


def waiter(until):
    return [lock(1), wait(2, until), unlock(until + 1)]


def test_an_unlock_counts_from_its_entry_for_itself_and_for_the_waiter():
    assert jitter(handover()) == {"unlock": (1, 15), "lock-unlock": (1, 30)}


def test_a_signal_counts_from_its_entry_for_itself_and_for_the_waiter():
    made = recording([call("signal", 100, 118, CONDITION)], waiter(170))
    assert jitter(made) == {"signal": (1, 8), "signal-wait": (1, 60)}


def test_a_broadcast_counts_for_each_waiter():
    second = [lock(3), wait(4, 190), unlock(191)]
    made = recording([call("broadcast", 100, 135, CONDITION)], waiter(150), second)
    # The second cannot return in the 1 us for which the first holds the mutex.
    assert jitter(made) == {"broadcast": (1, 25), "broadcast-wait": (2, 40 + 79)}


def test_time_in_which_the_signaller_keeps_the_mutex_is_no_jitter():
    made = recording([lock(90), call("signal", 100, 101, CONDITION), unlock(600, 601)], waiter(630))
    assert jitter(made) == {"signal-wait": (1, 20)}


def test_each_signal_wakes_one_waiter():
    signals = [call("signal", 100, on=CONDITION), call("signal", 300, on=CONDITION)]
    made = recording(signals, waiter(130), [lock(3), wait(4, 350), unlock(351)])
    assert jitter(made) == {"signal-wait": (2, 20 + 40)}


def test_a_barrier_is_a_broadcast_by_its_last_arrival():
    def meets(*times):
        return [call("barrier", start, end, BARRIER, parties=3) for start, end in times]

    made = recording(meets((10, 150), (400, 415)), meets((100, 122), (200, 405)), meets((50, 105), (300, 470)))
    assert jitter(made) == {"broadcast": (2, 12 + 5), "broadcast-wait": (2, 40 + 60)}


def test_a_semaphores_post_is_a_signal_once_its_first_value_is_used_up():
    poster = [call("sem-init", 0, on=SEMAPHORE, value=1), call("sem-post", 100, 112, SEMAPHORE)]
    taker = [call("sem-wait", 5, 6, SEMAPHORE), call("sem-wait", 7, 150, SEMAPHORE)]
    assert jitter(recording(poster, taker)) == {"signal": (1, 2), "signal-wait": (1, 40)}


def test_a_post_that_was_not_seen_does_not_shift_the_later_ones():
    taker = [call("sem-wait", 5, 50, SEMAPHORE), call("sem-wait", 60, 150, SEMAPHORE)]
    assert jitter(recording([call("sem-post", 100, on=SEMAPHORE)], taker)) == {"signal-wait": (1, 40)}


def test_time_outs_refusals_and_free_locks_have_no_jitter():
    other = [call("trylock", 5, 50, 0, result="busy"), call("timedlock", 60, 400, 0, result="late"), lock(600, 650)]
    made = recording([lock(0), unlock(300), lock(301), wait(302, 500, "timedwait", result="late"), unlock(501)], other)
    assert jitter(made) == {}
    summary = jl.inspect(made).summary
    assert (summary["events"], summary["max_ns"], summary["top_source"]) == (0, None, None)


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [("25us", {"lock-unlock": (1, 15)}), ("1us", {"unlock": (1, 24), "lock-unlock": (1, 39)})],
)
def test_the_threshold_can_be_raised_or_lowered(threshold, expected):
    assert jitter(handover(), threshold=threshold) == expected


def test_the_summary_and_the_break_up_agree():
    result = jl.inspect(handover(), deadline="30us", band="20us-30us")
    keys = ("quantity", "events", "total_ns", "excess_ns", "max_ns", "deadline_misses", "top_source")
    assert [result.summary[key] for key in keys] == ["sync", 2, 65 * US, 45 * US, 40 * US, 1, "lock-unlock"]
    assert result.tables["sync"].set_index("type")["share"]["unlock"] == pytest.approx(1 / 3)
    assert list(result.tables["band"]["source"]) == ["unlock"]


def test_the_critical_path_follows_the_wake_up_and_leaves_out_the_wakers_delay():
    result = jl.inspect(handover())
    legs = result.tables["critical_path"][["thread", "start_ns", "end_ns"]].to_numpy().tolist()
    assert legs == [["main", 0, 100 * US], ["thread 1", 100 * US, 300 * US]]
    assert parts(result) == {"work": 260, "calls": 10, "lock-unlock": 30}
    assert result.summary["sync_share"] == pytest.approx(40 / 300)


def test_the_critical_path_goes_through_the_child_that_ends_last():
    main = [call("create", 10, 12, 1), call("create", 20, 22, 2), call("join", 30, 210, 1), call("join", 211, 505, 2)]
    quick = [call("start", 10, 15), call("exit", 200)]
    slow = [call("start", 20, 28), call("exit", 500, off_before=150, queued_before=100)]
    result = jl.inspect(recording([*main, call("exit", 510)], quick, slow))
    assert list(result.tables["critical_path"]["thread"]) == ["main", "thread 2", "main"]
    assert parts(result) == {"work": 18 + 322 + 5, "calls": 2 + 8 + 5, "preemption": 100, "blocked": 50}
    assert list(result.tables["threads"]["critical_ns"]) == [30 * US, 0, 480 * US]


def test_synchronisations_share_of_the_paths_jitter_is_set_against_preemption():
    other = [lock(20, 140, off=120), call("exit", 300, off_before=10, queued_before=10)]
    assert jl.inspect(recording([lock(0), unlock(100)], other)).summary["sync_jitter_share"] == 30 / 40


def test_queueing_behind_the_programs_own_threads_is_told_from_preemption():
    # Two threads share one CPU for 300 us and get 100 us each, so something else had it for 100.
    thread = [call("exit", 300, off_before=200, queued_before=200)]
    assert parts(jl.inspect(recording(thread, thread, cpus=1))) == {"work": 100, "own threads": 150, "preemption": 50}


def test_a_wait_that_times_out_queues_after_it_sleeps():
    sleeper = [lock(0), wait(0, 200, "timedwait", result="late", off=200, queued=100), call("exit", 201)]
    made = recording([call("exit", 200)], sleeper, cpus=1)
    assert parts(jl.inspect(made)) == {"work": 1, "time-outs": 100, "own threads": 100}


@given(any_calls())
def test_the_parts_and_the_legs_of_a_critical_path_each_add_up_to_it(made):
    from jitterlab.analysis.sync.critical_path import critical_path
    from jitterlab.recordings.sync.program import RecordedProgram

    path = critical_path(RecordedProgram(made))
    assert min(path.parts.values()) >= 0
    assert sum(path.parts.values()) == path.length == (path.ends - path.starts).sum()
    assert path.ends[-1] == made.span_ns


def test_a_stored_recording_is_inspected_from_the_command_line(cli):
    handover().save("calls.parquet")
    ran = cli("inspect", "calls.parquet", "--json", "--require", "excess_ns<=40us")
    assert ran.status == 3
    assert {"type": "unlock", "events": 1, "total_ns": 25 * US}.items() <= ran.json["tables"]["sync"][4].items()


@pytest.mark.slow
def test_every_plot_is_drawn(tmp_path):
    jl.inspect(handover()).save(tmp_path)
    names = {"break_up", "tail", "timeline", "critical_parts", "critical_path"}
    assert {path.stem for path in tmp_path.glob("*.png")} == names


def test_programs_are_ranked_compared_and_converted_by_their_jitter(tmp_path):
    assert jl.inspect([handover(), handover()]).summary["max_ns"] == 40 * US
    assert set(jl.compare(handover(), handover()).tables["sources"]["source"]) == {"unlock", "lock-unlock"}
    assert jl.convert(handover(), tmp_path / "out.json").summary["rows"] == 2
    with pytest.raises(jl.InputError, match="Keep all its CPUs"):
        jl.convert(handover(), tmp_path / "out.parquet", cpus="0")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda table: table.drop(columns="end_ns"), "no column end_ns"),
        (lambda table: table.assign(end_ns=table["end_ns"] * 9), "time runs backwards in main"),
        (lambda table: table.assign(start_ns=-table["start_ns"]), "start_ns has a value that is negative"),
        (lambda table: table.assign(call="twirl"), "'twirl' is no call"),
    ],
)
def test_a_damaged_table_is_refused(damage, message):
    made = handover()
    with pytest.raises(jl.InputError, match=message):
        jl.inspect(replace(made, sync=damage(made.sync)))


def test_a_recording_with_events_or_a_table_of_its_own_is_read_as_it_always_was(tmp_path):
    events, own = pd.DataFrame({"duration_ns": [5, 7]}), pd.DataFrame({"anything": [1]})
    for tables, count in (({"events": events, "sync": handover().sync}, 2), ({"sync": own}, None)):
        jl.Recording(quantity="sync", **tables).save(tmp_path / "old.parquet")
        assert jl.inspect(tmp_path / "old.parquet").summary["events"] == count
