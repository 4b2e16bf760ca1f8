import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import thread
from tests.parts.dvfs.runs import US, by_cause, lateness, once, phases, simulate

HALF = {"smt": {"speed": 0.5}}


def run(works, cores=2, machine=HALF, **noise):
    """Run one piece of work on each of the first cores."""
    threads = [thread(str(core), ops.compute(work * US), cores=[core]) for core, work in enumerate(works) if work]
    return simulate(threads, cores, machine={"dvfs": None} | machine, **noise)


@pytest.mark.parametrize(("works", "time"), [([100], 100), ([100, 100], 200), ([100, 30], 130), ([100, 0, 100], 100)])
def test_a_thread_is_slowed_for_just_as_long_as_its_sibling_is_busy(works, time):
    summary = run(works, 4).summary
    assert (summary["runtime_ns"], summary["slowdown"]) == (time * US, 0)


def test_each_number_of_busy_siblings_has_its_speed():
    machine = {"smt": {"threads": 4, "speed": [0.8, 0.5, 0.25]}}
    assert run([10, 20, 40, 100], 4, machine).summary["runtime_ns"] == (10 / 0.25 + 10 / 0.5 + 20 / 0.8 + 60) * US


def test_an_idle_sibling_takes_a_detour_at_a_part_of_its_cost():
    summary = run([100], machine={"smt": {"speed": 0.75}}, a=once(10, 40, core=1)).summary
    assert (summary["runtime_ns"], summary["ideal_ns"]) == (110 * US, 100 * US)


def test_a_detour_keeps_its_length_and_its_sibling_slow():
    # The second thread has done 70 us when the first goes on, with 45 left.
    assert run([50, 100], a=once(10, 130)).summary["runtime_ns"] == (140 + 2 * 30 + 15) * US


def test_a_throttled_sibling_is_not_busy():
    stop = {"kind": "throttle", "period": "1ms", "duration": "300us", "speed": 0, "cores": [1]}
    assert phases(2, None, stop, HALF, threads=1, phases=5).summary["slowdown"] == 0


@pytest.mark.parametrize(
    ("spin", "is_busy", "time"), [(0, True, 130), (20, True, 140), (500, True, 200), (500, False, 130)]
)
def test_a_sibling_that_spins_is_busy_until_it_blocks(spin, is_busy, time):
    meet = ops.barrier(ops.Barrier(2, spin=spin * US))
    threads = [thread(str(core), ops.compute(work * US), meet, cores=[core]) for core, work in enumerate((100, 30))]
    machine = {"dvfs": None, "smt": {"speed": 0.5, "spin_is_busy": is_busy}}
    assert simulate(threads, 2, machine=machine).summary["runtime_ns"] == time * US


def test_a_background_task_on_the_sibling_is_a_slowdown():
    daemon = {"daemon": {"background": True, "cores": 1}}
    assert phases(2, None, None, HALF, threads=1, tasks=daemon).summary["slowdown"] == pytest.approx(1)


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), threads=st.integers(1, 4), spin=st.sampled_from([0, "15us"]))
def test_the_work_done_is_the_integral_of_the_speed_that_the_siblings_time_gives(seed, threads, spin):
    length = {"kind": "exponential", "mean": "9us"}
    workload = {"kind": "phases", "phases": 4, "work": length | {"mean": "30us"}, "threads": threads, "spin": spin}
    noise = {name: {"kind": "poisson", "rate": "20kHz", "duration": length} for name in "ab"}
    machine = {"cores": 2, "smt": {"speed": 0.6}}
    paused = jl.start(jl.Scenario(machine=machine, workload=workload, noise=noise, seed=seed, replications=1))
    spans = []
    paused.listen(jl.events.Occupied, spans.append)
    paused.finish()
    work = [span for span in spans if paused.accounts[span.account] == "work"]
    shared = sum(max(min(a.end, b.end) - max(a.start, b.start), 0) for a in work for b in spans if a.core != b.core)
    expected = sum(span.end - span.start for span in work) - 0.4 * shared
    assert sum(task.work_ns for task in paused.tasks) == pytest.approx(expected, abs=len(work))


def test_siblings_leak_as_one_and_an_instruction_takes_the_same_energy():
    summary = run([100, 100], machine={"smt": {"speed": 0.625}, "power": {"leakage": 0.25}}).summary
    assert summary["energy_core_seconds"] == pytest.approx((0.75 * 200 + 0.25 * 160) * 1e-6)


def test_siblings_share_a_level_and_their_slowness_is_no_debt():
    result = run([1000, 1000], 4, HALF | {"dvfs": {"kind": "compensate"}}, a=once(100, 33))
    assert list(result.tables["frequency"].query("factor == 1.1")["core"]) == [0, 1]
    assert by_cause(result) == {"kernel": 33}
    assert lateness(result)[1] <= 0


def with_caches(kind, work, machine, data, **memory):
    l1 = {"level": 1, "size": "32KiB", "ways": 8, "shared_by": 2}
    machine = machine | {"memory": {"kind": kind, "latency": "1ns", "caches": {"l1": l1}} | memory}
    return phases(2, None, None, machine, phases=30, work=work, profile={"references": 0.05, "data": {"all": data}})


@pytest.mark.parametrize(("kind", "work"), [("detailed", "1us"), ("analytic", "20us")])
def test_each_siblings_cpi_is_of_the_time_that_it_took(kind, work):
    result = with_caches(kind, {"kind": "exponential", "mean": work}, HALF, {"size": 64})
    time = result.tables["ledger"].query("account in ('work', 'memory stall')").groupby("core")["time_ns"].sum()
    programs = result.tables["programs"]
    assert list(programs["cpi"]) == pytest.approx(list(3 * time / programs["instructions"]), rel=1e-6)


@pytest.mark.parametrize(("kind", "work", "lines"), [("detailed", "1us", 150), ("analytic", "20us", 3000)])
def test_siblings_that_leave_a_barrier_together_take_just_the_time_that_the_bandwidth_needs(kind, work, lines):
    scan = {"size": "1GiB", "pattern": "loop", "stride": 64}
    summary = with_caches(kind, work, {"smt": {"speed": 0.3}}, scan, bandwidth="4GB/s").summary
    assert summary["runtime_ns"] == pytest.approx(2 * 30 * lines * 64 / 4, rel=0.01)


class Reader(jl.Part):
    def attach(self, run):
        run.env.process(self.read(run))

    def read(self, run):
        while True:
            yield run.env.timeout(777)
            run.counters("tasks")


def test_reading_the_counters_within_batches_changes_no_result():
    l1 = {"level": 1, "size": "1KiB", "ways": 2, "shared_by": 2}
    workload = jl.Phases(phases=2, work="2us", profile={"data": {"all": {"size": "1KiB"}}})
    machine = {"cores": 2, "memory": {"latency": "5ns", "caches": {"l1": l1}}} | HALF
    plain = jl.Scenario(machine=machine, workload=workload, replications=1)
    assert jl.simulate(plain.update({"parts.reader": Reader()})).summary == jl.simulate(plain).summary


def test_schedulers_see_siblings_as_their_smallest_group():
    assert jl.Machine(cores=8, groups=[4], **HALF).domains == (2, 4)


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"smt": {}}, "smt.speed: this key is missing"),
        ({"smt": {"speed": 1.2}}, "smt.speed"),
        ({"smt": {"speed": [0.7, 0.5]}}, "2 speeds do not fit 2 threads"),
        ({"cores": 3}, "smt.threads: 2 does not divide"),
        ({"dvfs": {"kind": "compensate", "shared_by": 3}}, "dvfs.shared_by: .* machine.smt.threads"),
        ({"memory": {"caches": {"l1": {"level": 1, "size": 1024, "ways": 2}}}}, "l1.shared_by: .* machine.smt.threads"),
    ],
)
def test_what_cannot_be_is_refused_by_its_keys(machine, words):
    with pytest.raises(jl.InputError, match=words):
        jl.Scenario(machine={"cores": 6} | HALF | machine)
