"""A result shows its first run over time, from what it kept or by running it again, and never shows another run."""

import json
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import jitterlab as jl
from jitterlab.display import plots
from jitterlab.engine.ledger import STALL, WORK, account_names
from jitterlab.simulation import recorders
from jitterlab.simulation.spans import CLOCK, SPAN, Spans, clipped
from tests.engine.test_part import MS, QUIET, Does, after, assert_same
from tests.simulation.every_key import WITH_CACHES, WITHOUT_CACHES

US = 1000
TICK = {"tick": {"kind": "periodic", "period": "100us", "duration": "3us"}}
LONG = jl.Scenario(
    machine={"cores": 3}, workload=jl.Phases(phases=400, work="1ms", threads=2), noise=TICK, replications=1
)
KINDS = ["compensate frequency", "eevdf on four cores", "node noise", "banks", "schedtask"]


def of_kind(name):
    return jl.Scenario.of((WITHOUT_CACHES | WITH_CACHES)[name].tables | {"replications": 1})


def drawn(result, name="timeline", **options):
    return result.plot(name, Figure().subplots(), **options)


def legend(ax):
    keys = ax.get_legend()
    return {text.get_text(): key for text, key in zip(keys.get_texts(), keys.legend_handles, strict=True)}


def ledger_of(result):
    ledger = result.tables["ledger"].set_index(["core", "account"])["time_ns"]
    return ledger[ledger > 0].to_dict()


def spent(spans):
    return (spans["end_ns"] - spans["start_ns"]).groupby([spans["core"], spans["account"]]).sum().to_dict()


def cut(spans, start, end):
    spans = spans[(spans["end_ns"] > start) & (spans["start_ns"] < end)].reset_index(drop=True)
    return spans.assign(start_ns=spans["start_ns"].clip(start), end_ns=spans["end_ns"].clip(upper=end))


def test_the_spans_of_two_tasks_on_one_core_are_those_worked_by_hand():
    tasks = jl.Tasks(duration="3ms", tasks={"a": {}, "b": {}})
    scheduler = {"kind": "round-robin", "time_slice": "2ms", "switch_cost": "5us"}
    result = jl.simulate(jl.Scenario(machine={"cores": 1}, workload=tasks, scheduler=scheduler, replications=1))
    spans = result.table("timeline")
    assert list(spans["kind"]) == ["scheduling", "work", "scheduling", "work"]
    assert (list(spans["task"][1::2]), list(spans["start_ns"][:2]), spans["end_ns"][3]) == (
        ["a", "b"],
        [0, 5 * US],
        3 * MS,
    )


@pytest.mark.parametrize("name", KINDS)
def test_spans_and_intervals_sum_to_the_ledger_and_counting_changes_nothing(name):
    result = jl.simulate(of_kind(name), engine="events")
    ledger, runtime = ledger_of(result), int(result.summary["runtime_ns"])
    busy = {key: time for key, time in ledger.items() if key[1] != "idle"}
    assert spent(result.table("timeline", end=runtime)) == busy
    counted = jl.simulate(of_kind(name), interval=runtime // 7)
    table = counted.tables.pop("intervals")
    assert_same(counted, result)
    pd.testing.assert_frame_equal(table, result.table("intervals", interval=runtime // 7), rtol=1e-12)
    sums = table.groupby(["core", "account"])["spent_ns"].sum()
    assert sums[sums > 0].to_dict() == ledger
    assert set(table[table["time_ns"] <= runtime // 7 * 7].groupby(["time_ns", "core"])["spent_ns"].sum()) == {
        runtime // 7
    }
    assert drawn(result).has_data()


@pytest.mark.parametrize("options", [{"engine": "events"}, {"engine": "arrays"}, {"window_cores": "0-2"}])
def test_any_window_is_that_stretch_of_the_whole_run(options):
    whole = jl.start(LONG).finish().table("timeline", end="1s")
    result = pickle.loads(pickle.dumps(jl.simulate(LONG, **options)))
    for start, end in [(0, 2 * MS), (10 * MS + 1, 11 * MS + 7), (390 * MS + 5, 395 * MS)]:
        pd.testing.assert_frame_equal(result.table("timeline", start=start, end=end), cut(whole, start, end))
    late = result.table("timeline", start="380ms", cores=[2])  # an idle core, which announces its detours at the end
    assert late.iloc[:, :5].equals(cut(whole[whole["core"] == 2], 380 * MS, late["end_ns"].max()).iloc[:, :5])
    first = result.table("timeline")
    pd.testing.assert_frame_equal(first, cut(whole, 0, first["end_ns"].max()))
    assert 50 < len(first) < 200


def test_what_is_kept_does_not_grow_with_the_run():
    short, long = (jl.simulate(LONG.update({"workload.phases": n}), window_cores="0-2") for n in (400, 1600))
    assert 50_000 < len(pickle.dumps(long)) < 1.05 * len(pickle.dumps(short))


def shuffling(generator):
    def process(run):
        while True:  # the cores' totals are the same whichever of the two is slowed first
            order = [0, 1] if generator(run) < 0.5 else [1, 0]
            for core in order:
                run.set_speed(core, 0.5)
                yield run.env.timeout("2ms")
                run.set_speed(core, 1)

    return LONG.update({"parts.mine": Does(what=lambda run: run.env.process(process(run)))})


def test_a_plug_in_that_does_not_repeat_itself_is_never_drawn_from_another_run():
    generator = random.Random(1)
    impure, window = shuffling(lambda run: generator.random()), {"start": "390ms", "end": "399ms"}
    result = jl.simulate(impure)
    assert len(result.table("timeline"))
    with pytest.raises(jl.InputError, match=r"goes otherwise.*window="):
        result.table("timeline", **window)
    assert jl.simulate(impure, window="390ms:399ms").table("timeline")["end_ns"].max() == 399 * MS
    pure = shuffling(lambda run: run.rng.random())
    result = jl.simulate(pure)
    pd.testing.assert_frame_equal(result.table("clocks", **window), jl.start(pure).finish().table("clocks", **window))
    copy = pickle.loads(pickle.dumps(result))  # though its part holds a lambda
    pd.testing.assert_frame_equal(copy.table("timeline"), result.table("timeline"))
    with pytest.raises(jl.InputError, match="cannot run it again"):
        copy.table("timeline", **window)


@pytest.mark.parametrize("meddles", [False, True])
def test_a_paused_run_that_forgot_its_start_gets_it_back_unless_it_was_changed(monkeypatch, meddles):
    monkeypatch.setattr(recorders, "_LATEST_SPANS", 3000)
    run = jl.start(LONG).advance("1ms")
    if meddles:
        run.set_speed(0, 0.99)
    assert run.advance("300ms").table("timeline")["end_ns"].max() == 301 * MS
    with pytest.raises(jl.InputError, match="not over"):
        run.table("timeline", end="1ms")
    result = run.finish()
    if meddles:
        with pytest.raises(jl.InputError, match="changed in a pause"):
            result.table("timeline", end="2ms")
    else:
        pd.testing.assert_frame_equal(*(each.table("timeline", end="2ms") for each in (result, jl.simulate(LONG))))


def test_a_recording_that_has_changed_is_not_replayed(tmp_path):
    def write(length):
        rows = "".join(f"0,{n * MS},{length}\n" for n in range(1, 50))
        (tmp_path / "node.csv").write_text(f"cpu,start_ns,duration_ns\n{rows}")

    write(5000)
    result = jl.simulate(QUIET.with_noise(tmp_path / "node.csv"))
    assert "detour" in set(result.table("timeline", end="9ms")["kind"])
    write(6000)
    with pytest.raises(jl.InputError, match="has changed"):
        result.table("timeline")


def test_frequency_is_in_the_tables_the_plot_and_the_trace(tmp_path):
    slowed = QUIET.update({"parts.mine": Does(what=after("2500us", lambda run: run.set_speed(1, 0.5)))})
    result = jl.simulate(slowed, timeline=tmp_path / "trace.json")
    end = 2.5 * MS + 7.5 * 2 * MS
    assert result.table("clocks").to_numpy().tolist() == [
        [0, 0, end, 3e9],
        [1, 0, 2.5 * MS, 3e9],
        [1, 2.5 * MS, end, 1.5e9],
    ]
    table = result.table("intervals", interval="1ms", cores=1).query("account == 'work'")
    assert list(table["frequency_hz"][:4]) == [3e9, 3e9, 2.25e9, 1.5e9]
    assert [list(line.get_ydata()) for line in drawn(result).child_axes[0].lines] == [[3, 3], [3, 1.5, 1.5]]
    assert np.array_equal(
        drawn(result, "intervals", interval="1ms", account="frequency").images[0].get_array()[0, 1:4], [3, 2.25, 1.5]
    )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(e["ts"], e["args"]) for e in events if e["name"] == "core 1 frequency"] == [
        (0, {"GHz": 3}),
        (2500, {"GHz": 1.5}),
    ]


def test_a_source_has_its_colour_and_a_short_detour_its_tick_and_a_name_stays_text():
    name = r"$\frac$ _x"
    noise = TICK | {name: {"kind": "periodic", "period": "1ms", "duration": "10ns"}}
    result = jl.simulate(QUIET.update({"noise": noise}), engine="events")
    ax, bars = drawn(result, end="10ms"), drawn(result, "sources")
    ax.figure.draw_without_rendering()
    colours = {
        label.get_text(): to_hex(bar.get_facecolor())
        for label, bar in zip(bars.get_yticklabels(), bars.patches, strict=True)
    }
    assert {label: to_hex(legend(ax)[label].get_facecolor()) for label in colours} == colours
    ticks = {
        to_hex(each.get_color()[0]): len(each.get_segments())
        for each in ax.collections
        if hasattr(each, "get_segments")
    }
    assert ticks[colours[name.replace("$", r"\$")]] == 2 * 10


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("timeline", {"start": "1s"}, "start: the first run ends at 10 ms"),
        ("timeline", {"start": "2ms", "end": "2ms"}, "not after"),
        ("timeline", {"end": 0.5}, "end: 0.5 has no unit"),
        ("timeline", {"cores": "0-2"}, "no core 2"),
        ("timeline", {"core": 1}, "Did you mean 'cores'"),
        ("replications", {"start": 0}, "no option 'start'"),
        ("intervals", {"interval": 0}, "0 is not allowed"),
        ("intervals", {"interval": "1ns"}, "Lengthen it"),
        ("intervals", {"account": "wrok"}, "Did you mean 'work'"),
        ("timelines", {}, "Did you mean 'timeline'"),
    ],
)
def test_a_bad_option_is_named(name, options, message):
    with pytest.raises(jl.InputError, match=message):
        drawn(jl.simulate(QUIET), name, **options)


def test_a_cluster_that_passes_messages_says_what_to_remove():
    result = jl.simulate(jl.Scenario(cluster={"ranks": 4, "network": {"L": 100}}, workload=jl.Phases(phases=2)))
    assert "timeline" not in result.plots
    with pytest.raises(jl.InputError, match=r"no timeline.*Remove the network"):
        drawn(result)


def test_a_run_that_takes_no_time_still_has_a_report():
    result = jl.simulate(QUIET.update({"workload.work": 0}), interval="1ms")
    assert result.to_html().count("<img") == len(result.plots)
    assert {"timeline", "intervals"} <= {*result.plots}
    assert result.table("timeline").empty


def test_the_command_saves_the_window_that_it_is_given(cli):
    arguments = [
        "minimal",
        "--set",
        "workload.phases=50",
        "--set",
        "replications=1",
        "--out",
        "out",
        "--html",
        "a.html",
    ]
    done = cli("run", *arguments, "--window", "20ms:30ms", "--window-cores", "1-2", "--interval", "10ms")
    spans, intervals = pd.read_csv("out/timeline.csv"), pd.read_csv("out/intervals.csv")
    assert (spans["start_ns"].min(), spans["end_ns"].max(), set(spans["core"])) == (20 * MS, 30 * MS, {1, 2}), done
    assert intervals["time_ns"][0] == 10 * MS
    with open("a.html") as page:
        assert 'alt="Timeline of the first run: 20 ms to 30 ms' in page.read()


def test_a_window_after_the_end_loses_no_result():
    result = jl.simulate(QUIET, window=("1s", "2s"))
    assert (result.summary["runtime_ns"], "timeline" in result.plots) == (10 * MS, False)
    assert "starts after the first run's end at 10 ms" in " ".join(result.warnings)


@pytest.mark.parametrize("record_ends", [{}, {"end": 410}])
def test_a_quantum_that_the_window_cuts_keeps_its_share_of_stalls(record_ends):
    """Each quantum is 25 ns of stalls and then 75 ns of work."""
    quanta = [[(0, STALL, 1, at, at + 25), (0, WORK, 1, at + 25, at + 100)] for at in range(0, 1000, 100)]
    start, end = record_ends.get("start", 0), record_ends.get("end", 1000)
    rows = clipped(np.array([row for pair in quanta for row in pair], SPAN), start, end)
    kept = Spans(start, end, [0], rows, np.array([(0, 0, 1)], CLOCK), account_names([]), [None, "a"], 1e9)
    ax = plots.draw(kept.window(110, 410, [0]).chart(1000), Figure().subplots(), {})
    bar, *stalls = (np.ptp(path.vertices, axis=0) for boxes in ax.collections for path in boxes.get_paths())
    assert [height / bar[1] for _, height in stalls] == pytest.approx([0.25] * len(stalls))
    assert sum(width for width, _ in stalls) == pytest.approx(300)


def test_a_time_from_a_row_of_floats_is_nanoseconds():
    assert jl.start(QUIET).advance(2.5e6).now == 2_500_000
