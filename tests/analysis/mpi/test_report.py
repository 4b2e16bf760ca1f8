"""`inspect` on programs whose pattern and work are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from tests.mpi_recordings import halo, recorded


def by(result, table, key):
    return result.tables[table].set_index(key).to_dict("index")


def step_times(work):
    steps, ranks = np.indices(np.shape(work))
    return pd.DataFrame({"step": steps.ravel(), "rank": ranks.ravel(), "work_ms": np.ravel(work)})


def test_a_halo_shows_its_totals_steps_and_neighbours():
    result = jl.inspect(halo((4, 3), steps=10, size=1000, then=lambda mpi, step: mpi.collective("allreduce", 8)))
    expected = {"quantity": "program", "ranks": 12, "messages": 480, "message_bytes": 480_000, "most_peers": 4}
    expected |= {"steps": 10, "step_work_ns": 10**6, "imbalance": 0, "extrapolates": True, "grid": "4 x 3"}
    assert {key: result.summary[key] for key in expected} == expected
    calls = result.tables["calls"].set_index("call")[["count", "bytes", "received_bytes"]]
    assert calls.loc[["MPI_Isend", "MPI_Irecv", "MPI_Waitall", "MPI_Allreduce"]].to_numpy().tolist() == [
        [480, 480_000, 0],
        [480, 0, 480_000],
        [120, 0, 0],
        [120, 960, 0],
    ]
    each = {"messages_per_step": pytest.approx(1), "bytes_per_step": pytest.approx(1000)}
    assert by(result, "neighbours", "offset") == dict.fromkeys(["(+1, 0)", "(-1, 0)", "(0, +1)", "(0, -1)"], each)
    assert by(result, "sites", "call")["MPI_Irecv"] == {"site": "", "per_step": 4, "work_before_ns": 10**6}
    assert result.tables["steps"]["collectives"].tolist() == [1] * 10
    assert result.tables["traffic"].query("rank == 0")["peer"].tolist() == [1, 3, 4, 8]
    assert set(result.tables["ranks"]["compute_ns"]) == {10**7}
    assert "10 steps of 1 ms of work, evenly shared" in result.headline
    assert "grid of 4 x 3, so it can be extrapolated" in result.headline


def test_a_message_in_sendrecv_counts_once_and_one_to_nobody_not_at_all():
    result = jl.inspect(halo((3,), steps=5, periodic=False, style="sendrecv"))
    row = by(result, "calls", "call")["MPI_Sendrecv"]
    assert (result.summary["messages"], row["count"], row["bytes"], row["received_bytes"]) == (20, 30, 20_000, 20_000)


def test_imbalance_that_moves_is_told_from_imbalance_that_lasts():
    moving, lasting = jl.inspect(step_times([[3, 1], [1, 3]])), jl.inspect(step_times([[1, 3], [1, 3]]))
    assert (moving.summary["imbalance"], moving.summary["lasting_imbalance"]) == (0.5, 0)
    assert (lasting.summary["imbalance"], lasting.summary["lasting_imbalance"]) == (0.5, 0.5)
    assert "in each the slowest rank works 50% more" in moving.headline
    assert "rank 1 works 50% more" in lasting.headline
    assert moving.tables["steps"]["slowest_rank"].tolist() == [0, 1]


def test_what_a_table_does_not_say_is_unknown():
    result = jl.inspect(step_times([[1, 2]]))
    assert [result.summary[key] for key in ("messages", "set_up_share", "host_noise_share")] == [None] * 3
    assert result.tables["ranks"]["mpi_ns"].isna().all()


def test_set_up_and_calls_that_are_not_modelled_are_counted():
    def program(mpi):
        mpi.work(30_000_000)
        mpi.pcontrol(1)
        for _ in range(10):
            mpi.work(1_000_000)
            mpi.call("Win_fence", {"op": "unmodelled"})
            mpi.collective("barrier")
        mpi.pcontrol(0)

    result = jl.inspect(recorded(2, program))
    assert (result.summary["set_up_share"], result.summary["unmodelled_calls"]) == (0.75, 20)
    assert result.tables["calls"].query("not modelled")["call"].tolist() == ["MPI_Win_fence"]
    assert "MPI_Win_fence" in " ".join(result.warnings)


def test_a_pattern_that_cannot_be_extrapolated_says_why():
    def program(mpi):
        for _ in range(5):
            mpi.work(1_000_000)
            for peer in range(1, mpi.size) if mpi.rank == 0 else ():
                mpi.recv(peer)
            if mpi.rank:
                mpi.send(0)

    result = jl.inspect(recorded(7, program))
    assert result.summary["extrapolates"] is False
    assert "cannot be extrapolated to more ranks, since 100% of its messages go to or from rank 0" in result.headline


def test_a_recording_that_cannot_be_replayed_keeps_its_totals():
    whole = recorded(2, lambda mpi: mpi.collective("barrier" if mpi.rank else "allreduce"))
    for recording, calls in ((whole, 6), (replace(whole, mpi=whole.mpi[:0]), 0)):
        result = jl.inspect(recording)
        assert (result.summary["calls"], result.summary["extrapolates"]) == (calls, None)
        assert "cannot be replayed" in result.headline
        assert result.warnings


def test_one_slow_rank_in_a_thousand_shows_in_the_plot():
    work = np.ones((3, 1000))
    work[1, 777] = 2
    cells = jl.inspect(step_times(work)).plot("work").images[0].get_array()
    assert cells.shape == (125, 3)
    assert np.argwhere(cells == 2e6).tolist() == [[777 // 8, 1]]


def test_the_matrix_has_senders_as_rows_and_every_plot_is_drawn():
    result = jl.inspect(halo((3,), steps=4, offsets=lambda _: [np.array([1])]))
    assert result.plot("traffic").images[0].get_array().tolist() == [[0, 4000, 0], [0, 0, 4000], [4000, 0, 0]]
    assert result.to_html().count("<img") + result.to_html().count("<svg") >= len(result.plots) >= 4
