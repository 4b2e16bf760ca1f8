import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from jitterlab.engine import ledger
from tests.engine.programs import plan_of, schedule, thread

MS = 10**6


def cpu_shares(tasks, cores=1, scheduler=None, **noise):
    workload = jl.Tasks(duration="4s", tasks=tasks)
    scenario = jl.Scenario(
        machine={"cores": cores}, scheduler=scheduler or jl.Cfs(), workload=workload, noise=noise, replications=1
    )
    return (jl.simulate(scenario).tables["threads"].set_index("thread")["cpu_ns"] / 4e9).to_dict()


def test_fifo_runs_equals_in_order_and_a_preempted_task_keeps_its_place():
    threads = [
        thread("a", ops.compute(10)),
        thread("b", ops.compute(5)),
        thread("urgent", ops.sleep(4), ops.compute(2), priority=1),
    ]
    assert schedule(threads) == [(0, 4, 0, "a"), (4, 6, 0, "urgent"), (6, 12, 0, "a"), (12, 17, 0, "b")]


def test_fifo_preempts_the_lowest_priority_of_all_cores():
    threads = [
        thread("urgent", ops.sleep(4), ops.compute(2), priority=9),
        thread("low", ops.compute(10), priority=1),
        thread("middle", ops.compute(10), priority=5),
    ]
    assert [span[:2] for span in schedule(threads, cores=2) if span[3] != "urgent"] == [(0, 4), (0, 10), (6, 12)]


def test_round_robin_takes_turns_and_finishes_work_that_ends_with_its_turn():
    threads = [thread("a", ops.compute(20)), thread("b", ops.compute(25))]
    expected = [(0, 10, 0, "a"), (10, 20, 0, "b"), (20, 30, 0, "a"), (30, 45, 0, "b")]
    assert schedule(threads, scheduler=jl.RoundRobin(time_slice="10ns")) == expected


def test_a_detour_uses_up_the_time_slice_but_is_not_cpu_time():
    threads, stall = (
        [thread("a", ops.compute(10)), thread("b", ops.compute(5))],
        jl.Periodic(period="1s", offset="2ns", duration="6ns"),
    )
    options = {"scheduler": jl.RoundRobin(time_slice="10ns"), "stall": stall}
    assert schedule(threads, **options) == [(0, 2, 0, "a"), (8, 10, 0, "a"), (10, 15, 0, "b"), (15, 21, 0, "a")]
    assert plan_of(threads, **options).run(1).cpu == {"a": 10, "b": 5}


def test_each_change_of_task_costs_a_switch():
    threads = [
        thread("a", ops.compute(5), ops.sleep(100), ops.compute(5)),
        thread("b", ops.compute(5), ops.sleep(3), ops.compute(5)),
    ]
    assert plan_of(threads, scheduler=jl.Fifo(switch_cost="2ns")).run(1).ledger[0, ledger.SCHEDULING] == 3 * 2


@pytest.mark.parametrize(
    "weights",
    [
        {0: 1024, 5: 335},
        {-5: 3121, 0: 1024, 10: 110},
        {-20: 88761, 19: 15},
        dict(enumerate([1024, 820, 655, 526, 423, 335, 272])),
    ],
)
def test_cfs_shares_a_core_by_the_kernels_weights(weights):
    shares = cpu_shares({str(nice): {"nice": nice} for nice in weights})
    assert shares == pytest.approx(
        {str(nice): weight / sum(weights.values()) for nice, weight in weights.items()}, abs=0.01
    )


def test_cfs_notices_the_end_of_a_slice_at_the_next_tick():
    """Two equals have slices of 2.5 ms. The second started with the smaller debit, so it goes first."""
    threads = [thread("a", ops.compute("8ms")), thread("b", ops.compute("8ms"))]
    spans = schedule(threads, scheduler=jl.Cfs(tick="4ms"))
    assert [(start // MS, name) for start, _, _, name in spans] == [(0, "b"), (4, "a"), (8, "b"), (12, "a")]


@pytest.mark.parametrize(("start_debit", "served"), [(True, "cd"), (False, "abcd")])
def test_cfs_without_the_start_debit_is_fair_from_the_start(start_debit, served):
    """The debits are 24, 12, 8 and 6 ms. The last two threads take turns until both reach 12, so for 10 ms."""
    threads = [thread(name, *[ops.compute("1ms"), ops.sleep(1)] * 10) for name in "abcd"]
    spans = schedule(threads, scheduler=jl.Cfs(latency="24ms", start_debit=start_debit))
    assert {name for start, _, _, name in spans if start < 9 * MS} == set(served)


def test_a_cfs_sleeper_preempts_at_once_but_cannot_bank_its_sleep():
    threads = [thread("hog", ops.compute("300ms")), thread("sleeper", ops.sleep("100.5ms"), ops.compute("50ms"))]
    first, second, *_ = (span for span in schedule(threads, scheduler=jl.Cfs()) if span[3] == "sleeper")
    assert first[:2] == (100.5 * MS, 104 * MS)
    assert second[0] > first[1]


def test_cfs_spreads_new_tasks_over_groups_before_it_fills_one():
    threads = [thread(name, ops.compute(10)) for name in "abcd"]
    assert sorted(span[2] for span in schedule(threads, cores=8, groups=(2, 4), scheduler=jl.Cfs())) == [0, 2, 4, 6]


def test_an_idle_cfs_core_pulls_from_its_own_group_first():
    """Cores 0 and 1 share a group. Each core starts with two tasks, and those of core 0 are short."""
    threads = [thread(str(n), ops.compute("1ms" if n % 4 == 0 else "100ms")) for n in range(8)]
    spans = schedule(threads, cores=4, groups=(2,), scheduler=jl.Cfs())
    first_core = {name: core for _, _, core, name in reversed(spans)}
    pulled = next(name for start, _, core, name in spans if core == 0 and start >= 2 * MS)
    neighbours = {"2", "6"}
    assert {first_core[name] for name in neighbours - {pulled}} == {1}
    assert pulled in neighbours


def test_cfs_balances_past_tasks_that_affinity_holds():
    """The free task starts beside a pinned one, before the other core's task has gone to sleep for good."""
    tasks = {"gone": {"cores": [1], "nice": -10, "work": "1ms", "sleep": "10s"}, "held": {"cores": [0]}, "free": {}}
    shares = cpu_shares(tasks, cores=2)
    assert (shares["held"], shares["free"]) == pytest.approx((1, 1), abs=0.01)


def test_three_cfs_tasks_on_two_cores_keep_both_busy_and_change_places():
    shares = cpu_shares({name: {} for name in "abc"}, cores=2)
    assert sum(shares.values()) == pytest.approx(2)
    assert 0.49 < min(shares.values()) < max(shares.values()) < 0.9  # CFS is fair on each core, not across them


@st.composite
def mixes(draw):
    steps = st.lists(st.tuples(st.sampled_from([ops.compute, ops.sleep]), st.integers(1, 40)), min_size=1, max_size=6)
    task = st.tuples(steps, st.sets(st.integers(0, 2), min_size=1), st.integers(0, 2))
    return draw(st.lists(task, min_size=1, max_size=7))


SMALL_CFS = jl.Cfs(tick="2ns", latency="10ns", min_granularity="2ns", wakeup_granularity="2ns", balance_interval="2ns")


@settings(max_examples=100)
@given(mixes(), st.sampled_from([jl.Fifo(), jl.RoundRobin(time_slice="7ns"), SMALL_CFS]))
def test_every_task_gets_its_work_done_on_one_allowed_core_at_a_time(mix, scheduler):
    threads = [
        thread(str(n), *(make(time) for make, time in steps), cores=cores, priority=level, nice=level)
        for n, (steps, cores, level) in enumerate(mix)
    ]
    spans = schedule(threads, cores=3, scheduler=scheduler)
    for n, (steps, cores, _) in enumerate(mix):
        own = np.array([span[:3] for span in spans if span[3] == str(n)]).reshape(-1, 3)
        assert set(own[:, 2]) <= cores
        assert (own[1:, 0] >= own[:-1, 1]).all()
        assert (own[:, 1] - own[:, 0]).sum() == sum(time for make, time in steps if make is ops.compute)


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30), st.integers(0, 3)), min_size=1, max_size=7),
    st.booleans(),
)
def test_no_task_waits_while_a_lower_priority_or_nothing_runs(jobs, take_turns):
    threads = [
        thread(str(n), ops.sleep(start), ops.compute(work), priority=level)
        for n, (start, work, level) in enumerate(jobs)
    ]
    spans = schedule(threads, cores=2, scheduler=jl.RoundRobin(time_slice="4ns") if take_turns else jl.Fifo())
    ready = {}  # when each has had its first instant on a core and slept; only then is its start known
    for n in range(len(jobs)):
        own = [span for span in spans if span[3] == str(n)]
        ready[n] = range(own[0][0], own[-1][1])
    for time in range(spans[-1][1]):
        running = {int(name) for start, end, _, name in spans if start <= time < end}
        for waiting in {n for n in ready if time in ready[n]} - running:
            assert len(running) == 2
            assert min(jobs[n][2] for n in running) >= jobs[waiting][2]


class Lifo(jl.Scheduler):
    def setup(self):
        self.stack = []

    def enqueue(self, task, waker):
        self.stack.append(task)
        self.system.wake_idle(task)

    def pick(self, core):
        return self.stack.pop() if self.stack else None


def test_a_users_scheduler_needs_three_small_methods():
    threads = [thread("a", ops.compute(1)), thread("b", ops.compute(2), ops.sleep(5), ops.compute(1))]
    assert schedule(threads, scheduler=Lifo()) == [(0, 2, 0, "b"), (2, 3, 0, "a"), (7, 8, 0, "b")]


def test_a_scheduler_that_breaks_affinity_or_forgets_a_task_is_told():
    class Forgetful(Lifo):
        def enqueue(self, task, waker):
            pass

    with pytest.raises(jl.InputError, match=r"Lifo.pick\(0\) returned <Task a>, which may not run there"):
        schedule([thread("a", ops.compute(1), cores=[1])], cores=2, scheduler=Lifo())
    with pytest.raises(jl.InputError, match="has had no core"):
        schedule([thread("a", ops.compute(1))], scheduler=Forgetful())
