"""Hand-worked recordings, in microseconds, as workloads."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from tests.analysis.sync.timelines import (
    BARRIER,
    CONDITION,
    US,
    any_calls,
    barrier_rounds,
    call,
    handover,
    lock,
    recording,
    unlock,
    wait,
)


def scenario(made, cores=None, noise=None, scheduler="fifo", machine=None, **keys):
    return jl.Scenario(
        replications=1,
        machine={"cores": cores or len(made.cpus)} | (machine or {}),
        scheduler={"kind": scheduler},
        workload=jl.ProgramReplay(recording=made, **keys),
        noise=noise or {},
    )


def times(*arguments, **keys):
    summary = jl.simulate(scenario(*arguments, **keys)).summary
    return summary["runtime_ns"] / US, summary["ideal_ns"] / US


def stolen(result):
    return {row.source: row.stolen_ns / US for row in result.tables["sources"].itertuples()}


def test_recorded_delays_are_noise_that_the_ideal_run_lacks():
    assert times(handover()) == (300, 260)
    assert stolen(jl.simulate(scenario(handover()))) == {"recorded/unlock": 25, "recorded/lock-unlock": 40}
    assert times(handover(), delays="none") == (260, 260)


def test_a_call_within_the_threshold_is_work():
    assert times(handover(), threshold="50us") == (300, 300)


def test_noise_on_the_holder_of_a_lock_delays_the_waiter():
    noise = {"tick": {"kind": "periodic", "period": "10ms", "offset": "50us", "duration": "500us", "cores": [0]}}
    assert times(handover(), noise=noise, delays="none") == (760, 260)


def test_a_call_that_no_longer_waits_bears_no_delay():
    noise = {"tick": {"kind": "periodic", "period": "10ms", "offset": "5us", "duration": "500us", "cores": [1]}}
    assert times(handover(), noise=noise)[0] == 20 + 500 + 160


def test_a_scenarios_delays_replace_the_recorded_ones():
    noise = {"calls": {"kind": "sync", "lock_unlock": {"duration": "70us"}, "unlock": {"duration": "7us"}}}
    result = jl.simulate(scenario(handover(), noise=noise, delays="none"))
    assert (result.summary["runtime_ns"], stolen(result)) == (330 * US, {"calls/lock-unlock": 70, "calls/unlock": 7})
    assert not result.warnings
    assert "on top of their recorded ones" in jl.simulate(scenario(handover(), noise=noise)).warnings[0]


def test_a_lock_that_was_free_goes_to_whoever_comes_first_in_the_replay():
    made = recording([lock(50), unlock(100)], [lock(120), unlock(130)])
    noise = {
        "tick": {"kind": "periodic", "period": "10ms", "offset": "5us", "duration": "500us", "cores": [0]},
        "calls": {"kind": "sync", "lock_unlock": {"duration": "70us"}},
    }
    assert times(made, noise=noise)[0] == 600


def test_an_unlock_bears_its_delay_though_its_waiter_has_had_no_core_since_the_signal():
    main = [lock(90), call("signal", 100, on=CONDITION), unlock(101, 141)]
    made = recording([lock(1), wait(2, 105), unlock(106)], main)
    assert stolen(jl.simulate(scenario(made, cores=1))) == {"recorded/unlock": 40}


def test_a_barrier_waits_for_whichever_thread_is_last_in_the_replay():
    made = recording(*([call("barrier", at, 101, BARRIER, parties=2), call("exit", 150)] for at in (40, 100)))
    noise = {"tick": {"kind": "periodic", "period": "10ms", "offset": "5us", "duration": "500us", "cores": [0]}}
    result = jl.simulate(scenario(made, noise=noise))
    assert result.summary["runtime_ns"] == 590 * US
    idle = result.tables["ledger"].set_index(["core", "account"])["time_ns"][1, "idle"]
    assert idle == 440 * US


def test_threads_that_shared_a_cpu_speed_up_on_more():
    thread = [call("exit", 300, off_before=200, queued_before=200)]
    made = recording(thread, thread, cpus=1)
    assert times(made) == (300, 200)
    assert times(made, cores=2) == (150, 100)
    assert times(made, cores=2, preemption=False) == (100, 100)
    assert "recorded on 1 CPU" in jl.simulate(scenario(made, cores=2)).warnings[0]


def test_a_sleep_keeps_its_length_and_frees_the_core():
    made = recording([call("exit", 300, off_before=200, sleeps=1)], [call("exit", 200)])
    assert times(made, cores=1) == (300, 300)


def test_a_program_that_was_killed_in_its_waits_comes_to_an_end():
    stuck = [call("barrier", 30, on=BARRIER, parties=3, result="unfinished")]
    assert times(recording([lock(5), wait(50, 50, result="unfinished")], stuck)) == (50, 50)


def test_a_faster_clock_shortens_the_work():
    machine = {"dvfs": {"kind": "fixed", "factor": 1.2}}
    assert times(recording([call("exit", 1200)]), machine=machine)[0] == pytest.approx(1000, abs=0.01)


def test_a_background_task_competes_with_the_program():
    tasks = {"daemon": {"background": True, "priority": 1, "start": "10us", "work": "30us", "sleep": "1s"}}
    assert times(recording([call("exit", 100)]), tasks=tasks) == (130, 100)


@settings(max_examples=40)
@given(any_calls(("create", "join", "cancel", "barrier", "signal", "futex-wake"), ("ok",)))
def test_with_a_core_each_and_no_lock_to_contend_for_a_replay_takes_the_recorded_time(made):
    assert jl.simulate(scenario(made)).summary["runtime_ns"] == made.span_ns


@settings(max_examples=40)
@given(any_calls(), st.integers(1, 4))
def test_a_replay_of_any_calls_ends(made, cores):
    result = jl.simulate(scenario(made, cores=cores, scheduler="cfs"))
    assert cores * result.summary["runtime_ns"] >= result.tables["threads"]["cpu_ns"].sum()


def lognormal_delays(count, median=100, sigma=0.5):
    return np.rint(np.random.default_rng(1).lognormal(np.log(median), sigma, count)).astype(int).tolist()


def test_fit_finds_the_log_normal_of_each_kind_and_writes_a_scenario(tmp_path):
    delays = lognormal_delays(400)
    barrier_rounds(delays).save(tmp_path / "calls.parquet")
    result = jl.fit(tmp_path / "calls.parquet", output=tmp_path / "fitted.toml")
    (fit,) = result.tables["fits"].itertuples()
    assert (fit.type, fit.family, fit.events, fit.adequate) == ("broadcast-wait", "lognormal", 400, True)
    assert fit.median_ns == pytest.approx(US * np.exp(np.log(delays).mean()), rel=0.01)
    assert fit.sigma == pytest.approx(np.log(delays).std(), rel=0.02)
    assert fit.probability == 0.5  # every other barrier wakes its waiter at once
    assert (result.summary["model"], result.warnings) == ("fitted", [])
    assert result.summary["recorded_slowdown"] == pytest.approx(sum(delays) / (400 * 1002), rel=0.001)
    loaded = jl.Scenario.load(tmp_path / "fitted.toml").update({"replications": 5})
    assert jl.simulate(loaded).summary["slowdown"] == result.summary["slowdown"]


def test_fitted_delays_cost_what_the_recorded_ones_do():
    made = barrier_rounds(lognormal_delays(400))
    (recorded, ideal), (fitted, _) = times(made), times(made, delays="fitted")
    assert fitted != recorded
    assert fitted - ideal == pytest.approx(recorded - ideal, rel=0.15)


def test_delays_that_no_log_normal_describes_are_drawn_as_recorded(tmp_path):
    made = barrier_rounds([*lognormal_delays(240, 20, 0.2), *lognormal_delays(60, 4000, 0.1)], work=10_000)
    result = jl.fit(made, output=tmp_path / "fitted.toml")
    assert (result.summary["adequate"], result.summary["model"]) == (False, "empirical")
    assert (tmp_path / "fitted.recording.parquet").exists()
    assert "misses the mean" in jl.simulate(scenario(made, delays="fitted")).warnings[0]


def test_fit_says_when_there_are_too_few_delays_or_no_such_kind():
    with pytest.raises(jl.InputError, match="at most 1 delay of any one kind above 10 µs"):
        jl.fit(handover())
    with pytest.raises(jl.InputError, match="lock-unlock"):
        jl.fit(handover(), source="lock_unlock")


def test_a_scenario_file_names_the_recording_beside_it(cli, tmp_path):
    (tmp_path / "in").mkdir()
    handover().save("in/calls.parquet")
    (tmp_path / "in/s.toml").write_text('[machine]\ncores = 2\n[workload]\nkind = "replay"\nfile = "calls.parquet"\n')
    answer = cli("run", "in/s.toml", "--json").json
    assert answer["summary"]["runtime_ns"] == 300 * US
    assert list(answer["provenance"]["inputs"]) == ["calls.parquet"]


def test_a_sweep_replays_a_file_on_each_machine(tmp_path):
    handover().save(tmp_path / "calls.parquet")
    base = jl.Scenario(workload={"kind": "replay", "file": tmp_path / "calls.parquet", "delays": "none"})
    runs = jl.sweep(base, factors={"machine.cores": [1, 2]}, replications=1, jobs=1)
    assert list(runs.tables["results"]["runtime_ns"]) == [285 * US, 260 * US]


def test_a_file_that_is_missing_or_holds_no_calls_is_refused(tmp_path):
    (tmp_path / "noise.csv").write_text("start_ns,duration_ns\n1,2\n")
    for name, message in (("none.parquet", "none.parquet"), ("noise.csv", "has no column step")):
        with pytest.raises(jl.InputError, match=f"workload.file: .*{message}"):
            jl.simulate(jl.Scenario(workload={"kind": "replay", "file": tmp_path / name}))
    with pytest.raises(jl.InputError, match="name the recording to replay"):
        jl.ProgramReplay()


@pytest.mark.parametrize("lost", [0, 1000])
def test_the_ideal_run_lacks_an_order_of_locks_that_a_busy_machine_shaped(lost):
    # Undisturbed, main takes the mutex first and the program ends at 1100 us. Preempted, main came second.
    away = {"off_before": lost, "queued_before": lost}
    made = recording(
        [lock(100 + lost, **away), unlock(100 + lost), call("exit", 1100 + lost)],
        [lock(1000), unlock(1001), call("exit", 1100)],
    )
    result = jl.simulate(scenario(made))
    assert result.summary["ideal_ns"] == 1100 * US


def test_a_per_phase_source_is_said_to_have_no_effect():
    result = jl.simulate(scenario(handover(), noise={"delay": {"kind": "per-phase", "duration": "5us"}}))
    assert "noise.delay has no effect on a replay workload, which has no phases." in result.warnings


@pytest.mark.parametrize("option", [[], ["--noise"]])
def test_a_recorded_program_in_the_wrong_place_is_pointed_to_replay(cli, option):
    handover().save("program.parquet")
    ran = cli("run", *option, "program.parquet")
    assert ran.status == 2
    assert ('kind = "replay"' if option else "run --program") in ran.err
