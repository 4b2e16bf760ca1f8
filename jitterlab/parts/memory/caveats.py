"""The cases that detailed memory is known to get wrong or a user to misstate, and the warnings that say so."""

from collections.abc import Collection
from itertools import pairwise

from jitterlab.base.config import dotted
from jitterlab.base.errors import shown, suggest
from jitterlab.base.units import exact_time
from jitterlab.parts.memory.config import MemoryConfig, is_named
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace

_MOST_SAMPLE = 64  # the lines of a page


def of_machine(config: MemoryConfig) -> list[str]:
    """Warn of a machine that drops data references. Leaving out fetches is usual, and gets no warning."""
    return [] if config.path("data") else ["No cache holds data, so reads and writes cost nothing. Check `holds`."]


def of_latencies(config: MemoryConfig, frequency_hz: float) -> list[str]:
    """Warn where a miss is quicker than a hit, as when a latency is left out or given as an addition."""
    if not config.latency:
        return [
            'Main memory has no latency, so a miss to it costs nothing. Give machine.memory.latency, such as "80ns".'
        ]
    stalls = {shown(name): cache.latency * 1e9 / frequency_hz for name, cache in config.caches.items()}
    stalls["main memory"] = config.latency
    paths = ([*map(shown, config.path(side)), "main memory"] for side in ("instructions", "data"))
    return [
        f"A reference stalls for less if {far} serves it than if {near} does, so more misses are faster. Each "
        "`latency` is the whole stall, and not an addition to the one above."
        for near, far in dict.fromkeys(pair for path in paths for pair in pairwise(path))
        if stalls[far] < stalls[near]
    ]


def of_interval(config: MemoryConfig) -> list[str]:
    """Warn of samples that are closer together than the counters' steps."""
    if config.interval is None or config.interval >= config.quantum_ns:
        return []
    return [
        f"The counters advance by up to {exact_time(config.quantum_ns)} at a time, so an interval of "
        f"{exact_time(config.interval)} shows too much in some rows and nothing in others. Lengthen it, or shorten "
        "machine.memory.quantum."
    ]


def of_partitions(config: MemoryConfig, tasks: Collection[str]) -> list[str]:
    """Warn of names in partitions that none of these tasks has."""
    return [
        f"No task is named {shown(pattern)}, as {dotted('machine', 'memory', 'caches', name, 'partitions', key)} asks. "
        + suggest(pattern, sorted(tasks), "tasks")
        for name, cache in config.caches.items()
        for key, partition in cache.partitions.items()
        for pattern in partition.tasks
        if not any(is_named(task, pattern) for task in tasks)
    ]


def of_sampling(config: MemoryConfig, profile: Profile) -> list[str]:
    """Warn of regions that cannot shrink with the TLBs."""
    least = config.page * config.sample
    if config.sample == 1 or not config.tlbs or all(use.region.size >= least for use in profile.uses()):
        return []
    return [
        f"With sample = {config.sample}, a region below {least:,} bytes counts as {config.sample} pages, so "
        "TLB misses are unknown, and their stalls too long. Use sample = 1 for those."
    ]


def of_sharing(config: MemoryConfig, references: Profile | Trace, cores: int) -> dict[str, str]:
    """Return, for each name of shared pages that needs one, the warning to give if a second thread uses them."""
    return (
        {}
        if config.transfer
        else {name: _of_free_transfers(f"the region {name!r}") for name in _moving(config, references, cores)}
    )


def of_recorded_sharing(config: MemoryConfig, cores: int) -> dict[str, str]:
    """Return the same for the threads of a recorded program."""
    is_free = not config.transfer and any(cache.sharers(cores) < cores for cache in config.caches.values())
    return {"": _of_free_transfers("the program's memory")} if is_free else {}


def of_kernel_sharing(config: MemoryConfig, cores: int) -> dict[str, str]:
    """Return the same for the cores that run a recorded kernel."""
    return {"(kernel)": _of_free_transfers("the kernel's memory")} if of_recorded_sharing(config, cores) else {}


def against_sampling(config: MemoryConfig) -> str | None:
    """Return why these caches cannot take a sample of a recording's lines, if they cannot."""
    if config.tlbs or any(cache.prefetcher for cache in config.caches.values()):
        return "TLBs and prefetchers need all of a recording's lines."
    if config.sample > _MOST_SAMPLE or not all(32 <= cache.line <= 64 for cache in config.geometries.values()):
        return f"a recording can be sampled at most one in {_MOST_SAMPLE}, and with lines of 32 or 64 bytes."
    firsts = [config.caches[name] for side in ("instructions", "data") for name in config.path(side)[:1]]
    if any(cache.latency or cache.write != "back" or cache.sets * cache.line < 4096 for cache in firsts):
        return "a recording is sampled only for a first level that writes back, has no `latency` and ways of 4 KiB."
    return None


def _of_free_transfers(shared: str) -> str:
    """Warn of lines that move between cores on a machine without a `transfer`."""
    return (
        f"Threads share {shared}, and a line that comes from another core's cache costs nothing. "
        'Give machine.memory.transfer, such as "30ns".'
    )


def _moving(config: MemoryConfig, references: Profile | Trace, cores: int) -> list[str]:
    """Return the names of the shared pages whose lines can come from another core's cache."""
    sharers = [cache.sharers(cores) for cache in config.caches.values()]
    if isinstance(references, Trace):
        written = [(references.shared, True)]
    else:
        written = [(use.region.shared, bool(use.region.writes)) for use in references.uses() if use.rate]
    return [name for name, writes in written if name is not None and (min if writes else max)(sharers) < cores]
