"""The records that hold a hierarchy's state."""

from __future__ import annotations

from typing import Annotated, cast

import numba
import numpy as np
from numpy.typing import NDArray

from jitterlab.base.structs import Rows, Struct, lay_out
from jitterlab.parts.memory.kernels.window import Window
from jitterlab.recordings.instructions.system import SPACES
from jitterlab.workloads.generator import CURSOR, PLACE, REGION
from jitterlab.workloads.references import REFERENCE

# A line's state is these flags, under its account: twice its owner, plus one if the kernel brought it in.
# MOESI's M is DIRTY, O is DIRTY and SHARED, S is SHARED, and E is neither.
VALID, DIRTY, SHARED, ALIEN, SHARED_PAGE, PRIVILEGED = 1, 2, 4, 8, 16, 32
ACCOUNT_SHIFT, OWNER_SHIFT = 5, 6
EVERY_HIT = VALID | DIRTY  # as `blocking`: even a reference's repeats leave the fast path
EMPTY = -1  # the tag of an invalid line, whose stamp and state are 0

LRU, FIFO, RANDOM = range(3)
# Who waits for a request: the core, a prefetcher further up, this cache's own, or nobody. Numba would compile a kernel
# again for each plain int that it is called with.
DEMAND, PREFETCH, ISSUED, BACKGROUND = cast(list[int], [*np.arange(4)])
DEMAND_MISSES, ALL_ACCESSES = 1, 2  # what a cache `taps`
NEAR, FAR = 1, 2  # copies of a line in a core's own NUMA node, and in others
QUEUED_PREFETCHES = 256  # that one access can lead to, over all levels
NOBODY, ANY_CLEAN = -1, -2  # suppliers that are not the core with the dirty copy
HOLDER_BITS = 62  # of a directory entry; with more nodes than that, several have one bit
KINDS = 8
NOTES = 8  # of a set, in pairs for reads and writes: data, fetches with a cache of their own, and pauses
COUNT_BITS = 16  # for each kind, in a word that counts hits
RECENT_MISSES = 8
LONGEST_TRACE = 8
ACTIVE = 256  # a line is active if it was used in this many of its cache's latest accesses

Words = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Byte = Annotated[int, np.uint8]
ByKind = Annotated[Words, KINDS]  # of reference


class Cache(Struct):
    """One cache or TLB. Its lines are in slots, set by set."""

    tags: Words
    stamps: Words
    states: NDArray[np.int32]
    shift: int
    line: int
    sets: int
    set_mask: int  # -1 unless `sets` is a power of two and pages are contiguous
    frame_key: int  # of the frames that pages are scattered to, or 0
    frame_shift: int  # from a line's number to its frame's
    ways: int
    clock: int
    replacement: int
    write_back: bool
    allocate: bool
    has_short_cut: bool
    private: bool
    is_last: bool
    is_last_private: bool
    lends: bool
    is_hooked: bool  # it has a policy, a prefetcher or partitions
    is_partitioned: bool
    taps: Byte
    below: Cache | None  # or main memory
    below_for_fetches: Cache | None
    level: int
    first_core: int
    end_core: int
    hints: Words  # in a cache of many ways, the slot where each line was last seen
    hint_mask: int
    partner: Cache | None  # of an L2 and its OS cache
    overflows: Bytes  # by set
    evict_first: int  # for pinning: VALID plus the PRIVILEGED flag of the lines that go first, or 0
    column: int  # a last-level cache's in `held`, or -1
    key: int
    draws: int
    paced_ns: float  # its latency is one or the other
    fixed_ns: float
    accesses: Annotated[Words, 3]
    misses: Annotated[Words, 3]
    writebacks: int
    splits: int
    bytes_from_below: int
    bytes_to_below: int
    policy: Hooks | None
    prefetcher: Hooks | None
    prefetched: Rows[Prefetched]  # by slot
    page_shift: int  # from a line's number to its page's
    prefetches: int
    useful_prefetches: int
    late_prefetches: int
    prefetch_bus_bytes: int


class CacheAccess(Struct):
    """What a hook is told. The `line` and its `page` are physical numbers: an address over their size."""

    line: int
    page: int
    set: int
    way: int  # that hit, or is being filled; else -1
    first_way: int  # the ways that it may fill: all, or its partition's
    end_way: int
    hit: bool
    was_prefetched: bool  # it is the first use of a line that this cache's prefetcher brought in
    is_write: bool
    is_fetch: bool  # of instructions
    is_prefetch: bool
    is_writeback: bool  # or a write-through, from the level above
    privileged: bool
    core: int
    task: int  # its number, or -1 in a detour
    pc: int  # the address of the stream's latest fetch, or 0


class Hooks(Struct):
    """One cache's policy or prefetcher."""

    state: Struct  # its `self`
    functions: Annotated[Words, 3]  # their addresses, or 0
    is_running: bool
    cross_pages: bool
    wanted: Words  # how many lines it has asked for, and then those


class Prefetched(Struct):
    """When a prefetch was issued, and how long it takes."""

    is_unused: bool
    issued_ns: float
    latency_ns: float


class Numa(Struct):
    """The nodes, and where pages are."""

    nodes: int
    cores_per_node: int
    page_shift: int
    remote_ns: float  # on top of the local latency
    interleaves: bool
    homes: Rows[Pair]  # a hash table of the pages that have been touched
    mask: int
    placed: int


class Reference(Struct):
    """A row of dtype `REFERENCE`."""

    address: int
    size: Annotated[int, np.uint32]
    instructions: Annotated[int, np.uint16]
    kind: Byte
    flags: Byte


class Request(Struct):
    """An access that is yet to be served."""

    cache: Cache | None
    address: int
    size: int
    kind: int
    state: int
    role: int


class Tally(Struct):
    """An account's counters at one level."""

    accesses: int
    misses: int
    writebacks: int


class Pair(Struct):
    """A row of a table. Its user says what the two are."""

    key: int
    value: int


class Entry(Struct):
    """Of the directory. It is free if it has no holders."""

    block: int
    holders: int


class Tapped(Struct):
    """An access that a cache saw."""

    line: Annotated[int, np.uint64]
    time_ns: int
    cache: Byte
    kind: Byte
    hit: bool


class System(Struct):
    """What all cores share."""

    cores: list[Core]
    core_count: int
    node_cores: int  # a node is the cores that share their first level
    stack: Rows[Request]
    depth: int
    sample: int
    is_full: bool  # the tap or the table of pages, so the call must be suspended
    is_timed: bool  # something needs each access's time and instruction
    access: CacheAccess
    queue: Rows[Request]  # of prefetches
    queued: int
    numa: Numa | None
    directory: Rows[Entry]
    directory_shift: int
    directory_used: int
    directory_limit: int
    block_shift: int
    moesi: bool
    memory_ns: float
    transfer_ns: float
    exposed: float
    levels: int  # this and the next six are `Counters`
    tallies: Rows[Tally]
    instructions: Words
    held: Words
    columns: int
    evictions: Words
    eviction_owners: int  # 0 if they are not counted
    tap: Rows[Tapped]
    tapped: int
    tap_full: int
    tap_end: int
    log: Rows[Pair]  # for exact heatmaps: rows and their lines, less those just `seen`
    logged: int
    log_full: int
    seen: Words
    seen_mask: int
    line_shift: int
    page_shift: int
    transfers: int  # the rest count events
    upgrades: int
    invalidations: int
    memory_reads: int
    memory_writes: int
    remote_reads: int
    remote_writes: int
    remote_transfers: int
    overflows: int
    overflow_hits: int
    flushes: int
    prefetches: int
    call_graph_prefetches: int
    trace_hits: int
    trace_misses: int


class Core(Struct):
    """A core's way into the caches, and its counters."""

    system: System
    number: int
    bit: int  # its node's, among an entry's holders
    caches: list[Cache]  # those that not all cores share
    translates: bool
    entries: Annotated[list[Cache], KINDS]  # the first cache for each kind of reference
    tlbs: Annotated[list[Cache], KINDS]
    blocking: ByKind  # flags that keep a hit off the fast path
    marks: ByKind  # flags that a hit sets

    takes_notes: bool  # see hits.py
    notes: Words
    note_shift: int
    note_mask: int
    columns: ByKind
    units: ByKind  # its 1 in a word that counts hits

    suspended: bool  # these are of the call in progress
    account: int
    retired: int
    start_ns: float
    partitions: Words  # by level, the first way that it may fill and the end of those
    budget: int
    spent: int
    to_retire: int
    to_spend: int
    scale: float
    slowness: float  # of its clock, which its private caches follow
    instruction_ticks: int
    waited_ticks: int
    waited_paced_ns: float
    waited_fixed_ns: float
    fetch_exposed: float  # the share of a hit's latency
    hit_ticks: ByKind
    hits: ByKind
    served: ByKind  # references that left the fast path
    waits: int
    missed: int
    bus_bytes: int
    memory_bytes: int

    supplier: int  # these are of the access in progress
    supplied_state: int
    copies: int  # NEAR and FAR
    prefetches: int  # that it led to, and the sum of their latencies
    prefetches_ns: float
    now_ns: float
    paced_ns: float
    fixed_ns: float

    instructions: int
    last_misses: int
    fixed_stall_ns: float
    evicted_lines: int
    fetches: int
    fetch_misses: int
    recent_misses: Annotated[Words, RECENT_MISSES]
    monitor: Monitor | None
    alarm: bool
    lost: Rows[Pair]  # the prefetch buffers: for each privilege, a ring of lines and their states
    lost_counts: Annotated[Words, 2]
    active: int
    watches_fetches: bool
    traces: Cache | None
    trace_lines: int
    history: Rows[Pair]  # functions, and those that followed them
    history_entries: int
    history_lines: int
    last_line: int
    function: int


class Monitor(Struct):
    """SLICC's: see dilution.py."""

    dilution: int
    window: int
    matched: int
    full_at: int
    team: int
    misses: int  # the thread's own
    missed_at: Words  # a ring of the numbers of their fetches
    welcomes: Words  # both by core, and shared by all monitors
    holders: Bytes


class Stream(Struct):
    """A place in a trace, or the generator of a profile."""

    references: Rows[Reference]
    at: int
    end: int
    offsets: Annotated[Words, len(SPACES)]  # one is added to each address, chosen by its top bits
    per_cpu: int  # if not 0, the offset of PER_CPU follows the core, and this is core 0's
    pc: int
    searched: int  # how far `pc` is up to date
    account: int
    instruction_ns: float
    exposed: float
    ahead_ns: float
    stall_ns: float
    window: Window | None  # of recorded instructions, which decides what a miss costs in place of `exposed`
    is_generated: bool
    cursor: Annotated[NDArray[np.void], numba.from_dtype(CURSOR)[::1]]
    regions: Annotated[NDArray[np.void], numba.from_dtype(REGION)[::1]]
    places: Annotated[NDArray[np.void], numba.from_dtype(PLACE)[::1]]
    buffer: Annotated[NDArray[np.void], numba.from_dtype(REFERENCE)[::1]]
    heatmap: Bytes
    heatmap_bits: int
    row: int
    last_line: int
    pending: Annotated[Words, LONGEST_TRACE]  # lines of the trace that is being built
    pending_count: int


lay_out([Cache, CacheAccess, Hooks, Prefetched, Numa, Reference, Request, Tally, Pair, Entry, Tapped])
lay_out([System, Core, Monitor, Stream])
