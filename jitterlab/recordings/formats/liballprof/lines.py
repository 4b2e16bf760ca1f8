"""One rank's trace: a line `FUNCTION:START:ARGUMENT:...:END` for each call, with times in microseconds.

The facts of the format are from gencode.py and template.c of liballprof, by Torsten Hoefler. A datatype is logged as
`id,size,extent`, a communicator as `handle,rank,size`, and a pointer as its address alone.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown

_MESSAGE = "_ count type peer tag comm"
_REDUCTION = "_ _ count type _"
_BOTH = "_ count type _ rcount rtype"
# The arguments of each function. `_` is not needed, and `[]` marks counts that some builds list after their address.
COLLECTIVES = {
    "Barrier": "comm",
    "Bcast": "_ count type root comm",
    "Reduce": f"{_REDUCTION} root comm",
    **dict.fromkeys(("Allreduce", "Scan", "Exscan", "Reduce_scatter_block"), f"{_REDUCTION} comm"),
    "Reduce_scatter": "_ _ counts[] type _ comm",
    **dict.fromkeys(("Gather", "Scatter"), f"{_BOTH} root comm"),
    **dict.fromkeys(("Allgather", "Alltoall"), f"{_BOTH} comm"),
    "Gatherv": "_ count type _ rcounts[] _[] rtype root comm",
    "Scatterv": "_ counts[] _[] type _ rcount rtype root comm",
    "Allgatherv": "_ count type _ rcounts[] _[] rtype comm",
    "Alltoallv": "buffer counts[] _[] type _ rcounts[] _[] rtype comm",
    "Alltoallw": "_ _[] _[] _ _ _[] _[] _ comm",
}
CREATIONS = {
    "Comm_dup": "comm _",
    "Comm_dup_with_info": "comm _ _",
    "Comm_idup": "comm _ request",
    "Comm_split": "comm colour key _",
    "Comm_split_type": "comm _ _ _ _",
    "Comm_create": "comm _ _",
    "Cart_create": "comm _ _ _ reorder _",
    "Cart_sub": "comm _ _",
    "Graph_create": "comm _ _ _ reorder _",
    "Dist_graph_create": "comm _ _ _ _ _ _ reorder _",
    "Dist_graph_create_adjacent": "comm _ _ _ _ _ _ _ reorder _",
}
_ARGUMENTS = {
    **dict.fromkeys(("Send", "Ssend", "Bsend", "Rsend"), _MESSAGE),
    **dict.fromkeys(("Isend", "Issend", "Ibsend", "Irsend", "Irecv"), f"{_MESSAGE} request"),
    **dict.fromkeys(("Send_init", "Ssend_init", "Bsend_init", "Rsend_init", "Recv_init"), f"{_MESSAGE} request"),
    "Recv": f"{_MESSAGE} _",
    "Sendrecv": "_ count type peer tag _ _ _ source rtag comm _",
    "Sendrecv_replace": "_ count type peer tag source rtag comm _",
    "Probe": "_ _ _ _",
    "Iprobe": "_ _ _ _ _",
    "Mprobe": "peer tag comm message _",
    "Improbe": "peer tag comm _ message _",
    "Mrecv": "_ _ _ message _",
    "Imrecv": "_ _ _ message request",
    **dict.fromkeys(("Start", "Cancel", "Request_free"), "request"),
    "Startall": "count request",
    "Wait": "request _",
    "Waitall": "count request _",
    "Waitany": "count request _ _",
    "Test": "request _ _",
    "Testall": "count request _ _",
    **dict.fromkeys(("Waitsome", "Testany", "Testsome"), "count request _ _ _"),
    "Request_get_status": "_ _ _",
    "Comm_free": "_",
    "Pcontrol": "level",
    **COLLECTIVES,
    **{f"I{name.lower()}": f"{arguments} request" for name, arguments in COLLECTIVES.items()},
    **CREATIONS,
}
_UNMODELLED = re.compile(
    r"Put|Get|R(put|get)|(R|Get_|Rget_)?[Aa]ccumulate|Fetch_and_op|Compare_and_swap|(N|In)eighbor_\w+"
    r"|Win_(create(_dynamic)?|allocate\w*|free|fence|start|complete|post|wait|test|(un)?lock\w*|flush\w*)"
    r"|File_(open|close|sync|delete|preallocate|set_size|set_view|i?read\w*|i?write\w*|seek_shared)"
)
_JOINS_GROUPS = re.compile(r"Intercomm_\w+|Comm_(spawn\w*|accept|connect|join)")
_LINE = re.compile(r"(?:MPIX?|NBC)_(\w+):(-|-?[0-9.]+):(?:(.*):)?(-|-?[0-9.]+)")
_START = re.compile(r"(?:\s*+#.*+)*+\s*+MPI_\w+:(?:-|[0-9.]+):")
_SECOND_VERSION = re.compile(r"^MPI_Init\w*:[0-9]+\.[0-9]{2}:", re.MULTILINE)
_TITLE = "# htor's PMPI Tracer"
_LARGEST = 2**55


class Handle(NamedTuple):
    """A communicator as one rank logs it."""

    number: int
    rank: int
    size: int


@dataclass(slots=True)
class Call:
    """A function's name without MPI_, its times in nanoseconds on the rank's own clock, and its arguments."""

    name: str
    line: int
    start: int
    end: int
    arguments: dict[str, Any]
    comm: int = -1  # the communicator's number, once its members are known

    @property
    def is_unmodelled(self) -> bool:
        """Whether it passes data in a way that the model lacks."""
        return self.name not in _ARGUMENTS and self.name != "Finalize"


@dataclass
class Trace:
    """A rank's calls, but for those that are part of its work, as MPI_Wtime and MPI_Pack are."""

    path: Path
    calls: list[Call] = field(default_factory=list)
    began: int = 0  # when MPI_Init returned
    world: Handle | None = None  # the largest communicator that it names, and the first of that size
    host: str | None = None
    clock_offset: int | None = None  # added to its times, this gives rank 0's

    @property
    def is_whole(self) -> bool:
        """Whether it reaches MPI_Finalize."""
        return bool(self.calls) and self.calls[-1].name == "Finalize"

    def error(self, line: int, problem: str) -> InputError:
        """Return the error for one of its lines."""
        return InputError(f"{self.path}, line {line}: {problem}")


def is_trace(start: str) -> bool:
    """Tell from a file's start whether it is a trace."""
    return start.startswith(_TITLE) or _START.match(start) is not None


def read_trace(path: Path) -> Trace:
    """Read a rank's file. A last line without its end is one that a kill has cut."""
    files.require_modest_expansion(path)
    if _SECOND_VERSION.search(start := files.decode(files.read_start(path, 4096))) and _TITLE not in start:
        raise InputError(
            f"{path} is a trace of liballprof2, which logs neither the sizes of datatypes nor the request that a wait "
            "ends. Trace with the first liballprof, or record with: jitterlab record mpi"
        )
    trace, last_end = Trace(path), None
    with files.open_text(path) as stream:
        for number, line in enumerate(files.lines(stream, path), 1):
            if not (text := line.strip()) or text.startswith("#"):
                _note_comment(trace, text)
            elif line.endswith("\n") or (text.startswith("MPI_Finalize:") and text.endswith(":-")):
                try:
                    last_end = _add_call(trace, number, text, last_end)
                except InputError:
                    raise
                except (ValueError, TypeError, IndexError, OverflowError):
                    problem = "is not a call as liballprof writes it. Mend the line, or trace again from one thread."
                    raise trace.error(number, f"{shown(text)} {problem}") from None
    return trace


def _note_comment(trace: Trace, text: str) -> None:
    if host := re.fullmatch(r"# host(?:name)?: *(\S+?)(?:\.(?:\(none\))?)?", text):
        trace.host = host[1]
    elif offset := re.match(r"# (?:Init )?clockdiff: *(-?[0-9]{1,17}(?:\.[0-9]*)?)", text):
        trace.clock_offset = round(float(offset[1]) * 1000)  # microseconds, though the line says seconds


def _nanoseconds(text: str) -> int:
    whole, _, fraction = text.partition(".")
    return int(whole + fraction[:3].ljust(3, "0"))


def _add_call(trace: Trace, number: int, text: str, last_end: int | None) -> int | None:
    """Keep the call if it matters, and return when the last call of any kind ended."""
    if not (match := _LINE.fullmatch(text)):
        raise ValueError
    name, fields = match[1], (match[3] or "").split(":")
    if trace.is_whole and name != "Finalized":
        raise trace.error(number, "a call follows MPI_Finalize. Keep one run in each file.")
    if name in ("Init", "Init_thread"):
        if trace.calls:
            raise trace.error(number, "MPI_Init follows other calls. Keep one run in each file.")
        trace.began = _nanoseconds(match[4])
        return trace.began
    start = _nanoseconds(match[2])
    if last_end is None:
        trace.began = last_end = start
    if name == "Finalize":  # before it takes this time, the tracer waits for all ranks and writes its file
        trace.calls.append(Call(name, number, last_end, last_end, {}))
        return last_end
    end = _nanoseconds(match[4])
    if max(abs(start - trace.began), abs(end - trace.began)) > _LARGEST:
        raise trace.error(number, "this call comes over a year from MPI_Init. Mend its times.")
    if name in _ARGUMENTS:
        arguments = _arguments(_ARGUMENTS[name], fields)
        trace.calls.append(Call(name, number, start, end, arguments))
        _note_size(trace, arguments.get("comm"))
    elif name in ("Comm_rank", "Comm_size"):
        _note_size(trace, _handle(fields[0]))
    elif _JOINS_GROUPS.fullmatch(name):
        problem = "makes an intercommunicator, whose other side liballprof does not log."
        raise trace.error(number, f"MPI_{name} {problem} Record the program with: jitterlab record mpi")
    elif _UNMODELLED.fullmatch(name) or text.startswith("NBC"):
        trace.calls.append(Call(name, number, start, end, {}))
    return end


def _note_size(trace: Trace, handle: Handle | None) -> None:
    if handle and (trace.world is None or handle.size > trace.world.size):
        trace.world = handle


def _handle(text: str) -> Handle:
    handle = Handle(*map(int, text.split(",")))
    if not 0 <= handle.rank < handle.size:
        raise ValueError
    return handle


def _amount(text: str) -> int:
    if abs(amount := int(text)) >= 2**31:
        raise ValueError
    return amount


def _arguments(signature: str, fields: list[str]) -> dict[str, Any]:
    names, lists = signature.split(), signature.count("[]")
    has_lists = len(fields) == len(names) + lists
    if not has_lists and len(fields) != len(names):
        raise ValueError
    arguments: dict[str, Any] = {}
    texts = iter(fields)
    for name, text in zip(names, texts, strict=True):
        if name.endswith("[]"):
            if has_lists:
                arguments[name[:-2]] = list(map(_amount, next(texts).split(",")))
        elif name == "comm":
            arguments[name] = _handle(text)
        elif name.endswith("type"):
            arguments[name] = _amount(text.split(",")[1])
        elif name != "_":
            arguments[name] = int(text) if name in ("request", "message", "buffer") else _amount(text)
    arguments.pop("_", None)
    if any(len(arguments[name]) != arguments["comm"].size for name in ("counts", "rcounts") if name in arguments):
        raise ValueError
    return arguments
