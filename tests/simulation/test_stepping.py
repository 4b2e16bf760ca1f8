"""`start` pauses and steps, and ends with the numbers of `simulate`."""

import signal

import pytest
from matplotlib.figure import Figure

import jitterlab as jl
from tests.engine.test_part import MS, QUIET, Does, Heartbeat, after, assert_same
from tests.simulation.every_key import WITH_CACHES, WITHOUT_CACHES


def test_a_run_starts_at_zero_and_stops_once_all_that_is_due_has_happened():
    run = jl.start(QUIET.update({"parts.beat": Heartbeat()}))
    assert (run.env.now, [task.name for task in run.tasks]) == (0, ["thread 0", "thread 1"])
    run.advance("5ms")
    assert (run.env.now, run.metrics, run.ended) == (5 * MS, {("parts.beat", "beats"): 5}, False)
    run.advance(MS // 2)
    assert [(core.running, core.times.work_ns) for core in run.cores] == [(f"thread {n}", 5.5 * MS) for n in (0, 1)]
    run.step()
    assert run.now == 6 * MS
    run.advance("1s")
    assert (run.now, run.ended, run.finish().summary["beats"]) == (10 * MS, True, 10)


@pytest.mark.parametrize("name", ["compensate frequency", "eevdf on four cores", "node noise", "banks", "schedtask"])
def test_pausing_changes_no_result(name):
    scenario = jl.Scenario.of((WITHOUT_CACHES | WITH_CACHES)[name].tables | {"replications": 1})
    run = jl.start(scenario)
    while not run.ended:
        run.advance(run.now // 7 + 313)
        assert sum(run.cores[0].times) == run.now
        run.step()._repr_html_()
        for table in ("cores", "sources", "tasks", *["caches"] * (name in WITH_CACHES)):
            run.counters(table)
    assert_same(run.finish(), jl.simulate(scenario, engine="events"))


def test_what_is_done_in_a_pause_counts_as_slowdown():
    run = jl.start(QUIET)
    run.advance("5ms")
    run.set_speed(0, 0.5)
    assert [run.finish().summary[key] for key in ("runtime_ns", "ideal_ns")] == [15 * MS, 10 * MS]
    assert "changed while it was paused" in " ".join(run.finish().warnings)
    assert list(run.finish().table("clocks", cores=0)["frequency_hz"]) == [3e9, 1.5e9]


def test_a_task_that_is_moved_in_a_pause_counts_too():
    run = jl.start(QUIET).advance("5ms")
    run.system.set_affinity(run.tasks[1], [0])
    result = run.finish()
    assert (result.summary["slowdown"], "changed while" in " ".join(result.warnings)) == (0.5, True)


def test_simpys_own_run_stops_at_the_end_and_going_past_it_is_an_error():
    run = jl.start(QUIET.update({"parts.beat": Heartbeat()}))
    run.env.run(until=50 * MS)
    assert run.now == 10 * MS
    run.env.run(until=20 * MS)
    with pytest.raises(jl.InputError, match="past the end"):
        run.finish()


TICKING = QUIET.update(
    {
        "noise.tick": {"kind": "periodic", "period": "700us", "duration": "20us"},
        "machine.cores": 3,
        "workload.threads": 2,
    }
)


def test_it_has_the_numbers_of_the_array_engine_also_under_a_recording():
    for scenario in (TICKING, TICKING.with_noise(TICKING.record_noise("100ms"))):
        simulated, paused = jl.simulate(scenario.update({"replications": 1})), jl.start(scenario).step(9).finish()
        assert simulated.summary | {"engine": "events"} == paused.summary != simulated.summary
        assert simulated.warnings == paused.warnings


def test_steps_land_on_each_start_and_end_of_a_span_and_on_barriers():
    spans = jl.simulate(TICKING).table("timeline", end="1s")
    run, happened = jl.start(TICKING), {}
    while not run.ended:
        happened[run.now] = {type(event) for event in run.step().happened}
    edges = {*spans["start_ns"], *spans["end_ns"]}
    assert edges <= happened.keys()
    assert all(jl.events.Woke in happened[now] for now in happened.keys() - edges)  # a barrier at which none waits


def test_steps_pass_over_a_parts_silent_timeouts():
    run = jl.start(QUIET.update({"parts.idle": Does(what=after("300us", lambda run: None))}))
    assert run.step(2).now == MS


def test_it_runs_until_a_time_a_condition_or_an_event():
    run = jl.start(QUIET.update({"parts.mine": Does(what=after("7500us", lambda run: run.set_speed(1, 2)))}))
    assert run.advance(until="1500us").now == 1.5 * MS
    assert run.advance(until=lambda run: run.cores[0].times.work_ns >= 3 * MS).now == 3 * MS
    assert run.advance("1ms", until=jl.events.SpeedChanged).now == 4 * MS
    assert [(event.core, event.time) for event in run.advance(until=jl.events.SpeedChanged).happened] == [(1, 7.5 * MS)]
    assert (run.advance(until=jl.events.Detoured).ended, run.happened) == (True, [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.advance(), "needs a time"),
        (lambda run: run.advance(-1), "negative"),
        (lambda run: run.advance(0.5), "no unit"),
        (lambda run: run.advance(True), "not a time"),
        (lambda run: run.advance(until="1ms"), "is past"),
        (lambda run: run.advance(until=run.ended), "Give a function"),
        (lambda run: run.advance(until=lambda run: 1 / 0), "ZeroDivisionError"),
        (lambda run: run.step("1ms"), "not a count"),
        (lambda run: run.counters("core"), "Did you mean 'cores'"),
        (lambda run: run.table("timeline", start="5ms"), "has got only to 2 ms"),
    ],
)
def test_a_mistake_is_named_and_the_run_goes_on(call, message):
    run = jl.start(QUIET).advance("2ms")
    with pytest.raises(jl.JitterlabError, match=message):
        call(run)
    assert run.finish().summary["runtime_ns"] == 10 * MS


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_pauses_and_a_second_one_in_the_same_instant_gives_up(presses):
    press = after("2500us", lambda run: [signal.raise_signal(signal.SIGINT) for _ in range(presses)])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    run = jl.start(QUIET.update({"parts.user": Does(what=press)}))
    try:
        with pytest.raises(KeyboardInterrupt):
            run.finish()
    finally:
        signal.signal(signal.SIGINT, usual)
    assert repr(run).startswith("Paused at 2.5 ms" if presses == 1 else "Cut off by an error at 2.5 ms")
    if presses == 1:
        assert run.finish().summary["runtime_ns"] == 10 * MS


def test_it_shows_its_cores_and_tasks_and_their_names_stay_text():
    tasks = jl.Tasks(duration="9ms", tasks={"<b>a": {}, "b": {}})
    run = jl.start(jl.Scenario(machine={"cores": 1}, workload=tasks, scheduler={"kind": "fifo"})).advance("2ms")
    assert run.table("tasks")[["state", "cpu_ns"]].to_numpy().tolist() == [["running", 2 * MS], ["ready", 0]]
    for shown in (run, run.cores, run.tasks):
        assert "<b>a" in repr(shown)
        assert "&lt;b&gt;a" in shown._repr_html_()
    assert run.plot(ax=Figure().subplots()).get_xlim() == (0, 2 * MS)


def test_counters_subtract_and_end_as_the_results_tables():
    run = jl.start(jl.Scenario.of(WITH_CACHES["banks"].tables))
    before = run.advance("13us").counters()
    assert set((run.advance("21us").counters() - before).sum(axis=1)) == {21_000}
    tasks = run.advance("1h").counters("tasks").groupby("task")["cpu_ns"].sum()
    caches, by_task, tables = run.counters("caches"), run.counters("task_caches"), run.finish().tables
    assert tasks.to_dict() == tables["threads"].set_index("thread")["cpu_ns"].to_dict()
    assert caches["misses"].to_dict() == by_task.groupby("level")["misses"].sum().to_dict()
    assert list(caches["misses"]) == list(tables["caches"]["misses"])
