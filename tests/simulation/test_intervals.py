"""An interval under a recording is about the machine that was recorded."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.simulation.drift import contrasts_of, time_margin
from tests.noise.test_replay import MS, US, S, poisson, recording

BENCHMARKS = Path(__file__).parent.parent.parent / "examples/benchmarks"
SHORT = jl.Scenario(machine={"cores": 8}, workload={"kind": "phases", "phases": 500})
STALL = pd.DataFrame({"cpu": [1], "start_ns": S, "duration_ns": 50 * MS})
DAEMONS = {"kind": "poisson", "rate": "30Hz", "duration": "200us"}


def sampled(seed, span=2 * S):
    return recording(2, span, poisson(seed, range(2), span, 30, 200 * US))


def holds(row, key, truth):
    stem, unit = (key[:-3], "_ns") if key.endswith("_ns") else (key, "")
    return row[f"{stem}_low{unit}"] <= truth <= row[f"{stem}_high{unit}"]


@pytest.mark.parametrize(("memory", "least", "widest"), [(0.001, 0.94, 1.6), (0.1, 0.94, 2), (0.4, 0.88, 1.5)])
def test_the_margin_covers_the_mean_of_a_series_that_drifts(memory, least, widest):
    times = np.arange(32) / 32
    series = np.random.default_rng(1).multivariate_normal(0 * times, np.exp(-abs(times[:, None] - times) / memory), 400)
    margins = np.array([time_margin(contrasts_of(own.reshape(8, 4).mean(axis=1)), own) for own in series])
    errors = series.mean(axis=1)
    assert np.mean(abs(errors) <= margins) >= least
    assert np.median(margins) <= widest * 1.96 * errors.std()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["steady", "bursty", "drifting", "heavy-tailed", "uneven CPUs", "node-wide stalls"])
def test_intervals_cover_the_twins_truth_and_are_no_wider_than_need_be(model, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    benchmark = runpy.run_path(str(BENCHMARKS / "calibration_intervals.py"))
    truth = benchmark["true_slowdown"](benchmark["MODELS"][model], 16, cpu_seconds=10_000)
    estimates = benchmark["predictions"](benchmark["on_one_node"], benchmark["MODELS"][model], 60)
    found = benchmark["calibration"](estimates, truth)
    assert found.covered >= 0.88
    assert found.width <= 2


def test_every_figure_and_row_allows_for_the_recordings_error():
    """Over replications alone, these intervals hold the truth about one time in three."""
    tick = jl.Periodic(period="4ms", duration="20us")
    truth = jl.scale(
        SHORT.update({"noise": {"tick": tick, "recording": DAEMONS}, "replications": 300}), ranks=8, what_if=True
    )
    gain = truth.tables["what_if"].set_index("source")["gain"]["recording"]
    stolen = truth.tables["sources"].set_index("source")["stolen_ns"]["recording"]
    tickless = truth.tables["remedies"].set_index("remedy")["slowdown"]["tickless kernel"]
    hits = []
    for seed in range(8):
        scenario = SHORT.with_noise(sampled(seed)).update({"noise.tick": tick, "replications": 8})
        result = jl.scale(scenario, ranks=8, what_if=True)
        rows = {name: table.set_index(table.columns[0]) for name, table in result.tables.items()}
        hits.append(
            [
                *(holds(result.summary, key, truth.summary[key]) for key in ("slowdown", "runtime_ns")),
                holds(rows["what_if"].loc["recording"], "gain", gain),
                holds(rows["sources"].loc["recording"], "stolen_ns", stolen),
                holds(rows["remedies"].loc["tickless kernel"], "slowdown", tickless),
            ]
        )
    assert (np.sum(hits, axis=0) >= 7).all()


@pytest.mark.parametrize("kind", ["replay", "bursts", "sweep", "schedule"])
def test_more_replications_do_not_hide_a_small_sample(kind, tmp_path):
    """120 detours fix their rate to about 18%, however often they are replayed."""
    node = sampled(1)
    scenario = SHORT.with_noise(node).update({"replications": 150})
    if kind == "bursts":
        scenario = scenario.update({"noise.recording.kind": "bursts"})
    if kind == "sweep":
        row = jl.sweep(scenario, factors={"workload.work": ["1ms", "2ms"]}, jobs=1).tables["treatments"].iloc[0]
    elif kind == "schedule":
        jl.scale(ranks=8, phases=100, export_goal=tmp_path / "a.goal")
        row = jl.scale(node, goal=tmp_path / "a.goal", replications=150).summary
    else:
        row = jl.simulate(scenario).summary
    assert 0.2 < (row["slowdown_high"] - row["slowdown_low"]) / row["slowdown"] < 1


def test_without_start_times_the_interval_holds_every_arrangement_of_the_lengths():
    starts = 20 * MS * np.arange(100)
    lengths = jl.Recording(events=pd.DataFrame({"cpu": np.arange(800) % 8, "duration_ns": 900 * US}), span_ns=2 * S)
    summary = jl.simulate(SHORT.with_noise(lengths)).summary
    for apart in (0, 2500 * US):  # on all CPUs together, and one after another
        tables = [
            pd.DataFrame({"cpu": cpu, "start_ns": starts + cpu * apart, "duration_ns": 900 * US}) for cpu in range(8)
        ]
        truth = jl.simulate(SHORT.with_noise(recording(8, 2 * S, *tables))).summary["slowdown"]
        assert holds(summary, "slowdown", truth)
        assert summary["slowdown_high" if apart else "slowdown_low"] == pytest.approx(truth, rel=0.3)


def test_one_stall_that_compounds_at_scale_leaves_the_upper_end_open():
    stall = STALL.assign(duration_ns=100 * MS)
    node = recording(2, 5 * S, poisson(1, [0, 1], 5 * S, 500, 30 * US), stall)
    summary = jl.scale(node, ranks=256, phases=20).summary
    assert summary["slowdown"] > 5
    assert summary["slowdown_high"] is None


def test_a_pattern_that_a_plug_in_makes_is_no_sample():
    class Pattern(jl.NoiseSource):
        def reduce(self):
            events = pd.DataFrame({"start_ns": [0], "duration_ns": 100 * US})
            return jl.Replay(recording=jl.Recording(events=events, span_ns=10 * MS))

    summary = jl.simulate(jl.Scenario(machine={"cores": 1}, noise={"pattern": Pattern()})).summary
    assert [summary["slowdown_low"], summary["slowdown_high"]] == pytest.approx([1 / 99] * 2, rel=0.01)
    assert summary["replications"] == 10


def test_the_parts_charts_and_energy_follow_the_recordings_intervals():
    memory = {"latency": "80ns", "caches": {"l1": {"level": 1, "size": "4KiB", "ways": 4}}}
    workload = {"kind": "phases", "phases": 4, "work": "50us", "profile": {"data": {"grid": {"size": "6KiB"}}}}
    machine = {"cores": 2, "memory": memory, "dvfs": {"kind": "fixed"}}
    node = recording(1, MS, poisson(1, [0], MS, 4000, 10 * US))
    result = jl.simulate(jl.Scenario(machine=machine, workload=workload, replications=3).with_noise(node))
    assert result.summary["slowdown_high"] is result.summary["energy_overhead_high"] is None
    assert list(result._layout.charts["caches"].high) == list(result.tables["caches"]["mpki_high"])


def test_costly_runs_on_a_long_recording_are_a_sample_in_their_own_right():
    scenario = SHORT.with_noise(sampled(1, 60 * S)).update({"workload.phases": 100, "scheduler.switch_cost": "1us"})
    result = jl.simulate(scenario.update({"replications": 40}))
    met = 40 * 8 * 0.105 * 30  # detours, whose count is Poisson
    width = (result.summary["slowdown_high"] - result.summary["slowdown_low"]) / result.summary["slowdown"]
    assert width == pytest.approx(2 * 1.96 / met**0.5, rel=0.3)
    assert result.tables["ledger"]["time_high_ns"].notna().all()


def test_recorded_cpus_that_differ_leave_doubt_about_those_that_were_not():
    tables = [poisson(cpu, [cpu], 4 * S, hertz, 20 * US) for cpu, hertz in enumerate([500, 700, 900, 1100])]
    widths = []
    for node_cpus in (4, 64):
        node = jl.Recording(events=recording(4, 4 * S, *tables).events, span_ns=4 * S, details={"node_cpus": node_cpus})
        summary = jl.simulate(SHORT.with_noise(node).update({"machine.cores": 32})).summary
        widths.append(summary["slowdown_high"] - summary["slowdown_low"])
    assert widths[1] > 2 * widths[0]


@pytest.mark.parametrize(
    ("node", "ranks", "reason", "needs_ns"),
    [
        (sampled(1), 4096, "too short for this size", 21 * S),
        (
            recording(2, 2 * S, poisson(1, [0, 1], 2 * S, 500, 5 * US), STALL),
            16,
            "few long",
            4 * S,
        ),
        (jl.Recording(events=pd.DataFrame({"start_ns": [], "duration_ns": []}), span_ns=S), 4, "no detour", 10 * S),
        (jl.Recording(events=sampled(1).events.drop(columns="start_ns"), span_ns=2 * S), 256, "start times", None),
        (jl.Recording(events=sampled(1).events, span_ns=2 * S, lost={"lost events": 9}), 4, "lacks some", None),
    ],
)
def test_where_the_recording_cannot_bound_the_slowdown_the_upper_end_is_open(node, ranks, reason, needs_ns):
    result = jl.scale(node, ranks=ranks, phases=20, replications=4, what_if=True)
    assert result.summary["slowdown_low"] <= result.summary["slowdown"]
    assert result.summary["slowdown_high"] is result.summary["runtime_high_ns"] is None
    assert result.tables["what_if"]["gain_high"].isna().all()
    assert "no upper bound; for one, record" in result.headline
    assert any(reason in warning for warning in result.warnings)
    assert (result.summary["record_at_least_ns"] or 0) >= (needs_ns or 0)
    assert result.unmet("slowdown_high<=100")
