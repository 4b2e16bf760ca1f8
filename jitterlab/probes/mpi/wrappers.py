"""Write a wrapper for each function of the user's own mpi.h, so that none is missed.

A function is modelled below, or is a cheap local one that counts as work, or else is recorded as unmodelled.
Arguments are named by position, a0 and on, which the standard fixes for a function and for all its forms.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PROTOTYPE = re.compile(r"\bint\s+P(MPIX?_\w+)\s*\(([^()]*)\)")
_PARAMETER = re.compile(r"((?:const\s+)?(?:(?:unsigned|struct|long)\s+)?\w+(?:\s|\*|\bconst\b)*)\w*\s*((?:\[.*\])?)")
_CHEAP = re.compile(
    r"(T|Type|Info|Group|Op|Errhandler|Error|Add_error|Remove_error|Delete_error|Attr|Keyval|Status|Grequest|Abi)_.*"
    r"|(Pack|Unpack|Query|GPU_query|Session_get|Get_(address|count|elements|hw|library|processor|version)).*"
    r"|.*_(errhandler|keyval|attr|c2f|f2c|toint)|(Comm|Win)_[gs]et_name"
    r"|Comm_(rank|size|group|compare|test_inter|remote_.*|get_.*)|Win_(get_.*|shared_query)"
    r"|Cart_(coords|get|map|rank|shift)|(Cartdim|Graphdims|Graph)_get|Graph_map|(Dist_g|G)raph_neighbors.*"
    r"|Address|Alloc_mem|Free_mem|Buffer_attach|Dims_create|Finalized|Initialized|Is_thread_main|Reduce_local"
    r"|Register_datarep|Test_cancelled|Topo_test"
)


class Steps(NamedTuple):
    """The C that a wrapper runs around MPI's own function. `c` is the call."""

    after: str = ""  # if it succeeds
    before: str = ""
    otherwise: str = "LOCAL"  # its op, if it adds none
    failing: str = ""


def _collective(op: str, comm: int, blocks: str, *, root: str = "NONE", share: str = "OWN_BLOCK") -> str:
    return f"collective(c, {op}, a{comm}, {root}, {share}, {blocks});"


def _sent(given: str, in_place: str, buffer: str = "a0") -> str:
    return f"{buffer} == MPI_IN_PLACE ? {in_place} : {given}"


def _waiting(count: str, requests: str, status: str, done: str, indexes: str = "NULL", *, poll: bool = False) -> Steps:
    before = f"{'polling(c); ' * poll}watch(c, {count}, {requests}); {status}"
    after = f"completed(c, {requests}, {done}, {indexes}, {status.split()[0]});"
    return Steps(after, before, failing=f"failed(c, {count}, {requests});")


def _status(n: int) -> str:
    return f"a{n} = one_status(c, a{n});"


def _statuses(n: int) -> str:
    return f"a{n} = many_statuses(c, a0, a{n});"


def _creating(new: int, *, grid: bool = False) -> Steps:
    return Steps(f"created(c, a0, *a{new}, {str(grid).lower()});")


_FIRST, _SECOND, _SECOND_V = "SAME(a1, a2)", "SAME(a4, a5)", "COUNTS(a4, a6)"
_SEND = "message(c, {}, a1, a2, a3, a4, a5);"
# Each of these may also have a non-blocking form, a persistent one and ones for large counts.
_OPERATIONS = {
    "Send": _SEND.format("SEND"),
    "Rsend": _SEND.format("SEND"),
    "Ssend": _SEND.format("SSEND"),
    "Bsend": _SEND.format("BSEND"),
    "Recv": _SEND.format("RECV"),
    "Sendrecv": "message(c, SEND, a1, a2, a3, a4, a10); message(c, RECV, a6, a7, a8, a9, a10);",
    "Sendrecv_replace": "message(c, SEND, a1, a2, a3, a4, a7); message(c, RECV, a1, a2, a5, a6, a7);",
    "Barrier": _collective("BARRIER", 0, "(struct blocks){0}"),
    "Bcast": _collective("BCAST", 4, _FIRST, root="a3"),
    "Reduce": _collective("REDUCE", 6, "SAME(a2, a3)", root="a5"),
    "Allreduce": _collective("ALLREDUCE", 5, "SAME(a2, a3)"),
    "Scan": _collective("SCAN", 5, "SAME(a2, a3)"),
    "Exscan": _collective("SCAN", 5, "SAME(a2, a3)"),
    "Reduce_scatter": _collective("REDUCE_SCATTER", 5, "COUNTS(a2, a3)", share="ALL_BLOCKS"),
    "Reduce_scatter_block": _collective("REDUCE_SCATTER", 5, "SAME(a2, a3)", share="ALL_BLOCKS"),
    "Gather": _collective("GATHER", 7, _sent(_FIRST, _SECOND), root="a6"),
    "Gatherv": _collective("GATHER", 8, _sent(_FIRST, _SECOND_V), root="a7"),
    "Scatter": _collective("SCATTER", 7, _sent(_SECOND, _FIRST, "a3"), root="a6"),
    "Scatterv": _collective("SCATTER", 8, _sent("SAME(a5, a6)", "COUNTS(a1, a3)", "a4"), root="a7"),
    "Allgather": _collective("ALLGATHER", 6, _sent(_FIRST, _SECOND)),
    "Allgatherv": _collective("ALLGATHER", 7, _sent(_FIRST, _SECOND_V)),
    "Alltoall": _collective("ALLTOALL", 6, _sent(_FIRST, _SECOND), share="ALL_BLOCKS"),
    "Alltoallv": _collective("ALLTOALL", 8, _sent("COUNTS(a1, a3)", "COUNTS(a5, a7)"), share="ALL_BLOCKS"),
    "Alltoallw": _collective("ALLTOALL", 8, _sent("TYPES(a1, a3)", "TYPES(a5, a7)"), share="ALL_BLOCKS"),
    "Neighbor_allgather": f"neighbours(c, a6, {_FIRST}, {_SECOND});",
    "Neighbor_allgatherv": f"neighbours(c, a7, {_FIRST}, {_SECOND_V});",
    "Neighbor_alltoall": f"neighbours(c, a6, {_FIRST}, {_SECOND});",
    "Neighbor_alltoallv": "neighbours(c, a8, COUNTS(a1, a3), COUNTS(a5, a7));",
    "Neighbor_alltoallw": "neighbours(c, a8, TYPES(a1, a3), TYPES(a5, a7));",
}
_PROBED = Steps("add(c, receive);", "struct operation receive = take_probed(a3);")
_BLOCKING = {name: Steps(after) for name, after in _OPERATIONS.items()} | {
    "Recv": Steps("received(c, a3, a5, a6);", _status(6)),
    "Sendrecv": Steps("message(c, SEND, a1, a2, a3, a4, a10); received(c, a8, a10, a11);", _status(11)),
    "Sendrecv_replace": Steps("message(c, SEND, a1, a2, a3, a4, a7); received(c, a5, a7, a8);", _status(8)),
    "Probe": Steps(),
    "Iprobe": Steps("c->found = *a3;", "polling(c);"),
    "Mprobe": Steps("probed(c, a2, *a3, a4);", _status(4)),
    "Improbe": Steps("if ((c->found = *a3)) probed(c, a2, *a4, a5);", f"polling(c); {_status(5)}"),
    "Mrecv": _PROBED,
    "Start": Steps("started(c, 1, a0);", "watch(c, 1, a0);"),
    "Startall": Steps("started(c, a0, a1);", "watch(c, a0, a1);"),
    "Wait": _waiting("1", "a0", _status(1), "1"),
    "Waitall": _waiting("a0", "a1", _statuses(2), "a0"),
    "Waitany": _waiting("a0", "a1", _status(3), "1", "a2"),
    "Waitsome": _waiting("a0", "a1", _statuses(4), "*a2", "a3"),
    "Test": _waiting("1", "a0", _status(2), "!!*a1", poll=True),
    "Testall": _waiting("a0", "a1", _statuses(3), "*a2 ? a0 : 0", poll=True),
    "Testany": _waiting("a0", "a1", _status(4), "!!*a3", "a2", poll=True),
    "Testsome": _waiting("a0", "a1", _statuses(4), "*a2", "a3", poll=True),
    "Request_get_status": Steps("c->found = *a1;", "polling(c);"),
    "Win_test": Steps("c->found = *a1;", "polling(c);", "UNMODELLED"),
    "Parrived": Steps("c->found = *a2;", "polling(c);", "UNMODELLED"),
    "Cancel": Steps(before="cancelling(a0);"),
    "Request_free": Steps("freed(c, a0);", "watch(c, 1, a0);"),
    "Buffer_detach": Steps(),
    "Comm_dup": _creating(1),
    "Comm_dup_with_info": _creating(2),
    "Comm_create": _creating(2),
    "Comm_split": _creating(3),
    "Comm_split_type": _creating(4),
    "Cart_create": _creating(5, grid=True),
    "Cart_sub": _creating(2),
    "Graph_create": _creating(5),
    "Dist_graph_create": _creating(8),
    "Dist_graph_create_adjacent": _creating(9),
    "Intercomm_merge": _creating(2),
    "Comm_create_group": Steps("created_by_members(c, *a3);"),
    "Comm_create_from_group": Steps("created_by_members(c, *a4);"),
    "Intercomm_create": Steps("created_by_members(c, *a5);"),
    "Comm_free": Steps(before="freeing(a0);"),
    "Comm_disconnect": Steps(before="freeing(a0);", otherwise="UNMODELLED"),
    "Pcontrol": Steps("add(c, (struct operation){PCONTROL, NONE, NONE, a0, 0});"),
    "Finalize": Steps("header->finalized = true;"),
    "Abort": Steps(before="returned(c, MPI_SUCCESS); leave(c); return real(a0, a1);"),  # which does not return
}
_IMMEDIATE = {f"I{name.lower()}": Steps(after) for name, after in _OPERATIONS.items()} | {
    "Imrecv": _PROBED,
    "Comm_idup": _creating(1),
    "Comm_idup_with_info": _creating(2),
}
_PERSISTENT = {f"{name}_init": Steps(after) for name, after in _OPERATIONS.items()}
_FORMS = {"BLOCKING": _BLOCKING, "IMMEDIATE": _IMMEDIATE, "PERSISTENT": _PERSISTENT}

_WRAPPER = """
int {function}({parameters})
{{
    __typeof__(&P{function}) real = REAL(P{function});
    struct call call, *c = &call;
    if (!{enter})
        return real({arguments});
    {before}
    int result = real({arguments});
    {leave}
    return result;
}}
extern __typeof__(P{function}) P{function} __attribute__((alias("{function}")));
"""
_CALLER = "__builtin_return_address(0)"


def wrappers(header: str) -> str:
    """Return the C of all wrappers, given the preprocessed mpi.h."""
    declarations = re.sub(r"(?m)^#.*", "", header)
    return "".join(
        _wrapper(function, list(_parameters(parameters)))
        for function, parameters in dict(_PROTOTYPE.findall(declarations)).items()
        if not _CHEAP.fullmatch(_plain_name(function))
    )


def _plain_name(function: str) -> str:
    return function.partition("_")[2].removesuffix("_c")


def _parameters(declared: str) -> Iterator[str]:
    for position, text in enumerate(map(str.strip, declared.split(","))):
        parts = None if text == "void" else _PARAMETER.fullmatch(text)
        yield f"{parts[1].strip()} a{position}{parts[2]}" if parts else text


def _wrapper(function: str, parameters: list[str]) -> str:
    name = _plain_name(function)
    arguments = [f"a{position}" for position, text in enumerate(parameters) if text not in ("void", "...")]
    known = ((form, table[name]) for form, table in _FORMS.items() if name in table)
    form, steps = next(known, ("BLOCKING", Steps(otherwise="UNMODELLED")))
    if name in ("Init", "Init_thread"):
        enter, leave = f'enter_init(c, "{function}")', f"leave_init(c, result, {_CALLER});"
    else:
        after = steps.after + (f" requested(c, {arguments[-1]});" if form != "BLOCKING" else "")
        enter = f'enter(c, "{function}", {form}, {steps.otherwise}, {_CALLER})'
        leave = f"if (returned(c, result)) {{ {after} }} else {{ {steps.failing} }}\n    leave(c);"
    return _WRAPPER.format(
        function=function,
        parameters=", ".join(parameters),
        arguments=", ".join(arguments),
        enter=enter,
        before=steps.before,
        leave=leave,
    )
