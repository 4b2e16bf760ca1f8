"""Drive the compiled scanners over a trace, and make a recording of what they found."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import counted
from jitterlab.recordings.formats.format import InputFile
from jitterlab.recordings.formats.kernel_trace import nesting, scanning
from jitterlab.recordings.formats.kernel_trace.blocks import blocks
from jitterlab.recordings.formats.kernel_trace.losses import Losses
from jitterlab.recordings.formats.text import unfinished_note
from jitterlab.recordings.recording import Recording

_KINDS = ("task", "irq", "softirq", "nmi", "workqueue")
_VECTORS = (
    *("local_timer", "reschedule", "call_function", "call_function_single", "irq_work", "x86_platform_ipi"),
    *("spurious_apic", "error_apic", "threshold_apic", "deferred_error_apic", "thermal_apic"),
)
_EVENTS = {
    "sched_switch": scanning.SWITCH,
    "nmi_handler": scanning.NMI,
    "workqueue_execute_start": scanning.WORK_START,
    "workqueue_execute_end": scanning.WORK_END,
} | {
    f"{name}_{edge}": entry + offset
    for name, entry in (
        ("irq_handler", scanning.IRQ_ENTRY),
        ("softirq", scanning.SOFTIRQ_ENTRY),
        ("ipi", scanning.IPI_ENTRY),
        *((vector, scanning.VECTOR_ENTRY) for vector in _VECTORS),
    )
    for edge, offset in (("entry", 0), ("exit", scanning.ENTRY_TO_EXIT))
}
# For the lines that name a source: its kind, and what goes before its name.
_SOURCES = {
    scanning.SWITCH: ("task", ""),
    scanning.IRQ_ENTRY: ("irq", "irq/"),
    scanning.VECTOR_ENTRY: ("irq", "irq/"),
    scanning.IPI_ENTRY: ("irq", "ipi/"),
    scanning.SOFTIRQ_ENTRY: ("softirq", "softirq/"),
    scanning.NMI: ("nmi", "nmi/"),
    scanning.WORK_START: ("workqueue", "workqueue/"),
}
_CLASSES = {
    "task switches": (scanning.SWITCH,),
    "device IRQs": (scanning.IRQ_ENTRY,),
    "IRQ vectors (on x86, the tick and IPIs)": (scanning.VECTOR_ENTRY, scanning.IPI_ENTRY),
    "softirqs": (scanning.SOFTIRQ_ENTRY,),
}
_SOFTIRQS = ("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU")
_NUMBERED_SOFTIRQS = {f"vec={number}": name for number, name in enumerate(_SOFTIRQS)}
_PRINTS = ("print", "bprint", "bputs", "tracing_mark_write")  # their text may go on over further lines
_NAMING = np.isin(np.arange(scanning.SOFTIRQ_EXIT + 1), list(_SOURCES))


def _event_name(word: str, perf: bool) -> str:
    """Take the name out of "sched_switch:", "sched:sched_switch:" or "cycles:ppp:"."""
    if not perf:
        return word[:-1] if re.fullmatch(r"[A-Za-z_]\w*:", word) else "other"
    parts = word.rstrip(":").split(":")
    return parts[1] if len(parts) > 1 and not re.fullmatch("[ukhpPGHSDIWeb]+", parts[1]) else parts[0]


class _Trace:
    """A trace that is being read."""

    def __init__(self, file: InputFile, perf: bool) -> None:
        self.file, self.perf = file, perf
        self.state, self.pieces = nesting.State.empty(), nesting.Pieces.empty()
        self.losses = Losses()
        self.events: dict[str, int] = {}  # ids by name
        self.event_counts: Counter[str] = Counter()
        self.sources: dict[tuple[str, str], int] = {}  # ids by kind and name
        self.notes: list[str] = []
        self._ids: dict[object, dict[int, int]] = {}  # by field, then by hash
        self._in_print = False
        self._first_tick: int | None = None

    def add(self, block: bytes) -> None:
        finished = block.endswith(b"\n")
        block = block if finished else block + b"\n"
        if b"\xc2" in block:  # text from a web page
            block = block.replace("\u00a0".encode(), b" ")
        text = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(text == ord("\n"))
        lines = np.zeros(len(ends), scanning.LINE)
        scanning.scan_prefixes(lines, text, ends, self.perf)
        rows = np.flatnonzero(lines["kind"] == scanning.OTHER)
        self._look_up(block, lines, "event", rows, self._event_id)
        ids = lines["event"]["id"][rows]
        lines["kind"][rows] = np.array([_EVENTS.get(name, scanning.OTHER) for name in self.events], "i4")[ids]
        scanning.scan_payloads(lines, text, ends)
        kinds = lines["kind"].copy()
        if not finished and kinds[-1] == scanning.UNREAD:
            self.losses.counts["cut last lines"] += 1
            return
        if not finished and kinds[-1] != scanning.IGNORED:
            self.notes.append(unfinished_note(self.file))
        good = kinds[rows] != scanning.UNREAD
        self.event_counts.update(dict(zip(self.events, np.bincount(ids[good]).tolist(), strict=False)))
        self._other_lines(block, lines, ends, rows)
        rows = rows[good]
        self._look_up(block, lines, "task", rows, lambda name, _: self._source_id(name, scanning.SWITCH))
        self._look_up(block, lines, "subject", np.flatnonzero(_NAMING[kinds]), self._source_id)
        self._ticks_to_time(lines, rows)
        self.pieces.resize(self.state.rows[0] + nesting.ROWS_A_LINE * len(rows))
        nesting.follow(self.state, self.pieces, lines)

    def _look_up(
        self, block: bytes, lines: scanning.Lines, field: str, rows: NDArray[np.intp], new_id: Callable[[str, int], int]
    ) -> None:
        """Give ids to one field's names in these rows. Only a name that is new is decoded."""
        names, known = lines[field], self._ids.setdefault(field, {})
        keys = names["hash"][rows]
        if field == "subject":
            keys = keys * np.uint64(31) + lines["kind"][rows].astype(np.uint64)
        codes, distinct = pd.factorize(keys)
        examples = np.empty(len(distinct), np.intp)
        examples[codes] = rows
        for key, row in zip(distinct.tolist(), examples.tolist(), strict=True):
            if key not in known:
                known[key] = new_id(files.decode(block[names["begin"][row] : names["end"][row]]), lines["kind"][row])
        names["id"][rows] = np.array([known[key] for key in distinct.tolist()], "i4")[codes]

    def _event_id(self, word: str, _: int) -> int:
        return self.events.setdefault(_event_name(word, self.perf), len(self.events))

    def _source_id(self, name: str, line_kind: int) -> int:
        if line_kind == scanning.VECTOR_ENTRY:
            name = _event_name(name, self.perf).removesuffix("_entry")
        elif line_kind == scanning.SOFTIRQ_ENTRY:
            name = _NUMBERED_SOFTIRQS.get(name, name)
        kind, prefix = _SOURCES[line_kind]
        return self.sources.setdefault((kind, prefix + (name or "<...>")), len(self.sources))

    def _other_lines(self, block: bytes, lines: scanning.Lines, ends: NDArray[np.intp], rows: NDArray[np.intp]) -> None:
        """Look through the lines that are not events: headers, reports of loss, and damage."""
        prints = [self.events[name] for name in _PRINTS if name in self.events]
        unread = np.flatnonzero(lines["kind"] == scanning.UNREAD)
        for row, before in zip(unread.tolist(), np.searchsorted(rows, unread, "right").tolist(), strict=True):
            line = files.decode(block[ends[row - 1] + 1 if row else 0 : ends[row]]).strip()
            in_print = lines["event"]["id"][rows[before - 1]] in prints if before else self._in_print
            cpu = self.losses.note(line, excused=in_print)
            if before and rows[before - 1] == row:  # an event whose payload is damaged
                cpu = lines["cpu"][row]
            if cpu is not None and cpu < scanning.MAX_CPUS:
                lines["kind"][row], lines["cpu"][row] = scanning.LOSS, cpu
        if (report := self.events.get("PERF_RECORD_LOST")) is not None:
            for row in rows[lines["event"]["id"][rows] == report]:
                self.losses.note_perf(files.decode(block[lines["event"]["end"][row] : ends[row]]))
                lines["kind"][row] = scanning.LOSS
        if len(rows):
            self._in_print = lines["event"]["id"][rows[-1]] in prints

    def _ticks_to_time(self, lines: scanning.Lines, rows: NDArray[np.intp]) -> None:
        if not (rows := rows[lines["in_ticks"][rows]]).size:
            return
        ticks = lines["time"][rows]
        tick_ns = self.file.tick_ns(f"its trace clock is a counter, as in the time {ticks[0]}")
        if self._first_tick is None:
            self._first_tick = int(ticks[0])
        if int(ticks.max()) * tick_ns > 2**62:
            raise InputError(f"{self.file.path}: the time {ticks.max()} is too large in this unit. Check --unit.")
        origin = round(self._first_tick * tick_ns)
        lines["time"][rows] = origin + np.rint((ticks - self._first_tick) * float(tick_ns)).astype(np.int64)

    def count(self, *line_kinds: int) -> int:
        return sum(count for name, count in self.event_counts.items() if _EVENTS.get(name) in line_kinds)

    def table(self, origin: int) -> pd.DataFrame:
        """Return the events. A large trace leaves room for one spare column, and not for a copy of all."""
        # Without switches nothing says when a task stopped.
        wanted = [kind not in ("task", "workqueue") or self.count(scanning.SWITCH) > 0 for kind, _ in self.sources]
        if self.count(scanning.WORK_END):
            wanted = [keep or kind == "workqueue" for keep, (kind, _) in zip(wanted, self.sources, strict=True)]
        pieces = self.pieces
        pieces.resize(nesting.finish(self.state, pieces, np.array(wanted, bool)))
        np.subtract(pieces.start, origin, out=pieces.start)
        if (pieces.start[1:] < pieces.start[:-1]).any():
            order = np.argsort(pieces.start, kind="stable")
            for column in pieces:
                column[:] = column[order]
            del order
        used = np.zeros(len(self.sources), bool)
        used[pieces.source] = True
        named = pd.Categorical(
            [name if is_used else None for (_, name), is_used in zip(self.sources, used, strict=True)]
        )
        kinds = np.array([_KINDS.index(kind) for kind, _ in self.sources], np.int8)
        columns: dict[str, Any] = {
            "start_ns": pieces.start,
            "duration_ns": pieces.duration,
            "detour": pieces.run,
            "source": pd.Categorical.from_codes(named.codes[pieces.source], named.categories),
            "kind": pd.Categorical.from_codes(kinds[pieces.source], pd.Index(_KINDS)),
            "pid": pd.arrays.IntegerArray(pieces.pid, pieces.pid < 0),
        }
        pieces.source.resize(0, refcheck=False)
        return pd.DataFrame({"cpu": pieces.cpu.astype(np.int64)} | columns, copy=False)


def read_activity(file: InputFile, format: str, *, perf: bool) -> Recording:
    """Read ftrace's text or perf script's, which differ only in how a line begins."""
    trace = _Trace(file, perf)
    for block in blocks(file):
        trace.add(block)
    numbers = np.flatnonzero(trace.state.cpus["lines"])
    if not len(numbers):
        found = f" Its first line of another kind is {shown(trace.losses.example)}." if trace.losses.example else ""
        raise InputError(
            f"{file.path} holds no trace events with a CPU and a time.{found} "
            "Record the sched, irq and irq_vectors events on all CPUs."
        )
    cpus = trace.state.cpus[numbers]
    origin, end = int(cpus["first_time"].min()), int(cpus["last_time"].max())
    lost = trace.losses.counts + Counter(
        {"unmatched events": int(cpus["unmatched"].sum()), "events out of order": int(cpus["out_of_order"].sum())}
    )
    events, totals, notes = None, None, trace.notes
    if trace.count(*_SOURCES):
        events = trace.table(origin)
        if missing := [name for name, kinds in _CLASSES.items() if not trace.count(*kinds)]:
            notes.append(
                f"{file.path} has no events for {', '.join(missing)}. If these were not traced, "
                "their time is not zero but is hidden in what they interrupted."
            )
        if (switches := trace.count(scanning.SWITCH)) and lost["unmatched events"] > switches / 4:
            fix = "perf record -a" if perf else "no filter on tasks"
            notes.append(
                f"Many switches in {file.path} do not follow from the one before, as when only some tasks were "
                f"traced. Those runs are left out. Record with {fix}."
            )
        seen_from = cpus["first_time"] if trace.losses.overwritten else origin
        if ((watched := end - seen_from - cpus["unseen_ns"]) < end - origin).any():
            totals = pd.DataFrame({"cpu": numbers, "span_ns": watched})
            notes.append(f"{file.path} lacks events, so its CPUs cover different spans of time.")
    else:
        totals = pd.DataFrame({"cpu": numbers, "samples": cpus["lines"]})
        commonest = ", ".join(name for name, _ in trace.event_counts.most_common(3))
        notes.append(
            f"{file.path} has {counted(int(cpus['lines'].sum()), 'sample')} ({commonest}) that hold no durations, so "
            "it cannot tell how much noise there is. Record the sched, irq and irq_vectors events instead."
        )
    return Recording(
        quantity="activity",
        format=format,
        cpus=tuple(numbers.tolist()),
        span_ns=end - origin or None,
        events=events,
        totals=totals,
        lost=dict(lost),
        notes=tuple(notes),
        details={"origin_ns": origin, "event_counts": dict(+trace.event_counts)} | trace.losses.details,
        path=str(file.path),
    )
