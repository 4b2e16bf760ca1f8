"""What analytic memory leaves out: it refuses a mechanism that it lacks, and warns of one that it simplifies."""

import numpy as np

from jitterlab.base.config import ConfigError
from jitterlab.base.errors import shown
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.interface import KERNEL
from jitterlab.parts.memory.shared_lines import shared_lines
from jitterlab.workloads.profile import Profile, Region
from jitterlab.workloads.trace import Trace

USE_DETAILED = 'Set machine.memory.kind to "detailed" to simulate that.'

# `sample` only makes detailed memory cheaper, and the two keys of coherence matter only where a warning says so.
_KNOWN_KEYS = {
    "kind", "caches", "tlbs", "latency", "bandwidth", "banks", "overlap", "page", "kernel", "quantum", "interval",
    "sample", "coherence", "transfer",
}  # fmt: skip
_MOST_RECURRENCE = 0.9
_WORST_ERROR = 0.15  # the model's target
_USUAL_CACHE = {
    "replacement": ("lru", "LRU"),
    "write": ("back", "write-back"),
    "allocate": (True, "allocating on a write miss"),
}


def check_machine(config: MemoryConfig) -> list[str]:
    """Refuse a hierarchy that cannot be modelled, or return warnings about it."""
    for key, field in MemoryConfig.model_fields.items():
        if key not in _KNOWN_KEYS and getattr(config, key) != field.get_default(call_default_factory=True):
            problem = 'analytic memory cannot model this. Remove it, or set machine.memory.kind to "detailed".'
            raise ConfigError(f"machine.memory.{key}", problem)
    return [
        f"Analytic memory takes {shown(name)} as {words}, which it is not. {USE_DETAILED}"
        for name, cache in config.caches.items()
        for key, (usual, words) in _USUAL_CACHE.items()
        if getattr(cache, key) != usual
    ]


def is_nearly_a_loop(region: Region) -> bool:
    """Tell whether a region's calls recur too often to be random, though not always."""
    return region.pattern == "calls" and _MOST_RECURRENCE < region.recurrence < 1


class ProgramScope:
    """Watches the profiles and traces of a run for what the model would get wrong."""

    def __init__(self, warnings: list[str], config: MemoryConfig, cores: int, cycle_ns: float) -> None:
        self.contended: dict[object, tuple[int, str]] = {}  # by stream, its owner and the pages that it fights over
        self._warnings, self._config, self._cycle_ns = warnings, config, cycle_ns
        self._first_user: dict[str, tuple[int, object, Profile | Trace]] = {}
        self._fights: dict[tuple[str, int], tuple[object, bool]] = {}  # a profile that is kept keeps its id
        self._first_core: dict[str, tuple[int, int]] = {}
        apart = [cache for name in config.path("data") if (cache := config.caches[name]).sharers(cores) < cores]
        self._apart = apart[-1] if apart and config.transfer else None

    def warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)

    def check(self, stream: object, references: Profile | Trace, owner: int) -> None:
        if isinstance(references, Trace):
            pages = [(references.shared, True)]
        else:
            pages = [(use.region.shared, bool(use.region.writes)) for use in references.uses()]
            if any(is_nearly_a_loop(use.region) for use in references.uses()):
                self.warn(f"Analytic memory takes calls that recur so often as random, or as a loop. {USE_DETAILED}")
        for name, writes in pages:
            if name is None:
                continue
            first, its_stream, its = self._first_user.setdefault(name, (owner, stream, references))
            if first == owner:
                continue
            traffic = ", and leaves out the coherence traffic of their writes" if writes else ""
            self.warn(
                f"Analytic memory gives each thread its own copy of the shared region {shown(name)}{traffic}. "
                f"{USE_DETAILED}"
            )
            if (key := (name, id(references))) not in self._fights:
                self._fights[key] = references, self._fight(name, references, its)
            if KERNEL not in (first, owner) and self._fights[key][1]:
                self.contended |= {stream: (owner, name), its_stream: (first, name)}

    def _fight(self, name: str, *pair: Profile | Trace) -> bool:
        """Tell whether transfers of the lines that a core can keep would notably slow either of two programs."""
        if (cache := self._apart) is None:
            return False
        uses = [[use for use in shared_lines(each, cache.line, self._cycle_ns) if use.name == name] for each in pair]
        for references, own, others in zip(pair, uses, uses[::-1], strict=True):
            overlap = getattr(references, "overlap", None)
            stall_ns = self._config.transfer * (1 - (self._config.overlap if overlap is None else overlap))
            for use in own if others else ():
                conflicts, order = use.conflicts(others), np.argsort(-use.visits)
                transfers = (use.lines * use.visits * conflicts / (use.visits + conflicts))[order]
                if transfers[np.cumsum(use.lines[order]) <= cache.size // cache.line].sum() * stall_ns > _WORST_ERROR:
                    return True
        return False

    def require_no_fight(self, stream: object, core: int) -> None:
        """Refuse a `contended` stream on another core than a rival's."""
        owner, name = self.contended[stream]
        first, its_core = self._first_core.setdefault(name, (owner, core))
        if first != owner and its_core != core:
            raise ConfigError(
                "machine.memory.kind",
                f"threads on different cores write the shared region {shown(name)} so often that transfers would add "
                f'over {_WORST_ERROR:.0%} to their time, and analytic memory has none. Give "detailed".',
            )
