"""The `sync` table of a recording, checked and as arrays."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_TIME_NS, require_memory
from jitterlab.base.units import counted, format_time
from jitterlab.recordings.recording import Recording

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

CALLS = (
    "start", "exit", "create", "join", "tryjoin", "timedjoin", "cancel", "lock", "trylock", "timedlock", "unlock",
    "signal", "broadcast", "wait", "timedwait", "barrier-init", "barrier",
    "sem-init", "sem-post", "sem-wait", "sem-trywait", "sem-timedwait",
    "futex-wait", "futex-timedwait", "futex-wake", "spin", "spin-release", "sleep",
    "read-lock", "omp-notify", "omp-wait",
)  # fmt: skip
JOINS, WAITS = ("join", "tryjoin", "timedjoin"), ("wait", "timedwait")
LOCKS = ("lock", "trylock", "timedlock", "read-lock")
FUTEX_WAITS = ("futex-wait", "futex-timedwait")
SEMAPHORE_WAITS = ("sem-wait", "sem-trywait", "sem-timedwait")
NONE = -1  # no object, no row, no kind
# A call's result. `late` is a time-out, and `busy` a try form's refusal.
RESULTS = ("ok", "busy", "late", "cancelled", "owner-died", "failed", "unfinished")

_REQUIRED = ("thread", "call", "start_ns", "end_ns")
_DEFAULTS = {"object": NONE, "mutex": NONE, "parties": 0, "value": 0, "cpu": 0, "sleeps": 0} | dict.fromkeys(
    ("off_before_ns", "queued_before_ns", "off_ns", "queued_ns", "instructions_before", "instructions"), 0
)
_BYTES_A_CALL = 700


class Calls(NamedTuple):
    """A program's calls, thread by thread and in each thread's order. docs/sync.md describes the columns.

    A call that never returned ends as it starts. `gap` is the time since the thread's last call.
    """

    thread: Integers
    call: NDArray[np.int8]
    result: NDArray[np.int8]
    start: Integers
    end: Integers
    gap: Integers
    object: Integers
    mutex: Integers
    parties: Integers
    value: Integers
    cpu: Integers
    sleeps: Integers
    off_before: Integers
    queued_before: Integers
    off: Integers
    queued: Integers
    instructions_before: Integers
    instructions: Integers

    def are(self, *names: str) -> Flags:
        """Tell which rows are one of these calls."""
        return np.array([name in names for name in CALLS])[self.call]

    def ended(self, *results: str) -> Flags:
        """Tell which rows have one of these results."""
        return np.array([name in results for name in RESULTS])[self.result]

    @property
    def firsts(self) -> Integers:
        """The first row of each thread."""
        return np.flatnonzero(np.append(True, self.thread[1:] != self.thread[:-1]))

    @property
    def lasts(self) -> Integers:
        """The last row of each thread."""
        return np.append(self.firsts[1:] - 1, len(self.thread) - 1)

    def by_object(self, chosen: Flags, time: Integers) -> dict[int, Integers]:
        """Return the chosen rows of each object, in order of `time`."""
        rows = np.flatnonzero(chosen)
        rows = rows[np.lexsort((time[rows], self.object[rows]))]
        objects, firsts = np.unique(self.object[rows], return_index=True)
        return dict(zip(objects.tolist(), np.split(rows, firsts[1:]), strict=False))

    def latest(self, asking: Flags, among: Flags) -> Integers:
        """Return for each row that is `asking` the last of `among` on its object that began before it ended."""
        found = np.full(len(asking), NONE)
        found[asking] = self.latest_of(np.flatnonzero(asking), np.flatnonzero(among))
        return found

    def latest_of(self, asking: Integers, among: Integers) -> Integers:
        """Do as `latest` does, for lists of rows."""
        rows = np.concatenate([asking, among])
        order = np.lexsort((np.concatenate([self.end[asking], self.start[among]]), self.object[rows]))
        places = np.maximum.accumulate(np.where(order < len(asking), NONE, np.arange(len(rows))))
        found, last = np.empty(len(rows), np.int64), rows[order[places]]
        found[order] = np.where((places != NONE) & (self.object[last] == self.object[rows[order]]), last, NONE)
        return found[: len(asking)]

    def position_of(self, threads: Integers) -> Integers:
        """Return where each of these threads stands among all, or NONE for one that has no rows."""
        numbers = self.thread[self.firsts]
        positions = np.searchsorted(numbers, threads).clip(max=len(numbers) - 1)
        return np.where(numbers[positions] == threads, positions, NONE)


def thread_name(number: int) -> str:
    """Name a recorded thread. They are numbered in order of creation."""
    return f"thread {number}" if number else "main"


def require_calls(recording: Recording) -> pd.DataFrame:
    """Return a recording's table of calls, or say what it holds instead."""
    if recording.sync is None or not recording.has_calls:
        raise InputError(
            f"{recording.name} holds no synchronisation calls. Record a program with: "
            "jitterlab record sync -o FILE -- COMMAND"
        )
    return recording.sync


def calls_of(recording: Recording) -> Calls:
    """Return a recording's calls. Whatever passes here can be analysed and replayed."""
    table = require_calls(recording)
    require_memory(_BYTES_A_CALL * len(table), f"Analysing {len(table):,} calls", "Record a shorter run.")
    for name in _REQUIRED:
        if name not in table:
            raise InputError(f"{recording.name}: its sync table has no column {name}. Record the program again.")
    numbers = {name: _numbers(recording, name) for name in ("thread", "start_ns", "end_ns", *_DEFAULTS)}
    order = np.lexsort((numbers["start_ns"], numbers["thread"]))
    columns: dict[str, Any] = {name.removesuffix("_ns"): values[order] for name, values in numbers.items()}
    columns["call"] = _codes(recording, "call", CALLS)[order]
    columns["result"] = _codes(recording, "result", RESULTS)[order]

    thread, start = columns["thread"], columns["start"]
    end = columns["end"] = np.where(columns["result"] == RESULTS.index("unfinished"), start, columns["end"])
    gap = np.append(0, np.where(thread[1:] == thread[:-1], start[1:] - end[:-1], 0))
    if len(bad := np.flatnonzero((gap < 0) | (end < start))):
        raise InputError(
            f"{recording.name}: time runs backwards in {thread_name(thread[bad[0]])}, at {start[bad[0]]:,} ns. "
            "A thread's calls cannot overlap or end before they start. Record the program again."
        )
    # The two clocks are read one after the other, so an absence can pass its interval by a little.
    for off, queued, length in (("off_before", "queued_before", gap), ("off", "queued", end - start)):
        columns[off] = np.minimum(columns[off], length)
        columns[queued] = np.minimum(columns[queued], columns[off])
    return Calls(gap=gap, **columns)


def _numbers(recording: Recording, name: str) -> Integers:
    table = require_calls(recording)
    if name not in table:
        return np.full(len(table), _DEFAULTS[name])
    values, least = table[name], min(_DEFAULTS.get(name, 0), 0)
    if not (pd.api.types.is_numeric_dtype(values) and values.between(least, MAX_TIME_NS).fillna(False).all()):
        raise InputError(
            f"{recording.name}: the calls' {name} has a value that is negative, missing or no number. "
            "Record the program again."
        )
    return values.to_numpy(np.int64)


def _codes(recording: Recording, name: str, known: tuple[str, ...]) -> NDArray[np.int8]:
    table = require_calls(recording)
    if name not in table:
        return np.zeros(len(table), np.int8)
    values = table[name].astype("category")
    codes = pd.Index(known).get_indexer(pd.Index(values)).astype(np.int8)
    if (codes == NONE).any():
        value = values.iloc[int(codes.argmin())]
        raise InputError(f"{recording.name}: {shown(value)} is no {name} that this jitterlab knows. Upgrade it.")
    return codes


def count_calls(recording: Recording) -> int:
    """Return the number of calls, which the threads' starts and exits are not."""
    return int((~require_calls(recording)["call"].isin(["start", "exit"])).sum())


def recorded_cpu_ns(table: pd.DataFrame) -> int:
    """Return the time that the threads of a recorder's table spent on CPUs."""
    threads = table.groupby("thread")
    lives = threads["end_ns"].max() - threads["start_ns"].min()
    return int(lives.sum() - table["off_before_ns"].sum() - table["off_ns"].sum())


def describe_program(recording: Recording) -> str:
    """Say in a sentence what was recorded."""
    table = require_calls(recording)
    return (
        f"{recording.details.get('program') or 'The program'} made {counted(count_calls(recording), 'call')} "
        f"in {counted(table['thread'].nunique(), 'thread')}, over "
        f"{format_time(recording.span_ns or int(table['end_ns'].max()), 3)} on {counted(len(recording.cpus), 'CPU')}."
    )
