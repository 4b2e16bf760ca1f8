import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import jitterlab as jl
from jitterlab.recordings import pieces
from jitterlab.recordings.figures import figures_of
from jitterlab.recordings.known_sources import anonymous_names, category, usual_remedy


@pytest.fixture
def attributed():
    """A daemon that a tick interrupts, a tick alone, and a stall that nothing explains."""
    rows = [
        (0, 0, 40_000, 0, "crond"),
        (0, 40_000, 5_000, 0, "irq/local_timer"),
        (0, 45_000, 60_000, 0, "crond"),
        (1, 0, 15_000, 0, "irq/local_timer"),
        (1, 500_000, 80_000, 1, "unattributed"),
    ]
    events = pd.DataFrame(rows, columns=["cpu", "start_ns", "duration_ns", "detour", "source"])
    return jl.Recording(events=events, cpus=(0, 1, 2, 3), span_ns=10**6)


def test_the_summary_counts_whole_detours(attributed):
    summary = jl.inspect(attributed, deadline="80us").summary
    expected = {"cpus": 4, "events": 3, "p50_ns": 80_000, "max_ns": 105_000, "total_ns": 200_000}
    expected |= {"noise_fraction": 0.05, "deadline_misses": 1, "top_source": "crond", "attributed_share": 0.6}
    assert {key: summary[key] for key in expected} == expected


def test_a_source_has_its_net_time_and_one_event_for_each_detour(attributed):
    table = jl.inspect(attributed).tables["sources"]
    assert table[["source", "events", "min_ns", "max_ns", "mean_ns", "total_ns", "share"]].to_numpy().tolist() == [
        ["crond", 1, 100_000, 100_000, 100_000, 100_000, 0.5],
        ["unattributed", 1, 80_000, 80_000, 80_000, 80_000, 0.4],
        ["irq/local_timer", 2, 5_000, 15_000, 10_000, 20_000, 0.1],
    ]
    assert table["std_ns"].iloc[2] == pytest.approx(np.std([5000, 15000], ddof=1))


def test_a_band_lists_the_sources_of_the_detours_of_its_lengths(attributed):
    band = jl.inspect(attributed, band="100us-110us").tables["band"]
    assert dict(zip(band["source"], band["total_ns"], strict=True)) == {"crond": 100_000, "irq/local_timer": 5000}
    assert jl.inspect(attributed, band=("1s", "2s")).tables["band"].empty


def test_the_histograms_match_as_far_as_the_detours_are_explained(attributed):
    assert jl.inspect(attributed).summary["histogram_match"] == pytest.approx(2 / 3)
    explained = jl.Recording(events=attributed.events.query("source != 'unattributed'"))
    assert jl.inspect(explained).summary["histogram_match"] == pytest.approx(1)
    unexplained = jl.Recording(events=attributed.events.assign(source="unattributed"), span_ns=10**6)
    assert jl.inspect(unexplained).summary["histogram_match"] == 0


def test_only_sources_that_follow_each_other_beyond_chance_are_back_to_back(noise):
    starts = noise.poisson(60, 1)[0]
    sources = {"lead": (starts, 10**6), "trail": (starts + 10**6 + 2000, 10**5)}
    sources |= {"tick": noise.periodic(60, 0.001, 5), "random": noise.poisson(60, 100)}
    sources["tick"] = tuple(
        column[np.abs(sources["tick"][0][:, None] - starts - 5e5).min(axis=1) > 6e5] for column in sources["tick"]
    )
    table = jl.inspect(noise.recording(60, sources)).tables["back_to_back"]
    assert table[["first", "then"]].to_numpy().tolist() == [["lead", "trail"]]
    assert table["share"].iloc[0] > 0.8


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=300), st.integers(0, 10**6))
def test_percentiles_and_misses_are_those_of_the_sorted_events(lengths, deadline):
    events = pd.DataFrame({"cpu": np.arange(len(lengths)) % 3, "duration_ns": lengths})
    whole, _ = figures_of(jl.Recording(events=events), deadline)
    for key, parts in (("p50_ns", 5000), ("p99_ns", 9900), ("p9999_ns", 9999)):
        assert whole[key] == next(
            x for x in sorted(lengths) if 10_000 * sum(y <= x for y in lengths) >= parts * len(lengths)
        )
    assert whole["deadline_misses"] == sum(length > deadline for length in lengths)


def test_a_percentile_in_an_overflow_bucket_is_null_with_its_bound(noise):
    summary = jl.inspect(noise.histogram({5: 980, 20: 15}, overflows=5, max_us=700)).summary
    assert (summary["events"], summary["p99_ns"], summary["max_ns"]) == (1000, 20_000, 700_000)
    assert (summary["p999_ns"], summary["p999_at_least_ns"], summary["p99_at_least_ns"]) == (None, 100_000, None)
    assert (summary["total_ns"], summary["noise_fraction"]) == (None, None)  # lateness is not stolen time


@pytest.mark.parametrize(
    ("deadline", "misses", "at_least"),
    [("10us", 20, None), ("100us", 5, None), ("20.5us", None, 5), ("200us", None, 1), ("1ms", 0, None)],
)
def test_a_histogram_gives_only_the_misses_that_it_can_count(noise, deadline, misses, at_least):
    summary = jl.inspect(noise.histogram({5: 980, 20: 15}, overflows=5, max_us=700), deadline=deadline).summary
    assert (summary["deadline_misses"], summary["deadline_misses_at_least"]) == (misses, at_least)


def test_a_histogram_of_stolen_time_bounds_the_noise_from_below(noise):
    summary = jl.inspect(noise.histogram({10: 100}, overflows=10, quantity="stolen", span_ns=10**9)).summary
    assert (summary["noise_fraction"], summary["noise_fraction_at_least"]) == (None, 0.002)


def test_totals_give_their_own_figures_over_the_time_really_watched():
    totals = pd.DataFrame({"cpu": [2, 3], "span_ns": [100, 300], "total_ns": [10, 10], "max_ns": [4, 7]})
    summary = jl.inspect(jl.Recording(totals=totals, span_ns=1000), deadline="1us").summary
    expected = {"events": None, "p50_ns": None, "max_ns": 7, "noise_fraction": 0.05, "deadline_misses": 0}
    assert {key: summary[key] for key in expected} == expected


def test_a_recording_without_detours_has_no_percentiles(cli):
    events = pd.DataFrame({"start_ns": [5], "duration_ns": [2000], "source": ["a"]})
    jl.Recording(events=events, span_ns=10**9).save("quiet.parquet")
    summary = cli("inspect", "quiet.parquet", "--threshold", "1ms", "--json", "--out", "plots").json["summary"]
    assert (summary["events"], summary["noise_fraction"], summary["max_ns"], summary["p50_ns"]) == (0, 0, None, None)


def test_a_large_recording_in_batches_gives_the_same_tables(monkeypatch):
    recording = jl.Scenario.preset("default").update({"machine.cores": 2}).record_noise("20s")
    whole = jl.inspect(recording, band="50us-1ms")
    monkeypatch.setattr(pieces, "_BATCH_ROWS", 1000)
    assert len(list(pieces.batches(recording))) > 3
    batched = jl.inspect(recording, band="50us-1ms")
    assert batched.summary == pytest.approx(whole.summary)
    for name, table in whole.tables.items():
        pd.testing.assert_frame_equal(batched.tables[name], table)


def test_the_sample_recording_shows_the_daemon_that_was_injected_and_the_tick(request):
    result = jl.inspect(request.config.rootpath / "data/vm-attributed.parquet")
    table = result.tables["sources"].set_index("source")
    assert table.loc[["jitterd", "irq/local_timer"], "period_ns"].tolist() == pytest.approx([1e8, 4e6], rel=0.02)
    assert table.loc["jitterd", "total_ns"] == pytest.approx(5e7, rel=0.25)
    assert result.provenance["host"] is None


def test_lost_events_are_counted_and_shown(attributed):
    result = jl.inspect(jl.Recording(events=attributed.events, lost={"lost events": 7, "cut last lines": 1}))
    assert result.summary["lost"] == 8
    assert "lost events: 7, cut last lines: 1" in repr(result)


def test_task_names_stay_text_in_every_view(cli, noise, tmp_path):
    names = ["[red]a b[/red]", "<script>x</script>", "=1+cmd|x", "$\\frac{$", "\x1b[2Jwipe"]
    noise.recording(5, {name: noise.periodic(5, 0.1, 50) for name in names}).save("after.parquet")
    noise.recording(5, {"other": noise.poisson(5, 1)}).save("before.parquet")
    for command in (["inspect"], ["compare", "before.parquet"]):
        assert set(names) <= {
            row["source"] for row in cli(*command, "after.parquet", "--json").json["tables"]["sources"]
        }
    ran = cli("inspect", "after.parquet", "--html", "page.html")
    assert ran.status == 0
    assert "[red]a b[/red]" in ran.out
    assert "\x1b" not in ran.out
    assert "<script>x" not in (tmp_path / "page.html").read_text()
    assert cli("compare", "before.parquet", "after.parquet", "--out", "out").status == 0
    assert "\n'=1+cmd|x," in (tmp_path / "out/sources.csv").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--deadline", "100"], "deadline: '100' has no unit"),
        (["--band", "100us"], "Write it like 100us-110us"),
        (["--band", "2ms-1ms"], "ends before it begins"),
        (["--band", "1ms-2ms"], "names no sources"),
        (["plain.csv", "--band", "1ms-2ms"], "one at a time"),
    ],
)
def test_bad_options_are_refused_with_the_fix(cli, tmp_path, options, words):
    (tmp_path / "plain.csv").write_text("start_ns,duration_ns\n0,1000\n5000,2000\n")
    ran = cli("inspect", "plain.csv", *options)
    assert ran.status == 2
    assert words in ran.err


def test_sources_are_classed_by_name():
    classes = {
        "tick": ["timer", "irq/local_timer", "irq/arch_timer", "softirq/TIMER"],
        "device": ["ide1", "eth0", "irq/virtio1-req.0", "irq/24-nvme0q1", "softirq/NET_RX"],
        "kernel": [
            "events0",
            "kworker",
            "workqueue/vmstat_update",
            "irq/reschedule",
            "ipi/Rescheduling interrupts",
            "softirq/RCU",
            "nmi/perf",
        ],
        "daemon": ["hidd", "python", "irqbalance", "rcupdate.sh", "watchdogd"],
        "unattributed": ["unattributed"],
    }
    for kind, names in classes.items():
        assert {name: category(name) for name in names} == dict.fromkeys(names, kind)
    assert "nohz_full" in usual_remedy("irq/local_timer")
    assert usual_remedy("my-solver") is None


def test_anonymous_names_hide_only_the_tasks_that_are_not_well_known():
    assert anonymous_names(["secret", "crond", "irq/eth0"]) == {
        "secret": "task-1",
        "crond": "crond",
        "irq/eth0": "irq/eth0",
    }


@pytest.mark.slow
def test_every_reference_file_can_be_inspected_and_drawn(reference):
    inspected = 0
    for path in sorted((reference / "recordings").glob("*/*")):
        needs_rate = path.name.startswith(("llnl", "serial"))
        result = jl.inspect(path, deadline="100us", unit="2.6GHz" if needs_rate else None)
        assert result.headline.split()[-1] in repr(result)
        assert not result.plots or result.plot().has_data()
        pyplot.close()
        assert result.summary["quantity"] == "stolen" or result.summary["noise_fraction"] is None
        inspected += 1
    assert inspected > 30
