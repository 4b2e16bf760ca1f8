"""Detours that overlap on a CPU count once."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.recordings import overlaps, parquet

NESTED = pd.DataFrame(
    [
        (1000 * lap + start, length, name)
        for lap in range(100)
        for start, length, name in ((0, 600, "a"), (10, 550, "b"))
    ],
    columns=["start_ns", "duration_ns", "source"],
)
ROWS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 40), st.integers(0, 12)), min_size=1, max_size=12)


@pytest.mark.parametrize("origin", ["csv", "frame", "stored", "built"])
def test_a_cpu_loses_the_union_whatever_the_origin(tmp_path, origin):
    events, path = NESTED.drop(columns="source"), tmp_path / "file"
    if origin == "csv":
        events.assign(span_ns=10**5).to_csv(path, index=False)
    elif origin == "stored":
        parquet.write(path, jl.Recording(span_ns=10**5).metadata(), {"events": events})
    given = {"frame": events.assign(span_ns=10**5), "built": jl.Recording(events=events, span_ns=10**5)}
    result = jl.inspect(given.get(origin, path))
    assert [result.summary[key] for key in ("events", "max_ns", "noise_fraction")] == [100, 600, 0.6]
    assert sum("100 events began within another" in warning for warning in result.warnings) == 1


def test_the_inner_source_owns_the_time_that_two_share():
    recording = jl.Recording(events=NESTED, span_ns=10**5)
    assert recording.events.head(3).to_numpy().tolist() == [
        [0, 0, 10, 0, "a"],
        [0, 10, 550, 0, "b"],
        [0, 560, 40, 0, "a"],
    ]
    assert recording.detours()["duration_ns"].tolist() == [600] * 100


def test_a_detour_of_several_pieces_is_joined_whole():
    events = pd.DataFrame({"start_ns": [0, 10, 15, 30], "duration_ns": [10, 10, 15, 5], "detour": [7, 7, 3, 3]})
    assert jl.Recording(events=events).detours().to_numpy().tolist() == [[0, 0, 35]]


def test_detours_that_queue_and_latenesses_that_overlap_stay_as_they_are():
    queued = pd.DataFrame({"start_ns": [0, 10], "duration_ns": [10, 5]})
    for recording in (jl.Recording(events=queued), jl.Recording(events=NESTED.head(2), quantity="wakeup")):
        assert (len(recording.detours()), recording.notes) == (2, ())


def test_an_overlap_is_found_across_the_blocks_of_a_large_recording(monkeypatch):
    monkeypatch.setattr(overlaps, "_ROWS_AT_ONCE", 3)
    assert overlaps.count_overlaps(NESTED.assign(cpu=0)) == 100


@given(ROWS, st.sampled_from(["stolen", "activity"]), st.booleans())
def test_each_nanosecond_goes_once_to_the_latest_event_that_covers_it(rows, quantity, named):
    events = pd.DataFrame(rows, columns=["cpu", "start_ns", "duration_ns"])
    events["source"] = [f"{start} {length}" for _, start, length in rows]
    expected = {}
    for cpu, start, length in sorted(rows, key=lambda row: (row[1], -row[2])):
        expected |= {(cpu, time): f"{start} {length}" if named else None for time in range(start, start + length)}
    pieces = jl.Recording(events=events if named else events.drop(columns="source"), quantity=quantity).events
    found = [
        ((row["cpu"], time), row.get("source"))
        for row in pieces.to_dict("records")
        for time in np.arange(row["duration_ns"]) + row["start_ns"]
    ]
    assert sorted(found) == sorted(expected.items())
