import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.analysis.fitting.binning import BinnedLengths, lengths_of


@given(st.lists(st.integers(1, 10**12) | st.integers(1, 50), min_size=1, max_size=400))
def test_cells_hold_exactly_the_events_between_their_edges(durations):
    edges, counts, *_ = BinnedLengths.of_events(np.array(durations), threshold=0).cells()
    assert (np.diff(edges) > 0).all()
    assert counts.tolist() == np.histogram(durations, np.append(edges, np.inf))[0].tolist()


@pytest.mark.parametrize("step", [1, 10, 1000, 238.42])
def test_the_step_of_the_clock_is_found(step):
    ticks = np.round(np.random.default_rng(1).lognormal(10, 0.5, 20_000) / step)
    jitter = np.random.default_rng(2).random(len(ticks)) * (step % 1 > 0)
    assert BinnedLengths.of_events((ticks * step + jitter).astype(np.int64), None).step == pytest.approx(step, abs=1)


def test_buckets_of_all_cpus_are_pooled_and_overlapping_ones_joined():
    lows, highs = np.array([0.0, 10, 0, 10, 15, 40]), np.array([10, 20, 10, 15, 30, np.inf])
    lengths = BinnedLengths.of_buckets(lows, highs, np.array([1, 2, 3, 4, 5, 6]), 0)
    assert lengths.highs.tolist() == [10, 30, np.inf]
    assert (lengths.counts.tolist(), lengths.total, lengths.overflows) == ([4, 11, 6], 21, 6)


def test_no_cell_splits_a_bucket_and_the_overflows_are_the_last():
    lows = np.arange(0, 500_000, 1000.0)
    counts = np.random.default_rng(1).poisson(np.geomspace(1000, 1, len(lows))) + 1
    edges, in_cells, *_ = BinnedLengths.of_buckets(lows, np.append(lows[1:], np.inf), counts, 0).cells()
    assert np.isin(edges[1:], lows).all()
    assert (edges[-1], in_cells[-1], in_cells.sum()) == (lows[-1], counts[-1], counts.sum())


def test_pieces_of_a_detour_are_joined_for_all_sources_and_for_one():
    events = {"start_ns": [0, 5, 7, 100], "duration_ns": [5, 2, 6, 9], "detour": [0, 0, 0, 1], "source": list("abab")}
    recording = jl.Recording(events=pd.DataFrame(events))
    assert lengths_of(recording).lows.tolist() == [8.5, 12.5]
    assert lengths_of(recording, "a").lows.tolist() == [10.5]
    assert lengths_of(recording, "b").lows.tolist() == [1.5, 8.5]


def test_a_quantum_that_lost_no_time_is_no_detour():
    assert lengths_of(jl.Recording(events=pd.DataFrame({"duration_ns": [0, 0, 7, 9]}))).total == 2
