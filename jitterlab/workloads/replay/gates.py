"""The operations by which replayed threads keep their recorded dependencies.

A `kind` is a position in `SYNC_KINDS`, or None for a dependency that is none of the six.
"""

from dataclasses import dataclass

from jitterlab.workloads.ops import Operation, Waitable


@dataclass(slots=True)
class Await(Operation):
    """Block until a `Release` names `on`."""

    on: Waitable
    kind: int | None


@dataclass(slots=True)
class Release(Operation):
    """Wake every thread that awaits one of `on`."""

    on: tuple[Waitable, ...]
    kind: int | None
    at_barrier: bool = False


@dataclass(slots=True)
class Doze(Operation):
    """Sleep for a time, or until a `Rouse` names `on`."""

    time_ns: int
    on: Waitable


@dataclass(slots=True)
class Rouse(Operation):
    """End the doze on `on`, if there is one."""

    on: Waitable
