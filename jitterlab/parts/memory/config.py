"""The description of a memory system: `[machine.memory]`."""

from fnmatch import fnmatchcase
from itertools import pairwise, permutations
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from jitterlab.base.config import (
    Config,
    ConfigError,
    CoreList,
    Count,
    Integer,
    Number,
    Parsed,
    PositiveTime,
    Size,
    Time,
    dotted,
)
from jitterlab.base.errors import shown
from jitterlab.base.units import parse_time
from jitterlab.parts.bus.bandwidth import Bandwidth
from jitterlab.parts.memory import prefetchers  # noqa: F401, which registers them
from jitterlab.parts.memory.modules import Prefetcher, ReplacementPolicy
from jitterlab.parts.memory.replacement import IN_THE_KERNEL
from jitterlab.workloads.kernel.config import AnyKernel
from jitterlab.workloads.profile import Profile, Region

MAX_CACHES, MAX_LEVELS, MAX_WAYS, MAX_LINE, MAX_PAGE, MAX_CACHE_BYTES, MAX_SAMPLE = (
    16,
    8,
    2**16,
    2**16,
    2**30,
    2**40,
    1024,
)
_QUANTA_AN_INTERVAL = 10
_LONGEST_DETAILED_QUANTUM_NS = 10**9  # its references are simulated in one call, which Ctrl-C cannot end

Cycles = Annotated[Number, Field(ge=0, le=10**6)]
Bytes = Annotated[Size, Field(gt=0)]
Side = Literal["instructions", "data"]
Holds = Literal["instructions", "data", "both"]
PREFETCH_COUNTS = ("prefetches", "useful_prefetches", "late_prefetches", "prefetch_bus_bytes")  # of a prefetcher
OS_CACHE = "os_cache"  # its name among the levels


class Geometry(Config):
    """`size` bytes in sets of `ways` lines. A reference that it serves stalls for `latency` cycles in all."""

    size: Bytes
    ways: Annotated[Count, Field(le=MAX_WAYS)]
    line: Bytes = 64
    latency: Cycles = 0

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if self.line & (self.line - 1):
            raise ConfigError("line", f"{self.line:,} bytes is not a power of two. Give one that is, such as 64.")
        if not 4 <= self.line <= MAX_LINE:
            raise ConfigError("line", f"{self.line:,} bytes is not allowed. Give from 4 to {MAX_LINE:,}.")
        if self.size > MAX_CACHE_BYTES:
            raise ConfigError("size", f"{self.size:,} bytes is too large. Give at most {MAX_CACHE_BYTES >> 30:,}GiB.")
        if self.size % (self.ways * self.line):
            raise ConfigError(
                "size",
                f"{self.ways:,} ways of {self.line:,}-byte lines are {self.ways * self.line:,} bytes a set, which does "
                f"not divide {self.size:,}. Give a multiple of that, and note that 32KiB is 32,768 and 32KB 32,000.",
            )
        return self

    @property
    def sets(self) -> int:
        """The number of sets, which need not be a power of two."""
        return self.size // (self.ways * self.line)


class Partition(Config):
    """The `ways` from `first_way` on, which alone some `cores` or `tasks` may fill, as a class of Intel's CAT.

    They still hit in any way. A task is named exactly or by a pattern, such as "worker *".
    """

    ways: Count
    first_way: Annotated[Integer, Field(ge=0)] = 0
    cores: CoreList | None = None
    tasks: Parsed[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if not self.cores and not self.tasks:
            raise ConfigError("", "nobody is in this partition. Give it `cores` or `tasks`.")
        return self


def is_named(task: str, pattern: str) -> bool:
    """Tell whether one of a partition's `tasks` stands for this task."""
    return task == pattern or fnmatchcase(task, pattern)


def _by_name_if_in_the_kernel(policy: ReplacementPolicy) -> object:
    return policy.kind if type(policy) in IN_THE_KERNEL else policy


class Cache(Geometry):
    """One cache for each `shared_by` neighbouring cores, at a `level` that counts from 1 at the core.

    A private cache's cycles are its core's, and so follow DVFS. A shared one's are at nominal frequency.
    """

    level: Annotated[Count, Field(le=MAX_LEVELS)]
    holds: Holds = "both"
    shared_by: Count | Literal["all"] = 1
    replacement: Annotated[Parsed[ReplacementPolicy], AfterValidator(_by_name_if_in_the_kernel)] = "lru"
    write: Literal["back", "through"] = "back"
    allocate: bool = True  # on a write miss
    prefetcher: Parsed[Prefetcher] | None = None
    partitions: Parsed[dict[str, Partition]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_partitions(self) -> Self:
        owners: dict[int, str] = {}
        for name, partition in self.partitions.items():
            if (end := partition.first_way + partition.ways) > self.ways:
                problem = f"ways {partition.first_way} to {end - 1} are not all among the cache's 0 to {self.ways - 1}."
                raise ConfigError(dotted("partitions", name), f"{problem} Lower `ways` or `first_way`.")
            for core in partition.cores or ():
                if owners.setdefault(core, name) != name:
                    problem = f"core {core} is already in {shown(owners[core])}. Keep it in one partition."
                    raise ConfigError(dotted("partitions", name, "cores"), problem)
        return self

    @property
    def is_hooked(self) -> bool:
        """Whether it has a prefetcher, partitions, or a replacement policy other than lru, fifo and random."""
        return bool(self.prefetcher or self.partitions or not isinstance(self.replacement, str))

    def sharers(self, cores: int) -> int:
        """Return how many cores share one such cache."""
        return cores if self.shared_by == "all" else self.shared_by

    def is_in_core(self, smt: int) -> bool:
        """Tell whether it follows the clock of a core with `smt` hardware threads. One for "all" never does."""
        return self.shared_by != "all" and self.shared_by <= smt


class Tlb(Config):
    """A private TLB. A miss stalls for `penalty` cycles."""

    entries: Annotated[Count, Field(le=2**20)]
    ways: Annotated[Count, Field(le=MAX_WAYS)] = 4
    holds: Holds = "both"
    penalty: Cycles = 0

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if self.entries % self.ways:
            raise ConfigError(
                "ways", f"{self.ways:,} does not divide the {self.entries:,} entries. Give one that does."
            )
        return self


class CallGraph(Config):
    """A prefetcher that remembers which function followed each of `entries`, and fetches its first `lines` lines."""

    entries: Annotated[Count, Field(le=2**20)] = 1088
    lines: Annotated[Count, Field(le=64)] = 4


class TraceCache(Config):
    """A cache of `traces` sequences of `lines` fetched lines each. A hit spares their accesses to the first level."""

    traces: Annotated[Count, Field(le=2**20)] = 512
    ways: Annotated[Count, Field(le=MAX_WAYS)] = 4
    lines: Annotated[Count, Field(le=8)] = 3

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if self.traces % self.ways:
            raise ConfigError("ways", f"{self.ways:,} does not divide the {self.traces:,} traces. Give one that does.")
        return self


class OsCache(Geometry):
    """A cache for the kernel's lines beside each core's L2. A `naive` one never lends or borrows lines."""

    naive: bool = False
    flush: PositiveTime | None = None  # how often it is emptied, and the overflow bits cleared


def _usual_kernel() -> Profile:
    return Profile(
        code={
            "hot": Region(size=16 * 1024, share=0.9, shared="kernel hot code"),
            "rest": Region(size=256 * 1024, shared="kernel code"),
        },
        data={
            "kernel stack": Region(size=8 * 1024, share=0.8, writes=0.4),
            "kernel tables": Region(size=256 * 1024, writes=0.1, burst=4),
        },
    )


class MemoryConfig(Config):
    """The keys of `Memory`, which the caches are built from."""

    kind: Literal["none", "detailed", "analytic"] = "detailed"
    caches: Parsed[dict[str, Cache]] = Field(default_factory=dict)
    tlbs: Parsed[dict[str, Tlb]] = Field(default_factory=dict)
    os_cache: Parsed[OsCache] | None = None
    prefetch: bool = False  # the lines that the last epoch lost, just before it is predicted to come again
    pinning: bool = False  # selective, by privilege level
    call_graph: Parsed[CallGraph] | None = None
    trace_cache: Parsed[TraceCache] | None = None
    coherence: Literal["mesi", "moesi"] = "mesi"
    latency: Time = parse_time(0)
    transfer: Time = parse_time(0)
    bandwidth: Bandwidth | None = None
    banks: Count = 1
    overlap: Annotated[Number, Field(ge=0, le=1)] = 0.0
    page: Bytes = 4096
    pages: Literal["scattered", "contiguous"] | None = None  # by default, scattered under recorded instructions
    kernel: AnyKernel = Field(default_factory=_usual_kernel)
    quantum: PositiveTime | None = None
    interval: PositiveTime | None = None  # of the counters over time
    sample: Annotated[Count, Field(le=MAX_SAMPLE)] = 1

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.kind != "none" and not self.caches:
            raise ConfigError("caches", "there is no cache. Add one, such as [machine.memory.caches.l1].")
        if len(self.caches) > MAX_CACHES:
            raise ConfigError("caches", f"{len(self.caches):,} are too many. Give at most {MAX_CACHES}.")
        for side in ("instructions", "data"):
            self._check_side(side)
        if self.page & (self.page - 1) or self.page > MAX_PAGE:
            raise ConfigError("page", f"{self.page:,} bytes is not a power of two up to 1GiB. Give one, such as 4KiB.")
        if isinstance(self.kernel, Profile) and self.kernel.phases:
            raise ConfigError("kernel.phases", "a detour's code has no phases. Remove this key.")
        names = [*self.caches, *[OS_CACHE] * bool(self.os_cache), *self.tlbs]
        for name in {name for name in names if names.count(name) > 1}:
            path = dotted("tlbs" if name in self.tlbs else "caches", name)
            raise ConfigError(path, "another cache has this name. Choose a different one.")
        if self.kind == "detailed":
            if self.quantum_ns > _LONGEST_DETAILED_QUANTUM_NS:
                raise ConfigError("quantum", "it is past the limit of 1s for detailed memory. Give one such as 10us.")
            self._check_sample()
            self._check_options()
        if self.kind == "analytic" and self.pages == "scattered":
            problem = 'analytic memory cannot model this. Remove it, or set machine.memory.kind to "detailed".'
            raise ConfigError("pages", problem)
        for name, cache in self.caches.items() if self.kind == "analytic" else ():
            for key in (key for key in ("prefetcher", "partitions") if getattr(cache, key)):
                problem = 'analytic memory cannot model this. Remove it, or set machine.memory.kind to "detailed".'
                raise ConfigError(dotted("caches", name, key), problem)
        return self

    def _check_side(self, side: Side) -> None:
        for above, below in pairwise(self.path(side)):
            if self.caches[above].level == self.caches[below].level:
                problem = f"{shown(above)} already holds {side} at level {self.caches[above].level}."
                raise ConfigError(dotted("caches", below), f"{problem} Give another `level`, or split them by `holds`.")
        tlbs = [name for name, tlb in self.tlbs.items() if tlb.holds in (side, "both")]
        if len(tlbs) > 1:
            problem = f"{shown(tlbs[0])} already holds {side}. Give one TLB for both, or split them by `holds`."
            raise ConfigError(dotted("tlbs", tlbs[1]), problem)

    def _check_sample(self) -> None:
        if self.sample & (self.sample - 1):
            raise ConfigError("sample", f"{self.sample:,} is not a power of two. Give one that is, such as 8.")
        for name, cache in self.geometries.items():
            if cache.sets % self.sample:
                problem = f"{self.sample:,} does not divide the {cache.sets:,} sets of {shown(name)}."
                raise ConfigError("sample", f"{problem} Give a number that does.")

    def _check_options(self) -> None:
        for key in ("call_graph", "trace_cache"):
            if getattr(self, key) and not self.path("instructions"):
                raise ConfigError(key, "no cache holds instructions. Add one, or remove this key.")
        name = self.last_private
        for key in ("os_cache", "prefetch", "pinning"):
            if getattr(self, key) and (name is None or self.caches[name].replacement != "lru"):
                raise ConfigError(key, "this needs a private cache for data, the last of which is LRU. Give one.")
            for other in ("partitions", "prefetcher") if key == "os_cache" else ("partitions",):
                if getattr(self, key) and getattr(self.caches[name or ""], other):
                    problem = f"this cannot work with {dotted('caches', name, other)}, since both rule that cache."
                    raise ConfigError(key, f"{problem} Keep one, or give `{other}` to another level.")
        if self.os_cache is None or name is None:
            return
        beside = self.caches[name]
        firsts = [*self.path("instructions")[:1], *self.path("data")[:1]]
        if name in firsts or beside.holds != "both" or beside.write != "back" or not beside.allocate:
            raise ConfigError(
                "os_cache",
                f"it goes beside {shown(name)}, the last private cache. Make that a unified, write-back, allocating "
                "one below the first level.",
            )
        if self.os_cache.line != beside.line:
            problem = f"{self.os_cache.line:,} bytes is not the {beside.line:,} of {shown(name)}. Make them equal."
            raise ConfigError("os_cache.line", problem)
        if self.prefetch or self.pinning:
            raise ConfigError("os_cache", "`prefetch` and `pinning` are alternatives to it. Remove them, or it.")

    def path(self, side: Side) -> list[str]:
        """Return the names of the caches that hold instructions or data, from the core outwards."""
        names = [name for name, cache in self.caches.items() if cache.holds in (side, "both")]
        return sorted(names, key=lambda name: self.caches[name].level)

    @property
    def geometries(self) -> dict[str, Geometry]:
        """The caches, and then the OS cache."""
        return {**self.caches, **({OS_CACHE: self.os_cache} if self.os_cache else {})}

    @property
    def coloured(self) -> list[str]:
        """The names of the caches in which a page's frame decides its sets. The first level is indexed virtually."""
        first = min((cache.level for cache in self.caches.values()), default=1)
        return [
            name
            for name, cache in self.geometries.items()
            if getattr(cache, "level", None) != first and self.page % (cache.sets * cache.line)
        ]

    @property
    def grain(self) -> int:
        """The bytes within which no cache or TLB tells addresses apart."""
        return min(*(cache.line for cache in self.geometries.values()), self.page)

    @property
    def last_private(self) -> str | None:
        """The name of the last cache for data that each core has to itself."""
        return next((name for name in reversed(self.path("data")) if self.caches[name].shared_by == 1), None)

    @property
    def quantum_ns(self) -> int:
        """The most that one core's caches run ahead of the clock."""
        usual = 10**6 if self.kind == "analytic" else 10**4
        if self.interval and self.interval < usual:  # or some of its rows would have too much, and others nothing
            usual = max(self.interval // _QUANTA_AN_INTERVAL, 1)
        return int(self.quantum or usual)

    @property
    def last_level(self) -> str:
        """The name of the data cache that is nearest to main memory."""
        return max(self.caches, key=lambda name: (self.caches[name].holds != "instructions", self.caches[name].level))

    @property
    def last_levels(self) -> list[str]:
        """The last level, and the OS cache if it is beside that."""
        return [self.last_level, *[OS_CACHE] * (self.os_cache is not None and self.last_private == self.last_level)]

    def check_sharing(self, cores: int) -> None:
        """Refuse sharing that does not fit this many cores."""
        for name, cache in self.caches.items():
            if cores % cache.sharers(cores):
                problem = f'{cache.shared_by} does not divide the {cores:,} cores. Give a number that does, or "all".'
                raise ConfigError(dotted("caches", name, "shared_by"), problem)
            for key, partition in cache.partitions.items():
                if (last := max(partition.cores or [0])) >= cores:
                    problem = f"there is no core {last}. Give numbers from 0 to {cores - 1}."
                    raise ConfigError(dotted("caches", name, "partitions", key, "cores"), problem)
        for (above, near), (name, far) in permutations(self.caches.items(), 2):
            inner, outer = near.sharers(cores), far.sharers(cores)
            if near.level <= far.level and outer % inner:
                problem = f"{outer:,} is not a multiple of the {inner:,} cores that share {shown(above)}."
                fix = "Share each level among the same cores as the one above, or whole groups of them."
                raise ConfigError(dotted("caches", name, "shared_by"), f"{problem} {fix}")
