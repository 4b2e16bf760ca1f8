"""The core's side of caches and DVFS, against a memory whose stalls are known."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from jitterlab.base.streams import Streams
from jitterlab.engine import ledger
from jitterlab.engine.clock import CONTROLLER_RANK, END_RANK, Alarm
from jitterlab.engine.events import Occupied
from jitterlab.engine.simulator import Simulator
from tests.engine.programs import thread

US = 1000
EVEN = jl.Profile(cpi=1)
CALM = jl.Profile(cpi=2)


class Steady:
    """Stalls as long as it works for a profile with a CPI of 1, and never for another. It logs its calls."""

    def __init__(self):
        self.runs, self.intrusions, self.opened = [], [], []

    def open(self, owner, key, references, privileged):
        self.opened.append((owner, privileged))
        return references

    def run(self, core, stream, now, work_ns, time_ns, speed, clock):
        stalls = stream.cpi == 1
        work = max(min(work_ns, int(time_ns / (1 / speed + stalls))), 1)
        self.runs.append((now, core, stream.cpi, work))
        return work, work * stalls, (0, 0, 0)

    def run_kernel(self, core, code, now, work_ns, time_ns, speed, clock=None):
        """The kernel stalls twice as long as it works."""
        work = max(min(work_ns, int(time_ns / (1 / speed + 2))), 1)
        return work, 2 * work, (0, 0, 0), 2 * work

    def intrude(self, core, code, now, time_ns, speed, clock):
        self.intrusions.append((core, now, time_ns))
        return 0, 0, 0

    def switched(self, core, now, owner):
        pass


def run(threads, cores=1, quantum="10us", changes=(), until=None, scheduler=None, **noise):
    """Run threads, with (time, speed, stall) changes on core 0. Return the run, its memory and its spans."""
    caches = {"l1": jl.Cache(level=1, size=1024, ways=1)}
    machine = jl.Machine(cores=cores, memory=jl.Memory(caches=caches, quantum=quantum))
    memory, spans = Steady(), []

    class Given(jl.Workload):
        def start(self, cores):
            return threads

    board = jl.Scenario(machine=machine, scheduler=scheduler or jl.Fifo(), noise=noise, workload=Given())._board()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jl.Memory, "build", lambda *_: memory)
        parts = Simulator(board, board.noise, Streams(1, 1), observers=[lambda own: own.listen(Occupied, spans.append)])
    for time, speed, stall in changes:
        alarm = Alarm(parts.env, time, CONTROLLER_RANK)
        alarm.callbacks.append(lambda _, speed=speed, stall=stall: parts.set_speed(0, speed, stall_ns=stall))
    parts.env.run(None if until is None else Alarm(parts.env, until, END_RANK))
    for core in parts.cores:
        core.book(parts.env.now)
    return parts, memory, spans


def test_time_is_work_plus_stalls():
    parts, _, _ = run([thread("a", ops.compute("100us", EVEN), ops.compute("30us"))])
    books = parts.cores[0].ledger
    assert (parts.env.now, books[ledger.WORK], books[ledger.STALL]) == (230 * US, 130 * US, 100 * US)
    assert parts.threads.tasks[0].cpu_ns == 230 * US


def test_a_higher_frequency_shortens_work_but_not_stalls():
    parts, _, _ = run([thread("a", ops.compute("120us", EVEN))], changes=[(0, 1.2, 0)])
    assert parts.env.now == pytest.approx(100 * US + 120 * US, abs=2)


def test_a_change_of_speed_takes_effect_at_its_instant_after_its_stall():
    parts, _, _ = run([thread("a", ops.compute("100us"))], changes=[(40 * US, 0.5, 7 * US)])
    assert parts.env.now == (40 + 7 + 120) * US
    assert parts.cores[0].ledger[ledger.TRANSITION] == 7 * US


def test_a_wake_up_preempts_in_the_middle_of_a_batch_and_no_reference_is_made_twice():
    urgent = thread("urgent", ops.sleep("33us"), ops.compute("5us"), priority=1)
    parts, memory, spans = run([thread("a", ops.compute("100us", EVEN)), urgent], quantum="50us")
    assert [(span.start, span.end) for span in spans if span.task == "urgent"] == [(33 * US, 38 * US)]
    assert parts.env.now == 205 * US
    assert sum(work for *_, work in memory.runs) == 100 * US


def test_kernel_references_fill_each_detour_when_it_ends_even_on_an_idle_core():
    tick = jl.Periodic(period="100us", duration="7us")
    parts, memory, _ = run([thread("a", ops.compute("1ms", EVEN), cores=[0])], cores=2, tick=tick)
    for core in parts.cores:
        filled = sum(time for number, _, time in memory.intrusions if number == core.number)
        assert filled == core.ledger[ledger.FIRST_SOURCE] // (7 * US) * 7 * US > 0
    ends = [start + time for _, start, time in memory.intrusions]
    assert ends == sorted(ends)


def test_a_profiles_phases_follow_one_another_across_operations():
    profile = jl.Profile(phases=[{"work": "25us"}, {"work": "15us", "cpi": 2}])
    parts, _, _ = run([thread("a", *[ops.compute("10us", profile)] * 8)])
    assert parts.cores[0].ledger[ledger.STALL] == 50 * US


def test_a_profile_that_is_built_again_goes_on_in_the_same_stream_but_a_system_call_has_its_own():
    steps = [ops.compute("1us", jl.Profile(cpi=2)) for _ in range(5)]
    _, memory, _ = run([thread("a", *steps, ops.syscall("1us", references=CALM))])
    assert memory.opened == [(1, False), (1, True)]


@given(
    works=st.lists(st.tuples(st.integers(1, 40 * US), st.sampled_from([EVEN, CALM, None])), min_size=1, max_size=6),
    changes=st.lists(st.tuples(st.integers(0, 99 * US), st.floats(0.5, 1.5), st.integers(0, 3 * US)), max_size=6),
    detour=st.integers(0, 9 * US),
)
def test_no_work_or_time_is_lost_under_any_changes_of_speed_detours_and_migration(works, changes, detour):
    threads = [thread(name, *(ops.compute(*each) for each in works)) for name in "abc"]
    noise = jl.Poisson(rate="30kHz", duration=f"{detour}ns")
    parts, _, _ = run(threads, cores=2, changes=changes, scheduler=jl.RoundRobin(time_slice="7us"), noise=noise)
    assert [sum(core.ledger) for core in parts.cores] == [parts.env.now] * 2
    assert [task.work_ns for task in parts.threads.tasks] == [sum(work for work, _ in works)] * 3
    stalls = sum(core.ledger[ledger.STALL] for core in parts.cores)
    assert stalls == 3 * sum(work for work, references in works if references is EVEN)
