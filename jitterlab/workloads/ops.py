"""The operations that a thread's program yields.

A program is a generator function that takes the thread's `Context`:

    def worker(me):
        yield ops.compute("1ms")
        yield ops.lock(mutex)
        yield ops.compute(me.draw(critical_section))
        yield ops.unlock(mutex)

A time here is text with a unit, or a whole number of nanoseconds such as `Context.draw` returns.
Operations and synchronisation objects hold no state, so they can be made once and used in every run.
"""

from collections.abc import Callable, Generator, Sized
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import parse_cpu_list, parse_time
from jitterlab.workloads.profile import Profile, as_profile
from jitterlab.workloads.trace import Trace

if TYPE_CHECKING:
    from jitterlab.workloads.context import Context

__all__ = [
    "Barrier",
    "Condition",
    "Mutex",
    "Thread",
    "barrier",
    "broadcast",
    "compute",
    "end_frame",
    "frame",
    "join",
    "lock",
    "phase",
    "set_affinity",
    "signal",
    "sleep",
    "spawn",
    "syscall",
    "unlock",
    "wait",
]

_parse_text = lru_cache(maxsize=1024)(parse_time)


def _time(value: object) -> int:
    if type(value) is int and value >= 0:
        return value
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(parse_time(f"{int(value)}ns"))
    if isinstance(value, float) and value:
        raise InputError(
            f"The time {shown(value)} is a float. Give whole nanoseconds, with round(), or text like '1.5ms'."
        )
    return int(_parse_text(value) if isinstance(value, str) else parse_time(value))


References = Profile | Trace | None


def _references(value: object) -> References:
    return value if value is None or isinstance(value, Profile | Trace) else as_profile(value)


def _checked(value: Any, wanted: type[Any], operation: str) -> Any:
    if not isinstance(value, wanted):
        raise InputError(f"{operation}() was given {shown(value)}. Give it a {wanted.__name__}.")
    return value


class Operation:
    """What a program may yield. Make one with the functions of this module."""

    __slots__ = ()


Program = Generator[Operation, Any, None]


@dataclass(frozen=True, eq=False)
class Thread:
    """A thread to start. `nice` weighs it under `cfs`; a higher `priority` wins under `fifo` and `round-robin`.

    A `background` thread is interference: the ideal run lacks it, and the run does not wait for its end.
    """

    name: str
    program: Callable[["Context"], Program]
    _: KW_ONLY
    nice: int = 0
    priority: int = 0
    cores: Any = None  # its affinity: a list or text such as "0-3"; all cores if None
    background: bool = False
    time_slice: Any = None  # what it asks of `eevdf`, from 0.1 to 100 ms

    def __post_init__(self) -> None:
        if not callable(self.program):
            raise InputError(f"Thread {self.name!r}: give the generator function itself, without calling it.")
        if self.nice not in range(-20, 20):
            raise InputError(f"Thread {self.name!r}: nice is {shown(self.nice)}. Give a number from -20 to 19.")
        if self.cores is not None:
            try:
                object.__setattr__(self, "cores", parse_cpu_list(self.cores))
            except InputError as error:
                raise InputError(f"Thread {self.name!r}: {error}") from None
        if self.time_slice is not None:
            object.__setattr__(self, "time_slice", _time(self.time_slice))
            if not 10**5 <= self.time_slice <= 10**8:
                raise InputError(f"Thread {self.name!r}: its time_slice is out of range. Give 0.1ms to 100ms.")


class Waitable:
    """Something to wait on. A waiter spins on its core for up to `spin`, and then blocks."""

    def __init__(self, name: str | None = None, *, spin: object = 0) -> None:
        self.name = name or type(self).__name__.lower()
        self.spin_ns = _time(spin)


class Mutex(Waitable):
    """A lock, handed to its waiters in the order in which they came."""


class Condition(Waitable):
    """A condition variable. It has no spurious wake-ups."""


class Barrier(Waitable):
    """A meeting point that opens each time `parties` threads have reached it."""

    def __init__(self, parties: int, name: str | None = None, *, spin: object = 0) -> None:
        super().__init__(name, spin=spin)
        if not isinstance(parties, Integral) or parties < 1:
            raise InputError(f"A barrier for {shown(parties)} threads cannot open. Give a count of 1 or more.")
        self.parties: int = int(parties)


@dataclass(slots=True)
class Compute(Operation):
    work_ns: int
    references: References = None


@dataclass(slots=True)
class Phase(Operation):
    work_ns: int
    references: References = None


@dataclass(slots=True)
class Syscall(Operation):
    work_ns: int
    blocks_ns: int
    references: References = None


@dataclass(slots=True)
class Sleep(Operation):
    time_ns: int


@dataclass(slots=True)
class Lock(Operation):
    mutex: Mutex


@dataclass(slots=True)
class Unlock(Operation):
    mutex: Mutex


@dataclass(slots=True)
class Wait(Operation):
    condition: Condition
    mutex: Mutex


@dataclass(slots=True)
class Signal(Operation):
    condition: Condition
    everyone: bool


@dataclass(slots=True)
class Arrive(Operation):
    barrier: Barrier


@dataclass(slots=True)
class Spawn(Operation):
    thread: Thread


@dataclass(slots=True)
class Join(Operation):
    thread: Thread


@dataclass(slots=True)
class SetAffinity(Operation):
    cores: tuple[int, ...]


@dataclass(slots=True)
class Frame(Operation):
    begins: bool
    deadline_ns: int | None = None
    name: str | None = None
    period_ns: int | None = None


def compute(work: object, references: object = None) -> Operation:
    """Do this much work, measured at `machine.work_frequency`, without noise and without stalls.

    On a machine with caches it makes `references`: a `Profile`, a built-in one's name, or a `Trace`. Each goes on where
    this thread last left it.
    """
    return Compute(_time(work), _references(references))


def phase(work: object, references: object = None) -> Operation:
    """Compute, and then bear one draw from each `per-phase` noise source."""
    return Phase(_time(work), _references(references))


def syscall(work: object, blocks: object = 0, references: object = None) -> Operation:
    """Do work in the kernel, and then wait off the core for `blocks`, as for a device.

    Without `references`, it makes those of the machine's kernel.
    """
    return Syscall(_time(work), _time(blocks), _references(references))


def sleep(time: object) -> Operation:
    """Leave the core for this long."""
    return Sleep(_time(time))


def lock(mutex: Mutex) -> Operation:
    """Take a mutex, waiting for it if need be."""
    return Lock(_checked(mutex, Mutex, "lock"))


def unlock(mutex: Mutex) -> Operation:
    """Give up a mutex that this thread holds."""
    return Unlock(_checked(mutex, Mutex, "unlock"))


def wait(condition: Condition, mutex: Mutex) -> Operation:
    """Give up the mutex, wait for a signal, and take the mutex again."""
    return Wait(_checked(condition, Condition, "wait"), _checked(mutex, Mutex, "wait"))


def signal(condition: Condition) -> Operation:
    """Wake the thread that has waited longest on a condition, if there is one."""
    return Signal(_checked(condition, Condition, "signal"), everyone=False)


def broadcast(condition: Condition) -> Operation:
    """Wake every thread that waits on a condition."""
    return Signal(_checked(condition, Condition, "broadcast"), everyone=True)


def barrier(barrier: Barrier) -> Operation:
    """Wait until all the barrier's parties have reached it."""
    return Arrive(_checked(barrier, Barrier, "barrier"))


def frame(deadline: object = None, name: str | None = None, *, period: object = None) -> Operation:
    """Begin a frame that is due `deadline` after its release, and end this thread's last one.

    The release is when the thread was created or woken, if it has done no work since, and else now. With a `period`,
    which is also the default deadline, it waits for the next release; those that an overrun has passed are missed.
    Threads that give the same `name` share their frames: the first of each is one frame, and so on.
    """
    period_ns = None if period is None else _time(period)
    if period_ns == 0:
        raise InputError("A frame cannot have a period of 0. Give a time above zero.")
    return Frame(True, period_ns if deadline is None else _time(deadline), name, period_ns)


def end_frame() -> Operation:
    """End this thread's frame without beginning another."""
    return Frame(False)


def set_affinity(cores: object) -> Operation:
    """From now on, run only on these cores: a list, or text such as "0-3"."""
    is_empty = isinstance(cores, Sized) and not len(cores)  # refused when it is carried out, in the thread's name
    return SetAffinity(() if is_empty else parse_cpu_list(cores))


def spawn(thread: Thread) -> Operation:
    """Start a thread. The yield gives it back, for `join`."""
    return Spawn(_checked(thread, Thread, "spawn"))


def join(thread: Thread) -> Operation:
    """Wait for a thread to end."""
    return Join(_checked(thread, Thread, "join"))
