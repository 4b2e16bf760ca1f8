"""A cache's misses as a stream."""

import numpy as np
import pytest

import jitterlab as jl
from tests.engine.test_part import doing
from tests.parts.memory.machines import cache
from tests.simulation.every_key import WITH_CACHES, cached


def heard(scenario, name):
    batches = []
    return batches, doing(lambda run: jl.Memory.listen_to_misses(run, name, batches.append), scenario)


@pytest.mark.parametrize(("case", "name"), [("detailed", "l1d"), ("trace", "l2"), ("os cache", "os_cache")])
def test_a_listener_hears_each_tasks_misses_and_changes_no_result(case, name):
    scenario = jl.Scenario.of(WITH_CACHES[case].tables | {"replications": 1})
    (batches, result), plain = heard(scenario, name), jl.simulate(scenario)
    assert result.summary == plain.summary
    assert result.tables["thread_caches"].equals(plain.tables["thread_caches"])
    counts = plain.tables["thread_caches"].query("level == @name").set_index("thread")["misses"]
    assert counts.sum() > 0
    for task, misses in counts.items():
        assert sum(len(each.kind) for each in batches if (each.task or "(kernel)") == task) == misses


def test_a_scans_misses_come_a_stall_and_an_instruction_apart_even_when_they_fill_the_buffer():
    profile = {"references": 1, "data": {"file": {"size": "64GiB", "pattern": "loop", "stride": 64, "writes": 1}}}
    memory = {"caches": {"l1": cache(1, 4, 4)}, "latency": "9ns", "quantum": "1ms"}
    tasks = {"scan": {"profile": profile, "cores": 1, "start": "5us"}}
    workload = {"kind": "tasks", "duration": "1505us", "tasks": tasks}
    machine = {"cores": 2, "frequency": "1GHz", "memory": memory}
    batches, _ = heard(jl.Scenario(machine=machine, workload=workload, replications=1), "l1")
    times, addresses, kinds = (np.concatenate(column) for column in [*zip(*batches, strict=True)][3:])
    assert {each[:3] for each in batches} == {("l1", 1, "scan")}
    assert len(batches) > 2
    assert times.tolist() == [*range(5000, 1_505_000, 10)]
    assert (set(np.diff(addresses)), set(kinds)) == ({64}, {1})


@pytest.mark.parametrize(
    ("keys", "name", "words"),
    [
        ({"kind": "analytic", "transfer": 0}, "l2", "parts.mine: this cannot work with machine.memory"),
        ({"sample": 2}, "l2", "without `sample`"),
        ({}, "L2", "Did you mean 'l2'"),
    ],
)
def test_misses_that_are_not_simulated_cannot_be_heard(keys, name, words):
    with pytest.raises(jl.InputError, match=words):
        heard(jl.Scenario.of(cached(**keys)), name)


def test_a_listener_that_names_no_cache_is_told_to():
    with pytest.raises(jl.InputError, match="listen_to_misses"):
        doing(lambda run: run.listen(jl.CacheMisses, print), jl.Scenario.of(cached()))


def test_cache_takes_policies_and_prefetchers_and_lists_a_traces_misses(tmp_path):
    (trace := tmp_path / "scan.din").write_text("".join(f"{line % 2} {64 * line:x}\n" for line in range(128)))
    words = jl.cache(trace, l1="1KiB,4,64,srrip,stride", misses="l1")
    assert words.tables["misses"].to_numpy().tolist() == [
        [64 * line, ["read", "write"][line % 2]] for line in (0, 1, 2, 64, 65, 66)
    ]
    table = jl.cache(trace, l1={"size": "1KiB", "ways": 4, "replacement": "srrip", "prefetcher": jl.StridePrefetcher()})
    assert table.tables["levels"].equals(words.tables["levels"])
    assert table.tables["levels"].loc[0, ["accesses", "compulsory", "useful_prefetches"]].tolist() == [128, 6, 122]
    with pytest.raises(jl.InputError, match="no level 'l3'"):
        jl.cache(trace, misses="l3")
