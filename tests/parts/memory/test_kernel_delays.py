"""Synchronisation delays as the kernel's instructions, on a machine with caches."""

import os

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab import ops
from jitterlab.engine import ledger
from jitterlab.parts.memory import kernel_delays
from jitterlab.simulation.plan import Plan
from tests.engine.programs import plan_of, thread
from tests.instruction_recordings import Instruction, Program

pytestmark = pytest.mark.slow
both_kinds = pytest.mark.parametrize("kind", ["detailed", "analytic"])
US = 1000
CACHES = {"l1": {"level": 1, "size": "8KiB", "ways": 2}, "l2": {"level": 2, "size": "64KiB", "ways": 4, "latency": 12}}
# Each instruction takes one cycle, and one in a hundred misses for 300: a quarter of the time is work.
MISSING = {"references": 0.01, "data": {"tables": {"size": "1GiB"}}}
# It stays in the caches, unless the program pushes it out.
SMALL = {"references": 0.05, "data": {"tables": {"size": "24KiB"}}}
LENGTHS = {"kind": "lognormal", "median": "40us", "sigma": 0.6}


def heap(size):
    return {"references": 0.02, "data": {"heap": {"size": size, "pattern": "loop", "stride": 64}}}


def barriers(kind="detailed", kernel=SMALL, duration=LENGTHS, profile=None, phases=41, **memory):
    return jl.Scenario(
        machine={"cores": 4, "memory": {"kind": kind, "caches": CACHES, "latency": "100ns", "kernel": kernel} | memory},
        workload={"kind": "phases", "phases": phases, "work": "30us", "profile": profile},
        noise={"calls": {"kind": "sync", "broadcast_wait": {"duration": duration}}},
        parts={"log": {"kind": "sync-delays"}},
        replications=1,
    )


def stretch(scenario):
    """Return the time that the delays took, over their stated lengths."""
    summary = jl.simulate(scenario).summary
    return summary["sync_total_ns"] / summary["sync_stated_ns"]


def kernels_instructions(scenario):
    return Plan(scenario).run(1).findings["machine.memory"].stats.instructions[0].tolist()


@pytest.fixture
def pilots(monkeypatch):
    """The pilot runs that are made."""
    made, simulator = [], kernel_delays.Simulator
    monkeypatch.setattr(kernel_delays, "_of_content", {})
    monkeypatch.setattr(
        kernel_delays, "Simulator", lambda *given, **more: made.append(given) or simulator(*given, **more)
    )
    return made


@both_kinds
def test_a_delay_is_the_privileged_instructions_that_last_as_long_and_all_its_time_is_its_sources(kind):
    scenario = barriers(kind, MISSING, "100us", phases=11)
    result = jl.simulate(scenario)
    time = result.tables["ledger"].groupby("account")["time_ns"].sum()
    assert time["calls/broadcast-wait"] == result.summary["sync_total_ns"] == pytest.approx(30 * 100 * US, rel=0.02)
    assert (time["work"], time.get("memory stall", 0)) == (44 * 30 * US, 0)
    assert kernels_instructions(scenario) == [0, pytest.approx(30 * 100 * US * 3 / 4, rel=0.02)]


@both_kinds
def test_frequency_shortens_a_delays_work_and_not_its_stalls_which_draw_no_power(kind):
    scenario = barriers(kind, MISSING, "100us", phases=11).update({"machine.dvfs": {"kind": "fixed"}})
    nominal, fast = (jl.simulate(scenario.update({"machine.dvfs.factor": factor})).summary for factor in (1, 1.2))
    assert fast["sync_total_ns"] / nominal["sync_total_ns"] == pytest.approx((1 / 1.2 + 3) / 4, abs=0.001)
    assert nominal["energy_core_seconds"] == pytest.approx((44 * 30 + 30 * 25) * 1e-6, rel=0.01)
    assert fast["energy_overhead"] == pytest.approx(0.44)
    busy = [44 * 30 / factor + 30 * 25 * (1 / factor + 3) for factor in (1, 1.2)]
    assert 1 + fast["power_overhead"] == pytest.approx(1.44 * busy[0] / busy[1], rel=0.005)


@pytest.mark.parametrize("memory", [{}, {"sample": 4}, {"kind": "analytic"}, {"bandwidth": "1GB/s"}])
@pytest.mark.parametrize("size", ["4KiB", "1MiB"])
def test_delays_take_their_stated_time_whether_or_not_the_program_evicts_the_kernel(memory, size):
    assert stretch(barriers(profile=heap(size), **memory)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("warm_up_subframes", [0, 14])
def test_delays_take_their_stated_time_both_where_the_kernel_stays_warm_and_where_not(
    warm_up_subframes,
):
    # As in barnes, a flood of delays in quick succession comes first, and a few follow long stretches of work.
    class TwoPhases(jl.Workload):
        def start(self, cores):
            barrier, profile = ops.Barrier(cores), jl.Profile.of(heap("1MiB"))
            steps = [ops.compute("1us", profile), ops.barrier(barrier)] * 150
            steps += [ops.compute("30us", profile), ops.barrier(barrier)] * 30
            return [thread(f"t{core}", *steps, cores=[core]) for core in range(cores)]

    dvfs = {"kind": "fixed", "subframe": "100us", "warm_up_subframes": warm_up_subframes}
    scenario = barriers(duration="20us").update({"workload": TwoPhases(), "machine.dvfs": dvfs})
    took = jl.simulate(scenario).tables["sync_delays"]["duration_ns"]
    assert (len(took) == 3 * 180) == (not warm_up_subframes)
    assert took[-3 * 28 :].mean() == pytest.approx(20 * US, rel=0.05)
    assert took.mean() == pytest.approx(20 * US, rel=0.05)


def test_a_kernel_that_is_evicted_gets_fewer_instructions_into_the_same_time():
    warm, cold = (kernels_instructions(barriers(profile=heap(size)))[1] for size in ("4KiB", "1MiB"))
    assert cold < warm / 2


REMEDIES = [
    {"machine.memory.os_cache": {"size": "32KiB", "ways": 4, "latency": 3}},
    {"machine.memory.pinning": True},
    {"machine.memory.prefetch": True},
    {"machine.memory.caches.l2.prefetcher": "next-line"},
    {"machine.dvfs": {"kind": "compensate", "transition": "10us"}},
    {"machine.frequency": "2GHz"},
]


@pytest.mark.parametrize("remedy", REMEDIES)
def test_no_remedy_changes_the_instructions_of_a_delay(remedy, pilots):
    scenario = barriers(profile=heap("1MiB"), duration="40us", phases=11)
    plain = kernels_instructions(scenario)
    kernel_delays._of_content.clear()
    # Each of the 30 delays is rounded to a nanosecond, and each core may be within one instruction.
    assert kernels_instructions(scenario.update(remedy)) == pytest.approx(plain, abs=30 * 2 + 4)


def test_an_os_cache_shortens_the_delays_of_a_kernel_that_fits_in_it():
    assert stretch(barriers(profile=heap("1MiB"), phases=21).update(REMEDIES[0])) < 0.6


def test_remedies_seeds_and_replications_share_their_pilot_runs(pilots):
    scenario = barriers(profile=heap("4KiB"), phases=71)
    for changes in ({"replications": 2}, {"seed": 7}, {"machine.dvfs": {"kind": "fixed"}}):
        jl.simulate(scenario.update(changes))
    for remedy in REMEDIES:
        Plan(scenario.update(remedy)).run(1)
    assert len(pilots) == 1
    Plan(scenario.update({"workload.work": "20us"})).run(1)
    assert len(pilots) == 2


def test_a_trace_that_has_changed_gets_a_new_pilot_run(pilots, tmp_path):
    file = tmp_path / "loop.din"
    scenario = barriers(phases=71).update({"workload.trace": str(file), "workload.work": "1us"})
    for version in (1, 1, 2):
        file.write_text("".join(f"0 {64 * line:x}\n" for line in range(version * 10)))
        os.utime(file, (version, version))
        Plan(scenario.update({})).run(1)
    assert len(pilots) == 2


@both_kinds
def test_a_delay_that_no_pilot_run_meets_finds_empty_caches(kind):
    # The mutex is contended only under a part that the pilot runs lack.
    class Slows(jl.Part):
        def attach(self, run):
            run.set_speed(1, 0.1)

    mutex = ops.Mutex()
    holder = thread("holder", ops.lock(mutex), ops.compute("1us"), ops.unlock(mutex), cores=[1])
    worker = thread("a", ops.compute("2us"), ops.lock(mutex), ops.unlock(mutex), cores=[0])
    calls = {"kind": "sync", "lock_unlock": {"duration": "60us"}}
    scenario = plan_of([worker, holder], 2, memory=barriers(kind).machine.memory, calls=calls).scenario
    assert Plan(scenario.update({"parts.slows": Slows()})).run(1).stolen[0] == pytest.approx(60 * US, rel=0.1)


@both_kinds
def test_a_slower_core_or_a_busy_sibling_lengthens_only_the_work_of_a_delay(kind):
    scenario = barriers(kind, MISSING, "100us", phases=11)
    little = {"machine.core_types": {"little": {"cores": "0-3", "frequency": "1.5GHz"}}}
    assert stretch(scenario.update(little)) == pytest.approx((2 + 3) / 4, rel=0.02)
    shared = {f"machine.memory.caches.{name}.shared_by": 2 for name in CACHES}
    busy = {"machine.smt": {"speed": 0.5}, "noise.calls.broadcast": {"duration": "100us"}}
    assert stretch(scenario.update(shared | busy)) == pytest.approx((2 + 3) / 4, rel=0.02)


@both_kinds
def test_a_delay_is_in_none_of_the_programs_counts_even_if_the_run_ends_in_it(kind):
    scenario = barriers(kind, MISSING, "1ms", MISSING, 9, quantum="500us").update({"workload.duration": "700us"})
    result = jl.simulate(scenario)
    assert result.summary["cpi"] == pytest.approx(4, rel=0.03)
    assert result.summary["instructions"] == pytest.approx(5 * 30 * US * 3, rel=0.001)
    assert list(result.tables["sync_delays"]["duration_ns"]) == pytest.approx([1000 * US] * 3, rel=0.03)


@both_kinds
def test_a_unit_counts_a_delays_wait_for_the_bus_once(kind):
    changes = {"machine.dvfs": {"kind": "monitor", "threshold": 0}, "workload.phases": 6}
    result = jl.simulate(barriers(kind, MISSING, "100us", bandwidth="500MB/s").update(changes))
    assert result.summary["bus_delay_ns"] > 100 * US
    assert result.summary["jitter_estimate_ns"] == result.summary["jitter_ns"]


@both_kinds
def test_delays_that_are_preempted_moved_and_stretched_lose_no_time(kind):
    changes = {
        "workload.threads": 7,
        "workload.phases": 11,
        "scheduler": {"kind": "round-robin", "time_slice": "7us"},
        "noise.tick": {"kind": "poisson", "rate": "20kHz", "duration": "3us"},
        "machine.dvfs": {"kind": "compensate", "subframe": "20us", "transition": "1us"},
    }
    run = Plan(barriers(kind, profile=heap("1MiB")).update(changes)).run(1)
    assert (list(run.ledger.sum(axis=1)), run.work) == ([run.runtime] * 4, 7 * 11 * 30 * US)
    assert sum(time for time, _ in run.findings["parts.log"]["broadcast-wait"]) == run.stolen[0]
    assert sum(run.cpu.values()) == run.ledger[:, [ledger.WORK, ledger.STALL]].sum()


def test_delays_leave_a_recorded_threads_instructions_and_references_whole(tmp_path):
    # Between two barriers, a thread has a block of 400 instructions with one miss, or one too short for a nanosecond.
    program, rows = Program(), []
    long, short = program.block(*[Instruction("move")] * 400), program.block(Instruction("move"))
    for number in range(2):
        rows.append((number, "start", 0, 0, 0, -1, 0))
        for turn in range(1, 41):
            program.run((short, long)[turn % 2], (0, "r", 64 * (2 * turn + number)), thread=number)
            rows.append((number, "barrier", 10 * turn + number, 10 * turn + 2, (1, 400)[turn % 2], 1, 2))
        program.run(long, thread=number)
        rows.append((number, "exit", 500, 500, 400, -1, 0))
    columns = ["thread", "call", "start_ns", "end_ns", "instructions_before", "object", "parties"]
    recording = program.save(tmp_path / "program.parquet", pd.DataFrame(rows, columns=columns).assign(instructions=0))
    workload = jl.ProgramReplay(recording=recording)
    scenario = barriers(kernel=MISSING, duration="100us").update({"workload": workload, "machine.cores": 2})
    noisy, quiet = (jl.simulate(scenario.update({"noise.calls.enabled": enabled})) for enabled in (True, False))
    assert noisy.summary["sync_total_ns"] == pytest.approx(40 * 100 * US, rel=0.02)
    assert noisy.summary["instructions"] == quiet.summary["instructions"] == 2 * (20 * 401 + 400)
    own = [each.tables["thread_caches"].query("level == 'l1' and thread != '(kernel)'") for each in (noisy, quiet)]
    assert list(own[0]["accesses"]) == list(own[1]["accesses"])
