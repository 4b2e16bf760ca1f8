"""Placement advice, from Python and from the command line."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import tomli_w

import jitterlab as jl
from jitterlab.predict.placement.steady import Bench
from tests.parts.memory.analytic.runs import hierarchy, region, run

SIZE = 2**17
MEMORY = hierarchy(4096, SIZE)
MACHINE = jl.Machine.of({"cores": 4, "memory": MEMORY})
VICTIM, STREAM, SMALL = region(SIZE * 3 // 4), region("64MiB", "loop", 0.05) | {"overlap": 0.9}, region(1024)
FOUR = {"victim": VICTIM, "stream": STREAM, "small": SMALL, "tiny": SMALL}


def column(result, table, name):
    return result.tables[table].set_index("program")[name].to_dict()


def write_trace(path, lines, laps):
    path.write_text("".join(f"2 0\n0 {64 * line + 4096:x}\n" for line in range(lines)) * laps)
    return path


@pytest.fixture(scope="module")
def four():
    return jl.place(FOUR, MACHINE)


def test_programs_are_classed_by_their_nature(four):
    classes = {"victim": "vulnerable", "stream": "poison", "small": "neutral", "tiny": "neutral"}
    assert column(four, "programs", "class") == classes
    assert column(jl.place({"stream": STREAM}, MACHINE), "programs", "class") == {"stream": "poison"}


def test_a_pair_s_slowdown_is_that_of_a_long_simulation(four):
    alone, beside = (run(MEMORY, each, range(len(each)), "300ms", "1s").cpi[0] for each in ([VICTIM], [VICTIM, STREAM]))
    pairs = four.tables["pairs"].set_index(["program", "neighbour"])["slowdown"]
    assert pairs["victim", "stream"] == pytest.approx(beside / alone - 1, rel=0.02)
    assert pairs["victim", "stream"] > 1
    assert pairs["stream", "victim"] == 0


def test_the_gain_is_over_the_mean_of_the_three_ways_to_pair_four_programs(four):
    caches = column(four, "placement", "cache")
    worst = (3 + 1 / (1 + column(four, "matrix", "beside stream")["victim"])) / 4
    assert caches["victim"] != caches["stream"]
    assert four.summary["gain"] == pytest.approx(3 / (2 + worst) - 1, abs=0.002)
    assert four.summary["gain_over_worst"] == pytest.approx(1 / worst - 1, abs=0.002)
    assert (four.summary["exhaustive"], four.summary["mappings"], four.warnings) == (True, 3, [])


def test_programs_that_do_not_care_are_spread_and_gain_nothing():
    result = jl.place([SMALL, SMALL], MACHINE)
    assert result.summary["gain"] == 0
    assert column(result, "placement", "cache") == {"program": 0, "program#2": 1}


def test_a_program_meets_all_that_take_turns_on_the_next_core():
    """In step, the victim would run beside only the stream or only the small program, by their order."""
    machine = MACHINE.model_copy(update={"cores": 2})
    slowdowns = []
    for order in ([STREAM, SMALL], [SMALL, STREAM]):
        bench = Bench(machine, [jl.Profile.of(each) for each in (VICTIM, SMALL, *order)], 4_000_000)
        slowdowns.append(bench.run(machine, ((0, 1), (2, 3)), True)[0].cpi)
    assert slowdowns[0] == pytest.approx(slowdowns[1], rel=0.1)


def test_phases_with_their_own_regions_are_measured_over_whole_cycles():
    phases = [{"work": "1s", "data": each["data"]} for each in (region(1024), region("64MiB", "loop"))]
    result = jl.place({"both": {"references": 0.1, "phases": phases}}, MACHINE)
    assert column(result, "programs", "cpi")["both"] == pytest.approx(1 + 0.1 * 240 / 2, rel=0.02)


def test_a_search_that_is_not_exhaustive_says_so_and_finds_the_best_here():
    programs = [*(region(SIZE * n // 8) for n in (2, 4, 5, 6)), STREAM, STREAM, SMALL, SMALL]
    machine = MACHINE.model_copy(update={"cores": 8})
    whole, brief = jl.place(programs, machine), jl.place(programs, machine, effort=0.005)
    assert (whole.summary["exhaustive"], brief.summary["exhaustive"]) == (True, False)
    assert "not exhaustive" in brief.warnings[0]
    assert brief.summary["gain_low"] <= whole.summary["gain"] <= brief.summary["gain_high"]
    speeds = [(1 / (1 + each.tables["placement"]["slowdown"])).mean() for each in (whole, brief)]
    assert speeds[1] == pytest.approx(speeds[0], rel=0.01)


def test_only_a_trace_that_is_too_short_is_warned_of(tmp_path):
    shapes = {"short": (100, 2), "fills": (3000, 2), "settled": (100, 300)}
    traces = [write_trace(tmp_path / f"{name}.din", *shape) for name, shape in shapes.items()]
    result = jl.place(traces, MACHINE)
    (warning,) = result.warnings
    assert "'short' is too short to fill the cache: its 200 instructions touch 4.93% of last" in warning
    assert set(result.provenance["inputs"]) == set(map(str, traces))


def test_without_a_shared_cache_pairs_take_turns():
    result = jl.place(FOUR, {"cores": 2, "memory": hierarchy(4096, SIZE, shared_by=1)}, time_slice="500us")
    cores = column(result, "placement", "core")
    assert cores["victim"] != cores["stream"]
    assert "turns on one core" in result.warnings[0]


def test_this_machine_s_lines_name_its_own_cpus(cli, sysfs):
    sysfs([((core, core + 4), core % 2, "16K") for core in range(4)])
    for name, profile in FOUR.items():
        Path(f"{name}.toml").write_text(tomli_w.dumps(profile))
    ran = cli("place", *(f"{name}.toml" for name in FOUR), "--json", "--require", "gain>=1%")
    rows = {row["program"]: row for row in ran.json["tables"]["placement"]}
    assert ran.status == 0
    assert {row["cpus"] for row in rows.values()} == {"0,4", "1,5", "2,6", "3,7"}
    assert int(rows["victim"]["cpus"][0]) % 2 != int(rows["stream"]["cpus"][0]) % 2
    assert rows["victim"]["command"] == f"taskset -c {rows['victim']['cpus']} victim"


def test_names_and_commands_stay_words_in_the_lines():
    name = "a b'; touch $(x) `y`\n*"
    result = jl.place({name: SMALL, "b": SMALL}, MACHINE, commands={"b": "echo 'x y' > $HOME"})
    lines = [shlex.split(line)[3:] for line in result.tables["placement"]["command"]]
    assert lines == [[name], ["echo", "x y", ">", "$HOME"]]


@pytest.mark.skipif(not shutil.which("taskset") or 0 not in os.sched_getaffinity(0), reason="needs taskset and CPU 0")
def test_a_script_that_lacks_a_command_gets_a_warning(tmp_path):
    advice = jl.place({"a": SMALL, "b": SMALL}, MACHINE, commands={"a": "true"}, output=tmp_path / "run.sh")
    assert advice.warnings == ["The script runs 'b' by name alone. Give each a --command."]


def test_a_machine_whose_misses_are_free_gets_a_warning():
    advice = jl.place(FOUR, MACHINE, changes={"machine.memory.latency": None})
    assert any("Main memory has no latency" in each for each in advice.warnings)


def test_the_diagonal_is_the_mean_of_two_copies():
    matrix = jl.place(["mcf-like"] * 2, "core2-quad").tables["matrix"].set_index("program").to_numpy()
    assert matrix[0, 1] != matrix[1, 0]
    assert matrix[0, 0] == pytest.approx((matrix[0, 1] + matrix[1, 0]) / 2, abs=2e-4)


def test_the_script_runs(tmp_path):
    jl.place({"a": SMALL}, MACHINE, commands={"a": ["echo", "$(x); 'y'"]}, output=tmp_path / "run.sh")
    assert subprocess.run(["sh", tmp_path / "run.sh"], capture_output=True, text=True).stdout == "$(x); 'y'\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mfc-like"], "Did you mean 'mcf-like'?"),
        (["."], "folder"),
        (["empty.din"], "empty"),
        (["mcf-like"] * 65, "from 1 to 64"),
        (["mcf-like", "--machine", "core2quad"], "Did you mean 'core2-quad'?"),
        (["mcf-like", "--machine", "minimal"], "has no caches"),
        (["mcf-like", "--cpus", "0"], "Give one of them"),
        (["mcf-like", "--set", "machine.cores=3"], "machine.memory.caches.l2.shared_by: 2 does not divide the 3"),
        (["mcf-like", "--set", "seed=2"], "not a key of the machine"),
        (["mcf-like", "--command", "mcf"], "NAME=COMMAND"),
        (["mcf-like", "--command", "mcf=run"], "no such program"),
        (["mcf-like", "--command", "mcf-like=echo 'x"], "cannot be split"),
        (["mcf-like", "--time-slice", "1ns"], "from 100us"),
        (["mcf-like", "--effort", "nan"], "above 0"),
        (["empty.din", "-o", "empty.din"], "an output would replace it"),
    ],
)
def test_bad_input_is_named(cli, arguments, message):
    Path("empty.din").touch()
    ran = cli("place", "--machine", "core2-quad", *arguments)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


def test_a_cpu_that_does_not_exist_is_named(cli):
    ran = cli("place", "mcf-like", "--cpus", "4000")
    assert ran.status == 2
    assert "CPU 4000 does not exist" in ran.err


@pytest.mark.slow
def test_the_stand_ins_get_the_paper_s_classes():
    """galgel-like is the exception: it suffers, but within its class of occupancy by less than our 5%."""
    classes = {"poison": "swim lucas", "vulnerable": "mcf art gcc", "neutral": "galgel eon perlbmk"}
    expected = {f"{name}-like": kind for kind, names in classes.items() for name in names.split()}
    advice = jl.place(list(expected), "core2-quad", effort=0.01)
    assert column(advice, "programs", "class") == expected
    sensitivity = column(advice, "programs", "sensitivity")
    assert sensitivity["galgel-like"] > 0.02 > 0.01 > max(sensitivity["eon-like"], sensitivity["perlbmk-like"])
