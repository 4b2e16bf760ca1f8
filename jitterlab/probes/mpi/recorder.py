"""`record mpi`: run a launcher with the recorder preloaded, and keep the MPI calls of its ranks."""

import platform
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jitterlab.base import files, guard, limits, rescue, signals
from jitterlab.base.errors import InputError, shown
from jitterlab.display import privacy
from jitterlab.probes.mpi import losses
from jitterlab.probes.mpi.log import Log, jobs_in, table_of
from jitterlab.recordings.recording import Recording

if TYPE_CHECKING:
    from jitterlab.probes.child import Stream

_BYTES_A_ROW = 200  # at the peak, as it is checked and saved


@guard.guarding()
def record_mpi(
    command: str | Sequence[str | files.PathLike],
    output: files.PathLike | None = None,
    *,
    anonymize: bool = False,
    stdin: "Stream" = None,
    stdout: "Stream" = None,
    stderr: "Stream" = None,
) -> Recording:
    """Run a command, such as `mpirun -np 8 ./app`, and return a recording of its MPI calls. With `output` it is saved.

    The ranks write their logs beside `output`, or else in the current folder, which all nodes must share. The command
    has this process's streams unless files are given, and `details["exit_status"]` is its status, or 128 plus the
    signal that ended it. The arguments are kept only within `keep_private`. `anonymize` leaves out the host's name,
    its kernel and the command.
    """
    if sys.platform != "linux":
        raise InputError("record mpi needs Linux. Record there, and bring the file here.")
    from jitterlab.probes.child import run_child, words_of
    from jitterlab.probes.mpi.compiler import find_mpi
    from jitterlab.probes.mpi.launch import log_folder, preload_library, with_recorder

    words = words_of(command)
    if output is not None:
        files.require_writable(output, inputs=[shutil.which(words[0]), *words[1:]])
    _require_recordable(words)
    mpi = find_mpi(words)
    # While the program runs it gets the signals, and afterwards they wait until its recording is safe.
    with preload_library(mpi) as library, signals.deferred(), log_folder(output) as folder:
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        run = run_child(*with_recorder(words, mpi, library, folder), streams)
        jobs = jobs_in(folder)
        if (folder / "mismatch").exists() and not jobs:
            raise InputError(
                f"The program uses another MPI than {Path(mpi.compiler[0]).name} ({mpi.family or 'of no known kind'}), "
                "so it was stopped. Use the launcher of the program's own MPI, and name that MPI's mpicc in MPICC."
            )
        if not jobs:
            raise InputError(
                f"{Path(words[0]).name} ran (exit status {run.status}), and no rank was recorded. Check that it starts "
                "a dynamically linked program that gets through MPI_Init, that nothing replaces LD_PRELOAD on the way, "
                "and that the output's folder has room and is shared by every node."
            )
        details: dict[str, Any] = {"exit_status": run.status, "signal": run.signal}
        details["elapsed_ns"] = run.ended_at - run.began_at
        if not anonymize:
            details |= {"command": privacy.command_text(words), "kernel": platform.release()}
        recording = _recording(jobs, details, anonymize)
        if any(log.header["error"] for job in jobs for log in job):  # they have taken the room that the file needs
            shutil.rmtree(folder, ignore_errors=True)
        if output is not None:
            rescue.save_or_rescue(recording.save, output)
    return recording


@guard.guarding()
def recover_mpi(folder: files.PathLike, output: files.PathLike | None = None, *, anonymize: bool = False) -> Recording:
    """Return the recording in the folder of logs that a killed `record_mpi` has left. With `output` it is saved too."""
    if output is not None:
        files.require_writable(output)
    if not (jobs := jobs_in(Path(folder))):
        raise InputError(
            f"{shown(str(folder))} has no logs of record mpi. Give the folder OUTPUT.logs-... that it left."
        )
    recording = _recording(jobs, {}, anonymize)
    if output is not None:
        rescue.save_or_rescue(recording.save, output)
    return recording


def least_recording() -> Recording:
    """Return that of a rank that only begins, which shows before a run what can be asked of its report."""
    calls = pd.DataFrame({"rank": [0], "call": "MPI_Init", "op": "local"})
    return Recording(quantity="program", mpi=calls, details={"communicators": [[0]], "exit_status": 0})


def _require_recordable(words: list[str]) -> None:
    """Any word may be the program, and it is no harm if the others are static."""
    from jitterlab.probes.executable import require_preloadable

    for position, word in enumerate(words):
        if (found := shutil.which(word)) or not position:
            try:
                require_preloadable(word)
            except InputError:
                if found is None or b"MPI_Init" in Path(found).read_bytes():
                    raise


def _recording(jobs: list[list[Log]], details: dict[str, Any], anonymize: bool) -> Recording:
    logs = max(jobs, key=lambda job: (job[0].header["size"], sum(log.header["rows"] for log in job)))
    rows = sum(int(log.header["rows"]) for log in logs)
    limits.require_memory(rows * _BYTES_A_ROW, f"A table of {rows:,} calls", "Recover it where there is more memory.")
    table, structure = table_of(logs)
    notes, lost = losses.of(logs, [job for job in jobs if job is not logs], table)
    hosts: dict[str, int] = {}
    nodes = [hosts.setdefault(log.text("host"), len(hosts)) for log in logs]
    structure |= {"nodes": nodes} if len(logs) == logs[0].header["size"] else {}
    return Recording(
        quantity="program",
        cpus=tuple(set().union(*(log.cpus for log in logs))),
        span_ns=int(table["end_ns"].to_numpy().max(initial=1)),
        host=None if anonymize else logs[0].text("host"),
        mpi=table,
        lost=lost,
        notes=tuple(notes),
        details={"program": logs[0].text("program"), **structure, **details},
    )
