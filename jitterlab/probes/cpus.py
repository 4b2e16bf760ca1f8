"""The CPUs that this process may use."""

import os
from pathlib import Path

from jitterlab.base.cgroups import find_quota as find_quota
from jitterlab.base.errors import InputError
from jitterlab.base.units import parse_cpu_list

_CPU_FOLDER = Path("/sys/devices/system/cpu")


def can_pin() -> bool:
    """Tell whether threads can be bound to CPUs on this platform."""
    return hasattr(os, "sched_setaffinity")


def pin(cpus: set[int]) -> bool:
    """Bind the calling thread, and tell whether that worked."""
    try:
        os.sched_setaffinity(0, cpus)
    except (AttributeError, OSError):
        return False
    return True


def allowed_cpus() -> tuple[int, ...]:
    """Return the CPUs that the calling thread may run on now."""
    return tuple(sorted(os.sched_getaffinity(0)) if can_pin() else range(os.cpu_count() or 1))


def choose_cpus(wanted: object, quota: float | None) -> tuple[int, ...]:
    """Return the CPUs that were asked for, or else those allowed, up to the quota.

    A CPU outside the present affinity is fine if a thread can move there, as with isolated CPUs.
    """
    allowed = allowed_cpus()
    if wanted is None:
        return allowed[: None if quota is None else max(int(quota), 1)]
    cpus = parse_cpu_list(wanted)
    for cpu in sorted(set(cpus) - set(allowed)):
        if not _is_reachable(cpu):
            raise InputError(
                f"CPU {cpu} does not exist or is closed to this process. Choose from {write_list(allowed)}."
            )
    return cpus


def write_list(cpus: tuple[int, ...]) -> str:
    """Write sorted CPUs in the kernel's notation."""
    present = set(cpus)
    firsts, lasts = ([cpu for cpu in cpus if cpu + step not in present] for step in (-1, 1))
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def _listed(name: str) -> tuple[int, ...]:
    try:
        text = (_CPU_FOLDER / name).read_text().strip()
    except OSError:
        return ()
    return parse_cpu_list(text) if text else ()


def online_count() -> int | None:
    """Return how many CPUs the host has online, whatever this process may use."""
    return len(_listed("online")) or os.cpu_count()


def isolated_cpus() -> tuple[int, ...]:
    """Return the CPUs of `isolcpus=`, which are in no inherited affinity."""
    return _listed("isolated")


def isolated_within_reach() -> tuple[int, ...]:
    """Return those that a thread can move to, or none if somebody has narrowed this process's affinity further."""
    isolated = isolated_cpus()
    if set(allowed_cpus()) != set(_listed("online")) - set(isolated):
        return ()
    return tuple(filter(_is_reachable, isolated))


def _is_reachable(cpu: int) -> bool:
    allowed = allowed_cpus()
    reachable = pin({cpu})
    pin(set(allowed))
    return reachable
