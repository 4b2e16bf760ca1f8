"""What `record mpi` does about the command as a whole: its ends, its nodes, its compiler and its files."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import jitterlab as jl
from jitterlab.probes.mpi.compiler import MPICH, OPEN_MPI, Mpi, find_mpi
from jitterlab.probes.mpi.launch import with_recorder
from jitterlab.probes.mpi.wrappers import wrappers
from tests.mpi_programs import launcher, tool

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
RECORD = [sys.executable, "-m", "jitterlab", "record", "mpi"]


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def job(known):
    return lambda *words, ranks=2, mpi="openmpi": [*launcher(mpi, ranks), known(mpi), *map(str, words)]


def sends(recording):
    return recording.mpi.query("op == 'send'").groupby("rank").size().tolist()


def test_the_file_is_all_that_is_left_and_tells_no_path_argument_or_host(job, known):
    Path("a folder").mkdir()  # from which nothing can be preloaded
    recording = jl.record_mpi(job("ring", 3, "secret"), "a folder/calls.parquet", anonymize=True, **QUIET)
    assert (os.listdir("a folder"), sends(recording)) == (["calls.parquet"], [3, 3])
    assert jl.read("a folder/calls.parquet").digest() == recording.digest()
    text = json.dumps(recording.metadata()) + recording.mpi.to_csv()
    assert not re.search(rf"/|secret|\b{re.escape(socket.gethostname())}\b", text)


@pytest.mark.slow
def test_the_command_passes_on_the_status_and_keeps_standard_output_for_json(job):
    ran = subprocess.run([*RECORD, "-o", "f", "--json", "--", *job("fail", 3)], capture_output=True, text=True)
    summary = json.loads(ran.stdout)["summary"]
    assert (ran.returncode, summary["ranks"], summary["messages"], summary["message_bytes"]) == (7, 2, 6, 24)
    assert "grew by" in ran.stderr


def test_a_requirement_is_checked_and_a_misspelt_one_is_refused_before_the_run(cli, job):
    assert cli("record", "mpi", "-o", "f", "--require", "mesages<1", "--", *job("ring", 3)).status == 2
    assert not os.listdir()
    for limit, status in ((6, 0), (5, 3)):
        assert (
            cli("record", "mpi", "-o", "f", "--require", f"messages<={limit}", "--", *job("ring", 3)).status == status
        )
    assert cli("record", "mpi", "-o", "f").status == 2


@pytest.mark.slow
@pytest.mark.parametrize(("end", "cause"), [("abort", "MPI_Abort was called by rank 0"), ("kill", "was killed")])
def test_a_sudden_end_keeps_the_calls(mpi, job, end, cause):
    recording = jl.record_mpi(job(end, 10, mpi=mpi), **QUIET)
    assert recording.details["exit_status"] != 0
    assert (sends(recording)[0], recording.lost["ranks without an end"], os.listdir()) == (10, 2, [])
    assert cause in recording.notes[0]


def test_a_log_that_cannot_grow_keeps_its_calls_and_lets_the_program_finish(job):
    recording = jl.record_mpi(job("full", 10_000, ranks=1), **QUIET)
    assert (recording.details["exit_status"], recording.lost) == (0, {"ranks without an end": 1})
    assert 4000 < sends(recording)[0] == (recording.mpi["op"] == "recv").sum() < 10_000
    assert "ends early (File too large)" in recording.notes[0]


@pytest.mark.slow
def test_a_ranks_memory_stays_level(job):
    with open("printed", "w") as printed:
        recording = jl.record_mpi(job("ring", 200_000, ranks=1), stdout=printed)  # a log of 29 MB
    assert sends(recording) == [200_000]
    assert int(Path("printed").read_text().split()[2]) < 3000


@pytest.mark.slow
def test_ctrl_c_goes_to_the_launcher_and_the_recording_is_kept(mpi, job):
    with subprocess.Popen([*RECORD, "-o", "f", "--", *job("hang", 10, mpi=mpi)], stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline().startswith(b"grew")
        recorder.send_signal(signal.SIGINT)
        recorder.communicate()
    assert (sends(jl.read("f"))[0], jl.read("f").lost["ranks without an end"], os.listdir()) == (10, 2, ["f"])


@pytest.mark.slow
def test_the_logs_of_a_killed_recorder_can_be_recovered(cli, job):
    script = f"{shlex.join(job('ring', 10))}; kill -KILL $PPID"
    assert subprocess.run([*RECORD, "-o", "f", "--", "sh", "-c", script], **QUIET).returncode == -signal.SIGKILL
    (folder,) = Path().glob("f.logs-*")
    assert "--recover" in (folder / "README").read_text()
    assert cli("record", "mpi", "-o", "f", "--recover", str(folder)).status == 0
    assert (sends(jl.read("f")), jl.read("f").warnings) == ([10, 10], [])
    (log,) = folder.glob("1-*.log")
    for size, any_left in ((2**16 + 900, True), (2**16, False), (1000, False)):  # as when a node goes down
        os.truncate(log, size)
        recording = jl.recover_mpi(folder)
        rows, whole = (each.mpi[["rank", "op", "end_ns"]].to_numpy().tolist() for each in (recording, jl.read("f")))
        assert rows == whole[: len(rows)] != whole
        assert (rows[-1][0] == 1, recording.lost) == (any_left, {"ranks without an end": 1})
    with pytest.raises(jl.InputError, match="has no logs"):
        jl.recover_mpi(".")


@pytest.mark.slow
def test_of_several_jobs_the_largest_is_kept_even_if_they_run_at_once(mpi, job, monkeypatch):
    monkeypatch.setenv("MPICC", tool("mpicc", mpi))
    small, short, long = (shlex.join(job("ring", n, ranks=ranks, mpi=mpi)) for n, ranks in ((99, 1), (3, 2), (5, 2)))
    recording = jl.record_mpi(["sh", "-c", f"{small}; {short} & {long}; wait"], **QUIET)
    assert (sends(recording), recording.lost) == ([5, 5], {"other jobs": 2})


def test_a_rank_without_the_recorder_is_named_and_holds_up_no_other(job, known):
    command = [*job("ring", 3, ranks=1), ":", "-np", "1", "env", "-u", "LD_PRELOAD", known("openmpi"), "ring", "3"]
    recording = jl.record_mpi(command, **QUIET)
    assert (recording.details["exit_status"], recording.lost) == (0, {"ranks without a log": 1})
    assert "There is no log of rank 1, out of 2" in recording.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mpi", "options", "variables"),
    [
        ("openmpi", "", {}),
        ("openmpi", "-x OWN", {}),
        ("openmpi", "--mca mca_base_env_list OWN", {}),
        ("openmpi", "", {"OMPI_MCA_mca_base_env_list": "OWN"}),
        ("openmpi", "", {"HOME": "."}),
        ("mpich", "", {}),
    ],
)
def test_ranks_on_other_nodes_are_recorded(mpi, options, variables, known, tmp_path, monkeypatch):
    """The other nodes are this one, under addresses on loopback, and a stand-in for ssh passes no variable on."""
    kept = " ".join(f"{name}=${name}" for name in ("PATH", "HOME", "UCX_TLS"))
    (ssh := tmp_path / "remote").write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nnode=$PWD/$1; mkdir "$node"; shift\n'
        f'exec env -i {kept} TMPDIR="$node" sh -c "$*"\n'
    )
    ssh.chmod(0o700)
    Path(".openmpi").mkdir()
    Path(".openmpi/mca-params.conf").write_text("mca_base_env_list = OWN\n")
    for name, value in (variables | {"OWN": "kept", "OMPI_MCA_btl": "self,tcp"}).items():
        monkeypatch.setenv(name, value)
    remote = {
        "openmpi": f"--mca plm_rsh_agent {ssh} --mca btl_tcp_if_include lo --mca rtc ^hwloc --host 127.0.0.2,127.0.0.3",
        "mpich": f"-launcher ssh -launcher-exec {ssh} -localhost 127.0.0.1 -hosts 127.0.0.2,127.0.0.3",
    }[mpi]
    program = ["sh", "-c", f'echo "$OWN" >> {tmp_path}/own; exec {known(mpi)} ring 3']
    recording = jl.record_mpi([*launcher(mpi, 2), *remote.split(), *options.split(), *program])
    assert Path("127.0.0.3").is_dir()
    assert (sends(recording), recording.lost) == ([3, 3], {})
    assert Path("own").read_text().split() == ["kept"] * (2 if options or variables or mpi == "mpich" else 0)


def test_open_mpi_5_is_given_a_list_of_variables_since_it_reads_no_file_of_them(tmp_path):
    mpi = Mpi(("none",), OPEN_MPI, "#define OMPI_MAJOR_VERSION 5\n")
    _, environment = with_recorder(["mpirun", "-x", "OWN"], mpi, Path(__file__), tmp_path)
    assert environment["OMPI_MCA_mca_base_env_list"] == "LD_PRELOAD;JITTERLAB_MPI_LOGS"


def test_a_command_that_starts_no_mpi_program_runs_unharmed_and_is_an_error():
    with pytest.raises(jl.InputError, match=r"ran \(exit status 0\), and no rank was recorded"):
        jl.record_mpi([*launcher("openmpi", 1), "touch", "ran"], "f")
    assert os.listdir() == ["ran"]


def test_a_static_program_is_refused():
    source = b"int MPI_Init(void) { return 0; } int main(void) { return MPI_Init(); }"
    if subprocess.run([tool("cc"), "-static", "-xc", "-", "-o", "static"], input=source).returncode:
        pytest.skip("there is no static C library")
    with pytest.raises(jl.InputError, match="is statically linked"):
        jl.record_mpi([*launcher("openmpi", 1), "./static"])


def test_the_compiler_follows_the_launcher_or_else_the_program(mpi, known):
    family = {"openmpi": OPEN_MPI, "mpich": MPICH}[mpi]
    assert find_mpi(["timeout", "9", *launcher(mpi, 2), "unknown"]).family == family
    assert find_mpi(["srun", "-n", "2", known(mpi)]).family == family


def test_what_belongs_to_another_mpi_is_refused_before_the_run(known, monkeypatch):
    with pytest.raises(jl.InputError, match="linked to MPICH, and mpirun.openmpi is Open MPI's launcher"):
        jl.record_mpi([*launcher("openmpi", 2), known("mpich")])
    monkeypatch.setenv("MPICC", tool("mpicc", "openmpi"))
    with pytest.raises(jl.InputError, match="MPICC names the compiler of Open MPI"):
        jl.record_mpi([*launcher("mpich", 2), known("mpich")])


def test_a_program_of_another_mpi_that_a_script_hides_is_stopped_with_the_reason(mpi, job, monkeypatch):
    monkeypatch.setenv("MPICC", tool("mpicc", "mpich" if mpi == "openmpi" else "openmpi"))
    with pytest.raises(jl.InputError, match="The program uses another MPI"):
        jl.record_mpi(["sh", "-c", shlex.join(job("ring", 1, mpi=mpi)[3:])], **QUIET)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PATH": ""}, "There is no mpicc"),
        ({"MPICC": "no-such"}, "no such compiler"),
        ({"MPICC": "false"}, "could not"),
    ],
)
def test_a_missing_or_broken_compiler_is_named(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(jl.InputError, match=message):
        jl.record_mpi([sys.executable])


def test_a_function_that_is_new_to_mpi_is_unmodelled_and_a_cheap_one_is_left_alone():
    written = wrappers("int PMPI_Teleport(const char *const names[], MPI_Comm, int n);\nint PMPI_Type_new(int *type);")
    assert "int MPI_Teleport(const char *const a0[], MPI_Comm a1, int a2)" in written
    assert ('"MPI_Teleport", BLOCKING, UNMODELLED' in written, "Type_new" in written) == (True, False)
