"""A private tracefs instance. Nothing outside it is changed, and it is removed however the process ends."""

import ctypes
import os
import re
import secrets
import subprocess
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from jitterlab.base.errors import InputError

_FSOPEN, _FSCONFIG, _FSMOUNT = 430, 431, 432  # system calls, since Linux 5.2
_CLOSE_ON_EXEC, _CREATE = 1, 6
# It outlives even a SIGKILL of this process: its input then closes, and it removes the instance.
_JANITOR = """trap '' HUP INT TERM QUIT; read -r _
for _ in 1 2 3 4 5; do [ -d "$1" ] || exit 0; rmdir "$1" && exit 0; sleep 1; done"""
# A new instance copies its options from the top one, where anybody may have changed them.
_OPTIONS = {"context-info": 1, "irq-info": 1, "overwrite": 0} | dict.fromkeys(
    (
        "latency-format",
        "raw",
        "hex",
        "bin",
        "fields",
        "verbose",
        "stacktrace",
        "userstacktrace",
        "sym-offset",
        "sym-addr",
    ),
    0,
)
_STAMP = re.compile(rb"\[\d+\] +(?:\S+ +)?(\d+)\.(\d{6}): ")
_RAW_STAMP = re.compile(rb"\d+ \d+ (\d+) ")


def _refusal(reason: object) -> InputError:
    return InputError(
        f"Attribution traces the kernel, which this process cannot ({reason}). It needs root (in a container, "
        "CAP_SYS_ADMIN) or write access to /sys/kernel/tracing/instances, and a Linux kernel with tracefs. Run it "
        "under sudo, or leave out --attribute: plain measure still shows the change in /proc/interrupts."
    )


def _mounted_root() -> Path | None:
    with suppress(OSError):
        for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
            _, place, kind = line.split()[:3]
            if kind == "tracefs" and os.access(Path(place, "instances"), os.W_OK):
                return Path(place)
    return None


def _detached_mount() -> int:
    """Return a descriptor of a mount that is in no directory tree, so that nobody else sees it."""
    libc = ctypes.CDLL(None, use_errno=True)

    def call(*arguments: int | bytes) -> int:
        result = libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return int(result)

    context = call(_FSOPEN, b"tracefs", _CLOSE_ON_EXEC)
    try:
        call(_FSCONFIG, context, _CREATE, 0, 0, 0)
        return call(_FSMOUNT, context, _CLOSE_ON_EXEC, 0)
    finally:
        os.close(context)


class Instance:
    """A trace buffer with its own events, clock and options."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def set(self, name: str, value: object) -> None:
        """Write one of the instance's control files."""
        try:
            (self.folder / name).write_text(f"{value}\n")
        except OSError as error:
            raise InputError(
                f"The kernel refused {value} for the trace's {name}: {error.strerror}. "
                "Measure fewer CPUs or for less time, or leave out --attribute."
            ) from None

    def events(self, *patterns: str) -> list[str]:
        """Return the events that this kernel has, among patterns such as "irq/softirq_*"."""
        root = self.folder / "events"
        return sorted(str(path.relative_to(root)) for pattern in patterns for path in root.glob(pattern))

    def watch(self, cpus: tuple[int, ...], buffer_bytes: int) -> None:
        """Trace only these CPUs, each into a buffer that keeps the earliest events if it fills."""
        mask = sum(1 << cpu for cpu in cpus)
        words = [f"{mask >> shift & 0xFFFFFFFF:x}" for shift in range(0, mask.bit_length(), 32)]
        self.set("tracing_cpumask", ",".join(reversed(words)))
        for option, value in _OPTIONS.items():
            if (self.folder / "options" / option).exists():  # older kernels lack some
                self.set(f"options/{option}", value)
        for cpu in cpus:
            self.set(f"per_cpu/cpu{cpu}/buffer_size_kb", buffer_bytes // 1024)

    def dropped(self, cpu: int) -> int:
        """Return the number of events that found no room."""
        stats = (self.folder / f"per_cpu/cpu{cpu}/stats").read_text()
        return sum(map(int, re.findall(r"(?:overrun|dropped events): (\d+)", stats)))

    def copy_text(self, cpu: int, target: BinaryIO) -> int | None:
        """Write a CPU's stopped trace as ftrace text, with nanoseconds. Return the time of its last event.

        The kernel's text rounds times to microseconds, which is as long as many handlers run. Its raw view
        has the same events in the same order with whole times, but no names.
        """
        trace = self.folder / f"per_cpu/cpu{cpu}/trace"
        self.set("options/raw", 1)
        with open(trace, "rb") as lines:
            exact = array("q", (int(match[1]) for match in map(_RAW_STAMP.match, lines) if match))
        self.set("options/raw", 0)
        with open(trace, "rb") as lines:
            target.writelines(with_exact_times(lines, exact))
        return exact[-1] if exact else None


def with_exact_times(lines: Iterable[bytes], exact_ns: Sequence[int]) -> Iterator[bytes]:
    """Yield the events' lines, each with the next of `exact_ns` in place of its rounded time."""
    place = 0
    for line in lines:
        if stamp := _STAMP.search(line):
            rounded = int(stamp[1] + stamp[2]) * 1000
            while place < len(exact_ns) and exact_ns[place] < rounded - 1000:
                place += 1
            if place < len(exact_ns) and exact_ns[place] <= rounded + 1000:
                line = b"%s%d.%09d%s" % (line[: stamp.start(1)], *divmod(exact_ns[place], 10**9), line[stamp.end(2) :])
                place += 1
            yield line


@contextmanager
def private_instance() -> Iterator[Instance]:
    """Yield a new instance with tracing off, or say which privilege is missing."""
    if sys.platform != "linux":
        raise _refusal("this is not Linux")
    with ExitStack() as stack:
        try:
            root, descriptors = _mounted_root(), []
            if root is None:
                descriptors.append(_detached_mount())
                stack.callback(os.close, descriptors[0])
                root = Path(f"/proc/self/fd/{descriptors[0]}")
            folder = root / "instances" / f"jitterlab-{os.getpid()}-{secrets.token_hex(3)}"
            janitor = ["/bin/sh", "-c", _JANITOR, "jitterlab-cleanup", str(folder)]
            quiet = subprocess.DEVNULL
            stack.enter_context(
                subprocess.Popen(
                    janitor,
                    stdin=subprocess.PIPE,
                    stdout=quiet,
                    stderr=quiet,
                    pass_fds=descriptors,
                    start_new_session=True,
                )
            )
            folder.mkdir()
        except OSError as error:
            raise _refusal(error.strerror) from None
        try:
            instance = Instance(folder)
            instance.set("tracing_on", 0)
            yield instance
        finally:
            with suppress(OSError):  # if it is still busy, the janitor tries again
                folder.rmdir()
