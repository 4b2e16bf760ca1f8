"""SuperFunctions under Linux, with exact answers, and what is refused."""

import pytest

import jitterlab as jl
from jitterlab.engine.events import Occupied
from jitterlab.parts.memory.kernels.fetching import page_hash
from jitterlab.parts.superfunctions.functions import Began, id_range
from jitterlab.parts.superfunctions.meter import jain
from jitterlab.workloads.superfunctions import kernel
from jitterlab.workloads.superfunctions.workload import SuperFunctions
from tests.parts.superfunctions.mixes import DEVICE, TECHNIQUES, caches, code, figures, heard, scenario, two_footprints

BLOCKING = DEVICE | {"programs": {"p": {"instructions": 1000, "calls": {"get": 1}, "blocks": 1, "events": 3}}}


def routines(**keys):
    return {routine.name: routine for routine in SuperFunctions(duration="1ms", **keys)._mix.routines}


def test_read_and_the_keyboard_have_the_papers_types():
    found = routines(
        programs={"p": {"instructions": 1, "calls": {"read": 0.5, "recv": 0.5}}},
        devices={"keys": {"interrupt": "keyboard", "rate": "5Hz"}},
    )
    assert found["read"].type == 3
    assert found["keyboard"].type == 0x4000000000000001
    assert (found["net_rx"].type >> 62, found["p"].type >> 62) == (2, 3)


def test_the_hash_is_the_papers():
    assert page_hash(0xABCDE12345) % 512 == 209


def test_programs_with_the_same_code_have_one_type():
    programs = {name: {"instructions": 1, "profile": code(pages, 8)} for name, pages in zip("abc", "xxy", strict=True)}
    found = routines(programs=programs)
    assert found["a"].type == found["b"].type != found["c"].type


def test_read_and_pread_share_code():
    def pages(profile):
        return {region.shared for region in profile.code.values()}

    read, pread = (pages(kernel.handlers()[name].profile) for name in ("read", "pread"))
    assert read ^ pread == {"read itself", "pread itself"}


def test_loads_and_bags_have_the_papers_copies():
    def copies(name, load=1):
        return SuperFunctions(benchmark=name, load=load, duration="1ms")._copies()

    assert copies("filesrv", 8) == {"filesrv": 256}
    assert copies("mpw-b") == {"apache": 32, "oltp": 32}
    assert copies("mpw-e") == {"find": 16, "filesrv": 16, "iscp": 16, "oscp": 16}


def test_a_stored_stand_in_becomes_its_real_program():
    tables = scenario("cfs", 2, BLOCKING, caches("4KiB") | {"sample": 2}).to_dict()
    with pytest.warns(FutureWarning, match="Write"):
        migrated = jl.Scenario.of(tables | {"workload": tables["workload"] | {"stand_in": "find-like"}})
    assert (migrated.workload.benchmark, migrated.workload.longest_wait) == ("find", 10_000)
    assert (migrated.machine.memory.sample, [*migrated.workload.programs]) == (1, ["p"])


def test_a_call_blocks_halfway_and_its_bottom_half_wakes_it():
    outcome, spans = heard(scenario("cfs", 1, BLOCKING), Occupied)
    first = [(span.task, span.start, span.end) for span in spans[:5]]
    assert first == [
        ("p 0", 0, 1000),
        ("p 0", 1000, 1200),
        ("ring", 2200, 2250),
        ("finish", 2250, 2450),
        ("p 0", 2450, 2650),
    ]
    assert outcome.runtime == 3 * 2650


def test_the_measures_of_that_run_are_exact():
    found = figures("cfs", 1, BLOCKING)
    assert found["events_per_second"] == pytest.approx(1e9 / 2650)
    assert found["instructions_per_second"] == pytest.approx(1e9 * 1650 / 2650)
    assert found["idle_share"] == pytest.approx(1000 / 2650)
    shares = [found[f"{name}_share"] for name in ("application", "system_call", "interrupt", "bottom_half")]
    assert shares == pytest.approx([1000 / 1650, 400 / 1650, 50 / 1650, 200 / 1650])
    assert (found["interrupt_latency_ns"], found["interrupt_response_ns"], found["migrations_per_billion"]) == (
        0,
        50,
        0,
    )


def test_each_superfunction_has_its_parent_and_an_id_of_its_core():
    _, began = heard(scenario("cfs", 1, BLOCKING), Began)
    application, call, interrupt, half = (event.function for event in began[:4])
    assert [each.parent for each in (application, call, interrupt, half)] == [None, application, call, interrupt]
    _, began = heard(scenario("cfs", 4, {"programs": {"p": {"threads": 4, "instructions": 1, "events": 1}}}), Began)
    assert sorted(event.function.id for event in began) == [0, 2**62, 2**63, 3 * 2**62]
    assert id_range(2, 3).stop == 2**64


def test_an_interrupt_waits_for_the_one_before_it():
    workload = DEVICE | {
        "programs": {"p": {"threads": 2, "instructions": 10, "calls": {"get": 1}, "blocks": 1, "events": 1}}
    }
    slow = scenario("cfs", 1, workload).update({"workload.handlers.ring.instructions": 500})
    # They are raised 210 ns apart, so the second waits for 290 ns.
    assert jl.simulate(slow).summary["interrupt_latency_ns"] == 290 / 2


def test_unasked_interrupts_come_at_their_rate():
    workload = DEVICE | {"programs": {"p": {"threads": 2, "instructions": 10**5}}, "duration": "10ms"}
    found = jl.simulate(scenario("cfs", 2, workload).update({"workload.devices.drum.rate": "200kHz"})).summary
    assert found["interrupt_share"] == pytest.approx(200e3 * 50e-9 / 2, rel=0.07)


def test_the_warm_up_and_unfinished_stints_are_counted_exactly():
    workload = {
        "programs": {"p": {"threads": 2, "instructions": 7000}},
        "warm_up": "10us",
        "duration": "100us",
        "epoch": "20us",
    }
    found = figures("cfs", 4, workload)
    assert (found["instructions_per_second"], found["idle_share"]) == pytest.approx((2e9, 0.5))
    assert (found["fairness"], found["epoch_similarity"], found["drift"]) == pytest.approx((1, 1, 0))


def test_jains_index_runs_from_one_in_n_to_one():
    assert [jain([5, 0, 0, 0]), jain([1, 3]), jain([2, 2, 2])] == [0.25, 0.8, 1]


def test_hit_rates_are_split_between_application_and_os():
    workload = two_footprints(threads=1) | {"handlers": {"work": {"instructions": 2048, "profile": code("work", 64)}}}
    # The call's 128 lines a stint flush the cache. The application goes twice round its 64, and so hits once.
    found = figures("cfs", 1, workload, caches("4KiB"))
    assert (found["icache_hit_application"], found["icache_hit_os"]) == pytest.approx((0.5, 0), abs=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workload.programs.p.calls": {"get": 0.7}}, r"workload.programs.p.calls: the shares sum to 0.7"),
        ({"workload.programs.p.calls": {"raed": 1}}, r"workload.programs.p.calls.raed: there is no system call .*read"),
        ({"workload.programs.p.calls": {"ring": 1}}, r"workload.programs.p.calls.ring: .* category 'interrupt'"),
        ({"workload.handlers.get.device": "tape"}, r"workload.handlers.get.device: there is no device"),
        ({"workload.devices.drum.interrupt": "bell"}, r"workload.devices.drum.interrupt: there is no interrupt"),
        ({"workload.devices.drum.rate": "1GHz"}, r"workload.devices.drum.rate: "),
        ({"workload.handlers.ring.device": "drum"}, r"workload.handlers.ring.device: only a system call"),
        (
            {"workload.handlers.get.number": 3, "workload.programs.p.calls": {"read": 0.5, "get": 0.5}},
            "get.number: .*both",
        ),
        ({"workload.benchmark": "apahce"}, r"workload.benchmark: .*apache"),
        ({"workload.programs": {}}, r"workload.programs: there is none"),
        ({"workload.programs.p.events": None}, r"workload.duration: this key is missing"),
        ({"workload.programs.p.events": 10**15}, r"workload: it has about"),
        ({"workload.warm_up": "1ms", "workload.duration": "1ms"}, r"workload.warm_up: .*nothing to measure"),
        ({"scheduler": {"kind": "flexsc", "epoch": "3ns"}, "workload.duration": "1s"}, r"scheduler.epoch: "),
        ({"workload.load": 1e9}, r"workload.load: "),
        ({"scheduler.kind": "selective-offload", "machine.cores": 3}, r"machine.cores: .*3 is odd"),
        (
            {"scheduler.kind": "slicc", "workload": {"kind": "phases"}},
            r"scheduler.kind: this cannot work with workload.kind: slicc places SuperFunctions",
        ),
        *(({"scheduler.kind": kind, "machine.cores": 1}, rf"machine.cores: {kind}") for kind in TECHNIQUES),
    ],
)
def test_bad_input_names_its_key(changes, message):
    with pytest.raises(jl.InputError, match=message):
        scenario("cfs", 2, BLOCKING).update(changes)


@pytest.mark.parametrize(("key", "value"), [("machine.memory.kind", "analytic"), ("placement", {"kind": "misses"})])
def test_parts_that_would_give_wrong_numbers_are_refused(key, value):
    with pytest.raises(jl.InputError, match=f"^{key}: "):
        jl.simulate(scenario("schedtask", 4, two_footprints(), caches("4KiB")).update({key: value}))


def test_a_run_warns_of_what_would_mislead():
    found = " ".join(jl.simulate(scenario("schedtask", 2, BLOCKING)).warnings)
    assert "this machine has none" in found
    assert "first epoch" in found
    assert not jl.simulate(scenario("schedtask", 4, two_footprints(), caches("4KiB"))).warnings


def test_parts_that_have_no_effect_are_named():
    def warnings(calls):
        program = BLOCKING["programs"]["p"] | {"calls": calls}
        return jl.simulate(scenario("cfs", 1, BLOCKING | {"programs": {"p": program}})).warnings

    assert warnings({"get": 1}) == []
    unused, never_waits = warnings({"stat": 1})
    assert "workload.handlers.get, workload.handlers.ring, workload.handlers.finish, workload.devices.drum" in unused
    assert never_waits.startswith("workload.programs.p.blocks has no effect")


def test_a_warm_up_without_a_duration_says_what_it_needs():
    with pytest.raises(jl.InputError, match=r"warm_up: it needs a duration"):
        scenario("cfs", 1, BLOCKING | {"warm_up": "1us"})
