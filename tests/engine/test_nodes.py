"""On a cluster, a thread stays on the node where it starts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from jitterlab.engine.events import Occupied
from jitterlab.simulation.plan import Plan
from tests.engine.programs import thread
from tests.parts.schedulers.test_affinity_and_balancing import Line

MS = 10**6

SCHEDULERS = [jl.Fifo(), jl.RoundRobin(), jl.Cfs(), jl.Cfs(kernel="5.15"), jl.Eevdf(), Line()]


def given_threads(*threads):
    class Given(jl.Workload):
        def start(self, cores):
            return threads

    return Given()


def cluster(workload, ranks, size, scheduler=SCHEDULERS[0]):
    return jl.Scenario(cluster={"ranks": ranks, "cores_per_node": size}, workload=workload, scheduler=scheduler)


def nodes_used(scenario):
    used, size = {}, scenario.cluster.cores_per_node
    observers = [
        lambda run: run.listen(Occupied, lambda event: used.setdefault(event.task, set()).add(event.core // size))
    ]
    Plan(scenario, "events").run(1, observers=observers)
    return used


@pytest.mark.parametrize("scheduler", SCHEDULERS, ids=lambda each: type(each).__name__)
def test_an_idle_node_cannot_help_a_crowded_one(scheduler):
    workload = jl.Phases(phases=1, work="600ms", threads=3)
    assert Plan(cluster(workload, 2, 1, scheduler)).run(1).runtime == 1200 * MS


@settings(max_examples=60)
@given(st.sampled_from(SCHEDULERS), st.integers(2, 7), st.integers(1, 4), st.integers(1, 12))
def test_no_scheduler_moves_a_thread_to_another_node(scheduler, ranks, size, threads):
    daemon = {"background": True, "work": "1ms", "sleep": "2ms"}
    work = jl.Exponential(mean="5ms")
    workload = jl.Phases(phases=4, work=work, threads=threads, pinned=False, tasks={"daemon": daemon})
    used = nodes_used(cluster(workload, ranks, size, scheduler))
    assert all(len(nodes) == 1 for nodes in used.values())
    assert all(used[f"thread {i}"] == {i // size} for i in range(min(threads, ranks)))


def test_threads_beyond_one_a_core_are_shared_out_evenly():
    assert Plan(cluster(jl.Phases(phases=1, work="1ms", threads=12), 6, 4)).run(1).runtime == 2 * MS


def test_a_free_thread_leaves_a_node_to_the_one_that_needs_it():
    work = ops.compute("1ms")
    workload = given_threads(thread("free", work), thread("wide", work, cores="0-1"), thread("tied", work, cores=[2]))
    assert nodes_used(cluster(workload, 3, 1)) == {"free": {1}, "wide": {0}, "tied": {2}}


def test_a_child_starts_on_its_parents_node_unless_its_affinity_is_elsewhere():
    work = ops.compute("1ms")
    parent = thread("parent", ops.spawn(thread("near", work)), ops.spawn(thread("far", work, cores=[0])), cores=[3])
    assert nodes_used(cluster(given_threads(parent), 4, 2)) == {"near": {1}, "far": {0}}


def test_a_new_affinity_counts_within_the_node():
    def moved(cores):
        return nodes_used(cluster(given_threads(thread("a", ops.set_affinity(cores), ops.compute(5), cores=[3])), 4, 2))

    assert moved("0-2") == {"a": {1}}
    with pytest.raises(jl.InputError, match=r"'a' cannot move to core 0, which is on another node\. .* 2 to 3"):
        moved("0-1")


@pytest.mark.parametrize("kind", ["cfs", "eevdf"])
def test_a_node_is_scheduled_as_a_machine_of_its_size(kind):
    workload = {"kind": "tasks", "duration": "23ms", "tasks": {name: {"cores": 0} for name in "abc"}}
    machine = jl.Scenario(machine={"cores": 2}, workload=workload, scheduler={"kind": kind})
    assert Plan(cluster(workload, 64, 2, {"kind": kind})).run(1).cpu == Plan(machine).run(1).cpu


def test_a_scheduler_of_one_machines_cores_is_refused_on_several_nodes():
    workload = {"kind": "superfunctions", "benchmark": "apache", "duration": "1ms"}
    with pytest.raises(jl.InputError, match=r"scheduler\.kind: .* cluster.cores_per_node: schedtask .* several nodes"):
        cluster(workload, 4, 2, {"kind": "schedtask"})
