"""What holds for any mix of locks, barriers, sleeps, children and migrations."""

from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from jitterlab.simulation.plan import Plan
from tests.engine.programs import thread

LENGTH = {"kind": "exponential", "mean": "40us"}
CALLS = {kind: {"duration": LENGTH} for kind in ("broadcast", "broadcast_wait", "unlock", "lock_unlock")}
NOISE = {"detours": {"kind": "poisson", "rate": "1500Hz", "duration": LENGTH}, "calls": {"kind": "sync", **CALLS}}
STEPS = st.tuples(st.sampled_from(["lock", "sleep", "child", "move", "call", "frame"]), st.integers(1, 600))


def operations(kind, size, mutex):
    work = ops.compute(f"{size}us")
    child = thread("child", work)
    return {
        "lock": [ops.lock(mutex), work, ops.unlock(mutex)],
        "sleep": [ops.sleep(f"{size}us")],
        "child": [ops.spawn(child), work, ops.join(child)],
        "move": [ops.set_affinity([size % 3]), work],
        "call": [ops.syscall("20us", blocks=f"{size}us")],
        "frame": [ops.frame("1ms") if size % 2 else ops.end_frame(), work],
    }[kind]


@given(
    programs=st.lists(st.lists(STEPS, max_size=5), min_size=1, max_size=5),
    spin=st.sampled_from([0, "20us", "1ms"]),
    scheduler=st.sampled_from([jl.Fifo(), jl.RoundRobin(time_slice="100us", switch_cost="3us"), jl.Cfs()]),
    rule=st.sampled_from(["critical-path", "per-thread"]),
    latency=st.sampled_from([0, "15us"]),
)
def test_watching_changes_nothing_no_time_is_lost_and_silence_is_nominal(programs, spin, scheduler, rule, latency):
    class Mixed(jl.Workload):
        def start(self, cores):
            mutex, meet = ops.Mutex(spin=spin), ops.barrier(ops.Barrier(len(programs), spin=spin))
            for number, steps in enumerate(programs):
                each = [operation for step in steps for operation in operations(*step, mutex)]
                yield thread(str(number), *each, meet, ops.compute("400us"))

    def run(dvfs, noise):
        machine = {"cores": 3, "dvfs": dvfs, "bus": {"latency": latency}}
        return Plan(jl.Scenario(machine=machine, scheduler=scheduler, workload=Mixed(), noise=noise)).run(1)

    compensate = jl.Compensate(transition="10us", ramp="20us", rule=rule)
    plain, controlled, silent = run(None, NOISE), run(compensate, NOISE), run(compensate, {}).findings
    assert (run(jl.JitterMonitor(rule=rule), NOISE).ledger == plain.ledger).all()
    assert (controlled.work, list(controlled.ledger.sum(axis=1))) == (plain.work, [controlled.runtime] * 3)
    assert (sum(each.transitions for each in silent["machine.dvfs"]), silent["machine.dvfs.jitter_units"].estimate) == (
        0,
        0,
    )
