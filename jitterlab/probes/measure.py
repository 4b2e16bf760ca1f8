"""Measure the time that is stolen from this machine's CPUs."""

import math
import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jitterlab.base import progress, rescue, signals
from jitterlab.base.cgroups import Quota
from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.base.limits import memory_room
from jitterlab.base.units import counted, exact_time, format_time, parse_option_time
from jitterlab.probes import clocks, interrupts
from jitterlab.probes import cpus as host_cpus
from jitterlab.probes.detour_loop import DetourLoops, LoopResult
from jitterlab.recordings.recording import Recording

if TYPE_CHECKING:
    from jitterlab.probes.kernel_trace import KernelTrace

_ROOM_A_SECOND = 200_000  # detours, on each CPU
_MOST_DETOURS = 2**25  # on all CPUs together: 512 MiB
_BYTES_A_DETOUR = 128  # roughly, while the buffers become a table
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

    `cpus` is a list or text such as "0-3,8"; by default all that are allowed or isolated, up to a container's quota.
    Ctrl-C ends it early and returns what it has. SIGTERM and SIGHUP end the process once that is saved, in a file
    that is named on standard error. `attribute` names each detour's causes from a kernel trace; only that needs a
    privilege. `anonymize` leaves out the host's name, its kernel and the names of users' tasks.
    """
    duration_ns, threshold_ns = (parse_option_time("duration", duration), parse_option_time("threshold", threshold))
    if not hasattr(time, "clock_gettime"):
        raise InputError("Measuring needs Linux or macOS. Record there, and bring the file here.")
    if duration_ns < 10**6:
        raise InputError(f"duration: {exact_time(duration_ns)} is too short to measure. Give at least 1ms.")
    if threshold_ns < _LOWEST_THRESHOLD_NS:
        raise InputError(f"threshold: {exact_time(threshold_ns)} is below any clock's resolution. Give 100ns or more.")
    quota = host_cpus.find_quota()
    chosen, notes = _choose(cpus, quota)
    capacity = min(_ROOM_A_SECOND * (duration_ns // 10**9 + 1), _most_detours() // len(chosen))

    with rescue.measuring() as keep, _tracing(chosen, duration_ns) if attribute else nullcontext() as trace:
        name = trace.thread_name if trace else None
        loops, seen = DetourLoops(chosen, threshold_ns, capacity, clocks.has_cycle_counter(), name), None
        try:
            with signals.deferred(loops.interrupt):
                details = _run(loops, duration_ns, quota)
                if trace:
                    trace.stop()
                details |= {} if anonymize else {"kernel": platform.release()}
                start, seen = _recording(loops, duration_ns, details, notes, None if anonymize else platform.node())
                keep(seen.save)
        except KeyboardInterrupt:
            if seen is None or not seen.details["interrupted"]:
                raise
        assert seen is not None
        recording = trace.attribute(seen, start, anonymize) if trace else seen
        keep(recording.save)
    return recording


def _choose(wanted: object, quota: Quota | None) -> tuple[tuple[int, ...], list[str]]:
    """Return the CPUs to measure, and a note on each kind that the default leaves out."""
    if wanted is not None:
        return host_cpus.choose_cpus(wanted, None), []
    usable = sorted({*host_cpus.allowed_cpus(), *host_cpus.isolated_within_reach()})
    chosen, notes = tuple(usable[: None if quota is None else max(int(quota.cpus), 1)]), []
    if quota and len(chosen) < len(usable):
        notes.append(f"This container's quota is {quota.cpus:g} CPUs, so {counted(len(chosen), 'CPU')} got a thread.")
    if closed := tuple(cpu for cpu in host_cpus.isolated_cpus() if cpu not in usable):
        notes.append(
            f"The isolated CPUs ({host_cpus.write_list(closed)}) were not measured, since this process is confined "
            "to others. Name them with --cpus."
        )
    return chosen, notes


def _most_detours() -> int:
    """Return the room for all CPUs together. A measurement that outgrew the memory would be lost as it ends."""
    room = memory_room()
    return _MOST_DETOURS if room is None else min(_MOST_DETOURS, max(room.left // _BYTES_A_DETOUR, _ROOM_A_SECOND))


def _recording(
    loops: DetourLoops, duration_ns: int, details: dict[str, Any], notes: list[str], host: str | None
) -> tuple[int, Recording]:
    """Return when the window that all CPUs share began, and what was seen in it."""
    start = max(loops.start_ns, *(watch.first for watch in loops.watches))
    end = min(start + duration_ns, *(watch.last for watch in loops.watches))
    if end <= start:
        raise JitterlabError(
            "The threads never ran all at once, so nothing was measured. Measure for longer, or on fewer CPUs."
        )
    threshold_ns = max(int(loops.threshold_ns), math.ceil(2 * details["resolution_ns"]))
    if threshold_ns > loops.threshold_ns:
        raised = f"The threshold was raised to {format_time(threshold_ns)}, two passes of the loop"
        notes = [*notes, f"{raised}: a shorter detour cannot be told from a slow pass."]
    return start, Recording(
        cpus=tuple(watch.cpu for watch in loops.watches),
        span_ns=end - start,
        threshold_ns=threshold_ns,
        host=host,
        events=pd.concat([_detours(watch, start, end, threshold_ns) for watch in loops.watches]),
        notes=(*_notes(loops, end - start, details), *notes),
        details=details,
    )


@contextmanager
def _tracing(cpus: tuple[int, ...], duration_ns: int) -> Iterator["KernelTrace"]:
    from jitterlab.probes.kernel_trace import KernelTrace
    from jitterlab.probes.tracefs import private_instance

    with private_instance() as instance:
        yield KernelTrace(instance, cpus, duration_ns)


def _run(loops: DetourLoops, duration_ns: int, quota: Quota | None) -> dict[str, Any]:
    """Run the loops, and return the recording's details."""
    cpus = tuple(watch.cpu for watch in loops.watches)
    pass_time, before = _waiter(cpus, loops.stopped), ""

    def wait(seconds: float) -> None:
        nonlocal before
        before = interrupts.snapshot()  # the loops are compiled and spinning, and their window is about to open
        pass_time(seconds)

    throttled_before = quota.throttled_ns() if quota else None
    loops.run(duration_ns, wait)
    throttled_after = quota.throttled_ns() if quota else None
    throttled_ns = 0 if quota is None and sys.platform == "linux" else None
    if throttled_before is not None and throttled_after is not None:
        throttled_ns = throttled_after - throttled_before
    return {
        "resolution_ns": round(max(watch.pass_ns for watch in loops.watches), 2),
        "throttled_ns": throttled_ns,
        "clock": "cycle counter" if loops.use_counter else "monotonic clock",
        "node_cpus": host_cpus.online_count(),
        "interrupted": loops.interrupted,
        "interrupts": interrupts.changes(before, interrupts.snapshot(), cpus),
    }


def _detours(watch: LoopResult, start: int, end: int, threshold_ns: int) -> pd.DataFrame:
    """Return a CPU's gaps less the pass that each also holds, cut to the window that all CPUs share."""
    assert watch.gaps is not None
    begins = np.clip(watch.gaps[:, 0] + round(watch.pass_ns), start, end)
    lengths = np.clip(watch.gaps[:, 1], start, end) - begins
    kept = lengths >= threshold_ns
    return pd.DataFrame({"cpu": watch.cpu, "start_ns": begins[kept] - start, "duration_ns": lengths[kept]})


def _notes(loops: DetourLoops, span_ns: int, details: dict[str, Any]) -> list[str]:
    notes = []
    if details["interrupted"]:
        notes.append(f"The measurement was interrupted after {format_time(span_ns)}. What it had is kept.")
    if full := [watch.cpu for watch in loops.watches if watch.full]:
        notes.append(
            f"The buffer of CPU {full[0]} filled with {loops.capacity:,} detours, so the measurement ended after "
            f"{format_time(span_ns)}. Raise the threshold to measure for longer."
        )
    if not all(watch.pinned for watch in loops.watches):
        notes.append("Threads cannot be pinned here, so each 'CPU' is a thread, and its migrations count as noise.")
    if not loops.use_counter:
        notes.append("There is no usable cycle counter, so the slower monotonic clock was read.")
    if throttled_ns := details["throttled_ns"]:
        notes.append(
            f"The container's quota throttled the measurement for {format_time(throttled_ns)}, which counts as "
            "noise here. Measure fewer CPUs, or raise the quota."
        )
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
