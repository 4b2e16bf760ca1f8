"""Invented handlers and devices, which a user's invented programs can call. Every number is an assumption."""

from functools import cache
from typing import Any, NamedTuple

from jitterlab.workloads.superfunctions.parts import Device, Handler

_KIB = 1024
_CPI = 0.6  # of a four-wide core that never misses
_FETCHES = 0.16  # lines entered an instruction: one in 16 runs off a line's end, and one in 10 is a taken branch
_REPEATS = 4.75  # of each function's loop, which gives about 85% of hits in a 32 KiB cache
_SKEW = 3  # half of the visits go to an eighth of a region

_CODE_KIB = {
    "call entry": 4, "interrupt entry": 4, "slab": 8, "vfs": 24, "path lookup": 24, "page cache": 24, "ext3": 48,
    "journal": 32, "block layer": 32, "disk driver": 12, "sockets": 16, "tcp send": 40, "tcp receive": 40, "ip": 24,
    "network driver": 16, "paging": 32, "wait queues": 12, "processes": 48, "input": 8,
}  # fmt: skip
_OWN_KIB = 4  # of each handler, which no other runs


class _Handler(NamedTuple):
    category: str
    number: int | None
    instructions: int
    subsystem: str
    code: str
    waits: bool = False


_CALL, _INTERRUPT, _BOTTOM_HALF = "system call", "interrupt", "bottom half"
_HANDLERS = {  # numbered as on 32-bit x86
    "fork": _Handler(_CALL, 2, 40_000, "processes", "processes, paging, slab"),
    "read": _Handler(_CALL, 3, 4000, "files", "vfs, page cache", waits=True),
    "write": _Handler(_CALL, 4, 7000, "files", "vfs, page cache, ext3, journal", waits=True),
    "open": _Handler(_CALL, 5, 5000, "files", "vfs, path lookup, slab", waits=True),
    "close": _Handler(_CALL, 6, 1500, "files", "vfs, slab"),
    "unlink": _Handler(_CALL, 10, 9000, "files", "path lookup, ext3, journal", waits=True),
    "fsync": _Handler(_CALL, 118, 12_000, "files", "page cache, journal, block layer, disk driver", waits=True),
    "poll": _Handler(_CALL, 168, 2500, "network", "sockets, wait queues", waits=True),
    "pread": _Handler(_CALL, 180, 4000, "files", "vfs, page cache", waits=True),
    "mmap": _Handler(_CALL, 192, 4000, "memory", "paging, slab"),
    "stat": _Handler(_CALL, 195, 3500, "files", "vfs, path lookup"),
    "getdents": _Handler(_CALL, 220, 8000, "files", "vfs, page cache, ext3", waits=True),
    "futex": _Handler(_CALL, 240, 1500, "processes", "wait queues"),
    "accept": _Handler(_CALL, 364, 5000, "network", "sockets, tcp receive, vfs, slab", waits=True),
    "send": _Handler(_CALL, 369, 9000, "network", "sockets, tcp send, ip, network driver, slab", waits=True),
    "recv": _Handler(_CALL, 371, 3500, "network", "sockets, tcp receive, slab", waits=True),
    "keyboard": _Handler(_INTERRUPT, 1, 1000, "input", "input"),
    "nic": _Handler(_INTERRUPT, 11, 1500, "network", "network driver"),
    "ide": _Handler(_INTERRUPT, 14, 2500, "files", "disk driver"),
    "net_rx": _Handler(_BOTTOM_HALF, None, 9000, "network", "network driver, ip, tcp receive, slab, wait queues"),
    "block_done": _Handler(_BOTTOM_HALF, None, 24_000, "files", "block layer, disk driver, page cache, wait queues"),
}
_DEVICE_OF = {"files": "disk", "network": "network"}


def _code(kib: dict[str, int]) -> dict[str, Any]:
    """Return regions of 256-byte functions, each visited in proportion to its size."""
    shape = {"pattern": "calls", "burst": 4, "stride": 64, "skew": _SKEW, "repeats": _REPEATS}
    total = sum(kib.values())
    return {name: {"size": size * _KIB, "share": size / total, "shared": name} | shape for name, size in kib.items()}


def _sizes(names: str) -> dict[str, int]:
    return {name: _CODE_KIB[name] for name in names.split(", ")}


def _profile(code: dict[str, Any], tables: str) -> dict[str, Any]:
    """Return a profile with a stack, the buffer that calls fill, tables that are read, and state that is written."""
    record = {"burst": 4, "skew": _SKEW}
    data = {
        "kernel": {"size": 2 * _KIB, "share": 0.6, "writes": 0.4},
        "buffer": {"size": 8 * _KIB, "share": 0.1, "writes": 0.5, "pattern": "loop", "burst": 8},
        "kernel tables": {"size": 128 * _KIB, "share": 0.25, "shared": tables} | record,
        "kernel state": {"size": 8 * _KIB, "share": 0.05, "writes": 0.25, "shared": f"{tables} state"} | record,
    }
    return {"cpi": _CPI, "fetches": _FETCHES, "code": code, "data": data}


def _handler(name: str) -> Handler:
    row = _HANDLERS[name]
    entry = "call entry" if row.category == _CALL else "interrupt entry"
    code = _code(_sizes(f"{entry}, {row.code}") | {f"{name} itself": _OWN_KIB})
    keys = {"category": row.category, "number": row.number, "instructions": row.instructions}
    if row.category == _CALL:
        keys |= {"subsystem": row.subsystem, "device": _DEVICE_OF[row.subsystem] if row.waits else None}
    return Handler.of(keys | {"profile": _profile(code, f"kernel's {row.subsystem}")})


@cache
def handlers() -> dict[str, Handler]:
    """Return the built-in handlers."""
    return {name: _handler(name) for name in _HANDLERS}


@cache
def devices() -> dict[str, Device]:
    """Return the built-in devices. They are quick, since the paper's never hold its programs back."""
    return {
        name: Device.of({"interrupt": interrupt, "bottom_half": half, "latency": {"kind": "exponential", "mean": mean}})
        for name, interrupt, half, mean in (("disk", "ide", "block_done", "10us"), ("network", "nic", "net_rx", "5us"))
    }
