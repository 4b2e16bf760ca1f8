"""A user's part attaches, checks, costs and reports through the hooks that the built-in ones use."""

import json
import pickle

import pandas as pd
import pytest
from hypothesis import given, settings

import jitterlab as jl
from jitterlab import ops
from jitterlab.simulation.plan import Plan
from tests.noise.test_replay import poisson, recording
from tests.simulation.every_key import WITH_CACHES, WITHOUT_CACHES
from tests.simulation.test_engines import lock_step_scenarios

MS = 10**6
QUIET = jl.Scenario(machine={"cores": 2}, workload=jl.Phases(phases=10, work="1ms"), replications=3)


@jl.register("test-heartbeat")
class Heartbeat(jl.Part):
    period: jl.Time = "1ms"

    def attach(self, run):
        run.env.process(self.beat(run))

    def beat(self, run):
        beats = 0
        while True:
            yield run.env.timeout(self.period)
            beats += 1
            run.metric("beats", beats)
            run.log("heartbeats", n=beats)


class Does(jl.Part):
    """Calls a function with its run."""

    what: object

    def attach(self, run):
        self.what(run)


def doing(what, scenario=QUIET):
    return jl.simulate(scenario.update({"parts.mine": Does(what=what)}))


def after(time, what):
    def process(run):
        yield run.env.timeout(time)
        what(run)

    return lambda run: run.env.process(process(run))


class Listener(jl.Part):
    """Hears every event, and reads every counter at odd times."""

    def attach(self, run):
        self.heard = []
        for name in jl.events.__all__:
            run.listen(getattr(jl.events, name), self.heard.append)
        run.env.process(self.look(run))

    def look(self, run):
        while True:
            yield run.env.timeout(run.now // 20 + 777)
            assert [sum(core.times) for core in run.cores] == [run.now] * len(run.cores)


def assert_same(result, other):
    assert result.summary == other.summary
    assert result.tables.keys() == other.tables.keys()
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name], check_exact=True)


def test_a_part_has_its_own_process_metric_and_table():
    result = jl.simulate(QUIET.update({"parts.beat": {"kind": "test-heartbeat", "period": "2ms"}}))
    assert [result.summary[key] for key in ("beats", "beats_low", "runtime_ns")] == [5, 5, 10 * MS]
    rows = [[run, 2 * n * MS, n] for run in (1, 2, 3) for n in range(1, 6)]
    assert result.tables["heartbeats"][["replication", "time_ns", "n"]].to_numpy().tolist() == rows


def test_a_sweep_varies_a_parts_key_and_keeps_its_metrics():
    scenario = QUIET.update({"parts.beat": Heartbeat()})
    results = jl.sweep(scenario, factors={"parts.beat.period": ["1ms", "5ms"]}, replications=1).tables["results"]
    assert list(results["beats"]) == [10, 2]


def test_two_parts_of_one_kind_keep_their_metrics_and_rows_apart():
    result = jl.simulate(QUIET.update({"parts": {"a": Heartbeat(), "b": Heartbeat(period="5ms")}}))
    assert (result.summary["a_beats"], result.summary["b_beats"]) == (10, 2)
    assert result.tables["heartbeats"]["part"].value_counts().to_dict() == {"parts.a": 30, "parts.b": 6}


def test_and_keep_their_columns_in_a_sweep_where_only_one_sets_its_metric():
    scenario, periods = QUIET.update({"parts": {"a": Heartbeat(), "b": Heartbeat()}}), ["1ms", "1s"]
    results = jl.sweep(scenario, factors={"parts.a.period": periods, "parts.b.period": periods}, replications=1)
    table = results.tables["results"]
    for part in "ab":
        assert list(table[f"{part}_beats"].fillna(0)) == [
            10 * (each == "1ms") for each in table[f"parts.{part}.period"]
        ]


def test_a_metric_that_some_replication_lacks_is_unknown():
    result = doing(lambda run: run.replication > 1 and run.metric("rare", 1))
    assert result.summary["rare"] is None
    assert "only 2 of 3" in " ".join(result.warnings)


@pytest.mark.parametrize("name", ["slowdown", "runtime_ns", "cores", "seed", "reason", "run", "host"])
def test_a_metric_cannot_take_the_place_of_another_figure(name):
    with pytest.raises(jl.InputError, match=f"parts.mine: .* '{name}' already"):
        doing(lambda run: run.metric(name, 0))


@pytest.mark.parametrize("names", [("queue", "queue_high"), ("queue_high", "queue")])
def test_nor_that_of_an_end_of_another_metrics_interval(names):
    with pytest.raises(jl.InputError, match="'queue_high' already"):
        doing(lambda run: [run.metric(name, 1) for name in names])


def test_an_unbounded_metric_is_unknown_in_a_sweep():
    scenario = QUIET.update({"parts.mine": Does(what=lambda run: run.metric("ratio", float("inf")))})
    assert jl.sweep(scenario, factors={"seed": [1, 2]}, replications=1).tables["results"]["ratio"].isna().all()


@pytest.mark.parametrize("name", ["ledger", "timeline", "clocks"])
def test_a_table_cannot_take_the_place_of_another(name):
    with pytest.raises(jl.InputError, match=f"table '{name}' already"):
        doing(lambda run: run.log(name, n=1))


def test_a_row_says_what_was_so_when_it_was_logged_and_can_be_saved():
    queue = []

    def note(run):
        queue.append(len(queue))
        run.log("notes", queue=queue, core=run.cores[0], name="a\udc80")

    result = doing(lambda run: (note(run), after("1ms", note)(run)), QUIET.update({"replications": 1}))
    rows = json.loads(result.to_json())["tables"]["notes"]
    assert [row["queue"] for row in rows] == [[0], [0, 1]]
    assert [row["core"] for row in rows] == ["<Core 0: idle>", "<Core 0: runs thread 0>"]
    assert pickle.loads(pickle.dumps(result)).tables["notes"]["name"][0] == r"a\udc80"


class Reports(Does):
    """Makes its tables from the cores' counters."""

    def attach(self, run):
        pass

    def end_run(self, run):
        return run.counters("cores")

    def report_section(self, runs):
        return jl.Section(self.what(runs.findings))


def test_a_parts_table_keeps_its_index_when_it_is_saved():
    result = jl.simulate(QUIET.update({"parts.mine": Reports(what=lambda found: {"times": found[0]})}))
    assert [row["core"] for row in json.loads(result.to_json())["tables"]["times"]] == [0, 1]


@pytest.mark.parametrize(("tables", "message"), [({"a/b": pd.DataFrame()}, "cannot name"), ({"a": [1]}, "DataFrame")])
def test_a_parts_table_that_could_not_be_saved_is_refused(tables, message):
    with pytest.raises(jl.InputError, match=message):
        jl.simulate(QUIET.update({"parts.mine": Reports(what=lambda found: tables)}))


def test_a_recording_widens_only_what_is_an_interval_in_a_parts_tables():
    def tables(found):
        noise = sum(each["noise_ns"].sum() for each in found) / len(found)
        marks = pd.DataFrame({"core": [0], "level": [1], "level_high": [9]})
        return {"marks": marks, "mean": pd.DataFrame({"x": [noise, 5], "x_low": [noise, 5], "x_high": [noise, 5]})}

    noise = recording(2, 40 * MS, poisson(1, range(2), 40 * MS, 2000, 20_000))
    result = jl.simulate(QUIET.with_noise(noise).update({"parts.mine": Reports(what=tables)}))
    assert result.tables["marks"].to_dict("list") == {"core": [0], "level": [1], "level_high": [9]}
    varies, fixed = result.tables["mean"].itertuples()
    assert varies.x_low < varies.x < varies.x_high
    assert (fixed.x_low, fixed.x_high) == (5, 5)


def test_a_part_attaches_once_a_replication_and_what_it_costs_is_slowdown():
    attached = []
    summary = doing(lambda run: (attached.append(run.replication), run.set_speed(0, 0.5))).summary
    assert attached == [1, 2, 3]
    assert (summary["runtime_ns"], summary["ideal_ns"], summary["slowdown"]) == (20 * MS, 10 * MS, 1)


def test_a_part_of_the_ideal_run_costs_no_slowdown():
    class Slow(jl.Part):
        in_ideal_run = True

        def attach(self, run):
            run.set_speed(0, 0.5)

    summary = jl.simulate(QUIET.update({"parts.slow": Slow()})).summary
    assert (summary["ideal_ns"], summary["slowdown"]) == (20 * MS, 0)


def test_what_it_spares_the_ideal_run_is_slowdown_even_without_noise():
    class Throttles(jl.Part):
        in_ideal_run = True

        def attach(self, run):
            run.set_speed(0, 1 if run.ideal else 0.5)

    assert jl.simulate(QUIET.update({"parts.slow": Throttles()})).summary["slowdown"] == 1


def test_the_speeds_that_parts_set_multiply():
    halves = {name: Does(what=after("4ms", lambda run: run.set_speed(1, 0.5))) for name in "ab"}
    assert jl.simulate(QUIET.update({"parts": halves})).summary["runtime_ns"] == (4 + 6 * 4) * MS


def test_a_part_moves_tasks_at_its_own_time():
    move = after("4500us", lambda run: run.system.set_affinity(run.task("thread 1"), [0]))
    summary = doing(move, QUIET.update({"scheduler": {"kind": "fifo"}})).summary
    assert summary["runtime_ns"] == 4.5 * MS + 2 * 5.5 * MS


def test_a_part_starts_a_daemon():
    def daemon(me):
        yield ops.compute("3ms")

    start = after("2500us", lambda run: run.start_thread(ops.Thread("d", daemon, priority=9, cores=0, background=True)))
    assert doing(start, QUIET.update({"scheduler": {"kind": "fifo"}})).summary["runtime_ns"] == 13 * MS


def test_a_parts_thread_never_counts_as_the_programs_work():
    def collector(me):
        while True:
            yield ops.compute("1ms")

    with pytest.raises(jl.InputError, match="background=True"):
        doing(lambda run: run.start_thread(ops.Thread("gc", collector)), QUIET.update({"workload.duration": "5ms"}))


class Asks(jl.Workload):
    def start(self, cores):
        def program(me):
            yield "help"
            yield ops.compute("1ms")

        return [ops.Thread("asks", program)]


@pytest.mark.parametrize(
    ("handle", "message"),
    [
        (lambda run: run.handle(str, lambda task, _: None), "needs in_ideal_run"),
        (lambda run: [run.handle(str, print) for _ in "ab"], "has a handler already"),
        (
            lambda run: run.handle(str, lambda task, _: (task.block("me"), run.system.make_runnable(task, None))),
            "woken while it has a core",
        ),
    ],
)
def test_mistakes_with_an_operation_of_ones_own_are_named(handle, message):
    with pytest.raises(jl.InputError, match=message):
        doing(handle, QUIET.update({"workload": Asks()}))


@pytest.mark.parametrize("delay", [1500.4, "1.5us"])
def test_the_systems_timers_keep_the_clock_whole_too(delay):
    result = doing(lambda run: run.system.after(delay, lambda: (run.system.charge(0, 10), run.log("at"))))
    assert (result.tables["at"]["time_ns"][0], result.summary["runtime_ns"]) == (1500, 10 * MS + 10)


def test_no_timer_turns_the_clock_back():
    with pytest.raises(jl.InputError, match="-1000 is not allowed"):
        doing(after("1ms", lambda run: run.system.after(-1000, print)))


def test_a_name_that_hides_a_hook_is_refused():
    with pytest.raises(jl.InputError, match=r"Old.attach hides the hook attach\(self, run\)"):
        type("Old", (jl.Fifo,), {"attach": lambda self, task, core: None, "__module__": __name__})
    with pytest.warns(UserWarning, match="shadows"), pytest.raises(jl.InputError, match="Old.warm_up_time hides"):
        type("Old", (jl.Fifo,), {"__annotations__": {"warm_up_time": int}, "warm_up_time": 0, "__module__": __name__})

    class Helps(jl.Fifo):
        def attach(self, task):
            pass

    with pytest.raises(jl.InputError, match=r"must call super\(\).attach"):
        jl.simulate(QUIET.update({"scheduler": Helps()}))


def test_a_parts_random_numbers_follow_its_key_and_the_replication_alone():
    draw = Does(what=lambda run: run.log("draws", x=run.rng.random()))
    alone = jl.simulate(QUIET.update({"parts.a": draw})).tables["draws"]
    both = jl.simulate(QUIET.update({"parts": {"b": draw, "a": draw}})).tables["draws"]
    assert list(both.query("part == 'parts.a'")["x"]) == list(alone["x"])
    assert both["x"].nunique() == 6


def test_the_clock_stays_whole_nanoseconds():
    times = []
    doing(after(1000 / 3, lambda run: times.append(run.env.now)))
    assert times == [333] * 3
    with pytest.raises(jl.InputError, match=r"timeout of 0.001 .* line \d+: yield run.env.timeout"):
        doing(after(0.001, print))


def test_a_part_reports_from_its_findings():
    class Switches(jl.Part):
        def attach(self, run):
            self.events = []
            run.listen(jl.events.Ended, self.events.append)

        def end_run(self, run):
            return len(self.events)

        def report_summary(self, runs):
            return {"ends": sum(runs.findings)}

        def report_section(self, runs):
            return jl.Section({"ends": pd.DataFrame({"n": runs.findings})}, warnings=["Look."], headline="They end.")

    result = jl.simulate(QUIET.update({"parts.ends": Switches()}))
    assert (result.summary["ends"], list(result.tables["ends"]["n"]), result.warnings) == (6, [2, 2, 2], ["Look."])
    assert "They end." in result.headline


def test_a_part_that_would_take_days_is_refused_by_its_own_estimate():
    class Dear(Heartbeat):
        def estimate_cost(self, board, run_ns):
            return jl.Cost(events=run_ns * 10**6)

    with pytest.raises(jl.InputError, match="3.0e\\+13"):
        jl.simulate(QUIET.update({"parts.dear": Dear()}))


class Jealous(Heartbeat):
    def check_board(self, board):
        if other := board.find(jl.DvfsController):
            raise board.conflict(self, other, "both set the frequency. Keep one.")


@pytest.mark.parametrize(
    ("changes", "keys"),
    [
        ({"parts.mine": Jealous(), "machine.dvfs": jl.Compensate()}, ("parts.mine", "machine.dvfs")),
        ({"parts.second": jl.Fifo()}, ("parts.second", "scheduler")),
        ({"parts.more": jl.Compensate(), "machine.dvfs": jl.Compensate()}, ("parts.more", "machine.dvfs")),
        ({"scheduler": jl.SchedTask()}, ("scheduler.kind", "workload.kind")),
        (
            WITH_CACHES["schedtask"].tables | {"machine.memory.kind": "analytic"},
            ("machine.memory.kind", "workload.kind"),
        ),
        (WITH_CACHES["schedtask"].tables | {"placement": {"kind": "misses"}}, ("placement", "scheduler")),
    ],
)
def test_parts_that_cannot_work_together_are_refused_by_both_keys_before_any_run(changes, keys):
    with pytest.raises(jl.InputError, match=f"^{keys[0]}: this cannot work with {keys[1]}: "):
        QUIET.update(changes)


@pytest.mark.parametrize("command", [jl.scale, jl.rank_mappings])
def test_a_command_that_could_not_honour_a_part_refuses_it_by_its_key(command):
    with pytest.raises(jl.InputError, match="^parts.beat: .* Remove it, or .*sweep"):
        command(jl.Scenario.preset("core2-quad").update({"parts.beat": Heartbeat()}))


def test_an_attach_that_yields_or_is_missing_is_refused():
    class Yields(jl.Part):
        def attach(self, run):
            yield run.env.timeout(1)

    class Misspelt(jl.Part):
        def atach(self, run):
            pass

    for part, message in ((Yields(), "neither yield nor return"), (Misspelt(), "Misspelt has no attach")):
        with pytest.raises(jl.InputError, match=message):
            jl.simulate(QUIET.update({"parts.mine": part}))


@pytest.mark.parametrize("key", ["memory", "bus"])
def test_a_subclass_of_memory_or_the_bus_outlasts_an_update(key):
    scenario = jl.Scenario.of(WITH_CACHES["banks"].tables | {"replications": 1})
    given = getattr(scenario.machine, key)

    class Counting(type(given)):
        def attach(self, run):
            super().attach(run)
            run.metric("attached", 1)

    own = scenario.update({f"machine.{key}": Counting.of(given.to_dict())}).update({f"machine.{key}.latency": "9ns"})
    summary, plain = (jl.simulate(each).summary for each in (own, scenario.update({f"machine.{key}.latency": "9ns"})))
    assert (summary["attached"], summary["runtime_ns"]) == (1, plain["runtime_ns"])


@settings(max_examples=25)
@given(lock_step_scenarios())
def test_a_part_that_only_listens_changes_no_result(scenario):
    heard, quiet = Plan(scenario.update({"parts.ear": Listener()})).run(1), Plan(scenario, "events").run(1)
    assert (heard.runtime, heard.cpu, heard.ledger.tolist()) == (quiet.runtime, quiet.cpu, quiet.ledger.tolist())


@pytest.mark.parametrize(
    "name", ["compensate frequency", "cfs on four cores", "crowded phases", "replay", "banks", "analytic", "slicc"]
)
def test_nor_does_it_with_any_built_in_part(name):
    scenario = jl.Scenario.of((WITHOUT_CACHES | WITH_CACHES)[name].tables | {"replications": 2})
    assert_same(jl.simulate(scenario.update({"parts.ear": Listener()})), jl.simulate(scenario))


def test_a_thread_that_a_part_never_wakes_ends_in_an_error():
    class Forgetful(Heartbeat):
        def attach(self, run):
            super().attach(run)
            run.handle(str, lambda task, reason: task.block(reason))

    class Asks(jl.Workload):
        def start(self, cores):
            return [ops.Thread("asker", lambda me: (yield "the disk"))]

    with pytest.raises(jl.InputError, match="'asker' waits for the disk, and no thread has run"):
        jl.simulate(QUIET.update({"workload": Asks(), "parts.disk": Forgetful(period="10s")}))


def test_placement_advice_refuses_a_scenario_with_a_part():
    with pytest.raises(jl.InputError, match=r"parts\.beat: placement"):
        jl.place(["art-like", "eon-like"], jl.Scenario.preset("core2-quad").update({"parts.beat": Heartbeat()}))
