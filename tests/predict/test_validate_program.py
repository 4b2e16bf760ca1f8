"""`validate` on a real MPI program. How close it comes is a benchmark, since that depends on the machine's mood."""

import os

import pytest

import jitterlab as jl
from tests.mpi_programs import compiled, launcher, mpi_environment  # noqa: F401

SOURCE = """
#include <mpi.h>
#include <stdlib.h>
int main(int count, char **words)
{
    MPI_Init(0, 0);
    for (int step = 0; step < 200; step++) {
        for (volatile int turn = 0; turn < 500000; turn++) {}
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return count > 1 ? atoi(words[1]) : 0;
}
"""
pytestmark = pytest.mark.slow


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steps.c").write_text(SOURCE)
    return compiled("openmpi", tmp_path / "steps.c", tmp_path)


def test_daemons_slow_the_program_and_the_prediction_says_so(program, cli):
    ranks = min(len(os.sched_getaffinity(0)), 2)
    ran = cli("validate", "--duration", "1s", "--network", "alps", "--json", "--", *launcher("openmpi", ranks), program)
    summary, cases = ran.json["summary"], ran.json["tables"]["cases"]
    assert (ran.status, summary["ranks"], summary["pairs"]) == (0, ranks, 3)
    assert [case["daemons"] for case in cases] == ["frequent", "long"]
    for case in cases:
        assert min(case["predicted"], case["measured_at_equal_work"], case["noise_fraction"]) > 0.05
        assert case["error"] == pytest.approx(case["predicted"] - case["measured"])


def test_a_program_that_fails_or_has_too_few_cpus_is_not_validated(program):
    with pytest.raises(jl.JitterlabError, match="ended with status 7"):
        jl.validate(command=[*launcher("openmpi", 1), program, "7"])
    if (cpus := os.cpu_count()) <= 8:
        with pytest.raises(jl.InputError, match="needs one for each"):
            jl.validate(command=[*launcher("openmpi", cpus + 1), program])
