"""Follow what runs on each CPU, and cut it into pieces that do not overlap.

A run is one task's time slice, one handler's call or one work item. Runs nest, and the innermost owns the time.
A piece gets its row when it opens, so the rows of a trace that is in order of time are in order too.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.recordings.formats.kernel_trace.scanning import (
    ENTRY_TO_EXIT,
    IPI_ENTRY,
    IRQ_ENTRY,
    IRQ_EXIT,
    LOSS,
    MAX_CPUS,
    MAX_PIDS,
    NMI,
    OTHER,
    SOFTIRQ_ENTRY,
    SWITCH,
    WORK_END,
    WORK_START,
    Lines,
)

ROWS_A_LINE = 4  # the most that one line can open
_MAX_DEPTH = 8
_DROPPED = -1  # as a duration it drops a piece, and as the source of a run's first piece the whole run

_RUN = np.dtype([("number", "i8"), ("first_row", "i8"), ("kind", "i4"), ("source", "i4")])
_CPU = np.dtype(
    [
        *((name, "i8") for name in ("lines", "first_time", "last_time", "unseen_ns", "unmatched", "out_of_order")),
        ("row", "i8"),  # of the open piece, or -1
        ("pid", "i8"),
        ("depth", "i8"),  # 0 before the first line and after a loss; the task is the outermost run
        ("switched", "i8"),  # whether a switch named the task, and not just a line's prefix
    ]
)
# What a task was in when it lost the CPU, as sources plus one. Real-time kernels preempt softirqs.
_SUSPENDED = np.dtype([("work", "i4"), ("softirq", "i4"), ("vector", "i4")])


class Pieces(NamedTuple):
    """Columns of equal length. `run` is the row of the run's first piece, which alone has the final source."""

    cpu: NDArray[np.int16]
    start: NDArray[np.int64]
    duration: NDArray[np.int64]
    run: NDArray[np.int64]
    source: NDArray[np.int32]
    pid: NDArray[np.int32]

    @classmethod
    def empty(cls) -> "Pieces":
        return cls(*(np.zeros(0, dtype) for dtype in ("i2", "i8", "i8", "i8", "i4", "i4")))

    def resize(self, rows: int) -> None:
        """Change the length in place, so that no column is ever held twice."""
        for column in self:
            column.resize(rows, refcheck=False)


class State(NamedTuple):
    """What is carried from one block of lines to the next."""

    cpus: NDArray[np.void]
    runs: NDArray[np.void]  # by CPU and depth
    suspended: NDArray[np.void]  # by pid
    rows: NDArray[np.int64]  # one number: the rows in use
    work_ends: NDArray[np.bool_]  # one flag: whether the ends of work items are traced

    @classmethod
    def empty(cls) -> "State":
        runs = np.zeros((MAX_CPUS, _MAX_DEPTH), _RUN)
        return cls(np.zeros(MAX_CPUS, _CPU), runs, np.zeros(MAX_PIDS, _SUSPENDED), np.zeros(1, "i8"), np.zeros(1, "?"))


@inlined
def _close(cpu: np.record, pieces: Pieces, time: int) -> None:
    row = cpu["row"]
    if row >= 0:
        pieces.duration[row] = time - pieces.start[row]
    cpu["row"] = -1


@kernel
def _open(state: State, pieces: Pieces, number: int, time: int) -> None:
    """Start a piece of the innermost run, unless that is the idle task."""
    cpu = state.cpus[number]
    run = state.runs[number, cpu["depth"] - 1]
    if run["kind"] == SWITCH and cpu["pid"] <= 0:
        return
    row = cpu["row"] = state.rows[0]
    state.rows[0] += 1
    if run["first_row"] < 0:
        run["first_row"] = row
    in_task = run["kind"] == SWITCH or (run["kind"] == WORK_START and cpu["depth"] == 2)
    pieces.cpu[row], pieces.start[row], pieces.duration[row] = number, time, _DROPPED
    pieces.run[row], pieces.source[row] = run["first_row"], run["source"]
    pieces.pid[row] = cpu["pid"] if in_task else -1


@inlined
def _push(cpu: np.record, runs: NDArray[np.void], kind: int, number: int, source: int) -> None:
    run = runs[cpu["depth"]]
    run["kind"], run["number"], run["source"], run["first_row"] = kind, number, source, -1
    cpu["depth"] += 1


@kernel
def _unwind(cpu: np.record, runs: NDArray[np.void], pieces: Pieces, depth: int) -> int:
    """Leave the runs above `depth`. Drop the handlers among them, whose ends are missing, and count those."""
    dropped = 0
    for level in range(depth, cpu["depth"]):
        if runs[level]["kind"] >= IRQ_ENTRY:
            dropped += 1
            if runs[level]["first_row"] >= 0:
                pieces.source[runs[level]["first_row"]] = _DROPPED
    cpu["depth"] = depth
    return dropped


@kernel
def _switch(state: State, pieces: Pieces, line: np.record) -> None:
    cpu, runs = state.cpus[int(line["cpu"])], state.runs[line["cpu"]]
    expected = cpu["pid"] == line["pid"]
    if runs[0]["first_row"] >= 0:  # the name may have changed in this run, or have come from a stale prefix
        pieces.source[runs[0]["first_row"]] = line["task"]["id"] if expected else _DROPPED
    cpu["unmatched"] += cpu["switched"] and not expected
    leaving, kept = state.suspended[line["pid"]], 1
    leaving["work"] = leaving["softirq"] = 0
    if expected and line["pid"]:
        if kept < cpu["depth"] and runs[kept]["kind"] == WORK_START:
            leaving["work"] = (runs[kept]["source"] + 1) * state.work_ends[0]
            kept += 1
        if kept < cpu["depth"] and runs[kept]["kind"] == SOFTIRQ_ENTRY:
            leaving["softirq"], leaving["vector"] = runs[kept]["source"] + 1, runs[kept]["number"]
            kept += 1
    elif cpu["depth"] > 1 and runs[1]["first_row"] >= 0:
        pieces.source[runs[1]["first_row"]] = _DROPPED
    cpu["unmatched"] += _unwind(cpu, runs, pieces, kept)
    cpu["depth"], cpu["pid"], cpu["switched"] = 0, line["number"], 1
    _push(cpu, runs, SWITCH, 0, line["subject"]["id"])
    coming = state.suspended[int(line["number"])]
    if coming["work"]:
        _push(cpu, runs, WORK_START, 0, coming["work"] - 1)
    if coming["softirq"]:
        _push(cpu, runs, SOFTIRQ_ENTRY, coming["vector"], coming["softirq"] - 1)
    coming["work"] = coming["softirq"] = 0


@kernel
def _enter(cpu: np.record, runs: NDArray[np.void], pieces: Pieces, line: np.record) -> None:
    kind, depth = line["kind"], min(cpu["depth"], _MAX_DEPTH - 2)
    for level in range(depth - 1, 0, -1):
        outer = runs[level]["kind"]
        if kind == WORK_START:
            over = outer == kind and level == cpu["depth"] - 1
        elif kind == SOFTIRQ_ENTRY:  # older ARM kernels run softirqs before an IPI's exit
            over = outer >= IRQ_ENTRY and outer != IPI_ENTRY
        else:
            over = outer == kind and runs[level]["number"] == line["number"]
        if over:
            depth = level
    cpu["unmatched"] += _unwind(cpu, runs, pieces, depth)
    _push(cpu, runs, kind, line["number"], line["subject"]["id"])


@kernel
def _leave(cpu: np.record, runs: NDArray[np.void], pieces: Pieces, kind: int, number: int) -> bool:
    """End the run that an exit belongs to, and tell whether there is one."""
    for level in range(cpu["depth"] - 1, 0, -1):
        if runs[level]["kind"] == kind and runs[level]["number"] == number:
            cpu["unmatched"] += _unwind(cpu, runs, pieces, level + 1)
            cpu["depth"] = level
            return True
    return False


@kernel
def _step(state: State, pieces: Pieces, line: np.record) -> None:
    number, kind, time = np.int64(line["cpu"]), line["kind"], line["time"]
    cpu, runs = state.cpus[number], state.runs[number]
    fresh = cpu["depth"] == 0
    if fresh:
        if cpu["lines"]:
            cpu["unseen_ns"] += time - cpu["last_time"]
        else:
            cpu["first_time"] = time
        cpu["row"], cpu["pid"], cpu["switched"] = -1, line["pid"], 0
        _push(cpu, runs, SWITCH, 0, line["task"]["id"])
    row = cpu["row"]
    if kind == OTHER:
        if fresh:
            _open(state, pieces, number, time)  # type: ignore[arg-type]
        return
    if kind == NMI:  # traced only at its end, with its length
        began = time if fresh else max(time - line["number"], cpu["last_time"])
        _close(cpu, pieces, began)
        _push(cpu, runs, NMI, 0, line["subject"]["id"])
        _open(state, pieces, number, began)  # type: ignore[arg-type]
        cpu["depth"] -= 1
    _close(cpu, pieces, time)
    if kind == SWITCH:
        _switch(state, pieces, line)
    elif kind == WORK_END:
        state.work_ends[0] = True
        _leave(cpu, runs, pieces, WORK_START, 0)
    elif kind >= IRQ_EXIT:
        if not _leave(cpu, runs, pieces, kind - ENTRY_TO_EXIT, line["number"]):
            cpu["unmatched"] += cpu["switched"]
            if row >= 0:  # part of it was the handler's
                pieces.duration[row] = _DROPPED
    elif kind != NMI:
        _enter(cpu, runs, pieces, line)
    _open(state, pieces, number, time)  # type: ignore[arg-type]


@kernel
def follow(state: State, pieces: Pieces, lines: Lines) -> None:
    """Add the pieces of these lines. There must be room for ROWS_A_LINE more rows for each."""
    for index in range(len(lines)):
        line = lines[index]
        if line["kind"] < OTHER:
            continue
        cpu = state.cpus[line["cpu"]]
        if line["kind"] == LOSS:
            _unwind(cpu, state.runs[line["cpu"]], pieces, np.int64(0))  # type: ignore[arg-type]
        elif line["time"] < cpu["last_time"]:
            cpu["out_of_order"] += 1
        else:
            _step(state, pieces, line)
            cpu["last_time"] = line["time"]
            cpu["lines"] += 1


@kernel
def finish(state: State, pieces: Pieces, wanted: NDArray[np.bool_]) -> int:
    """End what is open, move the good pieces of `wanted` sources to the front, and return their number.

    A run too short for the clock still counts, as one piece of no length.
    """
    for number in range(len(state.cpus)):
        cpu = state.cpus[number]
        if cpu["depth"]:
            if cpu["row"] >= 0 and pieces.start[cpu["row"]] < cpu["last_time"]:
                _close(cpu, pieces, cpu["last_time"])
            _unwind(cpu, state.runs[number], pieces, np.int64(0))  # type: ignore[arg-type]
    for row in range(state.rows[0]):
        pieces.source[row] = pieces.source[pieces.run[row]]
    kept = 0
    for row in range(state.rows[0]):
        source, duration, run = pieces.source[row], pieces.duration[row], pieces.run[row]
        if source != _DROPPED and wanted[source] and (duration > 0 or (duration == 0 and run == row)):
            pieces.cpu[kept], pieces.start[kept], pieces.pid[kept] = pieces.cpu[row], pieces.start[row], pieces.pid[row]
            pieces.source[kept], pieces.duration[kept], pieces.run[kept] = source, duration, run
            kept += 1
    return kept
