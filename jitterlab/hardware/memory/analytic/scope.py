"""What analytic memory leaves out: it refuses a mechanism that it lacks, and warns of one that it simplifies."""

from jitterlab.base.config import ConfigError
from jitterlab.base.errors import shown
from jitterlab.hardware.memory.config import Memory
from jitterlab.workloads.profile import Profile, Region

USE_DETAILED = 'Set machine.memory.kind to "detailed" to simulate that.'

# `sample` only makes detailed memory cheaper, and the two keys of coherence matter only where a warning says so.
_KNOWN_KEYS = {
    "kind", "caches", "tlbs", "latency", "bandwidth", "banks", "overlap", "page", "kernel", "quantum", "interval",
    "sample", "coherence", "transfer",
}  # fmt: skip
_MOST_RECURRENCE = 0.9
_USUAL_CACHE = {
    "replacement": ("lru", "LRU"),
    "write": ("back", "write-back"),
    "allocate": (True, "allocating on a write miss"),
}


def check_machine(config: Memory) -> list[str]:
    """Refuse a hierarchy that cannot be modelled, or return warnings about it."""
    for key, field in Memory.model_fields.items():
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


class ProfileScope:
    """Watches the profiles of a run for what the model would get wrong."""

    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings
        self._first_user: dict[str, int] = {}

    def warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)

    def check(self, profile: Profile, owner: int) -> None:
        for region in (*profile.code.values(), *profile.data.values()):
            if is_nearly_a_loop(region):
                self.warn(f"Analytic memory takes calls that recur so often as random, or as a loop. {USE_DETAILED}")
            if region.shared is not None and self._first_user.setdefault(region.shared, owner) != owner:
                traffic = ", and leaves out the coherence traffic of their writes" if region.writes else ""
                self.warn(
                    f"Analytic memory gives each thread its own copy of the shared region {shown(region.shared)}"
                    f"{traffic}. {USE_DETAILED}"
                )
