"""OpenMP, futexes and the other kinds of lock under the recorder. The programs' work is in their own CPU time."""

import subprocess
import sys
from pathlib import Path

import pytest

import jitterlab as jl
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
