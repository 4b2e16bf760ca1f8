from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import PrivateAttr

import jitterlab as jl
from jitterlab.parts.placement.monitors import Reading

KIB = 1024
TWO_CACHES = (range(2), range(2, 4))


def profile(size, share, **region):
    main = {"size": size, "share": share, "stride": 64} | region
    return {"references": 0.25, "data": {"hot": {"size": "1KiB"}, "main": main}}


STREAM, TABLE, TINY = profile("64MiB", 0.08, pattern="loop"), profile("160KiB", 0.2), profile("16KiB", 0.05)


def scenario(tasks, placement, kind="analytic", duration="8ms", cores=4, scheduler="cfs"):
    caches = {
        "l1": {"level": 1, "size": "4KiB", "ways": 4},
        "l2": {"level": 2, "size": "256KiB", "ways": 16, "latency": 10, "shared_by": 2},
    }
    memory = {"kind": kind, "caches": caches, "latency": "50ns", "quantum": "20us"}
    return jl.Scenario(
        machine={"cores": cores, "frequency": "1GHz", "memory": memory},
        scheduler={"kind": scheduler},
        placement=placement,
        workload=jl.Tasks(duration=duration, tasks=tasks),
        replications=1,
    )


def decide(kind, readings, caches=TWO_CACHES):
    tasks = [Reading(name, 0, 1e6, mpi, occupancy) for name, (mpi, occupancy) in readings.items()]
    chosen = jl.Placement.choose({"kind": kind}).place(tasks, caches)
    return ["".join(sorted(task.name for task in chosen if chosen[task] == core)) for cache in caches for core in cache]


def test_the_mapping_of_figure_10():
    """Neighbours share a core, and the two heaviest cores are in different caches, the first beside the lightest."""
    assert jl.Placement.spread("abcdefgh", TWO_CACHES) == dict(zip("abcdefgh", [0, 0, 2, 2, 3, 3, 1, 1], strict=True))


# m and a are vulnerable, s and l poison, c and g mildly vulnerable, e and p neutral.
SEEN = {
    "s": (0.012, 9), "m": (0.004, 8), "l": (0.011, 7), "a": (0.001, 6),
    "c": (0.009, 4), "g": (0.002, 5), "e": (0.0, 1), "p": (0.0001, 2),
}  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "cores"),
    [
        ("misses", ["ls", "ep", "cm", "ag"]),
        ("capacity", ["ms", "ep", "al", "cg"]),
        ("hybrid", ["am", "ep", "ls", "cg"]),
    ],
)
def test_each_policy_on_readings_worked_by_hand(kind, cores):
    """c misses often too, but it is in the smaller half, so it is no poison."""
    assert decide(kind, SEEN) == cores


@given(st.integers(0, 40), st.integers(1, 4), st.integers(1, 4))
def test_any_number_of_tasks_is_spread_evenly_with_the_heaviest_cores_in_different_caches(tasks, caches, size):
    chosen = jl.Placement.spread(range(tasks), [range(n * size, (n + 1) * size) for n in range(caches)])
    counts = Counter(chosen.values())
    assert list(chosen) == list(range(tasks))
    assert {counts[core] for core in range(caches * size)} <= {tasks // (caches * size), -(-tasks // (caches * size))}
    assert len({core // size for core in list(counts)[:caches]}) == min(caches, tasks)


@pytest.mark.parametrize("kind", ["analytic", "detailed"])
def test_the_monitors_read_a_streams_misses_and_a_tables_size(kind):
    """Each line of the stream misses, at 0.25 x 0.08 an instruction. The table fits, in a cache of its own."""
    tasks = {"stream": {"profile": STREAM, "cores": 0}, "table": {"profile": profile("64KiB", 0.2), "cores": 2}}
    rows = jl.simulate(scenario(tasks, {"kind": "watch", "interval": "3ms"}, kind)).tables["placements"]
    assert rows["end_ns"].unique().tolist() == [3e6, 6e6, 8e6]
    last = rows.tail(2).set_index("thread")
    assert last["mpi"].tolist() == pytest.approx([0.02, 0], abs=5e-4)
    assert last["occupancy_bytes"].tolist() == pytest.approx([256 * KIB, 65 * KIB], rel=0.03)


def test_occupancy_is_read_at_the_switch_out_before_the_next_task_evicts_it():
    tasks = {"table": {"profile": profile("64KiB", 0.2), "cores": 0}, "stream": {"profile": STREAM, "cores": 0}}
    taking_turns = scenario(tasks, {"kind": "watch"}, duration="19ms", scheduler="round-robin")
    result = jl.simulate(taking_turns)
    at_the_end = result.tables["thread_caches"].set_index(["thread", "level"])["occupancy_bytes"]
    assert at_the_end["table", "l2"] < KIB
    assert result.tables["placements"]["occupancy_bytes"][0] == pytest.approx(65 * KIB, rel=0.03)
    assert "nothing was placed" in " ".join(result.warnings)


def test_watching_changes_no_result():
    tasks = {name: {"profile": each} for name, each in zip("abcde", [STREAM, TABLE, TINY, TABLE, STREAM], strict=True)}
    plain, watched = (jl.simulate(scenario(tasks, each)) for each in (None, {"kind": "watch", "interval": "1ms"}))
    assert plain.tables["programs"].equals(watched.tables["programs"])


@pytest.mark.parametrize("scheduler", ["cfs", "eevdf", "round-robin", "fifo"])
def test_a_policy_parts_a_table_from_a_stream_above_any_scheduler(scheduler):
    programs = {"table": TABLE, "stream": STREAM | {"overlap": 0.9}, "tiny": TINY, "tiny too": TINY}
    tasks = {name: {"profile": each, "cores": core} for core, (name, each) in enumerate(programs.items())}
    result = jl.simulate(scenario(tasks, {"kind": "hybrid", "interval": "2ms"}, scheduler=scheduler))
    rows = result.tables["placements"].pivot(index="end_ns", columns="thread")
    assert (rows["cache"]["table"] != rows["cache"]["stream"]).tolist() == [False, True, True, True]
    assert rows["mpi"]["table"].iloc[-1] < rows["mpi"]["table"].iloc[0] / 5
    assert result.summary["cache_moves"] >= 2


@jl.register("test-hop")
class Hop(jl.Placement):
    to: object = 0
    _done: bool = PrivateAttr(False)

    def place(self, tasks, caches):
        done, self._done = self._done, True
        return {} if done else dict.fromkeys(tasks, self.to)


@pytest.mark.parametrize("kind", ["analytic", "detailed"])
def test_a_task_that_moves_pays_for_the_caches_that_it_left(kind):
    """64 KiB and 1 KiB are 1,040 lines, which are fetched again only in another last-level cache."""

    def misses_after_a_hop(to):
        tasks = {"table": {"profile": profile("64KiB", 0.2), "cores": 0}}
        result = jl.simulate(scenario(tasks, {"kind": "test-hop", "to": to, "interval": "2ms"}, kind, "4ms"))
        last = result.tables["placements"].iloc[-1]
        assert (last["core"], result.summary["core_moves"], result.summary["cache_moves"]) == (to, 1, to // 2)
        return last["mpi"] * last["instructions"]

    assert [misses_after_a_hop(1), misses_after_a_hop(2)] == pytest.approx([0, 1040], abs=60)


def test_each_run_has_its_own_copy_of_a_policy_and_background_tasks_are_left_alone():
    tasks = {"a": {"profile": TINY, "cores": 0}, "daemon": {"background": True, "cores": 1}}
    twice = scenario(tasks, Hop(to=3, interval="1ms"), duration="2ms").update({"replications": 2})
    assert jl.simulate(twice).summary["core_moves"] == 1


@pytest.mark.parametrize(
    ("to", "message"), [(9, "Hop.place.*Thread 'a': there is no core 9"), ((), "Thread 'a': an empty affinity")]
)
def test_a_policys_bad_answer_names_it_and_the_task(to, message):
    with pytest.raises(jl.InputError, match=message):
        jl.simulate(scenario({"a": {"profile": TINY}}, Hop(to=to, interval="1ms")))


def test_a_policy_that_answers_with_names_or_has_no_caches_is_told():
    class ByName(jl.Placement):
        def place(self, tasks, caches):
            return {task.name: 0 for task in tasks}

    with pytest.raises(jl.InputError, match=r"ByName.place\(\) returned .* from its `tasks`"):
        jl.simulate(scenario({"a": {"profile": TINY}}, ByName(interval="1ms")))
    with pytest.raises(jl.InputError, match="placement: its monitors read the caches"):
        jl.Scenario(placement={"kind": "hybrid"})


@pytest.mark.parametrize(
    ("interval", "duration", "message"), [("1us", "1ms", "less than the 20us"), ("20us", "3s", "100,000 intervals")]
)
def test_an_interval_too_short_to_read_or_to_finish_is_refused(interval, duration, message):
    with pytest.raises(jl.InputError, match=f"placement.interval: .*{message}"):
        scenario({"a": {"profile": TINY}}, {"kind": "misses", "interval": interval}, duration=duration)


def test_a_scheduler_that_ignores_affinities_refuses_a_policy():
    with pytest.raises(jl.InputError, match="placement: .* scheduler: slicc ignores affinities"):
        jl.Scenario.preset("schedtask").update({"scheduler": {"kind": "slicc"}, "placement.kind": "misses"})
