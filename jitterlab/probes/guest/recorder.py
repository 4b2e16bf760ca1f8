"""`record system`: run a command in an emulated Linux, and keep the instructions of both."""

import os
import platform
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from jitterlab.base import files, guard, rescue, signals
from jitterlab.base.errors import InputError
from jitterlab.display import privacy
from jitterlab.recordings.formats.reading import read
from jitterlab.recordings.recording import Recording

if TYPE_CHECKING:
    from jitterlab.probes.child import Stream


@guard.guarding()
def record_system(
    command: str | Sequence[str | files.PathLike],
    output: files.PathLike,
    *,
    with_: files.PathLike | Sequence[files.PathLike] = (),
    cpus: int = 1,
    skip: int = 0,
    limit: int | None = None,
    markers: bool = False,
    leave_out: str | Sequence[str] = (),
    kernel: files.PathLike | None = None,
    memory: str | int = "1GiB",
    disk: str | int = "4GiB",
    timeout: str = "10min",
    environment: Mapping[str, str] | None = None,
    anonymize: bool = False,
    stdout: "Stream" = None,
    stderr: "Stream" = None,
) -> Recording:
    """Run a command in a Linux guest under QEMU, write all that its CPUs do to `output`, and return that recording.

    The guest has copies of the command, its libraries and the paths `with_`, and `disk` bytes of free space. The region
    begins with the command, or at its first marker; `skip` instructions are left out, and the guest is ended after
    `limit` more, or with an error after `timeout`. The programs named in `leave_out` are not recorded, nor what they
    start. The command has this process's `environment` and output unless others are given, and no input.
    `details["exit_status"]` is its status, 128 plus a signal, or None at the limit. `anonymize` leaves out the host's
    name and the command.
    """
    from jitterlab.probes.child import words_of
    from jitterlab.probes.executable import files_run_by
    from jitterlab.probes.guest.request import request_of
    from jitterlab.probes.guest.session import session
    from jitterlab.probes.qemu.region import Region

    words = words_of(command)
    request = request_of(
        words, environment, Region(skip, limit, markers), with_, leave_out, cpus, memory, disk, timeout
    )
    files.require_writable(output, inputs=[*files_run_by(words), *words[1:], *request.paths, kernel])
    if os.path.exists(output) and not os.path.isfile(output):
        raise InputError(f"{output} is a pipe or a device, and instructions are read in place. Name a file.")
    host = None if anonymize else (platform.node(), privacy.command_text(words))
    # While the guest runs QEMU gets the signals, and afterwards they wait until its recording is safe.
    with signals.unwinding(), session(request, kernel) as ready, signals.deferred():
        with rescue.rescued_stream(output) as sink:
            failure = ready.record(sink, {"output": stdout, "error": stderr}, host, str(output))
        if failure:
            raise failure
    return read(output)
