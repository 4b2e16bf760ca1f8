"""Trace what the kernel runs on the measured CPUs, and attribute their detours to it."""

import secrets
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jitterlab.analysis.attribution import held_by_detours, split_by_cause
from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.base.limits import memory_room
from jitterlab.base.progress import progress
from jitterlab.base.units import format_percent, format_time
from jitterlab.probes.tracefs import Instance
from jitterlab.recordings.formats.reading import read
from jitterlab.recordings.known_sources import anonymous_names, stable_name
from jitterlab.recordings.recording import Recording

_EVENTS = {
    "task switches": ("sched/sched_switch",),
    "device interrupts": ("irq/irq_handler_e*",),
    "ticks and IPIs": ("irq_vectors/*_entry", "irq_vectors/*_exit", "ipi/ipi_entry", "ipi/ipi_exit"),
    "softirqs": ("irq/softirq_entry", "irq/softirq_exit"),
    "workqueue items": ("workqueue/workqueue_execute_*",),
}
_NMI = "nmi/nmi_handler"  # only x86 has it, so its absence is not worth a note
_BYTES_A_SECOND = 2 * 2**20  # on each CPU: about 50,000 events
_SPARE_SECONDS = 4  # tracing begins before the loop is compiled
_LARGEST_BUFFER = 256 * 2**20
_NOTHING = pd.DataFrame(columns=["start_ns", "duration_ns"], dtype="int64").assign(source="")


class _CpuTrace(NamedTuple):
    activity: pd.DataFrame  # all but the measuring thread, on the raw monotonic clock
    dropped: int  # events that found the buffer full
    lost: Mapping[str, int]  # what the reader could not pair or read
    last_ns: int | None


def _buffer_bytes(duration_ns: int, cpus: int) -> int:
    """Size each CPU's buffer for the whole run, since reading it sooner would be noise."""
    room = memory_room()
    assert room is not None  # this is Linux
    return min(_BYTES_A_SECOND * (duration_ns // 10**9 + _SPARE_SECONDS), _LARGEST_BUFFER, room.total // 16 // cpus)


class KernelTrace:
    """Starts tracing when it is made. The measuring threads must take `thread_name`."""

    def __init__(self, instance: Instance, cpus: tuple[int, ...], duration_ns: int) -> None:
        # A name tells them apart where a pid would not: inside a container, the kernel knows other pids.
        self.thread_name = f"jitterlab-{secrets.token_hex(2)}"
        self._instance, self._cpus = instance, cpus
        self._traces: dict[int, _CpuTrace] = {}
        self._missing = [kind for kind, patterns in _EVENTS.items() if not instance.events(*patterns)]
        if "task switches" in self._missing:
            raise InputError(
                "This kernel has no scheduler tracepoints, so nothing can be named. Leave out --attribute."
            )
        instance.set("trace_clock", "mono_raw")
        instance.watch(cpus, _buffer_bytes(duration_ns, len(cpus)))
        for event in instance.events(_NMI, *(pattern for patterns in _EVENTS.values() for pattern in patterns)):
            instance.set(f"events/{event}/enable", 1)
        instance.set("tracing_on", 1)

    def stop(self) -> None:
        """Stop tracing."""
        self._instance.set("tracing_on", 0)

    def _read_all(self) -> None:
        try:
            with tempfile.TemporaryDirectory() as folder, progress("Reading the trace", len(self._cpus)) as advance:
                for done, cpu in enumerate(self._cpus, 1):
                    self._traces[cpu] = self._read(cpu, Path(folder, "trace.txt"))
                    advance(done)
        except OSError as error:
            raise JitterlabError(
                f"The trace could not be copied to the temporary folder: {error.strerror}. So the detours have no "
                "names. Set TMPDIR to a folder with room."
            ) from None

    def _read(self, cpu: int, path: Path) -> _CpuTrace:
        with open(path, "wb") as text:
            last_ns = self._instance.copy_text(cpu, text)
        activity, lost = _NOTHING, {}
        if last_ns is not None and (events := (traced := read(path, format="ftrace")).events) is not None:
            lost = dict(traced.lost)
            others = events.loc[events["source"] != self.thread_name, list(_NOTHING)]
            activity = others.assign(
                start_ns=others["start_ns"] + traced.details["origin_ns"], source=others["source"].map(stable_name)
            )
        return _CpuTrace(activity, self._instance.dropped(cpu), lost, last_ns)

    def _while_complete(self, recording: Recording, start_ns: int) -> Recording:
        """End a recording when the first buffer filled. Later detours could not be named."""
        assert recording.span_ns is not None
        ends = [(trace.last_ns or 0) - start_ns for trace in self._traces.values() if trace.dropped]
        if (span_ns := min(ends, default=recording.span_ns)) >= recording.span_ns:
            return recording
        if span_ns <= 0:
            raise JitterlabError("The trace buffer filled before the measurement began. Measure fewer CPUs.")
        events = recording.detours()
        events = events.assign(duration_ns=events["duration_ns"].clip(upper=span_ns - events["start_ns"]))
        note = (
            f"A trace buffer filled, so the recording ends after {format_time(span_ns)}. "
            "Measure fewer CPUs, or for less time."
        )
        return replace(
            recording,
            span_ns=span_ns,
            events=events[events["duration_ns"] >= (recording.threshold_ns or 1)],
            notes=(*recording.notes, note),
            lost={"lost events": sum(trace.dropped for trace in self._traces.values())},
            details={**recording.details, "interrupts": []},  # they were counted to the end
        )

    def attribute(self, recording: Recording, start_ns: int, anonymize: bool) -> Recording:
        """Return a recording that began at `start_ns` on the trace's clock, with its detours split by cause."""
        self._read_all()
        recording = self._while_complete(recording, start_ns)
        assert recording.span_ns is not None
        detours, pieces, held = recording.detours(), [], []
        for cpu, trace in self._traces.items():
            own = detours[detours["cpu"] == cpu]
            activity = trace.activity.assign(start_ns=trace.activity["start_ns"] - start_ns)
            split = split_by_cause(own, activity)
            pieces.append(split.assign(cpu=cpu, detour=own.index[split["detour"]]))
            within = activity["start_ns"].between(0, recording.span_ns - activity["duration_ns"])
            held += held_by_detours(
                own, activity[within & (activity["duration_ns"] > (recording.threshold_ns or 0))]
            ).tolist()
        events = pd.concat(pieces)
        notes = [f"This kernel does not trace {kind}, so their time is unattributed." for kind in self._missing]
        if anonymize:
            events["source"] = events["source"].map(anonymous_names(events["source"].unique()))
        lost = sum((Counter(trace.lost) for trace in self._traces.values()), Counter[str]())
        if lost:
            notes.append("The trace lacks the start or the end of some runs, so their time is unattributed.")
        agreement = sum(held) / len(held) if held else None
        if agreement is not None and agreement < 0.9:
            found = f"Only {format_percent(agreement)} of the traced events lie inside detours"
            if agreement < 0.5:
                events, notes = detours, [f"{found}. The trace's clock disagrees with the loop's, so nothing is named."]
            else:
                notes.append(f"{found}, so some of the unattributed time belongs to the named sources.")
        return replace(
            recording,
            events=events,
            lost=dict(lost + Counter(recording.lost)),
            notes=(*recording.notes, *notes),
            details={**recording.details, "traced_events_inside_detours": agreement},
        )
