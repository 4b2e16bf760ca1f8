"""Runs that timed out bound their treatment's mean from below, and never make it the winner."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jitterlab as jl

STEADY = [0.31, 0.29, 0.30, 0.32, 0.28, 0.30]


def sweep(limit="1.5 s", **times):
    """Make a sweep's table from seconds, with None for a trial that timed out."""
    rows = [
        (number, replication, name, "ok", "", time * 1e9, time * 9e8)
        if time
        else (number, replication, name, "failed", f"it timed out: the time limit is {limit}", None, None)
        for number, name in enumerate(times, 1)
        for replication, time in enumerate(times[name], 1)
    ]
    return pd.DataFrame(
        rows, columns=["treatment", "replication", "variant", "status", "reason", "runtime_ns", "cpu_ns"]
    )


def test_a_command_that_is_quick_or_hangs_does_not_win():
    result = jl.analyze(sweep(steady=STEADY, hangs=[0.01, None] * 3), baseline="steady")
    steady, hangs = (row for _, row in result.tables["treatments"].iterrows())
    assert (steady["mean"], hangs["runs"], hangs["timed_out"]) == (pytest.approx(3e8), 3, 3)
    assert hangs[["mean", "mean_high", "std", "median"]].isna().all()
    assert result.tables["effects"][["effect", "effect_high", "p_value"]].isna().all(axis=None)
    assert result.tables["pairs"][["difference", "difference_high"]].isna().all(axis=None)
    assert result.tables["levels"]["mean"].isna().tolist() == [False, True]
    assert result.headline.startswith(
        "3 runs timed out, so the mean runtime with variant=hangs is unknown (at least 755"
    )
    assert [result.summary[key] for key in ("runs", "failed", "timed_out", "mean")] == [9, 3, 3, None]
    for name in result.plots:
        result.plot(name, Figure().subplots())


def test_a_treatment_that_always_timed_out_is_slower_by_at_least_the_limit():
    table = sweep("1 s", steady=STEADY, hangs=[None] * 6)
    result = jl.analyze(table.assign(cut_off_ns=np.where(table.status == "ok", np.nan, 1.5e9)))
    assert result.tables["effects"]["effect_low"][0] == pytest.approx(1.2e9, rel=0.02)
    assert result.tables["effects"]["p_value"][0] < 0.001
    assert "going from steady to hangs raises it by at least 1.1" in result.headline


def test_a_treatment_that_seems_faster_is_not_called_so_once_it_timed_out():
    result = jl.analyze(sweep("350 ms", steady=STEADY * 5, quick=[0.01, 0.02] * 15 + [None]))
    assert np.isnan(result.tables["effects"]["p_value"][0])
    assert "lowers" not in result.headline


def test_another_response_has_no_bound_but_other_treatments_keep_their_figures():
    result = jl.analyze(sweep(a=STEADY, b=[2 * time for time in STEADY], hangs=[0.01, None] * 3), "cpu_ns")
    assert result.tables["treatments"]["mean_low"].isna().tolist() == [False, False, True]
    assert result.tables["pairs"]["difference"].dropna().tolist() == pytest.approx([-2.7e8])


@pytest.mark.parametrize("slow", [">1.5,ok", "1.5,timeout", ",TIMED OUT", "timeout,ok"])
def test_a_user_s_table_may_mark_them(tmp_path, slow):
    lines = [f"steady,{time},ok" for time in STEADY] + ["hangs,0.01,ok", f"hangs,{slow}"] * 3
    (tmp_path / "t.csv").write_text("\n".join(["variant,seconds,status", *lines, ""]))
    result = jl.analyze(tmp_path / "t.csv", "seconds")
    assert (result.summary["timed_out"], result.summary["treatments"]) == (3, 2)
    assert result.tables["treatments"]["mean"].isna().tolist() == [True, False]
    assert ("at least 0.755" in result.headline) == ("1.5" in slow)
