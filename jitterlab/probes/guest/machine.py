"""Run a guest under QEMU: a PC with a SCSI disk, and with no network device or shared folder."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.base.units import format_time
from jitterlab.probes.child import started
from jitterlab.probes.guest.images import write_archive
from jitterlab.probes.guest.kernel import OBTAIN, Kernel
from jitterlab.probes.qemu.emulator import CPU, Emulator, option_list

UNITS = tuple(Path(__file__).with_name(unit) for unit in ("plugin.c", "frames.c", "tasks.c", "kernel.c", "events.c"))
_PARAMETERS = (
    "console=ttyS0 loglevel=4 panic=-1 oops=panic",
    "nokaslr norandmaps",  # so that the symbols hold from boot to boot
    "mitigations=off init_on_alloc=0 randomize_kstack_offset=off",  # the cost of hardening depends on the hardware
    "noreplace-smp",  # the locks stay, on one CPU too
    "tsc=reliable tsc_early_khz=1000000 nohpet no_timer_check nowatchdog audit=0",
    # These only shorten the boot.
    "edd=off scsi_mod.scan=manual cryptomgr.notests initcall_blacklist=ftrace_check_for_weak_functions",
)
_PORTS = {"output": 0xE9, "error": 0xEA, "report": 0xEB}  # init.c
_SURVEY_DISK_BYTES, _SURVEY_MEMORY = 2**28, 2**29
_NAP_S = 0.002
_SHOWN_LINES, _SHOWN_BYTES = 60, 2**13  # a panic takes about 40 lines


class Ending(NamedTuple):
    """How a guest ended: with init's `report`, by a `signal` to QEMU, when it was `stopped` or `late`, or by itself."""

    how: str
    numbers: tuple[int, ...]
    console: str


@dataclass(frozen=True)
class Machine:
    """All that a guest needs but its disk."""

    emulator: Emulator
    kernel: Kernel
    plugin: Path
    init: Path
    timeout_ns: int

    def survey(self) -> tuple[bytes, bytes, int]:
        """Boot the kernel, and return its symbols, its types and the length of its tick."""
        with tempfile.TemporaryFile() as disk:
            disk.truncate(_SURVEY_DISK_BYTES)
            ending = self.run(disk, None, {"cpus": 1, "memory": _SURVEY_MEMORY}, {}, lambda: time.sleep(_NAP_S * 10))
            if ending.how == "signal":
                signal.raise_signal(ending.numbers[0])
            if ending.how != "surveyed":
                raise self.failure(ending)
            return disk.read(ending.numbers[0]), disk.read(ending.numbers[1]), ending.numbers[2]

    def run(
        self,
        disk: IO[bytes],
        command: bytes | None,
        options: Mapping[str, object],
        streams: Mapping[str, int],
        attend: Callable[[], bool | None],
    ) -> Ending:
        """Run until init reports, or `attend`, which is called all the while, returns true. `options` are the plugin's.

        The guest's "output" and "error" go to those `streams`. Its files have no names, so that none is ever left.
        """
        with ExitStack() as stack:
            names = ("archive", "console", "qemu", *_PORTS)
            own: dict[str, IO[bytes]] = {name: stack.enter_context(tempfile.TemporaryFile()) for name in names}
            write_archive(own["archive"], self.init, self.kernel.modules(), command)
            for file in (disk, *own.values()):
                os.set_inheritable(file.fileno(), True)
            words = self._words(
                {name: f"/dev/fd/{file.fileno()}" for name, file in (own | {"disk": disk}).items()}, options
            )
            relays = [_Relay(own[name], descriptor) for name, descriptor in streams.items()]
            deadline, how = time.monotonic_ns() + self.timeout_ns, "died"
            environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            qemus = {"stdin": subprocess.DEVNULL, "stdout": own["qemu"], "stderr": own["qemu"]}
            with started(words, environment, qemus, "Install QEMU again.") as child:
                while how == "died" and child.poll() is None and not _end_of(own["report"]).endswith("\n"):
                    how = "stopped" if attend() else "late" if time.monotonic_ns() > deadline else how
                    for relay in relays:
                        relay.pass_on()
                code = child.poll() or 0
            for relay in relays:
                relay.pass_on()
            return _ending(how, code, {name: _end_of(own[name]) for name in names[1:]})

    def _words(self, paths: Mapping[str, str], options: Mapping[str, object]) -> list[str]:
        cpus, memory = int(str(options["cpus"])), int(str(options["memory"]))
        words = [self.emulator.path, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"]
        words += ["-machine", "pc", "-accel", "tcg", "-cpu", CPU, "-m", f"{memory >> 20}M"]
        # Where only one CPU is possible, Linux ends a disk's requests in the interrupt, with no bottom half.
        words += ["-smp", f"{cpus},maxcpus={max(cpus, 2)}"]
        # An instruction takes a nanosecond, however slowly it is emulated. An idle guest keeps the host's time: if it
        # jumped to its next timer, each wait for the disk would last until then.
        words += ["-icount", "shift=0,sleep=on"] if "pool" in options else []
        words += ["-kernel", str(self.kernel.path), "-initrd", paths["archive"], "-append", " ".join(_PARAMETERS)]
        words += ["-drive", f"file={paths['disk']},format=raw,if=none,id=disk,cache=unsafe,file.locking=off"]
        # It has one queue, for the sake of the bottom half. IDE's driver would spin for 30 µs a request.
        words += ["-device", "virtio-scsi-pci,num_queues=1,ioeventfd=off", "-device", "scsi-hd,drive=disk"]
        for name in ("console", *_PORTS):
            words += ["-chardev", f"file,id={name},path={paths[name]}"]
        words += ["-serial", "chardev:console"]
        for name, port in _PORTS.items():
            words += ["-device", f"isa-debugcon,iobase={port},chardev={name}"]
        return [*words, "-plugin", option_list({"file": self.plugin, "parent": os.getpid(), **options})]

    def failure(self, ending: Ending, kept: str = "") -> JitterlabError:
        """Return the error for a guest that did not end as it should. `kept` says what there is all the same."""
        shown = f"\n{ending.console}" if ending.console else " Its console is empty."
        if ending.how == "late":
            return JitterlabError(
                f"The guest was ended at the time limit of {format_time(self.timeout_ns)}. If it was not hanging, "
                f"give a longer --timeout, or a --limit.{kept}{shown}"
            )
        if ending.how == "died":
            return JitterlabError(
                f"The guest stopped before its command had ended. If it ran out of memory, give --memory.{kept}{shown}"
            )
        reason = os.strerror(ending.numbers[0])
        if ending.how == "exec":
            return InputError(f"The guest cannot run the command: {reason}. Name what it lacks with --with.")
        if ending.how in ("disk", "mount"):
            where = (
                f"in {self.kernel.folder}" if self.kernel.folder else f"in lib/modules/{self.kernel.release} beside it"
            )
            return InputError(
                f"{self.kernel.path} cannot use the guest's disk ({reason}). It needs virtio_pci, virtio_scsi, sd_mod "
                f"and ext4, built in or as modules that you may read {where}. {OBTAIN}{shown}"
            )
        return JitterlabError(f"The guest could not be set up ({ending.how}: {reason}).{shown}")


class _Relay:
    """Copies what a file gains to a descriptor, until nothing reads that any more."""

    def __init__(self, file: IO[bytes], descriptor: int) -> None:
        self._file, self._descriptor, self._passed, self._is_open = file, descriptor, 0, True

    def pass_on(self) -> None:
        while self._is_open and (content := os.pread(self._file.fileno(), 2**16, self._passed)):
            try:
                self._passed += os.write(self._descriptor, content)
            except BlockingIOError:
                time.sleep(_NAP_S)
            except OSError:
                self._is_open = False


def _end_of(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), _SHOWN_BYTES, max(size - _SHOWN_BYTES, 0)).decode(errors="replace")


def _ending(how: str, code: int, texts: Mapping[str, str]) -> Ending:
    titles = {
        "console": "its console",
        "output": "the command's output",
        "error": "its errors",
        "qemu": "QEMU's messages",
    }
    shown = []
    for name, title in titles.items():
        if lines := [line for line in texts[name].splitlines() if line.strip()][-_SHOWN_LINES:]:
            shown += [f"The end of {title}:", *("  " + "".join(filter(str.isprintable, line)) for line in lines)]
    numbers: list[str] = []
    if texts["report"].endswith("\n"):
        how, *numbers = texts["report"].splitlines()[0].split()
    elif caught := re.search(r"terminating on signal (\d+)", texts["qemu"]):
        how, numbers = "signal", [caught[1]]
    elif code < 0 and -code in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2):
        how, numbers = "signal", [str(-code)]
    elif code:
        shown.append(f"QEMU ended with {f'signal {-code}' if code < 0 else f'status {code}'}.")
    return Ending(how, tuple(map(int, numbers)), "\n".join(shown))
