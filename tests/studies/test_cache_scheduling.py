import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.parts.memory.analytic.measured import load
from jitterlab.parts.memory.analytic.programs import shapes_of
from jitterlab.studies.cache_scheduling import experiments, real_programs, scenarios, summaries
from jitterlab.studies.cache_scheduling.runner import Runner
from jitterlab.studies.cache_scheduling.scenarios import (
    ART,
    BEST,
    EON,
    LUCAS,
    MCF,
    PERLBMK,
    PROGRAMS,
    STAND_INS,
    SWIM,
    WORST,
)

DETAILED = {"machine.memory.kind": "detailed", "machine.memory.sample": 32, "machine.memory.quantum": "100us"}


def test_the_preset_starts_in_the_papers_worst_mapping():
    tasks = jl.Scenario.preset("core2-quad").workload.tasks
    assert {name: task.cores[0] for name, task in tasks.items()} == WORST
    assert all(len(task.profile.phases) > 1 for task in tasks.values())


@pytest.mark.parametrize("lag", scenarios.lags(7, 3))
def test_the_stand_ins_have_the_papers_classes_of_occupancy_as_they_are_launched(lag):
    placements = Runner().simulate(scenarios.mix(STAND_INS, WORST, lag, "1600ms"))["placements"]
    placements = placements.rename(columns={"thread": "program"}).assign(treatment="default", run=1)
    held = summaries.occupancies(placements, "default").set_index("program")
    assert set(held.index[held["top_half_share"] == 1]) == {MCF, ART, SWIM, LUCAS}
    assert set(held.index[held["lowest_two_share"] == 1]) == {EON, PERLBMK}


def test_a_run_is_stored_under_its_scenario_and_made_again_if_its_file_is_damaged(tmp_path):
    one, other = (scenarios.mix(STAND_INS, cores, 0, "70ms") for cores in (WORST, BEST))
    first = Runner(tmp_path).simulate(one)
    again = Runner(tmp_path)
    pd.testing.assert_frame_equal(again.simulate(one)["programs"], first["programs"])
    assert (again.ran, again.reused) == (0, 1)
    next(tmp_path.iterdir()).write_text('{"programs": {"thr')
    again.simulate(one), again.simulate(other)
    assert (again.ran, len(list(tmp_path.iterdir()))) == (2, 2)


def test_the_pairs_put_a_victim_beside_those_that_spare_it_first_and_never_last():
    ratios = pd.DataFrame(1.0, pd.Index(PROGRAMS, name="program"), pd.Index(PROGRAMS, name="neighbour"))
    ratios.loc[MCF, [name for name in PROGRAMS if name not in (EON, ART)]] = 3
    order = experiments.by_pairs(PROGRAMS, ratios.stack().rename("time_ratio").reset_index())
    best, worst = (experiments.cores_by_name(order[end], PROGRAMS) for end in (0, -1))
    assert best[EON] == best[ART] == best[MCF] ^ 1
    assert worst[MCF] ^ 1 not in (worst[EON], worst[ART])


def test_each_program_of_a_pair_gets_its_own_slowdown():
    programs = {name: STAND_INS[name] for name in (SWIM, MCF)}
    alone, pairs = experiments.alone_and_in_pairs(Runner(), programs, "100ms")
    ratios = pairs.set_index(["program", "neighbour"])["time_ratio"]
    assert alone["program"].tolist() == [SWIM, MCF]
    assert len(ratios) == 4
    assert ratios[MCF, SWIM] > 4
    assert ratios[SWIM, MCF] < 1.1


def test_stability_counts_changes_of_cache_and_knows_the_best_mapping_under_any_numbering():
    mirrored = {name: 3 - core for name, core in BEST.items()}
    courses = {
        "misses": [WORST, BEST, mirrored, BEST, mirrored],
        "capacity": [WORST] * 5,
        "hybrid": [WORST, BEST, BEST, BEST, BEST | {SWIM: 3, LUCAS: 1, EON: 2}],
    }
    rows = [
        (policy, 1, n * scenarios.INTERVAL_NS, name, core, core // 2)
        for policy, course in courses.items()
        for n, cores in enumerate(course)
        for name, core in cores.items()
    ]
    placements = pd.DataFrame(rows, columns=["treatment", "run", "start_ns", "program", "core", "cache"])
    table = summaries.stability(placements, [MCF, ART], BEST)
    assert table.set_index("treatment").to_numpy().tolist() == [[1, 1], [0, 0], [0, 0.5]]


def test_a_run_is_near_the_oracle_by_its_share_of_that_runs_gain():
    cpi = {"default": [4, 2], "oracle": [1, 1.6], "hybrid": [2, 1.6]}
    rows = [(name, run, "a", each, 0.0) for name, values in cpi.items() for run, each in enumerate(values)]
    runs = pd.DataFrame(rows, columns=["treatment", "run", "program", "cpi", "ipc_gain"])
    of_runs = summaries.by_run(runs, pd.Series({"a": 1.0}))
    assert of_runs["of_oracle"].tolist() == pytest.approx([0, 0, 1, 1, 1 / 3, 1])
    assert summaries.by_treatment(of_runs)["near_oracle_share"].tolist() == [0, 1, 0.5]


def test_mixes_differ_and_name_no_program_twice():
    mixes = scenarios.random_mixes(list("abcdefghi"), 1, 9)
    assert len(set(mixes)) == 9
    assert {len(set(mix)) for mix in mixes} == {8}


def test_each_real_program_has_small_curves_of_what_it_says_was_recorded():
    recorded = real_programs.recorded_programs()
    shapes = list(shapes_of(scenarios.machine(with_code=True).machine.memory).values())
    assert {f"{recorded[name]['kind_of']}-like" for name in real_programs.counterparts()} == set(PROGRAMS)
    assert {path.stem for path in real_programs.FOLDER.glob("*.npz")} == set(recorded)
    for name, task in real_programs.real_programs().items():
        trace = jl.Trace.of(task["trace"])
        assert trace.file.stat().st_size < 10**6
        assert recorded[name].keys() >= {"program", "version", "command", "input"}
        assert load(trace.file, shapes).phases.ends[-1] == pytest.approx(recorded[name]["limit"], 0.001)


def test_stream_misses_each_line_of_its_arrays_in_every_pass():
    """Its four kernels go through ten arrays of 6 MB, of which none is still in 4 MiB when it is next needed."""
    programs = real_programs.real_programs()
    table = jl.simulate(scenarios.side_by_side(programs, ["stream"], "200ms")).tables["caches"].set_index("level")
    assert table["misses"]["l2"] == pytest.approx(table["misses"]["l1"], 0.01)


def test_a_full_recording_takes_the_place_of_its_curves_alone(tmp_path):
    files = {name: task["trace"]["file"] for name, task in real_programs.real_programs({"gcc": tmp_path}).items()}
    assert files.pop("gcc") == tmp_path
    assert {path.parent for path in files.values()} == {real_programs.FOLDER}


def test_a_folder_without_recordings_is_refused_before_anything_runs(cli, tmp_path):
    ran = cli("reproduce", "cache-scheduling", "--programs", str(tmp_path))
    assert ran.status == 2
    assert "lemon, bzip2" in ran.err


@pytest.mark.slow
def test_detailed_and_analytic_memory_rank_the_papers_two_mappings_alike():
    def speed(cores, changes):
        run = jl.simulate(scenarios.mix(STAND_INS, cores, scenarios.EVEN_LAG_NS, "190ms").update(changes))
        return 1 / run.tables["programs"].set_index("thread")["cpi"]

    analytic, detailed = (speed(BEST, changes) / speed(WORST, changes) for changes in ({}, DETAILED))
    assert min(analytic.mean(), detailed.mean()) > 1.2
    assert analytic.to_dict() == pytest.approx(detailed.to_dict(), rel=0.15)


@pytest.mark.slow
def test_the_quick_study_gives_every_claim_and_figure_and_resumes(tmp_path):
    result = jl.reproduce("cache-scheduling", quick=True, store=tmp_path)
    table = result.tables["claims"]
    figures = {"1", "4.3", "7", "8", "9", "11", "12", "13", "14a", "14b", "15"}
    assert set(table["claim"].str.extract(r"^([\w.]+)")[0]) == figures
    assert np.isfinite([*table["ours"], *result.tables["set_apart"]["ours"][:-1]]).all()
    assert table.loc[table["claim"].str.match(r"(1|4\.3|9):"), "holds"].all()  # what the stand-ins were fitted to
    assert table.loc[~table["holds"], "note"].all()
    runs = experiments.count(scenarios.QUICK, len(real_programs.recorded_programs()))
    assert result.provenance["ran"] + result.provenance["reused"] == runs
    assert all(result.plot(name) for name in result.plots)
    resumed = jl.reproduce("cache-scheduling", quick=True, store=tmp_path)
    assert resumed.provenance["ran"] == 0
    pd.testing.assert_frame_equal(resumed.tables["claims"], table)
