"""Measure the time that is stolen from this machine's CPUs."""

import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jitterlab.base import progress
from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.base.units import counted, exact_time, format_time, parse_option_time
from jitterlab.noise.recording import Recording
from jitterlab.probes import clocks, interrupts
from jitterlab.probes import cpus as host_cpus
from jitterlab.probes.detour_loop import DetourLoops, Watch

if TYPE_CHECKING:
    from jitterlab.probes.kernel_trace import KernelTrace

_ROOM_A_SECOND = 200_000  # detours, on each CPU
_MOST_DETOURS = 2**25  # on all CPUs together: 512 MiB
_LOWEST_THRESHOLD_NS = 20


def measure(
    duration: object = "10s",
    *,
    cpus: object = None,
    threshold: object = "1us",
    attribute: bool = False,
    anonymize: bool = False,
) -> Recording:
    """Record every detour of `threshold` or more, with a spinning thread on each CPU.

    `cpus` is a list or text such as "0-3,8"; by default all that are allowed, up to a container's quota.
    Ctrl-C ends it early and keeps what it has. `attribute` names each detour's causes from a kernel trace;
    only that needs a privilege. `anonymize` leaves out the host's name, its kernel and the names of users' tasks.
    """
    duration_ns, threshold_ns = (parse_option_time("duration", duration), parse_option_time("threshold", threshold))
    if not hasattr(time, "clock_gettime"):
        raise InputError("Measuring needs Linux or macOS. Record there, and bring the file here.")
    if duration_ns < 10**6:
        raise InputError(f"duration: {exact_time(duration_ns)} is too short to measure. Give at least 1ms.")
    if threshold_ns < _LOWEST_THRESHOLD_NS:
        raise InputError(f"threshold: {exact_time(threshold_ns)} is below any clock's resolution. Give 100ns or more.")
    quota = host_cpus.find_quota()
    chosen = host_cpus.choose_cpus(cpus, quota.cpus if quota else None)
    capacity = min(_ROOM_A_SECOND * (duration_ns // 10**9 + 1), _MOST_DETOURS // len(chosen))
    use_counter = clocks.has_cycle_counter()

    with _tracing(chosen, duration_ns) if attribute else nullcontext() as trace:
        loops = DetourLoops(chosen, threshold_ns, capacity, use_counter, trace.thread_name if trace else None)
        throttled_before = quota.throttled_ns() if quota else None
        interrupts_taken = _run(loops, chosen, duration_ns)
        throttled_after = quota.throttled_ns() if quota else None
    throttled_ns = 0 if quota is None and sys.platform == "linux" else None
    if throttled_before is not None and throttled_after is not None:
        throttled_ns = throttled_after - throttled_before

    start = max(loops.start_ns, *(watch.first for watch in loops.watches))
    end = min(start + duration_ns, *(watch.last for watch in loops.watches))
    if end <= start:
        if loops.interrupted:
            raise KeyboardInterrupt
        raise JitterlabError(
            "The threads never ran all at once, so nothing was measured. Measure for longer, or on fewer CPUs."
        )
    if trace and (end := trace.complete_until(end)) <= start:
        raise JitterlabError("The trace buffer filled before the measurement began. Measure fewer CPUs.")
    resolution = max(watch.pass_ns for watch in loops.watches)
    notes = _notes(loops, end - start, capacity, use_counter)
    if resolution > threshold_ns / 2:
        notes.append(
            f"One pass of the loop takes {format_time(resolution)}, so the threshold is too low to trust. Raise it."
        )
    if quota and cpus is None and len(chosen) < len(host_cpus.allowed_cpus()):
        notes.append(f"This container's quota is {quota.cpus:g} CPUs, so {counted(len(chosen), 'CPU')} got a thread.")
    if throttled_ns:
        notes.append(
            f"The container's quota throttled the measurement for {format_time(throttled_ns)}, which counts as "
            "noise here. Measure fewer CPUs, or raise the quota."
        )
    details = {
        "resolution_ns": round(resolution, 2),
        "throttled_ns": throttled_ns,
        "clock": "cycle counter" if use_counter else "monotonic clock",
        "node_cpus": host_cpus.online_count(),
        "interrupted": loops.interrupted,
        "interrupts": interrupts_taken,
    }
    recording = Recording(
        cpus=chosen,
        span_ns=end - start,
        threshold_ns=int(threshold_ns),
        host=None if anonymize else platform.node(),
        events=pd.concat([_detours(watch, start, end, threshold_ns) for watch in loops.watches]),
        notes=tuple(notes),
        details=details | ({} if anonymize else {"kernel": platform.release()}),
    )
    return trace.attribute(recording, start, anonymize) if trace else recording


@contextmanager
def _tracing(cpus: tuple[int, ...], duration_ns: int) -> Iterator["KernelTrace"]:
    from jitterlab.probes.kernel_trace import KernelTrace
    from jitterlab.probes.tracefs import private_instance

    with private_instance() as instance:
        trace = KernelTrace(instance, cpus, duration_ns)
        yield trace
        trace.stop()


def _run(loops: DetourLoops, cpus: tuple[int, ...], duration_ns: int) -> list[dict[str, Any]]:
    """Run the loops, and return the interrupts that came meanwhile."""
    pass_time, before = _waiter(cpus, loops.stopped), ""

    def wait(seconds: float) -> None:
        nonlocal before
        before = interrupts.snapshot()  # the loops are compiled and spinning, and their window is about to open
        pass_time(seconds)

    loops.run(duration_ns, wait)
    return interrupts.changes(before, interrupts.snapshot(), cpus)


def _detours(watch: Watch, start: int, end: int, threshold_ns: int) -> pd.DataFrame:
    """Return a CPU's gaps less the pass that each also holds, cut to the window that all CPUs share."""
    assert watch.gaps is not None
    begins = np.clip(watch.gaps[:, 0] + round(watch.pass_ns), start, end)
    lengths = np.clip(watch.gaps[:, 1], start, end) - begins
    kept = lengths >= threshold_ns
    return pd.DataFrame({"cpu": watch.cpu, "start_ns": begins[kept] - start, "duration_ns": lengths[kept]})


def _notes(loops: DetourLoops, span_ns: int, capacity: int, use_counter: bool) -> list[str]:
    notes = []
    if loops.interrupted:
        notes.append(f"The measurement was interrupted after {format_time(span_ns)}. What it had is kept.")
    if full := [watch.cpu for watch in loops.watches if watch.full]:
        notes.append(
            f"The buffer of CPU {full[0]} filled with {capacity:,} detours, so the measurement ended after "
            f"{format_time(span_ns)}. Raise the threshold to measure for longer."
        )
    if not all(watch.pinned for watch in loops.watches):
        notes.append("Threads cannot be pinned here, so each 'CPU' is a thread, and its migrations count as noise.")
    if not use_counter:
        notes.append("There is no usable cycle counter, so the slower monotonic clock was read.")
    return notes


def _waiter(measured: tuple[int, ...], stopped: Callable[[], bool]) -> Callable[[float], None]:
    """Return how the main thread passes the time: with a progress bar only if it has a CPU of its own."""
    allowed = set(host_cpus.allowed_cpus())
    spare = allowed - set(measured)
    label = f"Measuring {counted(len(measured), 'CPU')}"

    def wait(seconds: float) -> None:
        if not progress.wanted():
            return
        if not (spare and host_cpus.pin(spare)):
            until = datetime.now() + timedelta(seconds=seconds)
            print(
                f"{label} until {until:%H:%M:%S}, in silence so as not to disturb them. Ctrl-C keeps what there is.",
                file=sys.stderr,
            )
            return
        try:
            with progress.progress(label, seconds, live=False) as advance:
                began = time.monotonic()
                while (passed := time.monotonic() - began) < seconds and not stopped():
                    advance(passed)
                    time.sleep(min(0.25, seconds - passed))
        finally:
            host_cpus.pin(allowed)

    return wait
