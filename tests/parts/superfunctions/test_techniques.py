"""What holds under every technique, and each rival's own rule."""

import itertools
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitterlab.engine.events import Occupied
from jitterlab.parts.superfunctions.functions import Began, Ended
from tests.parts.superfunctions.mixes import (
    DEVICE,
    TECHNIQUES,
    caches,
    code,
    figures,
    heard,
    scenario,
    scheduler,
    two_footprints,
)

PROGRAMS = st.fixed_dictionaries(
    {
        "threads": st.integers(1, 5),
        "single_threaded": st.booleans(),
        "instructions": st.integers(1, 3000),
        "calls": st.sampled_from([{}, {"get": 1}, {"get": 0.5, "work": 0.3, "tiny": 0.2}]),
        "blocks": st.sampled_from([0, 0.5, 1]),
        "events": st.integers(1, 12),
        "profile": st.just(code("own", 4)),
    }
)
HANDLERS = DEVICE["handlers"] | {
    "work": {"instructions": 2000, "profile": code("work", 4)},
    "tiny": {"instructions": 2},
}
COSTLY = {
    "cfs": [{"switch_cost": "70ns"}],
    "schedtask": [{"stealing": rule, "tmigrate_instructions": 9} for rule in ("none", "same", "similar", "busiest")],
    "selective-offload": [{"time_slice": "2us", "linux_cost": "70ns", "overlap": each} for each in (False, True)],
    "slicc": [{"time_slice": "2us", "linux_cost": "70ns", "fill_up": 4, "dilution": 2, "matched": 1}],
}


@pytest.mark.parametrize("kind", ["cfs", *TECHNIQUES])
@settings(max_examples=15)
@given(st.data(), st.lists(PROGRAMS, min_size=1, max_size=3), st.sampled_from([2, 4, 6]), st.booleans(), st.booleans())
def test_each_superfunction_ends_once_and_a_thread_has_one_core_at_a_time(kind, data, programs, cores, cached, noisy):
    keys = data.draw(st.sampled_from([{}, *COSTLY.get(kind, [{"linux_cost": "70ns"}])]))
    workload = DEVICE | {"handlers": HANDLERS, "programs": dict(zip("abc", programs, strict=False)), "spread": 0.5}
    workload["devices"] = {"drum": DEVICE["devices"]["drum"] | {"latency": data.draw(st.sampled_from([0, "1us"]))}}
    chosen = scenario(scheduler(kind, "3us", **keys), cores, workload, caches("4KiB") if cached else None)
    if noisy:
        chosen = chosen.update({"noise": {"tick": {"kind": "poisson", "rate": "200kHz", "duration": "300ns"}}})
    outcome, log = heard(chosen, Began, Ended, Occupied)

    began, ended = (Counter(event.function.id for event in log if type(event) is each) for each in (Began, Ended))
    assert began == ended
    assert set(began.values()) == {1}
    spans = defaultdict(list)
    for event in log:
        if type(event) is Occupied and event.task in outcome.cpu and event.end > event.start:
            spans[event.task].append((event.start, event.end))
    assert spans.keys() == outcome.cpu.keys()
    assert all(a[1] <= b[0] for own in spans.values() for a, b in itertools.pairwise(sorted(own)))
    assert (outcome.ledger.sum(axis=1) == outcome.runtime).all()
    # No workload knows its scheduler: every routine runs the same instructions as under Linux without caches.
    plain = heard(scenario("cfs", 1, workload))[0]
    done = [each.findings["workload.superfunctions"].span.instructions.tolist() for each in (outcome, plain)]
    assert done[0] == done[1]


def cores_of(chosen, after=0):
    """Return where each routine's SuperFunctions, other than the applications', ended."""
    found = defaultdict(set)
    ended = [event.function for event in heard(chosen, Ended)[1]]
    for function in ended[int(after * len(ended)) :]:
        found[function.routine.name].add(function.core)
    return found


def test_selective_offload_moves_interrupts_and_long_calls_to_the_second_half():
    program = {"threads": 2, "instructions": 500, "calls": {"get": 0.5, "tiny": 0.5}, "blocks": 1, "events": 20}
    found = cores_of(scenario("selective-offload", 4, DEVICE | {"handlers": HANDLERS, "programs": {"p": program}}))
    assert found["get"] == found["ring"] == found["finish"] == {2, 3}
    assert found["tiny"] == {0, 1}


@pytest.mark.parametrize(("overlap", "idle"), [(False, 0.5), (True, 0)])
def test_selective_offload_idles_one_core_of_each_pair_unless_it_overlaps(overlap, idle):
    assert figures(scheduler("selective-offload", overlap=overlap), 4, two_footprints())["idle_share"] == idle


@pytest.mark.parametrize(("single_threaded", "share"), [(False, 0), (True, 0.5)])
def test_flexsc_runs_linuxs_scheduler_for_each_call_of_a_single_threaded_program(single_threaded, share):
    found = figures(scheduler("flexsc", linux_cost="4096ns"), 4, two_footprints(single_threaded=single_threaded))
    assert found["scheduling_share"] == pytest.approx(share, abs=0.01)
    assert found["idle_share"] == 0


def test_disaggregate_os_keeps_a_subsystems_calls_together_and_gives_handlers_no_cores():
    handlers = DEVICE["handlers"] | {
        "get": {"instructions": 550, "device": "drum", "subsystem": "files"},
        "put": {"instructions": 800, "subsystem": "files"},
        "talk": {"instructions": 400, "subsystem": "network"},
    }
    program = {"threads": 16, "instructions": 200, "calls": {"get": 0.25, "put": 0.25, "talk": 0.5}, "blocks": 1}
    workload = DEVICE | {"handlers": handlers, "programs": {"p": program}, "duration": "200us"}
    found = cores_of(scenario("disaggregate-os", 4, workload), after=0.5)
    assert found["get"] == found["put"] == found["finish"]
    assert (len(found["put"]), len(found["talk"]), len(found["put"] | found["talk"])) == (2, 1, 3)


@pytest.mark.parametrize("kind", ["flexsc", "disaggregate-os"])
def test_a_split_between_user_and_kernel_saves_the_misses(kind):
    assert figures(kind, 4, two_footprints(), caches("4KiB"))["icache_hit"] > 0.98
