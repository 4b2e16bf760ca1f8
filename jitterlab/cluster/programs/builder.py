"""Turn MPI calls, in each rank's order, into operations and their dependencies."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.cluster.goal.graph import Operations
from jitterlab.cluster.goal.parser import CALC, OPERATION, RECV, SEND

_COLUMNS = ("kind", "rank", "size", "peer", "tag")


class Posted(NamedTuple):
    """A receive that no call has waited for yet."""

    peer: int
    size: int
    tag: int
    after: list[int]


class Builder:
    """Gathers the operations of one rank after another."""

    def __init__(self) -> None:
        self.fields, self.dependents, self.causes = array("q"), array("i"), array("i")
        self.calls = array("i")
        self.waiting_calls: dict[int, int] = {}  # by send

    def add(self, fields: tuple[int, int, int, int, int], call: int, after: list[int]) -> int:
        """Add an operation, as `_COLUMNS` has it, that depends on some causes. Return its number."""
        number = len(self.calls)
        self.fields.extend(fields)
        self.calls.append(call)
        self.causes.extend(after)
        self.dependents.extend([number] * len(after))
        return number


class Strand:
    """A rank's calls one after another, or those of a non-blocking collective beside them."""

    def __init__(self, builder: Builder, rank: int, after: Iterable[int] = ()) -> None:
        self._builder, self._rank = builder, rank
        self.after = list(after)  # what the next operation waits for
        self._sending = -1  # a send that may still have the CPU

    def calc(self, work: int) -> None:
        self.after, self._sending = [2 * self._builder.add((CALC, self._rank, work, 0, 0), 0, self.after) + 1], -1

    def send(self, peer: int, size: int, tag: int, call: int) -> int:
        """Begin a send, and return its number. What follows needs only the CPU."""
        self._sending = self._builder.add((SEND, self._rank, size, peer, tag), call, self.after)
        self.after = [2 * self._sending]
        return self._sending

    def post(self, peer: int, size: int, tag: int) -> Posted:
        if self._sending >= 0:  # posting takes no CPU, so it needs something to wait for that does
            self.calc(0)
        return Posted(peer, size, tag, self.after)

    def wait(self, receives: Iterable[Posted], sends: Iterable[int], call: int) -> None:
        """A receive gets its place in program order only here, so that the work before this call comes first."""
        builder = self._builder
        done = [builder.add((RECV, self._rank, size, peer, tag), call, after) for peer, size, tag, after in receives]
        if done:
            self._sending = -1
        for send in sends:
            builder.waiting_calls[send] = call
            done.append(send)
            self._sending = -1 if send == self._sending else self._sending
        self.after = [cause for cause in self.after if cause >> 1 not in done] + [2 * number + 1 for number in done]

    def fork(self) -> "Strand":
        if self._sending >= 0:
            self.calc(0)
        return Strand(self._builder, self._rank, self.after)

    def join(self, other: "Strand") -> None:
        self.after = self.after + other.after


class BuiltOperations(Operations):
    """What a builder has gathered. An operation's `offset` is its number there."""

    def __init__(self, name: str, ranks: int, builder: Builder) -> None:
        given = np.zeros(len(builder.calls), OPERATION)
        given["offset"] = np.arange(len(given))
        for column, values in zip(_COLUMNS, np.frombuffer(builder.fields, np.int64).reshape(-1, 5).T, strict=True):
            given[column] = values
        super().__init__(name, ranks, given, np.array(builder.dependents, np.int32), np.array(builder.causes, np.int32))
        own, waiting = np.array(builder.calls, np.int32), np.array(builder.calls, np.int32)
        waiting[list(builder.waiting_calls)] = list(builder.waiting_calls.values())
        self._own, self._waiting = (calls[self.graph.operations["offset"]] for calls in (own, waiting))

    def calls(self, largest_eager: int) -> NDArray[np.int32]:
        """A rendezvous send takes its time in the call that waits for it."""
        return np.asarray(np.where(self.graph.operations["size"] > largest_eager, self._waiting, self._own))

    def require_complete(
        self, partners: NDArray[np.int32], needs: NDArray[np.int32], finish: NDArray[np.int64]
    ) -> None:
        operations = self.graph.operations
        if needs.any() and (stuck := (partners < 0) & (needs == 0) & (operations["kind"] == SEND)).any():
            raise needs_buffering(self.path, int(operations["size"][stuck].max()))
        super().require_complete(partners, needs, finish)


def needs_buffering(name: str, size: int) -> InputError:
    """Return the error for ranks that all send before any receives."""
    return InputError(
        f"{name} deadlocks on this network: it counts on MPI to buffer a message of {size:,} bytes until its receive "
        f"is posted. Raise the network's largest eager message, as in --network S={size} (within a node, node.S)."
    )
