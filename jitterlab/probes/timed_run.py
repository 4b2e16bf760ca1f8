"""Time one run of a real program, with no shell, and leave nothing of it behind."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from jitterlab.base.errors import InputError
from jitterlab.base.units import format_time
from jitterlab.probes import cpus

# It sleeps until its input closes, which also happens when we are killed, and then ends the group named in the file.
_GUARD = """
import os, signal, sys
os.close(1)
sys.stdin.read()
if group := int(os.pread(int(sys.argv[1]), 20, 0) or 0):
    os.killpg(group, signal.SIGKILL)
"""
CUT_OFF = "cut_off_ns"  # the one figure of a run that met its time limit


class TimedRun(NamedTuple):
    """Why a run failed, or else what it took. CPU time includes the children that it waited for."""

    reason: str | None
    figures: dict[str, int]


class Stopwatch:
    """Runs programs, each in a process group of its own."""

    def __init__(self, note: IO[bytes]) -> None:
        self._note = note

    def _watch(self, group: int) -> None:
        os.pwrite(self._note.fileno(), b"%20d" % group, 0)

    def run(
        self,
        command: Sequence[str],
        *,
        folder: Path,
        env: Mapping[str, str],
        affinity: Sequence[int] | None,
        timeout_ns: int,
    ) -> TimedRun:
        """Run a program to its end or its time limit. Its output is dropped, but for the last line of its errors."""
        started: list[int] = []
        late = threading.Event()

        def expire() -> None:
            late.set()
            for group in started:
                _end(group)

        timer = threading.Timer(timeout_ns / 1e9, expire)
        with tempfile.TemporaryFile() as errors:
            try:
                timer.start()
                with _inherited(affinity):
                    began = time.perf_counter_ns()
                    process = subprocess.Popen(
                        command,
                        cwd=folder,
                        env=env,
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.DEVNULL,
                        stderr=errors,
                        process_group=0,
                    )
                    started.append(process.pid)
                self._watch(process.pid)
                if late.is_set():
                    _end(process.pid)
                _, status, usage = os.wait4(process.pid, 0)
                wall = time.perf_counter_ns() - began
                code = process.returncode = os.waitstatus_to_exitcode(status)
            except OSError as error:
                return TimedRun(f"it did not start: {error.strerror}", {})
            finally:
                timer.cancel()
                for group in started:
                    _end(group)  # what it left running would disturb the next trial
                    process.wait()
                self._watch(0)
            if code and late.is_set():
                return TimedRun(
                    f"it timed out: the time limit is {format_time(timeout_ns)}", {CUT_OFF: int(timeout_ns)}
                )
            if code:
                ending = f"exit status {code}" if code > 0 else f"signal {-code} ({signal.strsignal(-code)})"
                return TimedRun(f"it ended with {ending}{_last_words(errors)}", {})
        user, system = round(usage.ru_utime * 1e6) * 1000, round(usage.ru_stime * 1e6) * 1000
        figures = {"runtime_ns": wall, "cpu_ns": user + system, "user_ns": user, "system_ns": system}
        switches = {"voluntary_switches": usage.ru_nvcsw, "involuntary_switches": usage.ru_nivcsw}
        return TimedRun(None, figures | {"context_switches": sum(switches.values())} | switches)


@contextmanager
def _inherited(affinity: Sequence[int] | None) -> Iterator[None]:
    """Bind this thread while it starts a child, which so is bound from its first instruction, with no costly fork."""
    if affinity is None:
        yield
        return
    before = set(cpus.allowed_cpus())
    os.sched_setaffinity(0, affinity)
    try:
        yield
    finally:
        cpus.pin(before)


def _end(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _last_words(errors: IO[bytes]) -> str:
    errors.seek(max(errors.seek(0, os.SEEK_END) - 4096, 0))
    lines = errors.read().decode(errors="replace").strip().splitlines()
    return f": {lines[-1].strip()}" if lines else ""


def require_posix() -> None:
    """Refuse a platform that cannot account for a child's CPU time."""
    if not hasattr(os, "wait4"):
        raise InputError("Timing a real program needs Linux or another Unix. Run the experiment there.")


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    """Yield a stopwatch whose program is ended even if this process is killed."""
    with tempfile.TemporaryFile() as note:
        command = [sys.executable, "-I", "-S", "-c", _GUARD, str(note.fileno())]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=nowhere, pass_fds=[note.fileno()], start_new_session=True
        ) as guard:
            assert guard.stdout is not None
            guard.stdout.read()  # its start must not run beside the first trial
            yield Stopwatch(note)
