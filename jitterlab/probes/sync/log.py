"""The memory that a recorded program writes its calls into. log.h describes the same layout."""

import ctypes
import errno
import mmap
import os
import resource
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.recordings.sync.calls import CALLS, FUTEX_WAITS, JOINS, NONE, RESULTS, WAITS

BLOCK_BYTES, CALLS_A_BLOCK = 4096, 56
_UNUSED, _PROCESS, _THREAD = range(3)
_ABSENCES = ("off_before_ns", "queued_before_ns", "off_ns", "queued_ns")
_ROW = np.dtype(
    [("start", "i8"), ("end", "i8"), ("object", "u8"), ("other", "u8")]
    + [(name, "i8") for name in _ABSENCES]
    + [(name, "u2") for name in ("call", "result", "cpu", "sleeps")]
)
_BLOCK = np.dtype(
    [(name, "u4") for name in ("content", "process", "thread", "pid", "nested", "ended")]
    + [("name", "S40"), ("rows", _ROW, CALLS_A_BLOCK)]
)
_CLOCKS = np.dtype([(name, "i8") for name in ("off", "queued", "exit_time", "exit_off", "exit_queued")])  # as a name
_HEADER = np.dtype([("token", "S32"), ("capacity", "u8"), ("used", "u8"), ("threads", "u8"), ("full_at", "i8")])
_CPU_SET_BYTES = 128
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_READY_BYTES = 2**22  # made beforehand, which halves what a page costs the program
_OVERWRITTEN = "The program wrote over the recorder's buffer, so its calls are lost. Check it for stray writes."
_RESULTS = {
    0: "ok",
    errno.EBUSY: "busy",
    errno.ETIMEDOUT: "late",
    errno.ECANCELED: "cancelled",
    errno.EOWNERDEAD: "owner-died",
}


class Process(NamedTuple):
    """One program image. A fork or an exec begins another."""

    number: int
    pid: int
    name: str
    cpus: tuple[int, ...]
    ended: bool  # it reached exit
    nested: int  # calls made by signal handlers inside other calls
    threads: int
    calls: int  # besides its threads' starts and exits


class ClockReading(NamedTuple):
    """A thread's clocks at a time: the wall clock less its CPU clock, and its time in run queues or -1."""

    time: int
    off: int
    queued: int


class LiveThread(NamedTuple):
    """A thread that has not ended. `off` and `queued` are its clocks as far as its rows account for them."""

    thread: int  # in the table
    number: int  # in the log
    off: int
    queued: int
    at_exit: ClockReading  # its time is 0 if the process did not exit


def results_of(errors: NDArray[Any], unfinished: NDArray[np.bool_] | bool) -> NDArray[Any]:
    """Return the positions in RESULTS of calls that gave these error numbers."""
    results = np.full(2**16, RESULTS.index("failed"), np.int8)
    results[list(_RESULTS)] = [RESULTS.index(name) for name in _RESULTS.values()]
    return np.where(unfinished, RESULTS.index("unfinished"), results[errors])


def _memory_file() -> int:
    """Return a new file in memory. conda's Python is built for an old C library, and lacks `os.memfd_create`."""
    create = getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)
    if create is None:
        raise InputError("record sync needs memfd_create, which came with glibc 2.27. Record on a newer system.")
    if (file := int(create(b"jitterlab-sync", _CLOSE_ON_EXEC))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file


class Log:
    """A file in memory that only this process keeps open, so that it leaves nothing behind."""

    def __init__(self, size: int) -> None:
        for limit, share in ((resource.RLIMIT_FSIZE, 1), (resource.RLIMIT_AS, 8)):
            if (allowed := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
                size = min(size, allowed // share)
        self.blocks = max(size // BLOCK_BYTES, 3)
        self._token = secrets.token_hex(16)
        try:
            self._file = _memory_file()
            os.ftruncate(self._file, self.blocks * BLOCK_BYTES)
            os.posix_fallocate(self._file, 0, min(self.blocks * BLOCK_BYTES, _READY_BYTES))
        except OSError as error:
            raise InputError(f"The recorder's buffer cannot be made: {error.strerror}. Give a smaller one.") from None
        os.pwrite(self._file, np.array((self._token, self.blocks, 1, 0, 0), _HEADER).tobytes(), 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._file)

    @property
    def environment(self) -> dict[str, str]:
        """What tells the library where to write."""
        return {"JITTERLAB_SYNC_LOG": f"{self._token}/proc/{os.getpid()}/fd/{self._file}"}

    def live_threads(self) -> Iterator[list[tuple[int, int, int]]]:
        """Yield the number, the process's id and the own id of each thread that is alive, anew each time."""
        places, scanned = np.zeros(0, np.int64), 0
        while True:
            blocks, full_at = self.read()
            places, scanned = np.append(places, np.arange(scanned, len(blocks))), len(blocks)
            places = places[(blocks["pid"][places] > 0) | (blocks["content"][places] == _UNUSED)]
            heads = [
                *zip(*(blocks[name][places].tolist() for name in ("content", "process", "thread", "pid")), strict=True)
            ]
            pids = {process: pid for content, process, _, pid in heads if content == _PROCESS}
            current = {pid: process for process, pid in pids.items()}  # an exec has ended the others
            yield [
                (number, pids[process], tid)
                for content, process, number, tid in heads
                if content == _THREAD and current.get(pids.get(process)) == process and not full_at
            ]

    def read(self) -> "Contents":
        """Return what has been written so far."""
        header = np.frombuffer(os.pread(self._file, _HEADER.itemsize, 0), _HEADER)[0]
        mapped = mmap.mmap(self._file, min(int(header["used"]), self.blocks) * BLOCK_BYTES, prot=mmap.PROT_READ)
        return Contents(np.frombuffer(mapped, _BLOCK)[1:], int(header["full_at"]) or None)


class Contents(NamedTuple):
    """A log's blocks, and the time at which it ran out of them, if it did."""

    blocks: NDArray[Any]
    full_at: int | None

    def processes(self) -> list[Process]:
        """Return every process that loaded the library, in order."""
        blocks = self.blocks
        of_threads = blocks["content"] == _THREAD
        owners, codes = blocks["process"][of_threads], blocks["rows"]["call"][of_threads]
        if owners.max(initial=0) > len(blocks) or codes.max(initial=0) > len(CALLS):
            raise JitterlabError(_OVERWRITTEN)
        threads = np.bincount(owners, (codes == 1 + CALLS.index("start")).sum(axis=1), len(blocks) + 1)
        calls = np.bincount(owners, (codes > 1 + CALLS.index("exit")).sum(axis=1), len(blocks) + 1)
        processes = []
        for place in np.flatnonzero(blocks["content"] == _PROCESS).tolist():
            block, number = blocks[place], place + 1
            words = np.frombuffer(block["rows"].tobytes()[:_CPU_SET_BYTES], np.uint64).astype("<u8")
            cpus = tuple(np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist())
            name = block["name"].decode(errors="replace")
            facts = (bool(block["ended"]), int(block["nested"]), int(threads[number]), int(calls[number]))
            processes.append(Process(number, int(block["pid"]), name, cpus, *facts))
        return processes

    def table(self, process: Process) -> tuple[pd.DataFrame, int, list[LiveThread]]:
        """Return a process's calls as a `sync` table, the clock's reading at its time zero, and its live threads."""
        places = np.flatnonzero((self.blocks["content"] == _THREAD) & (self.blocks["process"] == process.number))
        places = places[np.argsort(self.blocks["thread"][places], kind="stable")]
        stored, cut = self.blocks["rows"], self.full_at or np.iinfo(np.int64).max
        written = (stored["call"][places] > 0) & (stored["start"][places] < cut)
        if not written.any():
            raise JitterlabError(f"The buffer was full before {process.name} made a call. Give a larger --buffer.")
        rows = {name: stored[name][places][written] for name in _ROW.names or ()}
        numbers, thread = np.unique(np.repeat(self.blocks["thread"][places], written.sum(axis=1)), return_inverse=True)
        call = pd.Categorical.from_codes(rows["call"].astype(np.int8) - 1, pd.Index(CALLS))

        unfinished = (rows["end"] == 0) | (rows["end"] > cut)
        result = results_of(rows["result"], unfinished)
        origin = int(rows["start"].min())
        start, end = rows["start"] - origin, np.where(unfinished, rows["start"], rows["end"]) - origin

        table = pd.DataFrame(
            {
                "thread": thread.astype(np.int32),
                "call": call,
                "result": pd.Categorical.from_codes(result, pd.Index(RESULTS)),
                "start_ns": start,
                "end_ns": end,
                **_objects(rows, call, thread, numbers),
                "cpu": np.where(rows["cpu"] == 2**16 - 1, min(process.cpus, default=0), rows["cpu"]).astype(np.int16),
                **{name: rows[name] for name in _ABSENCES},
                "sleeps": rows["sleeps"].astype(np.int32),
            },
            copy=False,
        )
        _start_at_creation(table)
        return table, origin, self._live(places[(self.blocks["pid"][places] > 0) & written.any(axis=1)], numbers)

    def _live(self, firsts: NDArray[np.int64], numbers: NDArray[Any]) -> list[LiveThread]:
        own, clocks = self.blocks["thread"][firsts], self.blocks["name"][firsts].view(_CLOCKS).tolist()
        return [
            LiveThread(thread, number, off, queued, ClockReading(*at_exit))
            for thread, number, (off, queued, *at_exit) in zip(
                np.searchsorted(numbers, own).tolist(), own.tolist(), clocks, strict=True
            )
        ]


def _objects(
    rows: dict[str, NDArray[Any]], call: "pd.Categorical[Any]", thread: NDArray[np.int64], numbers: NDArray[Any]
) -> dict[str, NDArray[Any]]:
    """Turn addresses into small numbers, and handles of threads into their numbers."""
    waits, creates = call.isin(WAITS), call == "create"
    on_threads = call.isin(["start", "exit", "create", "cancel", *JOINS])
    named = ~on_threads & (call != "sleep")
    objects, mutexes, parties = (np.full(len(call), fill, np.int32) for fill in (NONE, NONE, 0))
    codes = pd.factorize(np.concatenate([rows["object"][named], rows["other"][waits]]))[0]
    objects[named], mutexes[waits] = np.split(codes, [np.count_nonzero(named)])
    objects[creates] = pd.Index(numbers.astype(np.uint64)).get_indexer(pd.Index(rows["other"][creates]))

    def latest(asking: NDArray[np.bool_], time: str, among: NDArray[np.bool_], values: NDArray[Any]) -> NDArray[Any]:
        """Handles and addresses are used again, so each means what it last did."""
        sides = [
            pd.DataFrame({"object": rows["object"][chosen], "time": rows[stamp][chosen], name: column[chosen]})
            for chosen, stamp, name, column in (
                (asking, time, "row", np.arange(len(call))),
                (among, "start", "value", values.astype(np.int64)),
            )
        ]
        matched = pd.merge_asof(sides[0].sort_values("time"), sides[1].sort_values("time"), on="time", by="object")
        return matched.sort_values("row")["value"].fillna(NONE).to_numpy(np.int32)

    joins, cancels, barriers = call.isin(JOINS), call == "cancel", call == "barrier"
    succeeded = joins & (rows["result"] == 0) & (rows["end"] > 0)
    objects[succeeded] = latest(succeeded, "end", call == "exit", thread)
    objects[joins & ~succeeded] = latest(joins & ~succeeded, "start", call == "start", thread)
    objects[cancels] = latest(cancels, "start", call == "start", thread)
    parties[barriers] = latest(barriers, "start", call == "barrier-init", rows["other"]).clip(0)
    values = np.where(call.isin(["sem-init", "futex-wake", *FUTEX_WAITS]), rows["other"], 0).astype(np.uint32)
    wakes, with_site = call == "futex-wake", (call == "lock") & (rows["other"] != 0)
    parties[wakes] = rows["other"][wakes] >> 32
    values[with_site] = 1 + pd.factorize(rows["other"][with_site])[0]
    return {"object": objects, "mutex": mutexes, "parties": parties, "value": values}


def _start_at_creation(table: pd.DataFrame) -> None:
    """A new thread could have run from the entry of its create, so its `start` begins there."""
    creates = table[(table["call"] == "create") & (table["object"] != NONE)]
    if creates["object"].duplicated().any():
        raise JitterlabError(_OVERWRITTEN)
    starts = table[table["call"] == "start"]
    entries = starts["thread"].map(pd.Series(creates["start_ns"].to_numpy(), creates["object"].to_numpy()))
    created = entries.dropna().astype(np.int64)
    table.loc[created.index, "start_ns"] = created
    for name in ("off_ns", "queued_ns"):
        table.loc[created.index, name] = (table.loc[created.index, "end_ns"] - created).clip(lower=0)
    for name in ("off_before_ns", "queued_before_ns"):
        table.loc[starts.index, name] = 0
    unborn = created.index[table.loc[created.index, "result"] == "unfinished"]
    table.loc[unborn, "end_ns"] = created[unborn]
