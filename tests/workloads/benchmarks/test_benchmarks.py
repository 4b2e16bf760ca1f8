"""The clones that come with jitterlab, and the jitter of each program of the paper."""

from pathlib import Path

import pytest

import jitterlab as jl
from jitterlab.base.toml import read_toml
from jitterlab.studies.jitter_unit import published
from jitterlab.workloads.benchmarks import workload
from jitterlab.workloads.benchmarks.workload import benchmarks
from jitterlab.workloads.jitter import Jitter
from jitterlab.workloads.standins.workload import built_in_programs
from tests.analysis.sync.timelines import handover
from tests.instruction_recordings import loops

FOLDER = Path(workload.__file__).parent
CALIBRATED = read_toml(FOLDER / "calibrated.toml")
BRIEF = {"workload.instructions": 2_000_000, "replications": 1}
ABOUT_BRIEF = pytest.approx(2_000_000, abs=16 * 2**14)  # a thread's last sampled reference may count a whole excerpt


def brief(changes):
    return jl.Scenario.preset("jitter-unit").update(BRIEF | changes)


def test_each_program_of_the_paper_has_a_clone_or_a_stand_in():
    assert sorted(benchmarks()) == sorted(CALIBRATED) == sorted(path.stem for path in (FOLDER / "clones").iterdir())
    assert sorted([*benchmarks(), *built_in_programs()]) == sorted(published.PROGRAMS.index)


@pytest.mark.parametrize("name", benchmarks())
def test_a_clone_is_small_and_says_what_it_was_made_from(name):
    path = FOLDER / "clones" / f"{name}.parquet"
    assert path.stat().st_size < 10**6
    assert benchmarks()[name].keys() >= {"program", "version", "arguments", "input", "compiler"}
    clone = jl.read(path)
    assert clone.is_clone
    summary = jl.inspect(clone).summary
    assert summary["instructions"] == sum(clone.instructions.by_thread.values()) > 10**8
    assert summary["threads"] > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", benchmarks())
def test_the_start_of_each_clone_runs(name):
    result = jl.simulate(brief({"workload.program": name, "workload.jitter": False}))
    assert result.summary["instructions"] == ABOUT_BRIEF


@pytest.mark.parametrize("name", published.PROGRAMS.index)
def test_a_program_has_its_published_delay_and_no_more_timer_than_its_slowdown_could_explain(name):
    jitter = Jitter.of(CALIBRATED[name]) if name in CALIBRATED else jl.StandIn(program=name).program
    program = published.PROGRAMS.loc[name]
    assert jitter.delay.reduced.mean == pytest.approx(1000 * program["mean_us"], rel=0.001)
    assert 0 < jitter.tick / 1e6 * 2 / 16 <= (1 - program["sync_share"]) * program["slowdown"] * 1.001


def test_a_benchmark_brings_its_jitter_and_says_when_that_is_extrapolated():
    usual, quiet = (jl.simulate(brief({"machine.cores": 4, "workload.jitter": each})) for each in (True, False))
    assert quiet.summary["instructions"] == ABOUT_BRIEF
    assert usual.summary["slowdown"] > quiet.summary["slowdown"] == 0
    assert any("extrapolated to 4 cores" in warning for warning in usual.warnings)
    assert not any("extrapolated" in warning for warning in quiet.warnings)


def test_a_recording_of_one_s_own_runs_in_the_clone_s_place(tmp_path):
    own = loops(tmp_path / "p.parquet", 10, turns=100)
    assert jl.simulate(brief({"workload.file": own.path})).summary["instructions"] == 1600


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workload.program": "oceans"}, "workload.program.*no benchmark called 'oceans'.*'ocean'"),
        ({"workload.program": 3}, "no benchmark called 3"),
        ({"workload.instructions": 0}, "workload.instructions"),
        ({"machine.cores": 1}, "workload.jitter.*cores 0 and 1"),
        ({"workload.file": "absent.parquet"}, "workload.file.*no such file"),
        ({"workload.file": "calls.parquet"}, "workload.file.*has no instructions"),
        ({"workload.file": "ranks.goal"}, "workload.file.*has no instructions"),
    ],
)
def test_bad_input_names_its_key(tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    handover().save("calls.parquet")
    Path("ranks.goal").write_text("num_ranks 1\nrank 0 {\n}\n")
    with pytest.raises(jl.InputError, match=message):
        brief(changes)


@pytest.mark.parametrize(
    ("study", "folder", "message"),
    [
        ("jitter-unit", "absent", "absent is no folder"),
        ("jitter-unit", ".", "holds none of the programs' recordings. Name each file NAME.parquet"),
        ("jitter-unit", "calls", "has no instructions"),
        ("linux-doe", ".", "runs no recorded programs"),
    ],
)
def test_a_study_refuses_a_folder_that_it_cannot_use(cli, study, folder, message):
    Path("calls").mkdir()
    handover().save("calls/lu.parquet")
    ran = cli("reproduce", study, "--quick", "--programs", folder)
    assert ran.status == 2
    assert message in ran.err
