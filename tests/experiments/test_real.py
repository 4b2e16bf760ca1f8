import math
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
import tomli_w

import jitterlab as jl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="affinity and daemons need Linux")
PYTHON = [sys.executable, "-I", "-S"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(text, *arguments):
    Path("program.sh").write_text(text)
    return ["sh", "program.sh", *arguments]


def lines(name="log"):
    return Path(name).read_text().splitlines()


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_an_injected_daemon_matters_and_a_dummy_does_not():
    for replications in (8, 32, 128):  # a busy machine needs more
        result = jl.sweep(
            command=[*PYTHON, "-c", "import time\nwhile time.process_time() < 0.03: pass"],
            affinity=max(os.sched_getaffinity(0)),
            inject={"period": "1ms", "busy": "500us"},
            factors={"inject.enabled": [False, True], "env.DUMMY": ["off", "on"]},
            replications=replications,
            out="out",
        )
        effects = jl.analyze(result, response="runtime_ns").tables["effects"].set_index("term")
        if effects.loc["inject.enabled", "p_value"] < 1e-4:
            break
    assert effects.loc["inject.enabled", "effect"] > 0
    assert effects.loc["inject.enabled", "p_value"] < 1e-4 < effects.loc["env.DUMMY", "p_value"]
    table = result.tables["results"]
    assert table["cpu_ns"].between(30e6, table["runtime_ns"] + 10e6).all()
    switches = table.groupby("inject.enabled")["involuntary_switches"].median()
    assert switches[True] > switches[False]


def test_factors_set_arguments_variables_and_affinity_and_no_shell_reads_them():
    before = os.sched_getaffinity(0)
    cpus = sorted({min(before), max(before)})
    text = 'echo "$#|$1|$2|$3|$MODE|$SIZE|$(grep Cpus_allowed_list /proc/$$/status | cut -f2)" >> log'
    factors = {"flags": [[], ["-a", "$(b); *"]], "size": [1, 2.5], "env.MODE": [None, True]}
    options = {"command": script(text, "--n={size} {{size}} ${HOME} {'a': 1}", "{flags}"), "replications": 1}
    jl.sweep(factors=factors, env={"SIZE": "{size}"}, affinity=cpus[-1], order="standard", **options)
    assert lines()[0] == f"1|--n=1 {{size}} ${{HOME}} {{'a': 1}}||||1|{cpus[-1]}"
    assert lines()[7] == f"3|--n=2.5 {{size}} ${{HOME}} {{'a': 1}}|-a|$(b); *|true|2.5|{cpus[-1]}"
    jl.sweep(command=script(text), factors={"affinity": [cpus[0], "all"]}, replications=1, order="standard")
    assert lines()[8].endswith(f"|{cpus[0]}")
    assert os.sched_getaffinity(0) == before


def test_warm_ups_come_first_and_then_each_replication_in_a_random_order():
    command = script("mkdir busy || exit 1; echo $1 >> log; rmdir busy", "{n}")
    result = jl.sweep(command=command, factors={"n": range(1, 7)}, replications=3, discard=2, jobs=2)
    ran = list(map(int, lines()))
    assert [sorted(ran[start : start + 6]) for start in range(0, 30, 6)] == [[1, 2, 3, 4, 5, 6]] * 5
    assert len({tuple(ran[start : start + 6]) for start in (12, 18, 24)}) == 3
    assert result.tables["results"].sort_values("run")["n"].tolist() == ran[12:]
    assert (result.summary["trials"], result.summary["failed"], result.provenance["paired"]) == (18, 0, False)


def test_a_failure_or_a_time_limit_is_a_row_and_leaves_no_process(cli, wait_for):
    text = "case $1 in bad) echo no input >&2; exit 3;; killed) kill $$;; slow) sleep 30 & echo $! > log; wait;; esac"
    keys = {"command": script(text, "{how}"), "timeout": "1s", "replications": 1}
    Path("real.toml").write_text(tomli_w.dumps(keys | {"factors": {"how": ["good", "bad", "killed", "slow"]}}))
    ran = cli("sweep", "real.toml", "--out", "out", "--json")
    assert ran.status == 1
    assert [row["reason"] for row in ran.json["tables"]["results"]] == [
        None,
        "it ended with exit status 3: no input",
        "it ended with signal 15 (Terminated)",
        "it timed out: the time limit is 1 s",
    ]
    assert [row["runtime_ns"] is None for row in ran.json["tables"]["results"]] == [False, True, True, True]
    wait_for(lambda: is_gone(lines()[0]))


def test_a_sweep_in_which_every_trial_fails_still_reports():
    result = jl.sweep(command=["false", "{n}"], factors={"n": [1, 2]}, replications=2, out="out")
    assert result.headline == "4 trials of 2 treatments: 4 ran, 0 reused, 4 failed."


@pytest.mark.slow
def test_the_program_ends_when_the_sweep_is_killed(start, wait_for):
    keys = {"command": script("echo $$ > new; mv new log; exec sleep 300", "{n}"), "factors": {"n": [1, 2]}}
    Path("real.toml").write_text(tomli_w.dumps(keys))
    process = start("sweep", "real.toml", "--out", "out")
    wait_for(Path("log").exists)
    process.kill()
    wait_for(lambda: is_gone(lines()[0]))


def ran(command, **keys):
    return jl.sweep(command=command, factors={"n": [1, 2]}, replications=2, out="out", **keys).summary["ran"]


def test_an_edit_of_the_program_or_its_inputs_reuses_nothing():
    for name in ("program", "argument", "declared"):
        Path(name).write_text("#!/bin/sh\n")
    Path("program").chmod(0o755)
    command = ["./program", "--from=argument", "{n}"]
    assert [ran(command, inputs=["declared"]) for _ in range(2)] == [4, 0]
    for name in ("program", "argument", "declared"):
        Path(name).write_text("#!/bin/sh\n# edited\n")
        assert ran(command, inputs=["declared"]) == 4


@pytest.mark.parametrize("exists", [False, True])
def test_a_file_that_every_run_writes_does_not_count(exists):
    if exists:
        Path("log").write_text("old\n")
    command = script("echo $2 >> $1", "log", "{n}")
    assert [ran(command), ran(command)] == [4, 0]
    Path("log").unlink()
    assert ran(command) == 0


def test_a_file_that_a_run_made_counts_once_somebody_changes_it():
    command = script("test -e $1 || echo default > $1", "settings", "{n}")
    assert [ran(command), ran(command)] == [4, 0]
    Path("settings").write_text("mine")
    assert [ran(command), ran(command)] == [4, 0]


def test_an_input_edited_during_the_first_runs_is_not_taken_for_an_output():
    Path("data").write_text("")
    command = script("test $(wc -l < $1) -ge 2 || echo edit >> $1", "data", "{n}")
    with pytest.raises(jl.JitterlabError, match="data changed during the sweep"):
        ran(command)
    assert [ran(command), ran(command)] == [4, 0]


@pytest.mark.parametrize("edited_in", [1, 2, 3, 4])
def test_no_trial_of_an_edited_input_is_stored_as_one_of_the_old(edited_in):
    Path("data").write_text("old\n")
    command = script(f"echo >> log; test $(wc -l < log) -ne {edited_in} || echo newer > $1", "data", "{n}")
    with pytest.raises(jl.JitterlabError, match="data changed during the sweep"):
        ran(command)
    Path("data").write_text("old\n")
    assert ran(command) == 4 - (edited_in - 1)


@pytest.mark.parametrize("line", ["test $2 = 1 || echo more >> $1", "test -e once || touch once $1"])
def test_a_file_that_one_treatment_writes_or_that_is_only_touched_stops_nothing(line):
    Path("data").write_text("old\n")
    assert ran(script(line, "data", "{n}")) == 4


def test_a_shard_takes_whole_replications():
    table = jl.sweep(command=["true", "{n}"], factors={"n": [1, 2]}, replications=4, shard="2/2").tables["results"]
    assert table[["treatment", "replication"]].to_numpy().tolist() == [[1, 2], [1, 4], [2, 2], [2, 4]]


def test_a_factor_that_sets_nothing_is_called_a_dummy():
    result = jl.sweep(command=["true"], factors={"control": [0, 1]}, replications=1)
    assert "control sets nothing" in result.warnings[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "touch log"}, r'\["touch", "log"\]'),
        ({"command": ["touch log"]}, "its own quotes"),
        ({"command": ["no-such-program"]}, "was not found"),
        ({"command": []}, "command"),
        ({"command": ["touch", "log", "{sise}"]}, "Did you mean"),
        ({"factors": {"size": [1, 2], "afinity": [0, "all"]}}, "Did you mean 'affinity'"),
        ({"factors": {"size": [1, 2], "evn.X": [0, 1]}}, "Did you mean 'env.X'"),
        ({"factors": {"size": [1, 2], "inject.bussy": ["1ms", "2ms"]}}, "Did you mean 'busy'"),
        ({"factors": {"size": [1, 2], "status": [0, 1]}}, "column of this name"),
        ({"factors": {"size": [1, 2], "affinity": ["all", 100000]}}, "CPU 100000.*treatment 3"),
        ({"inject": {"period": "1ms", "busy": "2ms", "cpu": 0}}, "does not fit"),
        ({"inject": {"period": "1ms", "busy": "100us"}}, "inject.cpu"),
        ({"timeout": 5}, "timeout"),
        ({"inputs": ["absent"]}, "does not exist"),
        ({"dask": "scheduler.json"}, "one trial at a time"),
    ],
)
def test_bad_input_is_refused_before_any_run(keys, message):
    with pytest.raises(jl.InputError, match=message):
        jl.sweep(**{"command": ["touch", "log", "{size}"], "factors": {"size": [1, 2]}} | keys)
    assert not Path("log").exists()


def test_a_treatment_with_trials_that_timed_out_has_a_lower_bound_and_no_mean():
    command = script("test $1 = steady && exit; test -e turn && rm turn && exec sleep 30; : > turn", "{how}")
    keys = {"command": command, "factors": {"how": ["steady", "hangs"]}, "timeout": "1s", "replications": 2}
    result = jl.sweep(**keys, out="out")
    trials, (steady, hangs) = result.tables["results"], result.tables["treatments"].to_dict("records")
    assert trials["cut_off_ns"].fillna(0).tolist() == [0, 0, 0, 10**9]
    assert steady["runtime_ns"] == trials["runtime_ns"][:2].mean()
    assert all(math.isnan(hangs[key]) for key in ("runtime_ns", "runtime_low_ns", "runtime_high_ns"))
    assert (hangs["trials"], hangs["failed"], result.summary["timed_out"]) == (1, 1, 1)
    assert hangs["runtime_at_least_ns"] == (trials["runtime_ns"][2] + 10**9) / 2
    assert result.headline.startswith("The mean wall time of treatment 2 is at least")
    assert jl.sweep(**keys, out="out", retry_failed=True).summary["ran"] == 0  # the next run would be a fast one


def test_a_treatment_with_a_failed_trial_is_left_out_of_the_ranking():
    command = script("test $1 != 1 || mkdir once", "{n}")
    result = jl.sweep(command=command, factors={"n": [1, 2, 3]}, replications=2)
    assert result.tables["treatments"]["runtime_ns"].isna().tolist() == [True, False, False]
    assert result.headline.startswith("The mean wall time of treatment 1 is unknown: 1 of its 2 trials failed. Among")


def test_levels_reach_the_program_and_the_tables_as_they_were_typed():
    script("echo $1 $2 >> log")
    factors = '[factors]\nkernel = [5.1, 5.10]\ncpus = ["0,1", "01"]'
    Path("real.toml").write_text(f'command = ["sh", "program.sh", "{{kernel}}", "{{cpus}}"]\n{factors}')
    result = jl.sweep("real.toml", replications=1, order="standard", out="out")
    typed = [["5.1", "0,1"], ["5.10", "0,1"], ["5.1", "01"], ["5.10", "01"]]
    assert [line.split() for line in lines()] == typed
    files = pd.read_csv("out/results.csv", dtype=str), pd.read_parquet("out/results.parquet")
    for table in (*files, result.tables["treatments"]):
        assert table[["kernel", "cpus"]].to_numpy().tolist() == typed
