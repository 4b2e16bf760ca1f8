"""What each call of a trace does: its messages, its collective, and the requests that it begins."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from jitterlab.recordings.formats.liballprof.communicators import Members
from jitterlab.recordings.formats.liballprof.lines import COLLECTIVES, CREATIONS, Call, Trace
from jitterlab.recordings.mpi_table import NONE

ANY = -2  # a wildcard's peer or tag, until it is matched
_MESSAGES = {
    **dict.fromkeys(("send", "isend", "rsend", "irsend"), "send"),
    **dict.fromkeys(("ssend", "issend"), "ssend"),
    **dict.fromkeys(("bsend", "ibsend"), "bsend"),
    **dict.fromkeys(("recv", "irecv"), "recv"),
}
_COLLECTIVES = {start + name.lower(): name.lower() for name in COLLECTIVES for start in ("", "i")}
_LIKE = {"exscan": "scan", "reduce_scatter_block": "reduce_scatter"}
_IN_PLACE = (1, 2**64 - 1)  # in Open MPI and in MPICH
_MPICH_WORLD = 0x44000000


@dataclass(slots=True, eq=False)
class Operation:
    """A row of the table `mpi`."""

    op: str
    peer: int = NONE
    tag: int = NONE
    comm: int = NONE
    bytes: int = 0
    request: int = NONE
    cancelled: bool = False


@dataclass(slots=True)
class Deed:
    """A call and what it does."""

    call: Call
    operations: list[Operation] = field(default_factory=list)


def no_process(traces: list[Trace]) -> int:
    """Return MPI_PROC_NULL, which is -1 in MPICH and its kin, and -2 in Open MPI. MPI_ANY_SOURCE is the other."""
    if any(trace.world and trace.world.number == _MPICH_WORLD for trace in traces):
        return -1
    sends = (call for trace in traces for call in trace.calls if "send" in call.name.lower())
    return -1 if any(call.arguments["peer"] == -1 for call in sends) else -2


class Interpreter:
    """Turns calls into operations. `sizeless` counts, by function, the collectives whose sizes were not logged."""

    def __init__(self, members: list[Members], nobody: int) -> None:
        self._members, self._nobody = members, nobody
        self.sizeless: Counter[str] = Counter()

    def deeds(self, trace: Trace) -> list[Deed]:
        """Return a rank's calls with their operations. One that makes a persistent request has what that will do."""
        probed: dict[int, Operation] = {}
        return [Deed(call, self._operations(trace, call, probed)) for call in trace.calls]

    def _operations(self, trace: Trace, call: Call, probed: dict[int, Operation]) -> list[Operation]:
        name, given = call.name.lower().removesuffix("_init"), call.arguments
        if name in _MESSAGES:
            return [self._message(trace, call, _MESSAGES[name], given["peer"], given["tag"])]
        if name.startswith("sendrecv"):
            send = self._message(trace, call, "send", given["peer"], given["tag"])
            return [send, self._message(trace, call, "recv", given["source"], given["rtag"])]
        if name in ("mprobe", "improbe"):
            probed[given["message"]] = self._message(trace, call, "recv", given["peer"], given["tag"])
        elif name in ("mrecv", "imrecv"):
            if given["message"] not in probed:
                raise trace.error(call.line, "no probe found this message. Record with: jitterlab record mpi")
            return [replace(probed[given["message"]])]
        elif name in _COLLECTIVES:
            return [self._collective(trace, call, _COLLECTIVES[name])]
        elif call.name in CREATIONS:
            return [Operation("barrier", comm=call.comm)]  # the ranks agree on the new communicator's context
        elif name == "pcontrol":
            return [Operation("pcontrol", tag=max(given["level"], NONE))]
        return [Operation("unmodelled")] if call.is_unmodelled else []

    def _world_rank(self, trace: Trace, call: Call, rank: int) -> int:
        members = self._members[call.comm]
        if not 0 <= rank < len(members):
            raise trace.error(call.line, f"MPI_{call.name} names rank {rank} of {len(members):,}. Mend the line.")
        return members[rank]

    def _message(self, trace: Trace, call: Call, op: str, peer: int, tag: int) -> Operation:
        if peer == self._nobody:
            return Operation("local")
        if op == "recv":  # its count is only the room that there is, so its bytes come from the send
            source = ANY if peer in (-1, -2) else self._world_rank(trace, call, peer)
            return Operation(op, source, ANY if tag < 0 else tag, call.comm)
        if tag < 0:
            raise trace.error(call.line, f"MPI_{call.name} has the negative tag {tag}. Mend the line.")
        size = _checked(trace, call, call.arguments["count"] * call.arguments["type"])
        return Operation(op, self._world_rank(trace, call, peer), tag, call.comm, size)

    def _collective(self, trace: Trace, call: Call, name: str) -> Operation:
        if (size := _bytes(name, call.arguments)) is None:
            self.sizeless[f"MPI_{call.name}"] += 1
        root = self._world_rank(trace, call, call.arguments["root"]) if "root" in call.arguments else NONE
        return Operation(_LIKE.get(name, name.rstrip("vw")), root, NONE, call.comm, _checked(trace, call, size or 0))


def _checked(trace: Trace, call: Call, size: int) -> int:
    if not 0 <= size < 2**50:
        raise trace.error(call.line, f"MPI_{call.name} passes {size:,} bytes. Mend the line.")
    return size


def _bytes(name: str, given: dict[str, Any]) -> int | None:
    """Return what a rank brings to a collective, from the side of the call that MPI_IN_PLACE leaves meaningful."""
    _, place, ranks = given["comm"]
    is_root = given.get("root") == place

    def amount(side: str, *, whole: bool = False) -> int | None:
        if (counts := given.get(f"{side}counts")) is not None:
            return int((sum(counts) if whole else counts[place]) * given[f"{side}type"])
        count = given.get(f"{side}count")
        return None if count is None else int(count * given[f"{side}type"] * (ranks if whole else 1))

    if name == "barrier":
        return 0
    if name == "alltoallv":
        return amount("r" if given["buffer"] in _IN_PLACE else "", whole=True)
    if name.startswith(("alltoall", "reduce_scatter")):
        return amount("r" if name == "alltoall" else "", whole=True)
    if "gather" in name or "scatter" in name:
        own_part_is_received = name.startswith("all") or is_root == name.startswith("gather")
        first, second = (amount(side) for side in (("r", "") if own_part_is_received else ("", "r")))
        return second if first is None else first
    return amount("")
