"""Use an installed jitterlab as its users do. `.ci/installs` runs this, read-only and without any test tool."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jitterlab as jl
from tests.compatibility import reports

ROOT = Path(__file__).parents[2]
PACKAGE = Path(jl.__file__).parent


def run(*command, **environment):
    ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=1800)
    assert ran.returncode == 0, f"{command} ended with {ran.returncode}:\n{ran.stderr}"
    assert not ran.stderr, f"{command} complained:\n{ran.stderr}"
    return ran.stdout


def the_install_is_in_use_and_read_only():
    assert PACKAGE.is_relative_to(sys.prefix), PACKAGE
    try:
        (PACKAGE / "probe").touch()
    except PermissionError:
        return
    raise AssertionError(f"{PACKAGE} can be written to")


def the_main_job_runs_and_keeps_its_kernels_in_the_users_cache():
    printed = run("jitterlab", "run", "--measure", "1s", "--json", "--html", "report.html", "--out", "out")
    assert json.loads(printed)["summary"]["slowdown"] > 0
    assert Path("report.html").stat().st_size
    assert list(Path("out").glob("*.png"))
    assert list(Path(os.environ["XDG_CACHE_HOME"]).glob("jitterlab/*/**/*.nbc"))
    assert "slowdown" in run("jitterlab", "run")


def kernels_run_with_no_cache_at_all():
    draw = "import jitterlab as jl; print(jl.Constant(value='7ns').sample(1))"
    assert run("python", "-c", draw, XDG_CACHE_HOME=str(PACKAGE)) == "[7]\n"


def help_errors_completion_and_the_schema_print():
    assert "reproduce" in run("jitterlab", "--help")
    assert "A TOML file" in run("jitterlab", "run", "--help")
    assert run("python", "-m", "jitterlab", "--version").split() == ["jitterlab", jl.__version__]
    refused = subprocess.run(["jitterlab", "run", "--no-such"], capture_output=True, text=True)
    assert refused.returncode == 2, refused
    assert "--no-such" in refused.stderr
    typed = {"_JITTERLAB_COMPLETE": "complete_bash", "COMP_WORDS": "jitterlab run --engine e", "COMP_CWORD": "3"}
    assert run("jitterlab", **typed).split() == ["events"]
    assert "workload" in json.loads(run("jitterlab", "schema"))["properties"]


def the_recorder_builds_from_its_shipped_sources():
    run("cc", "-pthread", ROOT / "tests/probes/sync/known.c", "-o", "known")
    assert jl.record_sync(["./known", "phases"], stdout=subprocess.DEVNULL).details["threads"] == 5
    if shutil.which("qemu-x86_64"):
        assert len(jl.record_program("true", "true.parquet").instructions.by_thread) == 1
    if shutil.which("mpicc.mpich"):
        run("mpicc.mpich", "-w", ROOT / "tests/probes/mpi/known.c", "-o", "ring")
        command = ["mpirun.mpich", "-iface", "lo", "-np", "1", "./ring", "ring", "3"]
        assert (jl.record_mpi(command, stdout=subprocess.DEVNULL).mpi["op"] == "send").sum() == 3


def a_users_part_runs_in_workers():
    assert "9 ran" in run("python", ROOT / "examples/parts/pid_controller.py")


def stored_files_give_their_answers():
    for folder, command, answer in reports.answers():
        summary = reports.report(folder, command)["summary"]
        for key, value in answer.items():
            assert summary[key] == value or math.isclose(summary[key], value, rel_tol=1e-6), (command, key)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for check in (
            the_install_is_in_use_and_read_only,
            the_main_job_runs_and_keeps_its_kernels_in_the_users_cache,
            kernels_run_with_no_cache_at_all,
            help_errors_completion_and_the_schema_print,
            the_recorder_builds_from_its_shipped_sources,
            a_users_part_runs_in_workers,
            stored_files_give_their_answers,
        ):
            check()
            print("ok:", check.__name__.replace("_", " "), flush=True)
