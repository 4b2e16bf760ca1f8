"""Run a program under the plugin, and write what it does into a file."""

import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from jitterlab.probes.child import own_environment, started
from jitterlab.probes.executable import Guest
from jitterlab.probes.qemu.collector import Collector
from jitterlab.probes.qemu.emulator import Emulator, announcing_library
from jitterlab.probes.qemu.region import Region
from jitterlab.probes.qemu.transport import AT_LIMIT, Pool, shared_pool
from jitterlab.recordings.instructions.store import Writer

_NAP_S = 0.001
_GRACE_S = 5


class Outcome(NamedTuple):
    """How a run went. `facts` are those of transport.h, and times are on the monotonic clock."""

    collector: Collector
    facts: dict[str, int]
    code: int  # the exit status, or minus the signal
    began_at: int
    ended_at: int

    @property
    def reached_limit(self) -> bool:
        """Whether the program was ended at the limit."""
        return self.facts["ending"] == AT_LIMIT

    @property
    def signal(self) -> int | None:
        """The signal that ended it, unless that was for the limit."""
        return -self.code if self.code < 0 and not self.reached_limit else None

    @property
    def status(self) -> int | None:
        """Its status as a shell gives it, or None at the limit."""
        return None if self.reached_limit else 128 - self.code if self.code < 0 else self.code


@dataclass(frozen=True)
class Session:
    """QEMU with its plugin built, ready for one run."""

    emulator: Emulator
    guest: Guest
    region: Region
    pool: Pool
    options: dict[str, object]
    with_calls: bool

    def run(self, writer: Writer, path: str, streams: Mapping[str, Any]) -> Outcome:
        """Run the program to its end. The words go to `writer`, whose file is at `path`."""
        environment, facts = own_environment(), self.pool.facts
        if library := self.options.get("library"):
            # Last, since a library that wraps the same calls passes them on to us.
            environment["LD_PRELOAD"] = ":".join(filter(None, (environment.get("LD_PRELOAD"), str(library))))
        words, environment = self.emulator.invocation([self.guest.path, *self.guest.words], self.options, environment)
        facts["to_skip"], facts["to_record"] = self.region.budgets
        collector, began_at = Collector(self.pool, writer, path), time.monotonic_ns()
        with started(words, environment, streams, "Install QEMU again.") as child:
            asked_at = None
            while child.poll() is None and (asked_at is None or time.monotonic() < asked_at + _GRACE_S):
                if facts["ending"] == AT_LIMIT and asked_at is None:
                    os.kill(child.pid, signal.SIGTERM)
                    asked_at = time.monotonic()
                if not collector.take_sealed():
                    time.sleep(_NAP_S)
        ended_at = time.monotonic_ns()
        collector.take_the_rest()
        copied = dict(zip(facts.dtype.names, facts.item(), strict=True))
        return Outcome(collector, copied, child.returncode, began_at, ended_at)


@contextmanager
def session(emulator: Emulator, guest: Guest, region: Region, *, with_calls: bool) -> Iterator[Session]:
    """Build what is needed. Without calls, nothing is preloaded."""
    with ExitStack() as stack:
        options: dict[str, object] = {"file": stack.enter_context(emulator.plugin())}
        if with_calls and not guest.is_static:
            options["library"] = stack.enter_context(announcing_library())
        pool = shared_pool()
        yield Session(emulator, guest, region, pool, options | {"pool": pool.segment, **region.options}, with_calls)
