"""Which runs a prediction from recordings makes, and which recordings can leave it open."""

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab import ops
from tests.noise.test_replay import MS, US, S, poisson, recording

BRIEF = jl.Scenario(machine={"cores": 2}, workload={"kind": "phases", "phases": 50})


def sampled(span=2 * S):
    return recording(2, span, poisson(1, range(2), span, 200, 20 * US))


def test_bursts_end_where_half_of_the_recording_has_none():
    lone = recording(1, S, pd.DataFrame({"cpu": [0], "start_ns": 100 * MS, "duration_ns": 20 * US}))
    summary = jl.simulate(BRIEF.update({"noise.lone": jl.Bursts(recording=lone, rate="100Hz")})).summary
    assert summary["noise_fraction"] == pytest.approx(100 * 20 * US / S, rel=0.2)
    assert summary["slowdown_high"] is None


def test_every_recording_counts_in_runs_that_outlast_it():
    """Ten runs on one node would meet only ten of them."""
    fleet = [
        recording(1, 10 * MS, pd.DataFrame({"cpu": [0], "start_ns": MS, "duration_ns": MS if node == 7 else US}))
        for node in range(40)
    ]
    scenario = BRIEF.with_noise(fleet).update({"workload.phases": 1000, "machine.cores": 1})
    assert jl.simulate(scenario).summary["slowdown"] == pytest.approx(1 / 9 / 40, rel=0.2)


def test_a_long_recording_does_not_vouch_for_another_sources_short_one():
    noise = {"long": jl.Replay(recording=sampled(20 * S)), "short": jl.Replay(recording=sampled(S // 4))}
    result = jl.scale(jl.Scenario(noise=noise), ranks=64, phases=10, replications=4, what_if=True)
    assert result.summary["record_at_least_ns"] == 10 * 64 * MS / 2
    is_open = result.tables["what_if"].set_index("source")["slowdown_without_high"].isna()
    assert is_open.to_dict() == {"long": True, "short": False}


def test_a_recording_that_reaches_no_rank_leaves_nothing_open():
    noise = {"node": jl.Replay(recording=sampled(), cores=[5])}
    result = jl.scale(jl.Scenario(noise=noise), ranks=[4, 16], phases=20)
    assert result.tables["scaling"]["slowdown_high"][0] == 0
    assert "only 1 core of 16" in result.summary["replay"]
    assert not result.warnings


@pytest.mark.parametrize(
    "source",
    [
        jl.Periodic(period="1s", offset="500ms", duration="1ms"),
        jl.Replay(
            recording=recording(1, S, pd.DataFrame({"cpu": [0], "start_ns": 500 * MS, "duration_ns": MS})),
            offsets=["1ms", "2ms"],
        ),
    ],
)
def test_detours_at_fixed_times_are_not_missed_by_chance(source):
    result = jl.simulate(BRIEF.update({"noise.late": source}))
    assert (result.summary["slowdown_high"], result.warnings) == (0, [])


def test_a_core_can_be_reserved_under_fixed_offsets():
    scenario = jl.Scenario(cluster={"ranks": 32}, noise={"tick": jl.Periodic(period="1ms", duration="1us")})
    scenario = scenario.update({"noise.node": jl.Replay(recording=sampled(), offsets=["1ms"] * 32)})
    remedies = jl.scale(scenario, ranks=32, phases=10, what_if=True).tables["remedies"].set_index("remedy")
    assert remedies["slowdown"]["reserve a core"] == pytest.approx(32 / 30 - 1, abs=0.02)


def test_the_ledger_has_intervals_when_the_array_engine_makes_the_other_runs():
    ledger = jl.simulate(BRIEF.with_noise(sampled()), engine="events").tables["ledger"].set_index(["core", "account"])
    assert ledger["time_low_ns"][0, "work"] == ledger["time_high_ns"][0, "work"] == 50 * MS
    assert ledger["time_low_ns"][0, "recording"] < 200 * US < ledger["time_high_ns"][0, "recording"] < 400 * US


def test_the_provenance_gives_the_same_answer_again(tmp_path):
    sampled().save(tmp_path / "node.parquet")
    result = jl.simulate(BRIEF.with_noise(tmp_path / "node.parquet"))
    assert result.summary["replications"] > 10
    assert jl.simulate(jl.Scenario.of(result.provenance["config"])).summary == result.summary


def test_a_users_program_of_many_operations_gets_fewer_runs(monkeypatch):
    monkeypatch.setattr("jitterlab.simulation.replications._TO_COVER", 2e8)

    def replications(pieces):
        class Chopped(jl.Workload):
            def start(self, cores):
                return [ops.Thread("only", lambda context: (ops.Compute(MS // pieces) for _ in range(pieces)))]

        return jl.simulate(BRIEF.with_noise(sampled()).update({"workload": Chopped()})).summary["replications"]

    assert replications(10_000) < replications(1) / 2


def test_a_schedule_needs_as_long_a_recording_as_its_phases(tmp_path):
    node = sampled(S // 4)
    phases = jl.scale(node, ranks=64, phases=10, replications=4, export_goal=tmp_path / "a.goal").summary
    schedule = jl.scale(node, goal=tmp_path / "a.goal", replications=4).summary
    assert schedule["record_at_least_ns"] == phases["record_at_least_ns"] == 10 * 64 * MS / 2


def test_a_program_without_work_gets_no_more_runs():
    assert jl.simulate(BRIEF.with_noise(sampled()).update({"workload.work": "0ns"})).summary["replications"] == 10
