"""The constants and rules of CFS from Linux 4.0 to 6.5."""

import pytest

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import plan_of, schedule, thread

MS = 10**6


@pytest.mark.parametrize(
    ("kernel", "busy_factor"), [("4.19", 32), ("5.4", 32), ("5.10", 16), (5.15, 16), ("6.5.0-44-generic", 16)]
)
def test_a_later_kernel_brings_its_constants(kernel, busy_factor):
    cfs = jl.Cfs(kernel=kernel)
    assert (cfs.latency, cfs.min_granularity, cfs.wakeup_granularity) == (6 * MS, 0.75 * MS, MS)
    assert (cfs.kernel, cfs.sleeper_credit, cfs.busy_factor, cfs.imbalance) == (str(kernel), 0.5, busy_factor, 1.17)


@pytest.mark.parametrize(
    ("kernel", "problem"), [("6.6", "eevdf"), ("3.10", "not a known"), ("new", "not a known"), (5.10, "in quotes")]
)
def test_other_kernels_are_refused(kernel, problem):
    with pytest.raises(jl.InputError, match=f"kernel: .*{problem}"):
        jl.Cfs(kernel=kernel)


@pytest.mark.parametrize(
    ("kernel", "cores", "turn_ms"), [("5.15", 1, 3), ("5.15", 4, 9), ("5.15", 64, 12), ("2.6.32", 64, 17.5)]
)
def test_later_kernels_scale_their_slices_for_at_most_eight_cores(kernel, cores, turn_ms):
    threads = [thread(name, ops.compute("30ms"), cores=[0]) for name in "ab"]
    spans = schedule(threads, cores, jl.Cfs(kernel=kernel, tick="100us", start_debit=False))
    assert spans[0][:2] == (0, round((turn_ms + 0.1) * MS))


@pytest.mark.parametrize(("kernel", "at_once"), [("2.6.32", False), ("5.15", True)])
def test_in_a_later_kernel_a_waking_task_takes_an_idle_core(kernel, at_once):
    sleeper = thread("sleeper", ops.sleep("3.5ms"), ops.compute("10us"))
    busy = thread("busy", ops.sleep("1ms"), ops.compute("20ms"), cores=[0])
    spans = schedule([sleeper, busy], 2, jl.Cfs(kernel=kernel))
    assert ((3_500_000, 3_510_000, 1, "sleeper") in spans) == at_once


def test_a_light_task_that_is_a_slice_ahead_yields_after_the_minimum_granularity():
    # Its slice is 6 ms x 335 / 1359 = 1.48 ms, and its virtual runtime passes that after 0.48 ms.
    threads = [thread("light", ops.compute("9ms"), nice=5), thread("usual", ops.compute("9ms"))]
    assert schedule(threads, 1, jl.Cfs(kernel="5.15", tick="50us", start_debit=False))[0] == (0, 750_000, 0, "light")


def test_a_later_kernel_shares_by_weight_and_keeps_every_core_busy():
    def endless(name, **options):
        return thread(name, ops.compute("1h"), **options)

    cpu = plan_of([endless("a"), endless("b", nice=5)], 1, jl.Cfs(kernel="6.1"), "2s").run(1).cpu
    assert cpu["a"] / cpu["b"] == pytest.approx(1024 / 335, rel=0.02)
    crowded = [thread(str(i), ops.set_affinity("0-3"), ops.compute("1h"), cores=[0]) for i in range(8)]
    cpu = plan_of(crowded, 4, jl.Cfs(kernel="6.1"), "2s", groups=(2,)).run(1).cpu
    assert list(cpu.values()) == pytest.approx([1e9] * 8, rel=0.1)
