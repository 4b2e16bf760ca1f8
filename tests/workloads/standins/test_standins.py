"""The stand-ins' patterns against hand-worked times, and their jitter against its description."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl

US = 1000


def scenario(pattern, cores=4, length="1ms", workload=None, **program):
    program = {"pattern": {"work": "100us", "variation": 0} | pattern, "profile": {}, "delay": "30us"} | program
    table = {"kind": "stand-in", "program": {"probability": 0} | program, "length": length} | (workload or {})
    return jl.Scenario(machine={"cores": cores}, workload=table, replications=1)


def runtime(*arguments, **keys):
    return jl.simulate(scenario(*arguments, **keys)).summary["runtime_ns"]


@pytest.mark.parametrize("signals", [False, True])
def test_a_round_lasts_as_long_as_each_thread_s_work(signals):
    result = jl.simulate(scenario({"kind": "barriers", "signals": signals}))
    assert result.summary["runtime_ns"] == 1000 * US
    assert list(result.tables["threads"]["cpu_ns"]) == [1000 * US] * 4


def test_critical_sections_of_one_mutex_run_one_after_another():
    pattern = {"kind": "barriers", "work": "3ns", "sections": 2, "held": "50us"}
    assert runtime(pattern, length="6ns") == pytest.approx(2 * 3 * 2 * 50 * US, abs=10)
    assert runtime(pattern | {"mutexes": 10_000}, length="6ns") == pytest.approx(2 * 2 * 50 * US, abs=10)


def test_workers_take_their_tasks_from_a_queue_in_turn():
    # Three workers get the lock 10 us apart, and never meet at it again: the last ends at 20 + 2 x (10 + 50).
    pattern = {"kind": "queues", "tasks": 2, "held": "10us"}
    assert runtime(pattern, length="100us") == 140 * US
    assert runtime(pattern | {"sharers": 1}, length="100us") == 120 * US


@pytest.mark.parametrize("broadcasts", [False, True])
def test_a_pipeline_takes_a_round_an_item_and_the_time_to_drain(broadcasts):
    # Two stages of two threads take 200 us an item each, and the last thread 100.
    pattern = {"kind": "pipeline", "stages": 2, "capacity": 1, "broadcasts": broadcasts}
    assert runtime(pattern, cores=6) == (1000 + 200 + 200 + 100) * US


def test_the_delays_at_one_barrier_overlap():
    result = jl.simulate(scenario({"kind": "barriers"}, length="200ms", probability=1))
    events = result.tables["sync"].set_index("type")["events"]
    assert events["broadcast-wait"] == 3 * 1999
    assert events["broadcast"] == pytest.approx(0.15 * 1999, rel=0.2)
    assert result.summary["slowdown"] == pytest.approx(0.3, abs=0.001)


def test_the_delays_reported_are_those_in_the_ledger():
    pattern = {"kind": "barriers", "sections": 3, "held": "20us", "signals": True}
    result = jl.simulate(scenario(pattern, length="5ms", probability=0.5, delay={"kind": "exponential", "mean": "9us"}))
    stolen = result.tables["sources"].set_index("source")["stolen_ns"]
    totals = result.tables["sync"].set_index("type")["total_ns"]
    assert set(totals.index[totals > 0]) == {"signal", "signal-wait", "unlock", "lock-unlock"}
    assert totals.add_prefix("sync/").to_dict() == stolen.to_dict()
    assert result.tables["sync_delays"]["duration_ns"].sum() == result.summary["sync_total_ns"] == stolen.sum()


def test_the_timer_is_on_the_first_two_cores():
    ledger = jl.simulate(scenario({"kind": "barriers"}, length="10ms", tick="5us")).tables["ledger"]
    assert list(ledger.query("account == 'timer'")["time_ns"] > 0) == [True, True, False, False]


def test_without_its_jitter_a_stand_in_is_undisturbed():
    quiet = scenario({"kind": "barriers"}, probability=1, tick="5us", workload={"jitter": False})
    assert jl.simulate(quiet).summary["slowdown"] == 0


@settings(max_examples=25)
@given(
    pattern=st.one_of(
        st.fixed_dictionaries({"kind": st.just("barriers"), "signals": st.booleans(), "sections": st.integers(0, 2)}),
        st.fixed_dictionaries({"kind": st.just("queues"), "tasks": st.integers(1, 3), "sharers": st.integers(1, 4)}),
        st.fixed_dictionaries(
            {
                "kind": st.just("pipeline"),
                "stages": st.integers(1, 5),
                "capacity": st.integers(1, 3),
                "broadcasts": st.booleans(),
            }
        ),
    ),
    threads=st.integers(3, 8),
    cores=st.integers(2, 8),
)
def test_every_pattern_ends_and_does_the_same_work_under_jitter(pattern, threads, cores):
    def work(probability):
        chosen = scenario(pattern | {"variation": 0.5}, cores, probability=probability, workload={"threads": threads})
        return jl.simulate(chosen).tables["ledger"].query("account == 'work'")["time_ns"].sum()

    assert work(0.7) == work(0) > 0


def test_a_stand_in_says_what_it_is_and_when_it_is_extrapolated(cli):
    workload = 'workload={kind = "stand-in", program = "facesim-like", length = "2ms"}'
    ran = cli("run", "jitter-unit", "--json", "--set", "machine.cores=4", "--set", workload)
    assert ran.status == 0
    assert any("not its code" in warning for warning in ran.json["warnings"])
    assert any("extrapolated to 4 threads on 4 cores" in warning for warning in ran.json["warnings"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workload.program": "facesim"}, "no stand-in called 'facesim'.*facesim-like"),
        ({"workload.program": "ocean"}, 'workload.program.*kind = "benchmark" with program = "ocean"'),
        ({"workload.program": 3}, "no stand-in called 3"),
        (
            {"workload.program.pattern": {"kind": "pipeline", "work": "1ms"}, "workload.threads": 2},
            "workload.threads.*3 or more",
        ),
        ({"machine.cores": 1, "workload.threads": 4}, "workload.jitter.*cores 0 and 1"),
        ({"workload.program.pattern.kind": "barrier"}, "workload.program.pattern.kind.*barriers"),
        ({"workload.program.pattern.variation": -1}, "workload.program.pattern.variation"),
        ({"workload.length": "1000h"}, "the limit is"),
    ],
)
def test_bad_input_names_its_key(changes, message):
    with pytest.raises(jl.InputError, match=message):
        jl.simulate(
            jl.Scenario.preset("jitter-unit").update({"workload": jl.StandIn(program="facesim-like")} | changes)
        )
