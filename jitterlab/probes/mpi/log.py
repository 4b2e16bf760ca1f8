"""Read the ranks' logs, which preload/log.c writes, and join those of a job into the table of its calls."""

import errno
import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.recordings.mpi_table import NONE

_MAGIC = b"jl-mpi-1"
_ROWS_AT = 2**16
_COUNTS = "rank size spawned began rows error finalized open_calls threads other_threads_cpu absent between_polls"
_HEADER = np.dtype(
    [("magic", "S8")]
    + [(name, "i8") for name in _COUNTS.split()]
    + [("host", "S72"), ("program", "S256"), ("job", "S256"), ("cpus", "u1", 128)]
)
_PARAMETERS = re.compile(r"\((?!anonymous).*(?=\+0x)")  # of a C++ function, which can fill several lines
_ROW = np.dtype(
    [(name, "i8") for name in ("start_ns", "end_ns", "work_ns", "bytes", "request")]
    + [(name, "i4") for name in ("count", "site", "peer", "tag", "comm", "probe_before_ns", "probe_after_ns", "op")]
)
_LOGGED_OPS = (
    *("send", "ssend", "bsend", "recv", "wait", "bcast", "reduce", "gather", "scatter", "barrier", "allreduce"),
    *("allgather", "alltoall", "reduce_scatter", "scan", "local", "pcontrol", "unmodelled"),
)
_RECV, _WAIT, _LOCAL, _PCONTROL, _UNMODELLED = map(
    _LOGGED_OPS.index, ("recv", "wait", "local", "pcontrol", "unmodelled")
)
_MATCHED, _CANCELLED, _FREED, _TEXT = range(len(_LOGGED_OPS), len(_LOGGED_OPS) + 4)

Rows = NDArray[np.void]


class Log(NamedTuple):
    """One rank's file, and its header."""

    path: Path
    header: Any

    def text(self, field: str) -> str:
        return str(self.header[field].decode(errors="replace"))

    @property
    def cpus(self) -> set[int]:
        return set(np.flatnonzero(np.unpackbits(self.header["cpus"], bitorder="little")).tolist())


def jobs_in(folder: Path) -> list[list[Log]]:
    """Return the logs of each job, by rank. Where jobs have one name, a rank's second log is of the second job."""
    headers = ((path, np.fromfile(path, _HEADER, 1)) for path in folder.glob("*.log"))
    logs = [Log(path, header[0]) for path, header in headers if len(header) and header[0]["magic"] == _MAGIC]
    jobs, seen = defaultdict(list), Counter[Hashable]()
    for log in sorted(logs, key=lambda log: (log.header["rank"], log.header["began"])):
        name = tuple(log.header[field] for field in ("job", "size", "spawned"))
        seen[name, log.header["rank"]] += 1
        jobs[name, seen[name, log.header["rank"]]].append(log)
    return list(jobs.values())


class _Communicators:
    """Those of all ranks. Members make a communicator's children in one order, which tells duplicates apart."""

    def __init__(self, ranks: int) -> None:
        self.members: list[list[int]] = [list(range(ranks))]
        self.grids: dict[int, dict[str, Any]] = {}
        self._indexes: dict[Hashable, int] = {((NONE, frozenset([f"0:{ranks}", ""])), 1): 0}
        self._groups: dict[str, NDArray[np.int32]] = {}

    def add(self, lines: list[list[str]]) -> list[tuple[int, NDArray[np.int32]]]:
        """Return for each of one rank's its index, or NONE if it reaches into another job, and its peers' ranks."""
        own: list[tuple[int, NDArray[np.int32]]] = []
        seen = Counter[Hashable]()
        for parent, local, remote, grid in lines:
            if f"{NONE}:" in local + remote:
                own.append((NONE, self._group(remote or local)))
                continue
            kind = (own[int(parent)][0] if int(parent) != NONE else NONE, frozenset([local, remote]))
            seen[kind] += 1
            index = self._indexes.setdefault((kind, seen[kind]), len(self.members))
            if index == len(self.members):
                self.members.append([*self._group(local).tolist(), *self._group(remote).tolist()])
            if grid:
                dims, periods = zip(*_pairs(grid), strict=True)
                self.grids[index] = {"comm": index, "dims": list(dims), "periods": list(map(bool, periods))}
            own.append((index, self._group(remote or local)))
        return own

    def _group(self, runs: str) -> NDArray[np.int32]:
        if runs not in self._groups:
            ranks = [rank for first, count in _pairs(runs) for rank in range(first, first + count)]
            self._groups[runs] = np.array(ranks, np.int32)
        return self._groups[runs]


def _pairs(text: str) -> list[tuple[int, int]]:
    return [(int(first), int(second)) for first, second in (pair.split(":") for pair in text.split())]


def table_of(logs: list[Log]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return a job's calls, and the details that they refer to."""
    communicators = _Communicators(int(logs[0].header["size"]))
    room = sum(int(log.header["rows"]) for log in logs)
    types = {name: _ROW[name] for name in _ROW.names or ()} | dict.fromkeys(("rank", "call"), np.dtype("i4"))
    columns, used = {name: np.empty(room, kind) for name, kind in types.items()}, 0
    names: dict[str, dict[str, int]] = {"call": {}, "site": {}}
    for log in logs:
        rows, lines = _read(log)
        _follow_requests(rows)
        _to_world(rows, communicators.add(lines["comm"]))
        place = slice(used, used := used + len(rows))
        for name in _ROW.names or ():
            columns[name][place] = rows[name]
        columns["rank"][place] = log.header["rank"]
        for field, (name, codes) in enumerate(names.items()):
            own = [codes.setdefault(_PARAMETERS.sub("", line[field]), len(codes)) for line in lines["site"]]
            columns[name][place] = np.array(own, np.int32)[rows["site"]]
    table: dict[str, Any] = {name: values[:used] for name, values in columns.items()}
    for name, labels in (names | {"op": dict.fromkeys(_LOGGED_OPS)}).items():
        table[name] = pd.Categorical.from_codes(table[name], pd.Index(list(labels))).remove_unused_categories()
    grids = {"grids": list(communicators.grids.values())} if communicators.grids else {}
    return pd.DataFrame(table, copy=False), {"communicators": communicators.members, **grids}


def _read(log: Log) -> tuple[Rows, dict[str, list[list[str]]]]:
    # A node that went down may have written its header, and not all its rows. That is noted in the header.
    present = max(log.path.stat().st_size - _ROWS_AT, 0) // _ROW.itemsize
    rows = np.fromfile(log.path, _ROW, min(int(log.header["rows"]), present), offset=_ROWS_AT)
    if (is_blank := (rows["op"] == 0) & (rows["end_ns"] == 0)).any():
        rows = rows[: np.argmax(is_blank)]
    if len(rows) < log.header["rows"]:
        log.header["error"] = log.header["error"] or errno.EIO
    is_text = rows["op"] == _TEXT
    pieces = rows[is_text].view(np.uint8).reshape(-1, _ROW.itemsize)[:, : -_ROW["op"].itemsize]
    lines = defaultdict(list)
    for line in pieces.tobytes().replace(b"\0", b"").decode(errors="replace").split("\n")[:-1]:
        kind, *fields = line.split("\t")
        lines[kind].append(fields)
    return rows[~is_text], lines


def _follow_requests(rows: Rows) -> None:
    """Give each non-blocking operation what its end showed. A rank numbers them from 0, as it begins them."""
    op, request = rows["op"], rows["request"]
    is_end = (op == _WAIT) | (op >= _MATCHED)
    begins, ends = np.flatnonzero((request != NONE) & ~is_end), np.flatnonzero(is_end)
    own, how = begins[request[ends]], op[ends]
    matched = (how == _MATCHED) & (op[own] == _RECV)
    for name in ("peer", "tag", "bytes"):
        rows[name][own[matched]] = rows[name][ends[matched]]
    unended = np.setdiff1d(begins, own, assume_unique=True)
    op[unended[op[unended] == _RECV]] = _LOCAL  # as far as is known, nothing came
    op[own[how == _CANCELLED]] = _LOCAL
    op[(op == _RECV) & (rows["peer"] == NONE)] = _UNMODELLED  # a wildcard, and no status told what it matched
    op[ends] = np.where(how == _FREED, _LOCAL, _WAIT)


def _to_world(rows: Rows, own: list[tuple[int, NDArray[np.int32]]]) -> None:
    """Put the job's numbers for the rank's own, and clear what does not apply."""
    op, comm, peer, request = rows["op"], rows["comm"], rows["peer"], rows["request"]
    if own:
        starts = np.cumsum([0, *(len(peers) for _, peers in own)])
        has_comm = comm != NONE
        has_peer = has_comm & (peer != NONE)
        peer[has_peer] = np.concatenate([peers for _, peers in own])[starts[comm[has_peer]] + peer[has_peer]]
        comm[has_comm] = np.array([index for index, _ in own])[comm[has_comm]]
        op[has_comm & (comm == NONE)] = _UNMODELLED
    # What passes no message has no request, and its wait is like itself.
    is_silent, waits = (op == _LOCAL) | (op == _UNMODELLED), np.flatnonzero(op == _WAIT)
    silent = np.flatnonzero(is_silent & (request != NONE))
    of_request = np.full(request.max(initial=0) + 1, _WAIT)
    of_request[request[silent]] = op[silent]
    op[waits] = of_request[request[waits]]
    is_silent = (op == _LOCAL) | (op == _UNMODELLED)
    request[is_silent] = NONE
    for name, nothing in (("peer", NONE), ("tag", NONE), ("comm", NONE), ("bytes", 0)):
        rows[name][is_silent | (op == _WAIT)] = nothing
    rows["tag"][op == _PCONTROL] = np.maximum(rows["tag"][op == _PCONTROL], NONE)
