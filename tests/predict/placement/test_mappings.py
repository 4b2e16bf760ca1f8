"""Mappings against brute force, and their ranking."""

from itertools import product

import pytest

import jitterlab as jl
from jitterlab.predict.placement import ranking
from jitterlab.predict.placement.mappings import Mappings, split, written
from tests.parts.memory.analytic.runs import hierarchy, region, scenario

SIZE = 2**17
SHAPES = [(6, 4, [2]), (5, 4, [2]), (3, 8, [2, 4]), (4, 6, [3]), (4, 4, [4]), (5, 2, []), (1, 4, [2]), (3, 1, [])]
VICTIM, STREAM, SMALL = region(SIZE * 3 // 4), region("64MiB", "loop", 0.05), region(1024)


def shape_of(mapping, sizes):
    """Return a mapping as nested sets, in which the order of the cores is lost."""
    if len(mapping) == 1:
        return frozenset(mapping[0])
    size = max(size for size in (1, *sizes) if size < len(mapping))
    return frozenset(shape_of(part, sizes) for part in split(mapping, size) if any(part))


def every_balanced(programs, cores):
    for where in product(range(cores), repeat=programs):
        mapping = tuple(tuple(each for each in range(programs) if where[each] == core) for core in range(cores))
        if max(map(len, mapping)) - min(map(len, mapping)) <= 1:
            yield mapping


@pytest.mark.parametrize(("programs", "cores", "domains"), SHAPES)
def test_each_distinct_mapping_is_listed_once(programs, cores, domains):
    space, every = Mappings(programs, cores, domains), list(every_balanced(programs, cores))
    assert len({shape_of(mapping, domains) for mapping in every}) == len(list(space)) == space.count
    assert {space.canonical(mapping) for mapping in every} == set(space)


@pytest.mark.parametrize(("programs", "cores", "domains"), SHAPES)
def test_steps_to_neighbours_reach_every_mapping_and_no_other(programs, cores, domains):
    space = Mappings(programs, cores, domains)
    start = space.spread(range(programs))
    reached, waiting = {start}, [start]
    while waiting:
        waiting += (new := set(space.neighbours(waiting.pop())) - reached)
        reached |= new
    assert space.is_spread(start)
    assert reached == set(space)


def test_the_paper_s_machine_has_315_mappings():
    assert Mappings(8, 4, [2]).count == 315
    assert written(((0, 1), (2,), (3,), ()), "abcd", 2) == "a+b, c | d"


def test_the_best_mapping_parts_a_victim_from_a_stream():
    result = jl.rank_mappings(scenario(hierarchy(4096, SIZE), [VICTIM, STREAM, SMALL, SMALL], range(4), "5ms"))
    tasks = result.tables["tasks"].set_index(["rank", "thread"])
    assert result.summary["worst"] == "task 0, task 1 | task 2, task 3"
    assert tasks["speed"][1].to_numpy() == pytest.approx([1] * 4, abs=0.01)
    assert result.summary["gain_over_worst"] == pytest.approx(4 / (3 + tasks["speed"][3, "task 0"]) - 1, abs=0.01)


def test_simulating_each_cache_apart_changes_no_figure(monkeypatch):
    five = scenario(hierarchy(4096, SIZE), [VICTIM, STREAM, SMALL, region(SIZE), VICTIM], [0] * 5, "3ms")
    apart = jl.rank_mappings(five).tables["mappings"].set_index("mapping")["speed"]
    monkeypatch.setattr(ranking, "independent_cores", lambda machine, _: machine.cores)
    whole = jl.rank_mappings(five).tables["mappings"].set_index("mapping")["speed"]
    assert apart.to_dict() == pytest.approx(whole.to_dict())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"machine.memory": None}, "without caches"),
        ({"workload": {"kind": "phases"}}, "only independent programs"),
        ({"workload.tasks.idle": {}}, "idle.*no references"),
        ({f"workload.tasks.t{n}": {"profile": SMALL} for n in range(14)}, "7,882,875 mappings"),
        ({"machine.cores": 2, "workload.duration": "10us", "workload.tasks.c": {"profile": SMALL}}, "does not get to"),
    ],
)
def test_what_cannot_be_ranked_is_refused(changes, message):
    with pytest.raises(jl.InputError, match=message):
        jl.rank_mappings(scenario(hierarchy(4096, SIZE), [SMALL] * 2, [0, 1], "1ms").update(changes))


@pytest.mark.slow
def test_detailed_and_analytic_memory_rank_the_best_and_the_worst_alike():
    """The paper's eight programs, for a shortened run: detailed memory tries five mappings from best to worst."""
    short = jl.Scenario.preset("core2-quad").update({"workload.duration": "240ms", "placement": None})
    tasks = jl.rank_mappings(short).tables["tasks"].set_index(["rank", "thread"])
    detailed = short.update({"machine.memory.kind": "detailed", "machine.memory.sample": 32})
    ranks, ours, exact = [1, 79, 158, 237, 315], [], []
    for rank in ranks:
        own = tasks.loc[rank]
        pinned = {f"workload.tasks.{name}.cores": [int(core)] for name, core in own["core"].items()}
        programs = jl.simulate(detailed.update(pinned | {"machine.memory.quantum": "200us"})).tables["programs"]
        ours.append(own["speed"].mean())
        exact.append((own["speed"] * own["cpi"] / programs.set_index("thread")["cpi"]).mean())
    assert (exact.index(max(exact)), exact.index(min(exact))) == (0, len(ranks) - 1)
    assert exact == pytest.approx(ours, rel=0.03)
