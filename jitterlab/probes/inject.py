"""Run a bounded synthetic daemon, so that a known noise can be looked for."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.units import Nanoseconds, counted, exact_time, format_percent, format_time, parse_option_time
from jitterlab.display.result import Layout, Result
from jitterlab.probes import cpus, daemon

DEFAULT_NAME = "jitterd"
_NAME_BYTES = 15  # the kernel's limit
_SHORTEST_PERIOD_NS = 100_000
_LONGEST_NS = 24 * 3600 * 10**9
_LARGEST_SHARE = 0.9


@dataclass
class Daemon:
    """A running daemon. What it did is filled in once it has stopped."""

    process: "subprocess.Popen[bytes]"
    bursts: int | None = None
    cpu_ns: int | None = None
    span_ns: int | None = None


def check_daemon(period: object, busy: object, cpu: int, duration: object, name: str) -> list[int]:
    """Return the CPU, the period, the busy time and the duration, as the daemon takes them."""
    period_ns, busy_ns = parse_option_time("period", period), parse_option_time("busy", busy)
    duration_ns = parse_option_time("duration", duration)
    if sys.platform != "linux":
        raise InputError("Injecting a daemon needs Linux, which can pin and name it. Run it there.")
    if period_ns < _SHORTEST_PERIOD_NS:
        raise InputError(f"period: {exact_time(period_ns)} is shorter than a daemon can sleep. Give 100us or more.")
    if not 0 < busy_ns <= _LARGEST_SHARE * period_ns:
        raise InputError(
            f"busy: {exact_time(busy_ns)} does not fit a period of {exact_time(period_ns)}. Give more than 0 and at "
            f"most {exact_time(int(_LARGEST_SHARE * period_ns))}, which leaves the CPU a tenth of its time."
        )
    if not 0 < duration_ns <= _LONGEST_NS:
        raise InputError(f"duration: {exact_time(duration_ns)} is out of range. Give more than 0 and at most 24h.")
    if not (name.isprintable() and name == name.strip() and 0 < len(os.fsencode(name)) <= _NAME_BYTES):
        raise InputError(
            f"name: {shown(name)} cannot be a task's name. Give 1 to {_NAME_BYTES} bytes of printable text, "
            "with no space at either end."
        )
    chosen = cpus.choose_cpus([cpu], None)
    if len(chosen) > 1:
        raise InputError(f"cpu: {shown(cpu)} is several CPUs. Give one, and start a daemon for each.")
    return [chosen[0], period_ns, busy_ns, duration_ns]


@contextmanager
def injecting(
    period: object, busy: object, cpu: int, duration: object, *, name: str = DEFAULT_NAME
) -> Iterator[Daemon]:
    """Run the daemon of `inject` in a child process while the block runs, and for `duration` at most.

    The block begins once the daemon is pinned and named. If this process dies, so does the daemon.
    """
    numbers = check_daemon(period, busy, cpu, duration, name)
    command = [sys.executable, "-I", "-S", daemon.__file__, name, *map(str, numbers)]
    pipe = subprocess.PIPE
    # In its own process group Ctrl-C does not reach it, so it lives to say what it did.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, process_group=0) as process:
        assert process.stdout is not None
        running = Daemon(process)
        if process.stdout.readline() != b"running\n":
            reason = process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
            raise JitterlabError(f"The daemon {shown(name)} did not start: {reason}")
        try:
            yield running
        finally:
            with suppress(subprocess.TimeoutExpired):  # it sees its input close only between bursts
                if report := process.communicate(timeout=1)[0].split():
                    running.bursts, running.cpu_ns, running.span_ns = map(int, report)
            process.kill()


@contextmanager
def daemons_on(cpus: tuple[int, ...], timings: list[tuple[float, float]], at_most_ns: float) -> Iterator[None]:
    """Run a daemon on each CPU that has a period and a busy time."""
    with ExitStack() as stack:
        for cpu, (period, busy) in zip(cpus, timings, strict=False):
            stack.enter_context(injecting(Nanoseconds(period), Nanoseconds(busy), cpu, Nanoseconds(at_most_ns)))
        yield


def drifting(period_ns: int, count: int) -> list[float]:
    """Return periods near this one, so that daemons drift past one another."""
    return [period_ns * (1 + 0.137 * (place % 8)) for place in range(count)] if period_ns else []


def inject(period: object, busy: object, cpu: int, duration: object, *, name: str = DEFAULT_NAME) -> Result:
    """Take `busy` of CPU time on one CPU in every `period`, under the task name `name`, until `duration` is over.

    It needs no privilege, and competes as any ordinary task does. Ctrl-C ends it early.
    """
    interrupted = False
    with injecting(period, busy, cpu, duration, name=name) as running:
        try:
            if status := running.process.wait():
                raise JitterlabError(f"The daemon {shown(name)} was ended from outside, with status {status}.")
        except KeyboardInterrupt:
            interrupted = True
    bursts, cpu_ns, span_ns = running.bursts, running.cpu_ns, running.span_ns
    summary = {"name": name, "cpu": cpu, "bursts": bursts, "total_ns": cpu_ns, "span_ns": span_ns}
    headline, warnings = f"{name} was stopped in the middle of a burst.", []
    if bursts is not None and cpu_ns is not None and span_ns:
        headline = (
            f"{name} took {format_percent(cpu_ns / span_ns)} of CPU {cpu} for {format_time(span_ns, 3)}, "
            f"in {counted(bursts, 'burst')}."
        )
        if bursts < 0.95 * (due := span_ns // parse_option_time("period", period)):
            warnings.append(f"Only {bursts:,} of {due:,} bursts ran, since other tasks held the CPU.")
    _, *times = check_daemon(period, busy, cpu, duration, name)
    provenance = dict(zip(("period_ns", "busy_ns", "duration_ns"), times, strict=True))
    return Result(summary | {"interrupted": interrupted}, {}, warnings, provenance, headline, Layout("inject"))
