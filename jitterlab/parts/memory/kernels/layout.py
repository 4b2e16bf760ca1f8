"""The records that hold a hierarchy's state. A field that names a record or an array holds its address, or 0."""

from typing import Any

import numpy as np

from jitterlab.parts.memory.kernels.pointers import array_at, record_at
from jitterlab.workloads.generator import CURSOR, PLACE, REGION
from jitterlab.workloads.references import REFERENCE


def _record(whole: str, real: str = "", **others: Any) -> np.dtype[np.void]:
    fields = [(name, np.int64) for name in whole.split()] + [(name, np.float64) for name in real.split()]
    return np.dtype([*fields, *others.items()], align=True)


# A line's state is these flags, under its account: twice its owner, plus one if the kernel brought it in.
# MOESI's M is DIRTY, O is DIRTY and SHARED, S is SHARED, and E is neither.
VALID, DIRTY, SHARED, ALIEN, SHARED_PAGE, PRIVILEGED = 1, 2, 4, 8, 16, 32
ACCOUNT_SHIFT, OWNER_SHIFT = 5, 6
EMPTY = -1  # the tag of an invalid line, whose stamp and state are 0

LRU, FIFO, RANDOM = range(3)
DEMAND, PREFETCH, BACKGROUND = range(3)  # who waits for a request: the core, a prefetcher, or nobody
NOBODY, ANY_CLEAN = -1, -2  # suppliers that are not the core with the dirty copy
HOLDER_BITS = 62  # of a directory entry; with more nodes than that, several have one bit
KINDS = 8
NOTES = 8  # of a set, in pairs for reads and writes: data, fetches with a cache of their own, and pauses
COUNT_BITS = 16  # for each kind, in a word that counts hits
RECENT_MISSES = 8
LONGEST_TRACE = 8
ACTIVE = 256  # a line is active if it was used in this many of its cache's latest accesses

CACHE = _record(
    "tags stamps states shift line sets set_mask ways clock replacement "  # set_mask is -1 unless sets is a power of 2
    "write_back allocate below below_for_fetches "
    "has_short_cut level first_core end_core private is_last is_last_private "
    "hints hint_mask "  # in a cache of many ways, the slot where each line was last seen
    "partner lends overflows "  # of an L2 and its OS cache; overflows has a byte for each set
    "evict_first "  # for pinning: VALID plus the PRIVILEGED flag of the lines that go first, or 0
    "column key draws writebacks splits bytes_from_below bytes_to_below",  # column is a last-level cache's, in `held`
    "paced_ns fixed_ns",  # its latency is one or the other
    accesses=(np.int64, 3),
    misses=(np.int64, 3),
)

REQUEST = _record("cache address size kind state role")
TALLY = _record("accesses misses writebacks")
ENTRY = _record("block holders")  # of the directory. It is free if it has no holders
TAP = np.dtype([("line", np.uint64), ("cache", np.uint8), ("kind", np.uint8), ("hit", np.bool_)], align=True)

EVENTS = (
    "transfers upgrades invalidations memory_reads memory_writes overflows overflow_hits flushes prefetches "
    "call_graph_prefetches trace_hits trace_misses"
)

SYSTEM = _record(
    "cores core_count node_cores stack stack_bottom sample "  # a node is the cores that share their first level
    "directory directory_shift directory_used directory_limit block_shift moesi "
    "levels tallies instructions held columns evictions eviction_owners "
    "tap tap_end tap_full log log_full seen seen_mask "  # log has (row, line) for exact heatmaps, less those just seen
    f"line_shift page_shift {EVENTS}",
    "memory_ns transfer_ns exposed",
)

CORE = _record(
    "system number bit caches translates "  # caches ends with 0, and lists those that not all cores share
    "notes note_shift note_mask takes_notes "  # see hits.py
    "suspended retired spent to_retire to_spend instruction_ticks waited_ticks "  # these lines: of the call in progress
    "account supplier supplied_state waits bus_bytes memory_bytes "
    "instructions last_misses missed evicted_lines fetches fetch_misses monitor alarm "
    "lost active "  # the prefetch buffers: for each privilege, a ring of (line, state)
    "watches_fetches traces trace_lines history history_entries history_lines last_line function",
    "scale paced_ns fixed_ns waited_paced_ns waited_fixed_ns fixed_stall_ns",
    entries=(np.int64, KINDS),  # the first cache for each kind of reference
    tlbs=(np.int64, KINDS),
    blocking=(np.int64, KINDS),  # flags that keep a hit off the fast path
    marks=(np.int64, KINDS),  # flags that a hit sets
    columns=(np.int64, KINDS),  # of its notes
    units=(np.int64, KINDS),  # its 1 in a word that counts hits
    hits=(np.int64, KINDS),
    served=(np.int64, KINDS),  # references that left the fast path
    hit_ticks=(np.int64, KINDS),
    lost_counts=(np.int64, 2),
    recent_misses=(np.int64, RECENT_MISSES),
)

MONITOR = _record(  # see dilution.py
    "dilution window matched full_at team "
    "misses missed_at "  # the thread's own, and a ring of the numbers of their fetches
    "welcomes holders"  # both by core, and shared by all monitors
)

STREAM = _record(
    "at end buffer room account regions places region_count offset "  # a trace has an offset, and no regions
    "heatmap heatmap_bits row last_line pending_count",
    "instruction_ns exposed ahead_ns stall_ns",
    pending=(np.int64, LONGEST_TRACE),  # lines of the trace that is being built
    cursor=CURSOR,
)

CORE_BYTES, REQUEST_BYTES, TALLY_BYTES = CORE.itemsize, REQUEST.itemsize, TALLY.itemsize
ENTRY_BYTES, TAP_BYTES, REFERENCE_BYTES = ENTRY.itemsize, TAP.itemsize, REFERENCE.itemsize

cache_at, core_at, system_at, stream_at = record_at(CACHE), record_at(CORE), record_at(SYSTEM), record_at(STREAM)
request_at, tally_at, entry_at, tap_at = record_at(REQUEST), record_at(TALLY), record_at(ENTRY), record_at(TAP)
reference_at, monitor_at = record_at(REFERENCE), record_at(MONITOR)
references_at, regions_at, places_at = array_at(REFERENCE), array_at(REGION), array_at(PLACE)
