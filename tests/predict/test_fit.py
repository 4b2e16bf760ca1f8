import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.predict import fit_check
from tests.noise.queueing import queued

SPAN = 20 * 10**9


@pytest.fixture(autouse=True)
def _shorter_checks(request, monkeypatch):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(fit_check, "_STEPS_A_CASE", 6e5)


def events_at(starts, durations, **columns):
    return pd.DataFrame({"start_ns": starts, "duration_ns": durations} | columns)


def at_random(count, seed):
    return np.sort(np.random.default_rng(seed).integers(0, SPAN, count))


def lognormal(count, median, sigma, seed=1):
    return np.random.default_rng(seed).lognormal(np.log(median), sigma, count)


def recording_of(*tables, **metadata):
    return jl.Recording(events=queued(pd.concat(tables)), span_ns=SPAN, **metadata)


def clustered():
    starts = (at_random(300, 1)[:, None] * 0.99 + np.arange(12) * 40_000).ravel()
    return events_at(starts, lognormal(len(starts), 20_000, 0.1))


def write_csv(path, events):
    path.write_text("# span: 20s\n" + events.round().to_csv(index=False))
    return path


def noise_in(path):
    return tomllib.loads(path.read_text())["noise"]


def slowdown(scenario, ranks=64, work="1ms", replications=100, seed=77):
    workload = {"kind": "phases", "phases": 10, "work": work}
    changes = {"machine.cores": ranks, "workload": workload, "replications": replications, "seed": seed}
    return jl.simulate(scenario.update(changes)).summary["slowdown"]


def test_each_named_source_gets_its_own_fitted_source(tmp_path):
    tick = events_at(np.arange(5000) * 4 * 10**6, np.random.default_rng(1).normal(9000, 500, 5000), source="tick")
    name = 'k.worker/0:1 "[x]" =$a$'
    daemon = events_at(at_random(4000, 2), lognormal(4000, 40_000, 0.3), source=name)
    rare = events_at(at_random(3, 3), 30_000, source="rare")
    recording = recording_of(tick, daemon, rare, threshold_ns=1000)
    result = jl.fit(recording, output=tmp_path / "s.toml")
    noise = jl.Scenario.load(tmp_path / "s.toml").noise

    assert result.summary["scenario_model"] == "fitted"
    assert (noise["tick"].kind, noise["tick"].period, noise["tick"].duration.kind) == ("periodic", 4 * 10**6, "normal")
    assert (noise[name].kind, noise[name].rate, noise[name].duration.minimum) == ("poisson", 200, 1000)
    assert (noise[name].duration.median, noise[name].duration.sigma) == pytest.approx((40_000, 0.3), rel=0.03)
    assert noise[name].duration.maximum == round(daemon["duration_ns"].max())
    assert (noise["rare"].rate, noise["rare"].duration.value) == (0.15, 30_000)
    assert [path.name for path in tmp_path.iterdir()] == ["s.toml"]
    assert result.plot("check").get_title(loc="left").startswith("Each model's slowdown")


def test_one_source_is_fitted_written_and_checked_alone(tmp_path):
    quiet = events_at(at_random(4000, 2), lognormal(4000, 10_000, 0.3), source="quiet")
    events = pd.concat([quiet, events_at(at_random(500, 3), 10**6, source="loud")])
    recording = recording_of(events.assign(cpu=np.random.default_rng(4).integers(0, 2, len(events))))
    result = jl.fit(recording, source="quiet", output=tmp_path / "s.toml")
    assert (result.summary["best"], result.summary["events"]) == ("lognormal", 4000)
    assert {name: source["rate"] for name, source in noise_in(tmp_path / "s.toml").items()} == {"quiet": "100Hz"}


def test_sizes_that_no_family_matches_fall_back_to_empirical_ones(tmp_path):
    random = np.random.default_rng(1)
    modes = random.choice([1, 3, 10, 30, 100, 1000], 8000, p=[0.3, 0.3, 0.2, 0.15, 0.047, 0.003]) * 1000
    recording = recording_of(events_at(at_random(8000, 1), modes * random.normal(1, 0.01, 8000)))
    result = jl.fit(recording, output=tmp_path / "s.toml")
    sizes = jl.Scenario.load(tmp_path / "s.toml").noise["unattributed"].duration
    assert result.summary["scenario_model"] == sizes.kind == "empirical"
    assert "falls back to empirical sizes" in result.headline
    assert sizes.reduced.mean == pytest.approx(recording.events["duration_ns"].mean(), rel=1e-4)
    assert list(sizes.values[-20:]) == sorted(set(recording.events["duration_ns"]))[-20:]


def test_clustered_noise_falls_back_to_bursts_that_load_from_anywhere(cli, tmp_path, monkeypatch):
    (tmp_path / "node").mkdir()
    events = queued(clustered()).rename(columns={"start_ns": "start", "duration_ns": "duration"})
    write_csv(tmp_path / "node/n.csv", events)
    answer = cli("fit", "node/n.csv", "--unit", "ns", "--threshold", "5us", "-o", "node/s.toml", "--json").json
    assert [row["model"] for row in answer["tables"]["models"]] == ["fitted", "empirical", "bursts"]
    assert any("falls back to bursts" in warning for warning in answer["warnings"])

    shutil.move("node", "moved")
    monkeypatch.chdir("/")
    replayed = slowdown(jl.Scenario().with_noise(tmp_path / "moved/n.csv", unit="ns"))
    assert slowdown(jl.Scenario.load(tmp_path / "moved/s.toml")) == pytest.approx(replayed, rel=0.2)
    assert noise_in(tmp_path / "moved/s.toml")["recording"]["threshold"] == "5us"


def test_noise_that_no_model_matches_is_replayed_from_a_copy_beside_the_scenario(tmp_path):
    starts, durations = at_random(300, 1), lognormal(300, 200_000, 0.2)
    stalls_of_all_cpus = recording_of(*(events_at(starts, durations, cpu=cpu) for cpu in range(16)))
    result = jl.fit(stalls_of_all_cpus, output=tmp_path / "s.toml")
    assert result.summary["scenario_model"] == "replay"
    assert any("differ or stall together" in warning for warning in result.warnings)
    assert noise_in(tmp_path / "s.toml") == {"recording": {"kind": "replay", "file": "s.recording.parquet"}}
    assert jl.read(tmp_path / "s.recording.parquet").events.equals(stalls_of_all_cpus.events)


def histogram_of(durations, limit, **metadata):
    lows, counts = np.unique(np.minimum(durations // 1000 * 1000, limit).astype(int), return_counts=True)
    highs = pd.array([None if low == limit else low + 1000 for low in lows], "Int64")
    histogram = pd.DataFrame({"cpu": 0, "low_ns": lows, "high_ns": highs, "count": counts})
    return jl.Recording(histogram=histogram, span_ns=SPAN, **metadata)


def test_a_histogram_of_stolen_time_gives_sizes_and_a_rate_over_the_time_watched(tmp_path):
    durations = lognormal(6000, 20_000, 0.3)
    totals = pd.DataFrame({"cpu": [0], "max_ns": [int(durations.max())], "span_ns": [SPAN // 2]})
    recording = histogram_of(durations, 40_000, totals=totals)
    jl.fit(recording, output=tmp_path / "s.toml")
    scenario = jl.Scenario.load(tmp_path / "s.toml")
    assert (scenario.noise["unattributed"].rate, scenario.noise["unattributed"].duration.kind) == (600, "lognormal")
    assert slowdown(scenario) == pytest.approx(slowdown(scenario.with_noise(recording)), rel=0.1)


def test_wakeup_latency_is_fitted_but_never_written_as_noise(tmp_path):
    recording = histogram_of(lognormal(6000, 20_000, 0.3), 40_000, quantity="wakeup")
    assert jl.fit(recording).summary["best"] == "lognormal"
    with pytest.raises(jl.InputError, match="wake-up lateness, not stolen time"):
        jl.fit(recording, output=tmp_path / "s.toml")
    assert not list(tmp_path.iterdir())


def test_equal_lengths_have_no_fit_but_make_a_scenario(tmp_path):
    result = jl.fit(recording_of(events_at(np.arange(2000) * 10**7, 15_000)), output=tmp_path / "s.toml")
    assert (result.summary["best"], result.summary["adequate"]) == (None, False)
    assert noise_in(tmp_path / "s.toml") == {"unattributed": {"kind": "periodic", "period": "10ms", "duration": "15us"}}


def test_the_command_repeats_itself_for_a_seed_and_saves_its_plots(cli, tmp_path):
    write_csv(tmp_path / "n.csv", queued(events_at(at_random(500, 1), lognormal(500, 20_000, 0.5))))
    first, again, other = (cli("fit", "n.csv", "--json", "--seed", seed).json for seed in (1, 1, 2))
    assert first == again
    assert [row["p_value"] for row in first["tables"]["fits"]] != [row["p_value"] for row in other["tables"]["fits"]]
    assert "The best fit to 500 events is lognormal" in cli("fit", "n.csv", "--out", "out").out
    assert {path.stem for path in tmp_path.glob("out/*.png")} == {"tail", "qq", "density"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--source", "cronn"], "Did you mean 'cron'?"),
        (["--source", "rare"], "only 3 events of 'rare', and a fit needs 10"),
        (["--threshold", "1s"], "no events to fit"),
        (["-o", "n.csv"], "an output would replace it"),
        (["-o", "missing/s.toml"], "its folder does not exist"),
    ],
)
def test_bad_input_is_one_message_and_nothing_is_lost(cli, tmp_path, arguments, message):
    events = events_at(at_random(50, 1), lognormal(50, 20_000, 0.5), source=["rare"] * 3 + ["cron"] * 47)
    before = write_csv(tmp_path / "n.csv", events).read_text()
    ran = cli("fit", "n.csv", *arguments)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert (tmp_path / "n.csv").read_text() == before


def test_totals_alone_cannot_be_fitted():
    with pytest.raises(jl.InputError, match="has only totals"):
        jl.fit(jl.Recording(totals=pd.DataFrame({"cpu": [0], "max_ns": [5]})))


@pytest.mark.slow
@pytest.mark.parametrize("trace", ["selfish.out", "piz_daint_2022.txt", "aws_c5n_metal_2022.txt"])
def test_the_scenario_of_a_real_trace_is_within_a_fifth_of_replay(reference, tmp_path, trace):
    path = reference / "recordings/netgauge" / trace
    jl.fit(path, output=tmp_path / "s.toml")
    fitted, replayed = jl.Scenario.load(tmp_path / "s.toml"), jl.Scenario().with_noise(path)
    for ranks, work in [(ranks, work) for ranks in (16, 1024) for work in ("100us", "1ms", "10ms")]:
        # With 10 short phases on 16 ranks, two runs of replay itself often differ by 20%. 1,000 are the default.
        phases = {"phases": 1000 if ranks == 16 and work != "10ms" else 10, "kind": "phases", "work": work}
        changes = {"machine.cores": ranks, "workload": phases, "replications": 400, "seed": 2025}
        ours, theirs = (jl.simulate(each.update(changes)).summary["slowdown"] for each in (fitted, replayed))
        assert ours == pytest.approx(theirs, rel=0.2), (ranks, work)


def test_dense_noise_is_not_mistaken_for_one_long_burst(tmp_path):
    starts = np.arange(10_000) * 100_000
    busy_half = np.where(starts < 5 * 10**8, 40_000, 2_000) * lognormal(len(starts), 1, 0.1)
    result = jl.fit(jl.Recording(events=events_at(starts, busy_half), span_ns=10**9), output=tmp_path / "s.toml")
    assert result.tables["models"]["model"].tolist() == ["fitted", "empirical"]
    assert result.summary["scenario_model"] == "replay"
