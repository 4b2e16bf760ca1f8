"""Detours, delays and a scheduler's time that run the handlers of a recorded kernel."""

import pytest

import jitterlab as jl
from jitterlab.parts.memory.interface import KERNEL, PRIVILEGED
from jitterlab.recordings.instructions import system
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.unused_keys import unused_keys
from jitterlab.workloads.kernel import handlers
from tests.engine.programs import thread
from tests.instruction_recordings import Instruction, Program
from tests.system_recordings import BLOCK, Guest

US, LINE, PAGE = 1000, 64, 4096
SHARED, PER_CPU, STACK = (2**30 + number * PAGE for number in range(3))
CACHES = {
    "l1i": {"level": 1, "holds": "instructions", "size": "8KiB", "ways": 2},
    "l1d": {"level": 1, "holds": "data", "size": "8KiB", "ways": 2},
    "l2": {"level": 2, "size": "64KiB", "ways": 8, "latency": 12},
}
TICK = {"kind": "periodic", "period": "100us", "duration": "40us", "offset": "1us"}
CALLS = {"kind": "sync", "broadcast_wait": {"duration": "40us"}}
LINES = {"timer": 32, "NET_RX": 16, "futex": 128, "schedule": 48, "disk": 80, "BLOCK": 96}  # of code
HEAP = {"references": 0.05, "data": {"heap": {"size": "1MiB", "pattern": "loop", "stride": 64}}}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """Each type runs so many LINES. `read` writes a line of the kernel's, `write` a CPU's, and a fault an own one."""
    guest = Guest(128)
    guest.share(SHARED, system.KERNEL)
    guest.share(PER_CPU, system.PER_CPU)

    def run(name, **more):
        guest.places[name] = 0
        return guest.run(name, LINES[name], **more)

    for _ in range(3):
        guest.run("app", 20)
        run("NET_RX", parent=run("timer"))
        run("futex")
        run("schedule")
        run("BLOCK", parent=run("disk"))
        for name, address in (("read", SHARED), ("write", PER_CPU), ("page fault", STACK)):
            guest.run(name, 128, touches=("w", address))
    guest.run("timer", 1, cpu=1)
    return str(guest.save(tmp_path_factory.mktemp("kernel") / "kernel.parquet").path)


def scenario(kernel, noise, cores=1, profile=None, **memory):
    return jl.Scenario(
        machine={
            "cores": cores,
            "memory": {"caches": CACHES, "latency": "100ns", "transfer": "20ns", "kernel": kernel} | memory,
        },
        workload={"kind": "phases", "phases": 12, "work": "30us", "profile": profile},
        noise=noise,
        replications=1,
    )


def stats_of(scenario):
    return Plan(scenario).run(1).findings["machine.memory"].stats


def kernels_misses(scenario, level="l2"):
    stats = stats_of(scenario)
    return stats.misses[:, PRIVILEGED, stats.levels.index(level)].sum()


@pytest.mark.parametrize(
    ("names", "types"),
    [
        (("timer",), {"timer", "NET_RX"}),
        (("disk", "futex"), {"disk", "BLOCK", "futex"}),
        (("scheduler",), {"schedule"}),
        (("bottom half",), {"NET_RX", "BLOCK"}),
    ],
)
def test_a_name_is_a_type_or_a_category_and_an_interrupt_brings_its_bottom_halves(kernel, names, types):
    recording = jl.read(kernel)
    tables = recording.system
    assert set(tables.types["name"][tables.stints["type"][handlers.stints_named(tables, names)]]) == types
    lap = handlers.lap_of(handlers.handler_of(recording, names), LINE)
    assert len(set(lap.references["address"].tolist())) == sum(LINES[name] for name in types)
    assert lap.references["instructions"].sum() % (3 * BLOCK * sum(LINES[name] for name in types)) == 0


def test_the_package_s_linux_has_each_usual_handler_and_no_program():
    linux = jl.Memory(caches=CACHES, kernel="linux").kernel
    assert linux.to_dict() == {"file": "linux"}
    recording = handlers.read_kernel(linux.path)
    detours, delays, scheduler = (
        handlers.stints_named(recording.system, names) for names in (linux.detours, linux.delays, linux.scheduler)
    )
    assert (detours != delays).all()
    assert 0 < scheduler.sum() == (scheduler & delays).sum() < delays.sum()


def test_a_long_handler_is_cut(kernel, monkeypatch):
    monkeypatch.setattr(handlers, "MOST_INSTRUCTIONS", 5008)
    handler = handlers.handler_of(jl.read(kernel), ("futex",))
    assert handlers.lap_of(handler, LINE).references["instructions"].sum() == 5008


@pytest.mark.slow
@pytest.mark.parametrize(
    "machine",
    [
        {},
        {"machine.memory.sample": 16},
        {"machine.pipeline": {}},
        {"machine.pipeline": {"in_order": True}, "machine.memory.sample": 4},
        {"machine.memory.kind": "analytic"},
    ],
)
@pytest.mark.parametrize(
    ("changes", "types"),
    [
        ({"noise.tick": TICK}, "timer NET_RX"),
        ({"noise.tick": TICK | {"handler": "disk"}}, "disk BLOCK"),
        ({"noise.tick": TICK, "noise.disk": TICK | {"handler": "disk"}}, "timer NET_RX disk BLOCK"),
        ({"noise.tick": TICK, "machine.memory.kernel.detours": "futex"}, "futex"),
        ({"workload.threads": 2, "scheduler": {"kind": "fifo", "switch_cost": "2us"}}, "schedule"),
        ({"workload.threads": 2, "noise.calls": CALLS}, "futex schedule"),
        ({"workload.threads": 2, "noise.calls": CALLS | {"handler": ["BLOCK"]}}, "BLOCK"),
    ],
)
def test_each_use_of_the_kernel_fetches_the_lines_of_its_own_handler(kernel, changes, types, machine):
    lines = sum(LINES[name] for name in types.split())
    error = 0.25 * ("machine.memory.kind" in machine)  # which forgets by averages
    assert kernels_misses(scenario({"file": kernel}, {}).update(changes | machine)) == pytest.approx(lines, rel=error)


@pytest.mark.slow
def test_a_system_call_without_a_profile_runs_the_handlers_of_delays(kernel):
    class Calls(jl.Workload):
        def start(self, cores):
            return [thread("a", jl.ops.syscall("60us"))]

    assert kernels_misses(scenario(kernel, {}).update({"workload": Calls()})) == LINES["futex"] + LINES["schedule"]


@pytest.mark.slow
@pytest.mark.parametrize(("handler", "is_shared"), [("read", True), ("write", False), ("page fault", False)])
def test_cores_have_the_kernels_pages_in_common_and_others_of_their_own(kernel, handler, is_shared):
    llc = {"l2": CACHES["l2"] | {"shared_by": "all"}}
    stats = stats_of(scenario(kernel, {"tick": TICK | {"handler": handler}}, 4, caches=CACHES | llc))
    assert stats.misses[KERNEL, PRIVILEGED, stats.levels.index("l2")] >= 128 + (1 if is_shared else 4)
    assert stats.occupancy[KERNEL, stats.levels.index("l2")] == LINE * (128 + (1 if is_shared else 4))
    assert (stats.totals["invalidations"] > 0) == is_shared


@pytest.mark.slow
@pytest.mark.parametrize("sample", [1, 16])
@pytest.mark.parametrize(
    ("changes", "cpi"),
    [
        ({"machine.memory.kernel.cpi": 2}, 2),
        ({"machine.pipeline": {"width": 2, "in_order": True}}, 0.5),
        ({"machine.pipeline": {"width": 4, "in_order": True}}, 0.25),
    ],
)
def test_a_detour_holds_the_instructions_that_its_time_leaves_after_the_misses(kernel, changes, cpi, sample):
    once = {"tick": TICK | {"period": "1s", "duration": "200us", "handler": "futex"}}
    stats = stats_of(scenario({"file": kernel}, once, sample=sample).update(changes))
    expected = (200 * US - LINES["futex"] * 100) * 3 / cpi
    assert stats.instructions[KERNEL, PRIVILEGED] == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"machine.memory.sample": 4}, {"machine.pipeline": {}}])
def test_delays_of_two_handlers_take_their_stated_time_and_an_os_cache_shortens_them(kernel, changes):
    noise = {"calls": CALLS, "waker": {"kind": "sync", "broadcast": {"duration": "15us"}, "handler": "timer"}}
    plain = scenario(kernel, noise, 4, HEAP).update(changes | {"parts.log": {"kind": "sync-delays"}})

    def stretches(remedy):
        table = jl.simulate(plain.update(remedy)).tables["sync"].query("events > 0")
        return list(table["total_ns"] / table["stated_ns"])

    assert stretches({}) == pytest.approx([1, 1], abs=0.05)
    timer, futex = stretches({"machine.memory.os_cache": {"size": "32KiB", "ways": 4, "latency": 3}})
    assert timer == pytest.approx(1, abs=0.01)  # which stays in the first level
    assert futex < 0.8


@pytest.mark.slow
@pytest.mark.parametrize("sample", [1, 4])
def test_prefetching_brings_back_a_handlers_lines(kernel, sample):
    # In a direct-mapped cache, a program evicts some of them while they are still active.
    caches = {"l1": CACHES["l1d"] | {"holds": "both"}, "l2": CACHES["l2"] | {"ways": 1}}
    tick, random = TICK | {"offset": "60us", "handler": "disk"}, HEAP | {"data": {"heap": {"size": "16MiB"}}}
    plain = scenario(kernel, {"tick": tick}, 1, random, caches=caches, sample=sample)
    assert kernels_misses(plain.update({"machine.memory.prefetch": True})) < kernels_misses(plain)


@pytest.mark.slow
@pytest.mark.parametrize("sample", [1, 4])
def test_pinning_lets_a_program_evict_a_handlers_lines_before_its_own(kernel, sample):
    # Between two ticks the program fills a third of the cache, so under LRU the handler keeps its lines.
    slow = {"references": 0.002, "data": HEAP["data"]}
    tick = TICK | {"period": "50us", "duration": "25us", "handler": "disk"}
    caches = {"l1": CACHES["l1d"] | {"holds": "both"}, "l2": CACHES["l2"] | {"size": "32KiB"}}
    plain = scenario(kernel, {"tick": tick}, 1, slow, caches=caches, sample=sample)
    assert kernels_misses(plain) == LINES["disk"] + LINES["BLOCK"]
    assert kernels_misses(plain.update({"machine.memory.pinning": True})) > 2 * kernels_misses(plain)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"machine.memory.kernel": "linus"}, "machine.memory.kernel: .* Did you mean 'linux'"),
        ({"machine.memory.kernel": "absent.parquet"}, "machine.memory.kernel.file: .*absent.parquet"),
        ({"machine.memory.kernel": {"delays": "futex"}}, "machine.memory.kernel.file: this key is missing"),
        ({"machine.memory.kernel.delays": "futx"}, "kernel.delays: the recording has no handler 'futx'.*'futex'"),
        ({"machine.memory.kernel.scheduler": []}, "machine.memory.kernel.scheduler: .* names no handler"),
        ({"noise.tick.handler": "app"}, "noise.tick.handler: the recording has no handler 'app'"),
        ({"machine.memory.sample": 4, "machine.memory.tlbs.t.entries": 64}, "sample: .*kernel: TLBs .* a profile"),
        ({"machine.memory.sample": 4, "machine.pipeline": {}}, "sample: .*kernel: an out-of-order core"),
    ],
)
def test_what_cannot_run_is_refused_with_its_key(kernel, changes, message):
    with pytest.raises(jl.InputError, match=message):
        Plan(scenario(kernel, {"tick": TICK}).update(changes))


def test_a_recording_of_a_program_is_no_kernel(tmp_path):
    program = Program()
    program.run(program.block(Instruction("move")))
    with pytest.raises(jl.InputError, match=r"kernel\.file: .* has no kernel in it"):
        Plan(scenario(str(program.save(tmp_path / "program.parquet").path), {"tick": TICK}))


def test_a_handler_needs_a_recorded_kernel_to_have_an_effect(kernel):
    named = scenario(kernel, {"tick": TICK | {"handler": "disk"}})
    assert "noise.tick.handler" not in unused_keys(named)
    assumed = named.update({"machine.memory.kernel": HEAP})
    assert "without a recorded kernel" in unused_keys(assumed)["noise.tick.handler"]
    assert jl.Scenario.of(named.to_dict()) == named
