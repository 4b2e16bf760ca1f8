"""NUMA nodes, against closed forms."""

import pytest

import jitterlab as jl
from jitterlab.parts.memory.detailed import DetailedMemory
from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.workloads.references import READ, WRITE
from tests.engine.test_part import Does, after, doing
from tests.parts.memory.machines import block, cache, memory

LOCAL, REMOTE, TRANSFER = 100, 180, 30
MEMORY = {"caches": {"l1": cache(1, 4, 4)}, "latency": "100ns", "transfer": "30ns", "quantum": "1us"}


def scanning(size, work, numa, stride=64, **keys):
    """One thread on core 0 of four, which misses once in each nanosecond of work."""
    profile = {"references": 1, "data": {"array": {"size": size, "pattern": "loop", "stride": stride}}}
    machine = {"cores": 4, "frequency": "1GHz", "memory": MEMORY | keys, "numa": {"remote_latency": "180ns"} | numa}
    return jl.Scenario(
        machine=machine, workload=jl.Phases(phases=1, threads=1, work=work, profile=profile), replications=1
    )


@pytest.mark.parametrize("sample", [1, 4])
@pytest.mark.parametrize(
    ("nodes", "pages", "remote"), [(2, "first-touch", 0), (2, "interleave", 1 / 2), (4, "interleave", 3 / 4)]
)
def test_a_scan_stalls_for_the_mean_of_the_two_latencies(nodes, pages, remote, sample):
    summary = jl.simulate(scanning("64KiB", "4096ns", {"nodes": nodes, "pages": pages}, sample=sample)).summary
    assert summary["remote_share"] == remote
    assert summary["runtime_ns"] == 4096 * (1 + LOCAL + remote * (REMOTE - LOCAL))


@pytest.mark.parametrize(("core", "latency"), [(1, LOCAL), (2, REMOTE)])
def test_pages_stay_where_they_were_first_touched_when_their_thread_moves(core, latency):
    # One line in each of 50,000 pages, which is more than the table of pages begins with.
    scenario = scanning(50_000 * 4096, "100us", {}, stride=4096)
    move = after(50_000 * (1 + LOCAL), lambda run: run.system.set_affinity(run.tasks[0], [core]))
    summary = doing(move, scenario).summary
    assert summary["runtime_ns"] == pytest.approx(50_000 * (2 + LOCAL + latency), abs=1000)
    assert summary["remote_share"] == pytest.approx((latency == REMOTE) / 2, abs=0.001)


def stalls(*turns):
    caches = Hierarchy(memory(**MEMORY), 4)
    placed = DetailedMemory(caches.chip.config, 4, 1e9)
    placed.place_pages(2, REMOTE, interleave=False)
    caches.chip = placed.chip
    found = []
    for core, kind in turns:
        before = sum(caches.stall_ns)
        caches.feed(block((kind, 0)), core)
        found.append(sum(caches.stall_ns) - before)
    return found


def test_a_line_from_a_cache_in_another_node_costs_the_difference_more():
    far = TRANSFER + REMOTE - LOCAL
    assert stalls((0, READ), (1, READ), (2, READ), (3, READ)) == [LOCAL, TRANSFER, far, TRANSFER]
    assert stalls((0, WRITE), (1, WRITE), (2, WRITE), (0, READ), (0, WRITE)) == [LOCAL, TRANSFER, far, far, far]


def test_schedulers_see_the_nodes():
    seen = []
    scenario = scanning("4KiB", "9ns", {})
    jl.simulate(scenario.update({"parts.mine": Does(what=lambda run: seen.append(run.system.groups))}))
    assert seen == [(2,)]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"machine.numa.nodes": 3}, "machine.numa.nodes: 3 does not divide the 4 cores"),
        ({"machine.numa.remote_latency": "80ns"}, "remote_latency: this cannot work with machine.memory.latency"),
        ({"machine.memory.kind": "analytic"}, "machine.numa: this cannot work with machine.memory.kind"),
        ({"machine.memory": None}, "machine.numa: this cannot work with machine.memory.kind"),
    ],
)
def test_nodes_that_cannot_be_simulated_are_refused(changes, words):
    with pytest.raises(jl.InputError, match=words):
        jl.simulate(scanning("4KiB", "9ns", {}).update(changes))
