"""A sweep keeps only summaries, so it finds a memory system's warnings and errors before its trials."""

import pytest

import jitterlab as jl
from tests.parts.memory.machines import cache

BASE = jl.Scenario(
    machine={"cores": 2, "memory": {"kind": "analytic", "latency": "80ns", "caches": {"l1": cache(1, 64, 8)}}},
    workload={"kind": "phases", "phases": 1, "work": "1us", "profile": {"data": {"t": {"size": 512, "shared": "t"}}}},
)


def test_a_sweep_gives_the_warnings_of_each_treatment_s_run():
    levels = ["80ns", "0ns"]
    swept = jl.sweep(BASE, factors={"machine.memory.latency": levels}, replications=1).warnings
    alone = {each for level in levels for each in jl.simulate(BASE.update({"machine.memory.latency": level})).warnings}
    assert len(alone) == 2
    assert alone <= set(swept)


def test_a_sweep_warns_of_a_profile_without_caches():
    swept = jl.sweep(BASE.update({"machine.memory": None}), factors={"machine.cores": [1, 2]}, replications=1)
    assert any("no effect on a machine without caches" in each for each in swept.warnings)


def test_a_treatment_that_its_memory_cannot_run_is_refused_before_any_trial():
    with pytest.raises(jl.InputError, match=r"machine\.memory\.pinning: analytic memory cannot"):
        jl.sweep(BASE, factors={"machine.memory.pinning": [False, True]}, replications=1)


def test_a_trace_that_has_changed_is_not_resumed_from(tmp_path):
    traced = BASE.update({"workload.profile": None, "workload.trace": tmp_path / "din", "workload.work": "10us"})
    cpis = []
    for lines in (4096, 1):
        (tmp_path / "din").write_text("".join(f"0 {64 * line:x}\n" for line in range(lines)))
        swept = jl.sweep(traced, factors={"machine.cores": [1, 2]}, replications=1, out=tmp_path / "out")
        cpis.append(swept.tables["results"]["cpi"].mean())
    assert cpis == pytest.approx([1 + 240, 1], rel=0.02)
