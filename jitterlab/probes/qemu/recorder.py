"""`record program`: run a program under QEMU, and keep each thread's instructions, references and calls."""

import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import IO, TYPE_CHECKING, Any

from jitterlab.base import files, guard, rescue, signals
from jitterlab.base.errors import InputError
from jitterlab.display import privacy
from jitterlab.recordings.formats.reading import read
from jitterlab.recordings.instructions.store import Writer
from jitterlab.recordings.recording import Recording

if TYPE_CHECKING:
    from jitterlab.probes.child import Stream
    from jitterlab.probes.qemu.session import Outcome, Session


@guard.guarding()
def record_program(
    command: str | Sequence[str | files.PathLike],
    output: files.PathLike,
    *,
    skip: int = 0,
    limit: int | None = None,
    markers: bool = False,
    begin: str | None = None,
    end: str | None = None,
    anonymize: bool = False,
    stdin: "Stream" = None,
    stdout: "Stream" = None,
    stderr: "Stream" = None,
) -> Recording:
    """Run a command under QEMU, write its threads' instructions and calls to `output`, and return that recording.

    The region lies between the program's `markers`, or the entries to the functions `begin` and `end`. Its first `skip`
    instructions are left out, and the program is ended after `limit` more. It has this process's streams unless files
    are given. `details["exit_status"]` is its status, 128 plus the signal that ended it, or None at the limit. The
    arguments are kept only within `keep_private`. `anonymize` leaves out the host's name, its kernel and the command.
    """
    from jitterlab.probes.qemu.emulator import find_emulator
    from jitterlab.probes.qemu.region import Region

    region, emulator = Region(skip, limit, markers, begin, end), find_emulator()
    from jitterlab.probes.child import words_of
    from jitterlab.probes.executable import guest_of
    from jitterlab.probes.qemu.session import session

    guest = guest_of(words := words_of(command))
    files.require_writable(output, inputs=[shutil.which(words[0]), *words[1:]])
    if os.path.exists(output) and not os.path.isfile(output):
        raise InputError(f"{output} is a pipe or a device, and instructions are read in place. Name a file.")
    host = {} if anonymize else {"command": privacy.command_text(words), "kernel": platform.release()}
    # While the program runs it gets the signals, and afterwards they wait until its recording is safe.
    with (
        session(emulator, guest, region, with_calls=True) as ready,
        signals.deferred(),
        rescue.rescued_stream(output) as sink,
    ):
        outcome = write_recording(ready, sink, {"stdin": stdin, "stdout": stdout, "stderr": stderr}, host)
    if outcome.collector.shortage == "disk":
        raise files.WriteError(
            f"The disk is full, so {output} has only the first {outcome.collector.counts.total():,} instructions. It "
            "can be used as it is. For more, free some space or write it elsewhere."
        )
    return read(output)


def write_recording(ready: "Session", sink: IO[bytes], streams: Mapping[str, Any], host: dict[str, str]) -> "Outcome":
    """Run the program, and write a whole file. `host` is what that may say of the machine and the command."""
    with closing(Writer(sink)) as writer:
        outcome = ready.run(writer, sink.name, streams)
        _finish(ready, outcome, host)
    return outcome


def _finish(ready: "Session", outcome: "Outcome", host: dict[str, str]) -> None:
    from jitterlab.probes.qemu import losses
    from jitterlab.probes.qemu.calls import sync_table
    from jitterlab.probes.qemu.x86 import code_table

    collector, facts, region = outcome.collector, outcome.facts, ready.region
    losses.require_instructions(ready.guest.name, region, outcome)
    sync = sync_table(collector.rows, collector.counts, facts["began_at"], facts["ended_at"] or outcome.ended_at)
    threads = sync["thread"].nunique()
    details = {"program": ready.guest.name, "threads": threads, "exit_status": outcome.status, "signal": outcome.signal}
    details |= {"skip": region.skip, "limit": region.limit, "reached_limit": outcome.reached_limit}
    details |= {"spin_instructions": facts["spun"], "elapsed_ns": outcome.ended_at - outcome.began_at}
    metadata = Recording(
        quantity="sync",
        cpus=tuple(os.sched_getaffinity(0)),
        span_ns=max(int(sync["end_ns"].max()), 1),
        host=platform.node() if host else None,
        notes=tuple(losses.notes(ready, outcome, threads)),
        details=details | {"qemu": ready.emulator.version} | host,
    ).metadata()
    collector.writer.finish(metadata | {"quantity": "program"}, code_table(collector.code), sync)
