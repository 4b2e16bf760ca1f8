"""`record memory`: run a program under QEMU or else valgrind, and keep its references as a trace."""

import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from jitterlab.base import files, signals
from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.rescue import rescued_stream
from jitterlab.base.units import counted
from jitterlab.display import privacy
from jitterlab.display.result import Layout, Result
from jitterlab.probes.lackey import RecordFilter, open_compressed
from jitterlab.probes.qemu.region import Region

if TYPE_CHECKING:
    from jitterlab.probes.qemu.session import Session

Stream = IO[Any] | int | None
_PIPE_BYTES = 2**20
_NAP_S = 0.003  # lackey writes each line by itself, and waking for each would cost more than it does
_GRACE_S = 5
# A forked child would write into the same log. The user's ~/.valgrindrc and VALGRIND_OPTS could ask for that too.
_OPTIONS = "--command-line-only=yes --tool=lackey --trace-mem=yes --quiet --child-silent-after-fork=yes --vgdb=no"


def record_memory(
    command: str | Sequence[str | files.PathLike],
    output: files.PathLike,
    *,
    skip: int = 0,
    limit: int | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
) -> Result:
    """Run a command under QEMU or else valgrind, and write its references to `output`, compressed as the suffix says.

    The first `skip` instructions are left out, and the program is ended after `limit` more. It has this process's
    streams unless files are given. `exit_status` is its own, 128 plus the signal that ended it, or None at the limit.
    """
    if sys.platform != "linux":
        raise InputError("record memory needs Linux. Record there, and bring the file here.")
    from jitterlab.probes.child import words_of

    words, region = words_of(command), Region(skip, limit)
    if shutil.which(words[0]) is None:
        raise InputError(f"{shown(words[0])} is not a program that can be run. Check its name, path and permissions.")
    files.require_writable(output, inputs=[shutil.which(words[0]), *words[1:]])
    files.require_no_record(output)
    streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}

    with ExitStack() as stack:
        ready = _qemu_session(stack, words, region)
        with signals.deferred(), rescued_stream(output) as raw, open_compressed(raw, Path(output).suffix) as stream:
            written = ready and _with_qemu(ready, stream, streams)
            summary, warnings = written or _with_valgrind(words, RecordFilter(stream, skip, limit), streams)

    headline = f"Recorded {counted(summary['instructions'], 'instruction')} and their data references in {output}."
    headline += " The program was ended at the limit." * summary["reached_limit"]
    provenance = {"command": privacy.command_text(words), "skip": skip, "limit": limit}
    provenance["recorder"] = "qemu" if written else "valgrind"
    return Result(summary, {}, warnings, provenance, headline, Layout("Memory trace"))


def _qemu_session(stack: ExitStack, words: list[str], region: Region) -> "Session | None":
    """Return None if it must be valgrind."""
    from jitterlab.probes.executable import guest_of
    from jitterlab.probes.qemu.emulator import find_emulator
    from jitterlab.probes.qemu.session import session

    try:
        return stack.enter_context(session(find_emulator(), guest_of(words), region, with_calls=False))
    except InputError as error:
        if shutil.which("valgrind") is None:
            raise InputError(
                "record memory needs QEMU or the far slower valgrind (`sudo apt install valgrind`, or `sudo dnf "
                f"install valgrind`), and valgrind is not on the PATH. {error}"
            ) from None
    return None


def _with_qemu(ready: "Session", stream: IO[Any], streams: dict[str, Any]) -> tuple[dict[str, Any], list[str]] | None:
    from jitterlab.probes.qemu.as_lackey import write_trace
    from jitterlab.probes.qemu.losses import NotStartedError

    try:
        return write_trace(ready, stream, streams)
    except NotStartedError:
        if shutil.which("valgrind") is None:
            raise
    return None


def _with_valgrind(
    words: list[str], records: RecordFilter, streams: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    status, had_children = _run(words, records, streams)
    said = f" valgrind said: {' '.join(records.messages)}" if records.messages else ""
    if not records.seen:
        raise JitterlabError(f"valgrind could not run {words[0]} (exit status {status}).{said}")
    if not records.instructions:
        raise InputError(f"skip: {words[0]} ran only {counted(records.seen, 'instruction')}. Skip fewer.{said}")

    warnings = [said.strip()] if said and not records.is_full else []
    if not records.saw_the_end and not records.is_full:
        warnings.append(
            f"The trace ends early: {words[0]} was killed, or it became another program by exec, which is not in the "
            "trace. Name that program itself, without a wrapper."
        )
    if had_children:
        warnings.append(f"{words[0]} ran other processes, which are not in the trace. To trace one, name it itself.")
    summary = {"instructions": records.instructions, "references": records.references, "reached_limit": records.is_full}
    return summary | {"exit_status": None if records.is_full else status}, warnings


@contextmanager
def _log_pipe() -> Iterator[tuple[str, int]]:
    """Yield a named pipe and its reading end. valgrind hides a file that it opens itself from the program."""
    import fcntl

    with tempfile.TemporaryDirectory(prefix="jitterlab-") as folder:
        os.mkfifo(name := os.path.join(folder, "log"))
        pipe = os.open(name, os.O_RDONLY | os.O_NONBLOCK)
        try:
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            yield name, pipe
        finally:
            os.close(pipe)


def _run(words: list[str], records: RecordFilter, streams: dict[str, Any]) -> tuple[int, bool]:
    """Run the program to its end, and return its status as a shell gives it, and whether it waited for children."""
    from jitterlab.probes.child import own_environment, started

    with _log_pipe() as (name, pipe):
        arguments = ["valgrind", *_OPTIONS.split(), f"--log-file={name.replace('%', '%%')}", "--", *words]
        with started(arguments, own_environment(), streams, "Install valgrind again.") as child:
            _drain(pipe, child.pid, records)
            had_children = _had_children(child.pid)
    return 128 - child.returncode if child.returncode < 0 else child.returncode, had_children


def _drain(pipe: int, pid: int, records: RecordFilter) -> None:
    """Read until the program has ended, not the pipe: a child that it left behind may hold that open."""
    asked_at = None
    while asked_at is None or time.monotonic() < asked_at + _GRACE_S:
        has_ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        content = b""
        with suppress(BlockingIOError):
            content = os.read(pipe, _PIPE_BYTES)
        records.take(content)
        if has_ended and not content:
            return
        if records.is_full and asked_at is None:
            os.kill(pid, signal.SIGTERM)
            asked_at = time.monotonic()
        if len(content) < 2**15:
            time.sleep(_NAP_S)


def _had_children(pid: int) -> bool:
    """Tell by the page faults that a process has been charged for the children which it waited for."""
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[8]) > 0
    return False
