"""What a run with caches is warned of or refused, and how it ends. A cycle is a nanosecond."""

import pytest

import jitterlab as jl
from jitterlab.simulation.plan import Plan
from tests.parts.memory.machines import cache

STREAM = {"references": 0.1, "data": {"file": {"size": "1GiB", "pattern": "loop", "stride": 64}}}
TABLE = {"data": {"table": {"size": "1KiB", "shared": "table"}}}


def scenario(duration="1ms", profile=STREAM, cores=1, task=None, **memory):
    memory = {"caches": {"l1": cache(1, 64, 8)}, "latency": "100ns"} | memory
    tasks = {f"task {number}": {"profile": profile} | (task or {}) for number in range(cores)}
    return jl.Scenario(
        machine={"cores": cores, "frequency": "1GHz", "memory": memory},
        workload={"kind": "tasks", "duration": duration, "tasks": tasks},
        replications=1,
    )


def warnings_of(scenario):
    return " ".join(jl.simulate(scenario).warnings)


@pytest.mark.parametrize(("bandwidth", "cpi"), [(None, 1 + 0.1 * 100), ("64MB/s", 0.1 * 1000)])
def test_a_run_that_ends_within_an_analytic_slice_has_its_share_of_the_work(bandwidth, cpi):
    summary = jl.simulate(scenario("10ms", kind="analytic", bandwidth=bandwidth)).summary
    assert summary["throughput"] == pytest.approx(1 / cpi, rel=0.002)
    assert summary["stall_share"] == pytest.approx(1 - 1 / cpi, rel=0.002)


@pytest.mark.parametrize("more", [{}, {"interval": "4ms"}])
def test_counts_end_with_the_run_on_a_saturated_bus(more):
    result = jl.simulate(scenario("10ms", kind="analytic", bandwidth="64MB/s", **more))
    lines = 64e6 * 0.01 / 64  # all that the bus can carry
    assert result.tables["caches"]["misses"][0] == pytest.approx(lines, rel=0.02)
    assert (result.summary["instructions"], result.summary["cpi"]) == pytest.approx((10 * lines, 100), rel=0.02)
    assert not result.warnings


@pytest.mark.parametrize(("profile", "known"), [(STREAM, True), (TABLE, False)])
def test_sampled_tlb_misses_are_unknown_if_a_region_cannot_shrink(profile, known):
    tlbs = {"tlb": {"entries": 64, "penalty": 20}}
    result = jl.simulate(scenario("100us", profile, tlbs=tlbs, sample=4, interval="50us"))
    assert result.tables["caches"]["misses"].notna().tolist() == [True, known]


@pytest.mark.parametrize(
    ("latency", "cycles", "warning"),
    [
        ("0ns", (0, 12), "Main memory has no latency"),
        ("10ns", (0, 12), "less if main memory serves it than if 'l2' does"),
        ("80ns", (4, 0), "less if 'l2' serves it than if 'l1' does"),
        ("80ns", (4, 12), None),
    ],
)
def test_a_miss_that_is_quicker_than_a_hit_gets_a_warning(latency, cycles, warning):
    caches = {f"l{level}": cache(level, 64, 8, latency=each) for level, each in enumerate(cycles, 1)}
    found = warnings_of(scenario(caches=caches, latency=latency))
    assert warning in found if warning else not found


@pytest.mark.parametrize(
    ("cores", "transfer", "shared_by", "warns"),
    [(2, "0ns", 1, True), (2, "30ns", 1, False), (1, "0ns", 1, False), (2, "0ns", "all", False)],
)
def test_sharing_without_a_transfer_latency_gets_a_warning(cores, transfer, shared_by, warns):
    caches = {"l1": cache(1, 64, 8, shared_by=shared_by)}
    noisy = scenario("1ms", TABLE, cores, transfer=transfer, caches=caches).update(
        {"noise.tick": {"kind": "periodic", "period": "100us", "duration": "1us"}}
    )
    found = warnings_of(noisy)
    assert ("Give machine.memory.transfer" in found) == warns
    assert "kernel" not in found


def test_a_short_interval_shortens_the_default_quantum():
    result = jl.simulate(scenario("20ms", kind="analytic", interval="500us"))
    rows = result.tables["cache_intervals"]["instructions"].to_numpy()
    assert rows == pytest.approx(rows.mean(), rel=0.15)
    assert not result.warnings


@pytest.mark.parametrize(("kind", "duration"), [("detailed", 15_000), ("analytic", 2_500_000)])
def test_a_short_run_counts_no_instruction_past_its_end(kind, duration):
    result = jl.simulate(scenario(f"{duration}ns", kind=kind))
    done = result.summary["throughput"] * duration
    assert result.summary["instructions"] == pytest.approx(done, rel=0.01, abs=100)  # the last miss may end past it
    assert not result.warnings


def test_an_interval_below_the_quantum_gets_a_warning():
    result = jl.simulate(scenario("100ms", kind="analytic", interval="500us", quantum="1ms"))
    assert (result.tables["cache_intervals"]["instructions"] == 0).any()
    assert "nothing in others" in " ".join(result.warnings)
    assert not warnings_of(scenario("100ms", kind="analytic", interval="500us", quantum="100us"))


def test_a_burst_that_leaves_its_region_is_refused():
    with pytest.raises(jl.InputError, match=r"data\.table\.burst: 1,024 references, 64 bytes apart, .* 4,096 bytes"):
        scenario(profile={"data": {"table": {"size": "4KiB", "burst": 1024, "stride": 64}}})


def test_the_estimate_of_detailed_work_follows_the_programs_and_not_the_machine():
    napping = scenario("1s", STREAM | {"cpi": 2}, 2, {"work": "1ms", "sleep": "3ms"}, sample=2)
    assert Plan(napping.update({"machine.cores": 64})).instructions == pytest.approx(10**9 * 2 / 2 / 4 / 2)


def test_days_of_detailed_memory_are_refused_at_once():
    long = scenario("3000s", cores=4)
    with pytest.raises(jl.InputError, match=r"up to 1\.2e\+13 instructions .* \"analytic\""):
        Plan(long)
    assert Plan(long.update({"machine.memory.sample": 2})).instructions == pytest.approx(6e12)
    assert Plan(long.update({"machine.memory.kind": "analytic"})).instructions == 0


def test_a_run_with_caches_reports_its_progress_by_the_work_done():
    parts = []
    workload = {"kind": "phases", "phases": 2, "work": "50us", "profile": STREAM}
    Plan(scenario().update({"workload": workload})).run(1, report=parts.append)
    assert parts[:10] == pytest.approx([step / 11 for step in range(1, 11)], abs=0.011)


@pytest.mark.parametrize("kind", ["detailed", "analytic"])
@pytest.mark.parametrize(("shared_by", "cpi"), [(1, (1 + 2) / 1.2), ("all", 1 / 1.2 + 2)])
def test_only_a_private_cache_follows_the_frequency_even_on_one_core(kind, shared_by, cpi):
    caches = {"l1": cache(1, 1, 2), "l2": cache(2, 64, 8, latency=20, shared_by=shared_by)}
    loop = {"references": 0.1, "data": {"loop": {"size": "1KiB", "pattern": "loop", "stride": 64}}}
    fast = scenario("1ms", loop, kind=kind, caches=caches).update({"machine.dvfs": {"kind": "fixed", "factor": 1.2}})
    assert jl.simulate(fast).summary["cpi"] == pytest.approx(cpi, rel=0.01)
