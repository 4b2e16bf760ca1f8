"""Recordings of invented MPI programs, whose pattern and work are known exactly."""

import itertools
import math

import numpy as np
import pandas as pd

import jitterlab as jl


class Rank:
    """Writes one rank's calls. A peer of None is MPI_PROC_NULL."""

    def __init__(self, rank, size, communicators):
        self.rank, self.size, self.rows = rank, size, []
        self._communicators, self._work, self._probe, self._requests = communicators, 0, 0, itertools.count()

    def work(self, ns, probe=0):
        self._work, self._probe = self._work + int(ns), int(probe)

    def call(self, name, *rows, site=""):
        for number, row in enumerate(rows or [{"op": "local"}]):
            first = {"count": 1, "work_ns": self._work} if not number else {"count": 0, "work_ns": 0}
            blank = {"peer": -1, "tag": -1, "comm": -1, "bytes": 0, "request": -1}
            probes = {"probe_before_ns": self._probe, "probe_after_ns": self._probe}
            self.rows.append({"rank": self.rank, "call": f"MPI_{name}", "site": site} | first | blank | probes | row)
        self._work = 0

    def _message(self, op, peer, size, tag):
        return {"op": "local"} if peer is None else {"op": op, "peer": peer, "bytes": size, "tag": tag, "comm": 0}

    def send(self, peer, size=8, tag=0, op="send", site=""):
        self.call(op.capitalize(), self._message(op, peer, size, tag), site=site)

    def recv(self, peer, size=8, tag=0, site=""):
        self.call("Recv", self._message("recv", peer, size, tag), site=site)

    def sendrecv(self, target, source, size=8, tag=0):
        self.call("Sendrecv", self._message("send", target, size, tag), self._message("recv", source, size, tag))

    def begin(self, op, peer, size=8, tag=0):
        request = next(self._requests)
        self.call(f"I{op}", self._message(op, peer, size, tag) | {"request": request})
        return request

    def wait(self, *requests, site=""):
        self.call("Waitall", *({"op": "wait", "request": request} for request in requests), site=site)

    def collective(self, op, size=8, root=-1, among=None, site="", blocking=True):
        members = list(range(self.size) if among is None else among)
        if members not in self._communicators:
            self._communicators.append(members)
        request = -1 if blocking else next(self._requests)
        row = {"op": op, "bytes": size, "peer": root, "comm": self._communicators.index(members), "request": request}
        self.call(op.capitalize() if blocking else f"I{op}", row, site=site)
        return request

    def pcontrol(self, level):
        self.call("Pcontrol", {"op": "pcontrol", "tag": level})

    def neighbour(self, sides, offset, periodic=True):
        moved = np.array(np.unravel_index(self.rank, sides, order="F")) + offset
        if periodic or ((moved >= 0) & (moved < sides)).all():
            return int(np.ravel_multi_index(tuple(moved), sides, "wrap", "F"))
        return None


def recorded(ranks, program, **details):
    """Run `program(mpi)` for each rank, between MPI_Init and MPI_Finalize."""
    communicators, rows = [list(range(ranks))], []
    for rank in range(ranks):
        mpi = Rank(rank, ranks, communicators)
        mpi.call("Init")
        program(mpi)
        mpi.call("Finalize")
        rows += mpi.rows
    return jl.Recording(quantity="program", mpi=pd.DataFrame(rows), details={"communicators": communicators} | details)


def faces(dimensions):
    return [way * row for row in np.eye(dimensions, dtype=int) for way in (1, -1)]


def corners_too(dimensions):
    return [np.array(each) for each in itertools.product((-1, 0, 1), repeat=dimensions) if any(each)]


def halo(sides, steps=10, work=1_000_000, *, periodic=True, offsets=faces, size=1000, style="waitall", then=None):
    """A stencil code. `work` may be a function of the rank and the step, and `then(mpi, step)` ends a step."""

    def program(mpi):
        ways = offsets(len(sides))
        targets, sources = ([mpi.neighbour(sides, sign * way, periodic) for way in ways] for sign in (1, -1))
        for step in range(steps):
            own = work(mpi.rank, step) if callable(work) else work
            if style != "overlap":
                mpi.work(own)
            if style == "sendrecv":
                for tag, (target, source) in enumerate(zip(targets, sources, strict=True)):
                    mpi.sendrecv(target, source, size, tag)
            else:
                requests = [mpi.begin("recv", peer, size, tag) for tag, peer in enumerate(sources) if peer is not None]
                requests += [mpi.begin("send", peer, size, tag) for tag, peer in enumerate(targets) if peer is not None]
                if style == "overlap":
                    mpi.work(own)
                if style == "waitany":
                    for request in np.random.default_rng([mpi.rank, step]).permutation(requests):
                        mpi.wait(request)
                else:
                    mpi.wait(*requests)
            if then:
                then(mpi, step)

    return recorded(math.prod(sides), program)
