"""The versions of Linux that `cfs` knows, and their constants."""

import re

from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import parse_time

Version = tuple[int, ...]

_OLD = ((2, 6, 24), (2, 6, 32))
_FIRST_LATER, _FIRST_EEVDF = (4, 0), (6, 6)
_LATER = {"latency": parse_time("6ms"), "min_granularity": parse_time("0.75ms"), "imbalance": 1.17}

# What a kernel changes of 2.6.32's defaults, from each version on: kernel/sched/fair.c and topology.c.
_DEFAULTS: dict[Version, dict[str, object]] = {
    (2, 6, 24): {
        "latency": parse_time("20ms"),
        "min_granularity": parse_time("4ms"),
        "wakeup_granularity": parse_time("10ms"),
        "sleeper_credit": 1.0,
    },
    (2, 6, 32): {},
    _FIRST_LATER: _LATER | {"busy_factor": 32},
    (5, 10): _LATER | {"busy_factor": 16},
}


def version_of(kernel: str) -> Version:
    """Return the numbers that name a release, from text such as "5.15" or "5.15.0-91-generic"."""
    match = re.match(r"2\.6\.\d{1,3}(?!\d)|\d{1,3}\.\d{1,3}(?!\d)", kernel)
    version = tuple(map(int, match[0].split("."))) if match else ()
    if version >= _FIRST_EEVDF:
        raise InputError(f'Linux has no CFS from 6.6 on. For {kernel}, use kind = "eevdf" without this key.')
    if version not in _OLD and version < _FIRST_LATER:
        raise InputError(f'{shown(kernel)} is not a known kernel. Give "2.6.24", "2.6.32", or "4.0" to "6.5".')
    return version


def as_kernel(value: object) -> str:
    """Return a known kernel's name. A number will do, where it cannot have lost a zero that matters."""
    if value == 5.1:
        raise InputError("the number 5.1 may be Linux 5.1 or 5.10. Write it in quotes, or as 5.10.0.")
    version_of(str(value))
    return str(value)


def is_later(kernel: str) -> bool:
    """Tell whether a kernel wakes and balances tasks as 6.12 does, rather than as 2.6.32."""
    return version_of(kernel) >= _FIRST_LATER


def defaults_of(kernel: str) -> dict[str, object]:
    """Return the defaults that a kernel changes."""
    return _DEFAULTS[max(first for first in _DEFAULTS if first <= version_of(kernel))]
