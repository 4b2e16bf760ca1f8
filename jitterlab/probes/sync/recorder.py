"""`record sync`: run a program with the recorder preloaded, and keep its synchronisation calls."""

import os
import platform
import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jitterlab.base import files, guard, limits, rescue, signals
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import parse_size
from jitterlab.display import privacy
from jitterlab.recordings.recording import Recording

if TYPE_CHECKING:
    from jitterlab.probes.child import Run, Stream
    from jitterlab.probes.sync.live_threads import Observation
    from jitterlab.probes.sync.log import Contents

_LARGEST_DEFAULT_BUFFER = 2**30
_SMALLEST_BUFFER = 2**14


@guard.guarding()
def record_sync(
    command: str | Sequence[str | files.PathLike],
    output: files.PathLike | None = None,
    *,
    anonymize: bool = False,
    buffer: object = None,
    stdin: "Stream" = None,
    stdout: "Stream" = None,
    stderr: "Stream" = None,
) -> Recording:
    """Run a command, and return the recording of its synchronisation. With `output` it is saved too.

    The program has this process's streams unless files are given, and `details["exit_status"]` is its status, or 128
    plus the signal that ended it. `buffer` is the most memory that the calls may take, at 73 bytes each. The
    arguments are kept only within `keep_private`. `anonymize` leaves out the host's name, its kernel and the command.
    """
    if sys.platform != "linux":
        raise InputError("record sync needs Linux. Record there, and bring the file here.")
    from jitterlab.probes.child import own_environment, run_child, words_of
    from jitterlab.probes.executable import require_preloadable
    from jitterlab.probes.sync.library import preload_library
    from jitterlab.probes.sync.live_threads import watching
    from jitterlab.probes.sync.log import Log

    words, size = words_of(command), _buffer_bytes(buffer)
    if output is not None:
        files.require_writable(output, inputs=[shutil.which(words[0]), *words[1:]])
    require_preloadable(words[0])
    # While the program runs it gets the signals, and afterwards they wait until its recording is safe.
    with preload_library() as library, Log(size) as log, signals.deferred():
        # Last, since sanitizers must come first, and a library that wraps the same calls passes them on to us.
        preload = ":".join(filter(None, (os.environ.get("LD_PRELOAD"), str(library))))
        environment = own_environment() | log.environment | {"LD_PRELOAD": preload}
        with watching(log) as seen:
            run = run_child(words, environment, {"stdin": stdin, "stdout": stdout, "stderr": stderr})
        recording = _recording(words, run, log.read(), seen, anonymize)
        if output is not None:
            rescue.save_or_rescue(recording.save, output)
    return recording


def _recording(
    words: list[str], run: "Run", contents: "Contents", seen: "dict[int, Observation]", anonymize: bool
) -> Recording:
    from jitterlab.probes.sync import losses
    from jitterlab.probes.sync.live_threads import with_live_threads

    processes = [process for process in contents.processes() if process.threads]
    if not processes:
        raise InputError(
            f"{words[0]} ran (exit status {run.status}) without the recorder: it did not start, it is statically "
            "linked or privileged, or it cannot see /proc. Record a dynamically linked program."
        )
    # A shell or a launcher is of no interest, so a process with threads comes before the command's own.
    kept = max(processes, key=lambda each: (each.threads > 1, each.calls > 0, each.pid == run.pid, each.calls))
    table, origin, live = contents.table(kept)
    is_last = kept is [each for each in processes if each.pid == kept.pid][-1]
    died = run.signal is not None and kept.pid == run.pid and is_last and not (kept.ended or contents.full_at)
    table = with_live_threads(table, origin, live, seen, run if died else None)
    span = max(int(table["end_ns"].max()), 1)
    notes, lost = losses.of(run, kept, processes, table, run.ended_at - origin - span, bool(contents.full_at))
    details = {"program": kept.name, "threads": int(table["thread"].max()) + 1, "exit_status": run.status}
    details |= {"signal": run.signal, "elapsed_ns": run.ended_at - run.began_at}
    return Recording(
        quantity="sync",
        cpus=kept.cpus,
        span_ns=span,
        host=None if anonymize else platform.node(),
        sync=table,
        lost=lost,
        notes=tuple(notes),
        details=details | ({} if anonymize else {"command": privacy.command_text(words), "kernel": platform.release()}),
    )


def _buffer_bytes(buffer: object) -> int:
    room = limits.memory_room()
    assert room is not None  # Linux always says
    installed = room.total
    if buffer is None:
        return min(_LARGEST_DEFAULT_BUFFER, installed // 16)
    try:
        size = int(parse_size(buffer))
    except InputError as error:
        raise InputError(f"buffer: {error}") from None
    if not _SMALLEST_BUFFER <= size <= installed // 4:
        raise InputError(f"buffer: {shown(buffer)} is out of range. Give from 16KiB to {installed >> 22:,}MiB.")
    return size
