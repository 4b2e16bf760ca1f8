"""Which call completes each request. A trace names one by the address of its variable, and logs no flag or index.

A wait ends the requests at its addresses. A test, or a wait for any or some, only may: a request that no later wait
ends is taken to end at the last of those before its variable is used again.
"""

from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count

from jitterlab.recordings.formats.liballprof.lines import Call, Trace
from jitterlab.recordings.formats.liballprof.operations import Deed, Operation
from jitterlab.recordings.mpi_table import NONE

_WAITS = ("Wait", "Waitall")
_MAY_COMPLETE = ("Test", "Testall", "Testany", "Testsome", "Waitany", "Waitsome")
_OF_REQUESTS = (*_WAITS, *_MAY_COMPLETE, "Start", "Startall", "Cancel", "Request_free")
_LONGEST_ARRAY = 2**20


def request_size(traces: list[Trace]) -> int:
    """Return the bytes in an MPI_Request: 8 in Open MPI's C, and 4 in MPICH and in Fortran."""
    return 4 if any(call.arguments.get("request", 0) % 8 for trace in traces for call in trace.calls) else 8


@dataclass(slots=True)
class _Request:
    operation: Operation
    last_try: Deed | None = None


class Requests:
    """Numbers a rank's requests, and adds a `wait` to the call that ends each. `doubts` counts what was inferred."""

    def __init__(self, trace: Trace, deeds: list[Deed], size: int, doubts: Counter[str]) -> None:
        self._trace, self._size, self._doubts = trace, size, doubts
        self._numbers = count()
        self._active: dict[int, _Request] = {}
        self._persistent: dict[int, Operation] = {}
        self._copied: deque[_Request] = deque()  # begun in one variable, and ended in another
        calls = [deed.call for deed in deeds if "request" in deed.call.arguments]
        self._begun = {call.arguments["request"] for call in calls if call.name not in _OF_REQUESTS}
        arrays = {self._addresses(call) for call in calls if call.name in _OF_REQUESTS}
        self._named: set[int] = set().union(*arrays)
        for deed in deeds:
            if "request" in deed.call.arguments:
                self._follow(deed)
        for address in list(self._active):
            self._give_up(address)
        if trace.is_whole:
            doubts["endless"] += sum(self._is_awaited(request) for request in self._copied)

    @staticmethod
    def _is_awaited(request: _Request) -> bool:
        return request.operation.op != "local" and not request.operation.cancelled

    def _addresses(self, call: Call) -> range:
        first, length = call.arguments["request"], call.arguments.get("count", 1)
        if length > _LONGEST_ARRAY:
            raise self._trace.error(call.line, f"MPI_{call.name} has {length:,} requests. Mend the line.")
        return range(first, first + length * self._size, self._size)

    def _follow(self, deed: Deed) -> None:
        call, address = deed.call, deed.call.arguments["request"]
        if call.name.endswith("_init"):
            self._give_up(address)
            self._persistent[address] = deed.operations.pop()
        elif call.name.startswith("Start"):
            for each in self._addresses(call):
                if each not in self._persistent:
                    problem = "starts a request that was made in another variable, which liballprof cannot follow."
                    raise self._trace.error(call.line, f"MPI_{call.name} {problem} Record with: jitterlab record mpi")
                deed.operations.append(replace(self._persistent[each]))
                self._begin(each, deed.operations[-1])
        elif call.name == "Cancel":
            if address in self._active:
                self._active[address].operation.cancelled = True
        elif call.name == "Request_free":
            if (request := self._active.pop(address, None)) and request.last_try:
                self._end(request, request.last_try)
        elif call.name in _OF_REQUESTS:
            self._try(deed, self._addresses(call))
        else:
            self._begin(address, deed.operations[0])

    def _begin(self, address: int, operation: Operation) -> None:
        self._give_up(address)
        if operation.op != "local":
            operation.request = next(self._numbers)
        if address in self._named:
            self._active[address] = _Request(operation)
        else:
            self._copied.append(_Request(operation))

    def _try(self, deed: Deed, addresses: Collection[int]) -> None:
        for address in addresses:
            if address not in self._active and address not in self._begun and self._copied:
                self._active[address] = self._copied.popleft()
                self._doubts["copied"] += 1
            if address in self._active and deed.call.name in _WAITS:
                self._end(self._active.pop(address), deed)
            elif address in self._active:
                self._active[address].last_try = deed
            elif deed.call.name == "Wait":
                self._doubts["idle"] += 1

    def _give_up(self, address: int) -> None:
        """Deal with the request in a variable that is used again."""
        if (request := self._active.pop(address, None)) is None:
            return
        if request.last_try is None:
            self._copied.append(request)
        else:
            self._end(request, request.last_try)
            self._doubts["any"] += request.last_try.call.name.endswith(("any", "some"))

    def _end(self, request: _Request, deed: Deed) -> None:
        if request.operation.request != NONE:
            deed.operations.append(Operation("wait", request=request.operation.request))
