"""Build a guest, run it under the plugin, and write what it does into a file."""

import signal
import subprocess
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from jitterlab.base import files
from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.units import counted
from jitterlab.probes.child import Stream
from jitterlab.probes.guest import images
from jitterlab.probes.guest.contents import Contents
from jitterlab.probes.guest.kernel import find_kernel
from jitterlab.probes.guest.layout import Layout, layout_of
from jitterlab.probes.guest.machine import UNITS, Ending, Machine
from jitterlab.probes.guest.request import Request
from jitterlab.probes.guest.tables import Observed
from jitterlab.probes.qemu.collector import Collector
from jitterlab.probes.qemu.emulator import SYSTEM, find_emulator
from jitterlab.probes.qemu.transport import AT_LIMIT, AT_MARKER, NOT_ENDED, OUT_OF_ROOM, shared_pool
from jitterlab.probes.qemu.x86 import code_table
from jitterlab.recordings.instructions.store import Writer
from jitterlab.recordings.recording import Recording

_NAP_S = 0.01
_ORDERLY = ("ended", "stopped", "signal")


@dataclass(frozen=True)
class Session:
    """A guest that is ready for one run. `checksums` are those of its programs, by path."""

    request: Request
    machine: Machine
    layout: Layout
    disk: IO[bytes]
    checksums: dict[str, int]
    unreadable: list[str]

    def record(
        self, sink: IO[bytes], streams: Mapping[str, Stream], host: tuple[str, str] | None, output: str
    ) -> JitterlabError | None:
        """Write a whole file, and return the error that cut it short, if any. `host` is its name and the command."""
        request, pool = self.request, shared_pool()
        pool.facts["to_skip"], pool.facts["to_record"] = request.region.budgets
        with closing(Writer(sink)) as writer:
            collector = Collector(pool, writer, sink.name)

            def attend() -> bool:
                if not collector.take_sealed():
                    time.sleep(_NAP_S)
                return pool.facts["ending"] not in (NOT_ENDED, AT_MARKER)

            options = {"pool": pool.segment, **request.options, **self.layout.options}
            ending = self.machine.run(self.disk, request.command.encoded(), options, _descriptors(streams), attend)
            facts = dict(zip(pool.facts.dtype.names, pool.facts.item(), strict=True))
            facts["ended_at"] = facts["ended_at"] or time.monotonic_ns()
            collector.take_the_rest()
            self._require_instructions(collector, facts, ending)
            observed = Observed(collector.kept)
            system = observed.system(collector.counts, self.layout.handlers, self._checksum)
            details = self._details(observed, facts, ending) | {"threads": len(system.threads)}
            metadata = Recording(
                cpus=tuple(range(request.cpus)),
                span_ns=observed.span_ns,
                host=host[0] if host else None,
                notes=tuple(self._notes(observed, facts, ending, collector.shortage)),
                details=details | ({"command": host[1]} if host else {}),
            ).metadata()
            writer.finish(metadata | {"quantity": "program"}, code_table(collector.code), system)
        kept = f"{output} has the first {collector.counts.total():,} instructions, and can be used as it is."
        if collector.shortage == "disk":
            return files.WriteError(f"The disk is full. {kept} For more, free some space or write it elsewhere.")
        return None if ending.how in _ORDERLY else self.machine.failure(ending, f" {kept}")

    def _checksum(self, path: str) -> int:
        """A program that the guest has made itself is known by its path."""
        return self.checksums.get(path, zlib.crc32(path.encode()))

    def _details(self, observed: Observed, facts: Mapping[str, int], ending: Ending) -> dict[str, Any]:
        region, reached_limit = self.request.region, facts["ending"] == AT_LIMIT
        status, number = (None, None) if reached_limit else _status_and_signal(ending)
        details: dict[str, Any] = {"program": self.request.name, "exit_status": status, "signal": number}
        details |= {"skip": region.skip, "limit": region.limit, "reached_limit": reached_limit}
        details |= {"idle_instructions": observed.tallies["idle"], "left_out": self.request.clients}
        details |= {"left_out_instructions": observed.tallies["left_out"]}
        details |= {"elapsed_ns": facts["ended_at"] - facts["began_at"]}
        return details | {"kernel": self.machine.kernel.release, "qemu": self.machine.emulator.version}

    def _require_instructions(self, collector: Collector, facts: Mapping[str, int], ending: Ending) -> None:
        """Explain a run of which nothing was recorded."""
        name, region = self.request.name, self.request.region
        if ending.how not in _ORDERLY and (not collector.counts or ending.how == "exec"):
            raise self.machine.failure(ending)
        if collector.counts:
            return
        if collector.shortage:
            raise JitterlabError(
                f"The recording could not be written: the {collector.shortage} is full. Free some space."
            )
        if ending.how == "signal":
            signal.raise_signal(ending.numbers[0])
            raise JitterlabError(f"Signal {ending.numbers[0]} ended the guest before the region began.")
        status = f"exit status {_status_and_signal(ending)[0]}"
        if (skipped := region.budgets[0] - facts["to_skip"]) > 0:
            raise InputError(f"skip: the guest ran only {counted(skipped, 'instruction')} ({status}). Skip fewer.")
        if region.markers and not facts["began_at"]:
            raise InputError(
                f"markers: {name} passed no marker that begins a region ({status}). Have it run "
                "`jitterlab-mark begin`, or leave the option out."
            )
        raise InputError(f"leave_out: all that {name} ran is left out ({status}). Name only the client.")

    def _notes(
        self, observed: Observed, facts: Mapping[str, int], ending: Ending, shortage: str | None
    ) -> Iterator[str]:
        request, name = self.request, self.request.name
        for index, client in enumerate(request.clients):
            if index not in observed.names["client"]:
                yield f"No program named {shown(client)} was started, so none is left out under that name."
        if facts["markers"] and not request.region.markers:
            yield f"{name} has markers, which were passed over. Give --markers to record only what is between them."
        if self.unreadable:
            yield (
                f"The guest lacked {counted(len(self.unreadable), 'file')} that you may not read, such as "
                f"{shown(Path(self.unreadable[0]).name)}."
            )
        if strays := observed.tallies["strays"]:
            yield (
                f"The kernel was entered or left {counted(strays, 'time')} in a way that is not followed, as by a "
                '32-bit program. Those calls have the type "unknown call".'
            )
        if request.cpus > 1 and not observed.tallies["takes_turns"]:
            yield "This build of QEMU runs each CPU for milliseconds at a time, so the others see a wake-up late."
        if shortage:
            yield f"The {shortage} filled, so the recording ends early. Choose a region with --skip and --limit."
        elif facts["ending"] == OUT_OF_ROOM:
            yield "The guest ran more code than the recorder has room for, so the recording ends early."
        elif ending.how == "signal" and not facts["ending"]:
            yield f"The recording ends early: signal {ending.numbers[0]} ended the guest."
        elif ending.how not in _ORDERLY and not facts["ending"]:
            why = "reached the time limit" if ending.how == "late" else "stopped"
            yield f"The recording ends early: the guest {why}."
        elif ending.how == "ended" and ending.numbers[0] < 0:
            yield f"{name} was killed by signal {-ending.numbers[0]} ({signal.strsignal(-ending.numbers[0])})."


def _status_and_signal(ending: Ending) -> tuple[int | None, int | None]:
    """Return the command's status as a shell gives it, and the signal that ended it or the guest."""
    if ending.how not in ("ended", "signal"):
        return None, None
    code = ending.numbers[0] if ending.how == "ended" else -ending.numbers[0]
    return (128 - code, -code) if code < 0 else (code, None)


def _descriptors(streams: Mapping[str, Stream]) -> dict[str, int]:
    if subprocess.PIPE in streams.values():
        raise InputError("Nothing would read a pipe while the guest runs. Give it an open file.")
    found: dict[str, int] = {}
    for usual, (name, stream) in enumerate(streams.items(), 1):
        number = usual if stream is None else stream if isinstance(stream, int) else stream.fileno()
        found[name] = found.get("output", usual) if number == subprocess.STDOUT else number
    return {name: number for name, number in found.items() if number != subprocess.DEVNULL}


@contextmanager
def session(request: Request, kernel_path: files.PathLike | None) -> Iterator[Session]:
    """Find the tools and the kernel, and build the rest."""
    emulator, kernel, _ = find_emulator(SYSTEM), find_kernel(kernel_path), images.find_mke2fs()
    with ExitStack() as stack:
        plugin, init = stack.enter_context(emulator.plugin(UNITS)), stack.enter_context(images.init_program())
        machine, disk = (
            Machine(emulator, kernel, plugin, init, request.timeout_ns),
            stack.enter_context(tempfile.TemporaryFile()),
        )
        try:
            with tempfile.TemporaryDirectory(prefix="jitterlab-") as scratch:
                contents = Contents(Path(scratch))
                images.gather(contents, request.command, request.paths, init)
                images.write_disk(disk, contents, request.free_disk)
                checksums = {path: zlib.crc32(Path(f"{scratch}{path}").read_bytes()) for path in contents.programs}
        except OSError as error:
            raise JitterlabError(
                f"The guest's disk could not be made in {tempfile.gettempdir()}: {error.strerror}. It takes twice the "
                "size of the guest's files. Set TMPDIR to a folder that has room."
            ) from None
        yield Session(request, machine, layout_of(machine), disk, checksums, contents.skipped)
