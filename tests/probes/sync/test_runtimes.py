"""OpenMP, futexes and the other kinds of lock under the recorder. The programs' work is in their own CPU time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.recordings.sync.constraints import constraints_of
from jitterlab.recordings.sync.program import RecordedProgram
from tests.probes.sync.test_recording import plainly, record

MS = 10**6


def built(folder, *flags):
    source = Path(__file__).with_name("runtimes.c")
    if subprocess.run(["cc", "-fopenmp", *flags, source, "-o", folder / "runtimes"]).returncode:
        pytest.skip("the C compiler has no OpenMP")
    return folder / "runtimes"


@pytest.fixture(scope="module")
def runtimes(known):
    return built(known.parent)


def ideal_ms(made, cores):
    workload = jl.ProgramReplay(recording=made, delays="none")
    return (
        jl.simulate(jl.Scenario(replications=1, machine={"cores": cores}, workload=workload)).summary["ideal_ns"] / MS
    )


@pytest.mark.parametrize("spins", ["0", "1000000"])
def test_openmp_has_its_barriers_locks_and_regions_and_its_spinning_is_no_work(runtimes, monkeypatch, spins):
    monkeypatch.setenv("GOMP_SPINCOUNT", spins)
    made, _ = record(runtimes, "phases")
    assert ideal_ms(made, 4) == pytest.approx(40 + 20 + 10 + 20, rel=0.1)
    assert ideal_ms(made, 1) == pytest.approx(4 * 16 + 20 + 10 + 23, rel=0.1)


def test_tasks_that_run_inside_a_barrier_are_work(runtimes):
    assert ideal_ms(record(runtimes, "tasks")[0], 1) == pytest.approx(100, rel=0.1)


def test_openmps_constructs_give_the_same_answers(runtimes):
    made, ran = record(runtimes, "constructs")
    assert ran == plainly(runtimes, "constructs")
    assert (made.sync["call"] == "lock").sum() == 100 + 100 + 2 + 4
    assert made.lost == {}
    assert ideal_ms(made, 3) > 0


def test_tasks_and_ordered_loops_get_their_data(runtimes):
    assert record(runtimes, "task-data")[1] == plainly(runtimes, "task-data")


@pytest.mark.parametrize(("name", "expected"), [("own-tasks", 20), ("rarely-ordered", 20), ("wavefront", 32)])
def test_tasks_and_iterations_follow_only_what_they_need(runtimes, monkeypatch, name, expected):
    monkeypatch.setenv("GOMP_SPINCOUNT", "1000000")
    made, _ = record(runtimes, name)
    assert (ideal_ms(made, 4), ideal_ms(made, 1)) == pytest.approx((expected, 80), rel=0.1)


@pytest.mark.parametrize("way", ["children", "dependences", "undeferred", "group"])
def test_a_wait_for_a_task_is_a_dependency(runtimes, way):
    program = RecordedProgram(record(runtimes, "awaited", way)[0])
    calls, work, found = program.calls, program.work[0], constraints_of(program)
    task, rest = (np.abs(work - length * MS).argmin() for length in (20, 5))
    is_between = (calls.thread[found.rows] == calls.thread[rest]) & (found.rows < rest) & (found.needs >= task)
    assert (is_between & (calls.thread[found.needs] == calls.thread[task])).any()


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_library_of_stubs_that_has_only_locks_is_found(tmp_path, is_loaded):
    (tmp_path / "stubs.c").write_text("int omp_test_lock(void *lock) { return 7; }")
    (tmp_path / "user.c").write_text("int omp_test_lock(void *); int main(void) { return omp_test_lock(0) + 1; }")
    shared, stubs, user = ["-shared", "-fPIC"], tmp_path / "stubs.so", tmp_path / "user"
    subprocess.run(["cc", *shared, tmp_path / "stubs.c", "-o", stubs], check=True)
    subprocess.run(["cc", *shared * is_loaded, tmp_path / "user.c", stubs, "-o", user], check=True)
    loader = [sys.executable, "-c", f"import ctypes, sys; sys.exit(ctypes.CDLL({str(user)!r}).main())"]
    assert record(*(loader if is_loaded else [user]))[1] == (8, b"", b"")


def test_a_runtime_that_only_a_loaded_module_has_is_found(tmp_path):
    module = built(tmp_path, "-shared", "-fPIC")
    made, ran = record(sys.executable, "-c", f"import ctypes; print(ctypes.CDLL({str(module)!r}).phases())")
    assert ran == (0, b"0\n", b"")
    assert (made.sync["call"] == "barrier").sum() == 16


def test_other_locks_sleeps_and_futexes_keep_their_results_and_errno(runtimes):
    made, ran = record(runtimes, "others")
    assert ran == plainly(runtimes, "others")
    table = made.sync[(made.sync["call"] != "futex-wake") | (made.sync["parties"] > 0)]
    names = [name if result == "ok" else f"{name}:{result}" for name, result in table[["call", "result"]].to_numpy()]
    assert " ".join(names) == (
        "start read-lock trylock:busy unlock lock unlock lock trylock:busy timedwait:late broadcast unlock sleep "
        "futex-wait:busy futex-timedwait:late create futex-wake join exit start futex-wait exit"
    )
    assert table.loc[table["call"].str.startswith("futex"), "value"].tolist() == [5, 0, 3, 0]
    assert jl.inspect(made).tables["sync"].set_index("type")["calls"]["broadcast-wait"] == 1
