"""TAlloc's tables and TMigrate's rules, on cases that can be worked by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterlab.engine.events import Events, Occupied
from jitterlab.parts.superfunctions.allocation import allocate, cosine
from jitterlab.parts.superfunctions.functions import Functions
from jitterlab.parts.superfunctions.overlaps import heatmap_overlaps, kendall_tau, line_overlaps
from jitterlab.parts.superfunctions.queues import Queues
from jitterlab.parts.superfunctions.schedtask import SchedTask
from jitterlab.workloads.superfunctions.workload import SuperFunctions
from tests.parts.superfunctions.mixes import DEVICE, caches, code, figures, heard, scenario, scheduler, two_footprints

PAGES = {"p": [9], "read": [0, 1, 2], "pread": [0, 1, 3], "fork": [2, 4], "ide": [5], "block_done": [6]}


class Bench:
    """SchedTask, with statistics and heatmaps that the test dictates."""

    def __init__(self, cores, **keys):
        program = {"instructions": 1, "calls": {"read": 0.5, "pread": 0.25, "fork": 0.25}}
        run = SimpleNamespace(board=SimpleNamespace(cores=cores, frequency=1e9), events=Events())
        self.functions = Functions(run, SuperFunctions(programs={"p": program}, duration="1ms"))
        self.routines = {routine.name: routine for routine in self.functions.routines}
        lines = [np.array(PAGES[name]) for name in self.routines]
        heatmaps = np.array([np.isin(np.arange(10), each) for each in lines])
        memory = SimpleNamespace(watch_pages=lambda *_: None, take_heatmaps=lambda: (heatmaps, lines))
        system = SimpleNamespace(cores=cores, reschedule=lambda core: None, every=self._every)
        self.policy = SchedTask(**keys).copy_for_run()
        vars(self.policy).update(system=system, functions=self.functions, memory=memory, queues=Queues(system))
        self.policy.setup()

    def _every(self, period, action, always):
        self._end_epoch = action

    def epoch(self, **times):
        for name, time in times.items():
            self.functions.time_ns[self.routines[name].index] += time
            self.functions.stints[self.routines[name].index] += 1
        self._end_epoch()
        allocation = self.policy.tables.allocation
        return {name: allocation[each.index] for name, each in self.routines.items() if each.index in allocation}

    def task(self, name, core, ran_on=None):
        function = SimpleNamespace(routine=self.routines[name], has_run=ran_on is not None, core=ran_on)
        return SimpleNamespace(name=name, core=core, function=function)

    def fill(self, core, *names):
        """Make a core busy with the first, while the others wait for it."""
        for name in names:
            self.policy.enqueue(self.task(name, core), None)
        self.policy.pick(core)

    def waiting(self, core):
        return [task.name for task, *_ in self.policy.queues.waiting[core]]


def four_types(stealing):
    bench = Bench(4, stealing=stealing)
    assert bench.epoch(p=100, read=100, pread=100, fork=100) == {"p": (0,), "read": (1,), "pread": (2,), "fork": (3,)}
    return bench


def test_figure_6_gives_each_of_four_equal_types_one_of_four_cores():
    assert four_types("similar").policy.tables.own == [[0], [1], [4], [5]]


def test_cores_are_given_in_proportion_and_keep_their_work():
    first = allocate({0: 50, 1: 25, 2: 25}, 8)
    assert [len(cores) for cores in first.values()] == [4, 2, 2]
    second = allocate({0: 25, 1: 50, 2: 25}, 8, previous=first)
    assert set(second[0]) < set(first[0])
    assert set(second[1]) > set(first[1])
    assert second[2] == first[2]


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=20), st.integers(1, 12))
def test_every_type_has_a_core_and_every_core_a_type(times, cores):
    allocation = allocate(dict(enumerate(times)), cores, lambda a, b: None if (a + b) % 2 else a * b)
    assert sorted(allocation) == list(range(len(times)))
    assert all(allocation.values())
    assert sorted(core for group in set(allocation.values()) for core in group) == list(range(cores))


def test_with_too_few_cores_read_shares_one_with_pread_and_not_with_fork():
    found = Bench(3).epoch(p=150, read=75, pread=75, fork=140)
    assert found["read"] == found["pread"] != found["fork"]


def test_cores_are_given_anew_only_below_the_gate():
    bench = Bench(8)
    first = bench.epoch(p=500, read=500)
    assert cosine([500, 500], [590, 410]) > 0.98 > cosine([590, 410], [750, 250])
    assert bench.epoch(p=590, read=410) == first
    assert len(bench.epoch(p=750, read=250)["p"]) == 6


def test_an_interrupt_goes_to_its_core_and_an_unseen_one_to_core_0():
    bench = Bench(4)
    bench.epoch(p=300, read=100)
    assert bench.policy.route_interrupt(bench.routines["ide"], 2) == 0
    cores = bench.epoch(p=200, read=100, ide=100)["ide"]
    assert cores == (bench.policy.route_interrupt(bench.routines["ide"], 1),) != (0,)


def test_a_superfunction_goes_where_the_wait_is_least_and_not_the_queue_shortest():
    bench = Bench(4)
    assert bench.epoch(p=1000, read=1000, fork=10)["read"] == (2, 3)
    bench.fill(2, "read", "read")
    bench.fill(3, "read", "fork", "fork")
    bench.fill(0, "p")
    bench.policy.stopped(bench.task("read", 0), 0, True)
    assert bench.waiting(3) == ["fork", "fork", "read"]


def test_a_parent_goes_on_on_its_own_core_while_its_type_has_that():
    bench = Bench(4)
    assert bench.epoch(p=1000, read=1000)["p"] == (0, 1)
    bench.fill(0, "p", "p")
    bench.fill(1, "p")
    for ran_on in (0, 3):
        bench.fill(2, "read")
        bench.policy.stopped(bench.task("p", 2, ran_on), 2, True)
    assert (bench.waiting(0), bench.waiting(1)) == (["p", "p"], ["p"])


def test_a_type_without_cores_runs_where_it_is():
    bench = Bench(4)
    bench.epoch(p=100, read=100)
    bench.fill(1, "p")
    bench.policy.stopped(task := bench.task("fork", 1), 1, True)
    assert bench.policy.pick(1) is task


@pytest.mark.parametrize(
    ("stealing", "stolen"), [("none", None), ("same", "read"), ("similar", "read"), ("busiest", "fork")]
)
def test_the_same_work_is_stolen_first_and_from_the_longest_wait(stealing, stolen):
    bench = four_types(stealing)
    bench.fill(0, "p", "read")
    bench.fill(2, "pread", "pread", "read")
    bench.fill(3, "fork", "fork", "fork", "fork")
    assert getattr(bench.policy.pick(1), "name", None) == stolen
    assert bench.waiting(0) == ["read"]
    assert bench.waiting(2) == (["pread"] if stolen == "read" else ["pread", "read"])


@pytest.mark.parametrize(("stealing", "stolen", "left"), [("same", None, 4), ("similar", "pread", 2)])
def test_half_of_the_most_similar_work_is_stolen(stealing, stolen, left):
    bench = four_types(stealing)
    bench.fill(2, *["pread"] * 5)
    bench.fill(3, *["fork"] * 9)
    assert getattr(bench.policy.pick(1), "name", None) == stolen
    assert (len(bench.waiting(2)), len(bench.waiting(3))) == (left, 8)


def test_an_os_core_steals_an_application_last():
    bench = four_types("similar")
    bench.fill(0, "p", "p", "p")
    bench.fill(3, "fork", "fork")
    assert bench.policy.pick(1).name == "fork"
    assert bench.policy.pick(2).name == "p"


def test_overlap_is_the_hamming_weight_or_the_lines_in_common():
    assert heatmap_overlaps(np.array([[1, 1, 0, 1], [0, 1, 1, 1]], bool)).tolist() == [[3, 2], [2, 3]]
    assert line_overlaps([np.array([7, 8, 9]), np.array([9, 1]), np.zeros(0, int)])[0].tolist() == [3, 1, 0]


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=9))
def test_tau_is_scipys(pairs):
    from scipy.stats import kendalltau

    first, second = zip(*pairs, (5, 5), strict=True)
    assert kendall_tau(first, second) == pytest.approx(kendalltau(first, second).statistic, abs=1e-12)


def test_a_wide_heatmap_ranks_real_fetches_rightly_and_one_bit_not_at_all():
    def handler(*names):
        return {"instructions": 4096, "profile": {"code": {name: {"size": "4KiB", "shared": name} for name in names}}}

    workload = two_footprints(4, calls=dict.fromkeys("abcd", 0.25))
    workload["handlers"] = {"a": handler(*"123"), "b": handler(*"124"), "c": handler(*"156"), "d": handler(*"678")}
    taus = [
        figures(scheduler("schedtask", "400us", heatmap_bits=bits), 2, workload, caches("4KiB"))["heatmap_tau"]
        for bits in (1, 4099)
    ]
    assert taus == pytest.approx([0, 1])


def test_tmigrate_and_talloc_take_their_time():
    workload = {"programs": {"p": {"threads": 2, "instructions": 1000, "events": 70}}}
    chosen = scheduler("schedtask", tmigrate_instructions=52, talloc_instructions=900, stealing="none")
    outcome, spans = heard(scenario(chosen, 2, workload), Occupied)
    # The heatmap's 16 words add 48 instructions. A thread is picked once to start, and once for each stint.
    spent = [
        sum(span.end - span.start for span in spans if (span.task, span.core) == ("scheduler", core)) for core in (0, 1)
    ]
    assert spent == [71 * 100 + 900, 71 * 100]
    assert outcome.runtime == 70_000 + spent[0]


def test_interrupts_and_bottom_halves_get_cores_of_their_own():
    program = {"threads": 12, "instructions": 400, "calls": {"get": 1}, "blocks": 1}
    even = {"workload.handlers.ring.instructions": 400, "workload.handlers.finish.instructions": 400}
    chosen = scenario(
        scheduler("schedtask", stealing="none"), 4, DEVICE | {"programs": {"p": program}, "duration": "150us"}
    )
    late = [span for span in heard(chosen.update(even), Occupied)[1] if span.start > 100_000]
    ring, finish, threads = (
        {span.core for span in late if span.task.startswith(name)} for name in ("ring", "finish", "p")
    )
    assert (len(ring), len(finish), len(threads), len(ring | finish | threads)) == (1, 1, 2, 4)


def gain(icache):
    linux, ours = (figures(kind, 4, two_footprints(), caches(icache)) for kind in ("cfs", "schedtask"))
    assert linux["idle_share"] == 0
    return ours["instructions_per_second"] / linux["instructions_per_second"] - 1


def test_schedtask_gains_nothing_where_the_icache_holds_everything():
    assert -0.01 < gain("64KiB") <= 1e-3


def test_it_gains_just_the_misses_that_it_saves():
    # Under Linux, each stint of 2,048 ns reloads 64 lines at 16 ns each.
    assert gain("4KiB") == pytest.approx(64 * 16 / 2048, abs=0.02)


def test_more_types_than_cores_work():
    workload = two_footprints(calls=dict.fromkeys("abcdefgh", 1 / 8))
    workload["handlers"] = {name: {"instructions": 2048, "profile": code(name, 1)} for name in "abcdefgh"}
    found = figures("schedtask", 2, workload, caches("4KiB"))
    assert found["idle_share"] < 0.02
    assert found["system_call_share"] == pytest.approx(0.5, abs=0.03)
