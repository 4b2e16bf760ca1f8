"""The typed events by which parts observe one another.

A part makes an event only if its list of listeners is not empty, so unheard events cost nothing.
Listeners must change nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

__all__ = [
    "Created", "Delaying", "Detoured", "Dispatched", "Ended", "Framed", "Joined", "Occupied", "SpeedChanged",
    "Stopped", "Switched", "SystemCall", "Waited", "Waiting", "Woke",
]  # fmt: skip


class Occupied(NamedTuple):
    """A core's time went to one account. It is sent once that time is over, for all time but idle."""

    core: int
    account: int
    task: str | None  # None for a detour
    start: int
    end: int


class Dispatched(NamedTuple):
    """A core whose pace can vary turned to another of the ledger's accounts, such as work, spin or idle.

    It is sent as that time begins. Stalls, transitions and detours do not count.
    """

    core: int
    account: int
    time: int


class Waited(NamedTuple):
    """A task waited: for a mutex, condition, barrier, thread, sleep or system call. Sent as it is released."""

    task: str
    core: int  # where it last ran
    reason: str
    start: int
    end: int


class SystemCall(NamedTuple):
    """A task entered the kernel, or left it."""

    task: str
    core: int
    entering: bool
    time: int


class Identity(Protocol):
    """What hardware is told of a thread. One that is not `background` is time sensitive."""

    name: str
    number: int
    background: bool


class Detoured(NamedTuple):
    """A noise source had a core. It is sent once that time is over, maybe in pieces."""

    core: int
    source: int
    start: int
    end: int


class Switched(NamedTuple):
    """A core turned to a thread, or with None preempted the one that it had."""

    core: int
    thread: Identity | None
    time: int


class Stopped(NamedTuple):
    """A `task` left its core, for whatever reason."""

    core: int
    task: Any
    time: int


class Waiting(NamedTuple):
    """A core's thread began to wait. If it spins first, it is sent again when it `blocks`."""

    core: int
    for_lock: bool
    blocks: bool
    time: int


class Woke(NamedTuple):
    """A core's thread, or with None a timer or device, ended the waits of `threads`."""

    core: int | None
    threads: Sequence[Identity]
    at_barrier: bool
    time: int


class Delaying(NamedTuple):
    """A core's thread entered the kernel for a noise source's delay, or left it."""

    core: int
    source: int
    entering: bool
    time: int


class Created(NamedTuple):
    """A thread was created by the one on a core, or with None at the start of the run."""

    core: int | None
    thread: Identity
    time: int


class Ended(NamedTuple):
    """A core's thread ended."""

    core: int
    thread: Identity
    time: int


class Joined(NamedTuple):
    """A core's thread returned from joining `other`."""

    core: int
    other: Identity
    time: int


class Frame(NamedTuple):
    """A span of a program that is due `deadline_ns` after its `release`. Threads share it by name and number."""

    name: str
    number: int
    release: int
    deadline_ns: int | None


class Framed(NamedTuple):
    """A core's thread ended its frame, and maybe began another."""

    core: int
    thread: Identity
    frame: Frame | None
    time: int


class SpeedChanged(NamedTuple):
    """A `part` changed a core's `clock`, which is its frequency over the machine's, or just the `speed` of its work."""

    core: int
    clock: float
    speed: float
    time: int
    part: str
    stall_ns: int


_Event = TypeVar("_Event")

# `make(Occupied, (core, ...))` takes half the time of the class's own constructor, for the most frequent events.
make: Callable[[type[Any], tuple[Any, ...]], Any] = tuple.__new__


class Events:
    """The listeners of one run, by type of event."""

    def __init__(self) -> None:
        self._listeners: defaultdict[type[Any], list[Callable[[Any], object]]] = defaultdict(list)

    def listeners(self, event_type: type[_Event]) -> list[Callable[[_Event], object]]:
        """Return the live list for a type: append to it to listen, and call its members to send."""
        return self._listeners[event_type]

    def send(self, event: object) -> None:
        """Hand an event to the listeners of its type."""
        for listener in self._listeners[type(event)]:
            listener(event)
