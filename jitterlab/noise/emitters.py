"""Compiled sources of detours. Each is a pure function of (core, time)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.sampling import Components, draw
from jitterlab.base.streams import below, fold, uniform
from jitterlab.noise.halves import BLOCKS, WHOLE

NEVER = 2**62
TICKS, ARRIVALS, TRACES, CLUSTERS, DELAY = range(5)

EMITTER = np.dtype(
    [
        ("kind", "i8"),
        ("key", "i8"),
        ("account", "i8"),
        ("aligned", "i8"),
        ("first_mask", "i8"),  # the row of `masks` that says which cores have it, or -1 for all
        ("first", "i8"),  # its components or clusters; TRACES: its row of `cpu_map`
        ("count", "i8"),
        ("period", "i8"),  # TICKS
        ("offset", "i8"),  # TICKS: the first start, or -1 for a random one
        ("block_bits", "i8"),  # ARRIVALS, CLUSTERS: time is cut into blocks of 2^bits ns
        ("per_block", "f8"),  # the mean number of arrivals in one
        ("empty_block", "f8"),  # the chance of none
        ("blocks", "i8"),  # TRACES, CLUSTERS: which blocks of the recording are in use, a bit each
        ("longest", "i8"),  # CLUSTERS: the latest start within any cluster
    ]
)
# One recorded CPU, or one cluster. `buckets[first_index + (t >> index_bits)]` is its first event near t.
TRACK = np.dtype(
    [*((name, "i8") for name in ("first", "count", "span", "block", "first_index", "index_bits")), ("share", "f8")]
)
EVENT = np.dtype([("start", "i8"), ("duration", "i8"), ("account", "i8")])

Hints = NDArray[np.int32]  # each core's likely next recorded event. A wrong one costs a search, and no more.

TRACK_NUMBER, OFFSET = range(2)  # the columns of `cpu_map`


class Emitters(NamedTuple):
    """All that the kernels know of a scenario's noise, for one replication."""

    detours: NDArray[np.void]  # EMITTER rows, in lanes
    lane_ends: NDArray[np.int64]
    delays: NDArray[np.void]  # EMITTER rows of kind DELAY
    components: Components
    tracks: NDArray[np.void]
    events: NDArray[np.void]
    buckets: NDArray[np.int64]
    cpu_map: NDArray[np.int64]  # by source and core: its track, and its place in that at time zero
    masks: NDArray[np.bool_]  # by core of a node
    warm_up: int  # how long before time zero the timeline begins


@inlined
def applies(noise: Emitters, emitter: np.record, core: int) -> bool:
    """Tell whether an emitter acts on a core."""
    return bool(emitter.first_mask < 0 or noise.masks[emitter.first_mask, core % noise.masks.shape[1]])


@inlined
def draw_delay(noise: Emitters, delay: np.record, thread: int, phase: int) -> int:
    """Return the length of a thread's delay in a phase."""
    owner = 0 if delay.aligned else thread
    return draw(noise.components, delay.first, delay.count, fold(fold(delay.key, owner), phase))


@inlined
def _scan_ticks(noise: Emitters, emitter: np.record, key: int, time: int) -> tuple[int, int, int]:
    offset = emitter.offset if emitter.offset >= 0 else below(key, emitter.period)
    number = (time - offset) // emitter.period
    start = offset + number * emitter.period
    duration = draw(noise.components, emitter.first, emitter.count, fold(key, number)) if start == time else 0
    return duration, emitter.account, start + emitter.period


@inlined
def _arrivals_in(emitter: np.record, block_key: int) -> int:
    """Draw a block's Poisson count by inversion."""
    left, chance, count = uniform(block_key), emitter.empty_block, 0
    while left > chance and count < 40:
        left -= chance
        count += 1
        chance *= emitter.per_block / count
    return count


@inlined
def _scan_arrivals(noise: Emitters, emitter: np.record, key: int, time: int) -> tuple[int, int, int]:
    bits = emitter.block_bits
    block, duration, following = time >> bits, 0, NEVER
    while following == NEVER and block < NEVER >> bits:
        block_key = fold(key, block)
        for number in range(_arrivals_in(emitter, block_key)):
            arrival_key = fold(block_key, number)
            start = (block << bits) + (arrival_key & ((1 << bits) - 1))
            if start == time:
                duration += draw(noise.components, emitter.first, emitter.count, fold(arrival_key, 0))
            elif start > time:
                following = min(following, start)
        block += 1
    return duration, emitter.account, following


@inlined
def _first_from(events: NDArray[np.void], low: int, high: int, time: int) -> int:
    """Return the position of the first event in `events[low:high]` that starts at `time` or later."""
    while low < high:
        middle = (low + high) >> 1
        if events[middle].start < time:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _scan_track(noise: Emitters, track: np.record, position: int, hints: Hints, slot: int) -> tuple[int, int, int]:
    """Scan a track from a place in it. What follows its last event is its first, one span later."""
    events = noise.events
    at, end, duration, account = int(hints[slot]), track.first + track.count, 0, 0
    if not (track.first <= at < end and events[at].start == position):
        bucket = track.first_index + (position >> track.index_bits)
        at = _first_from(events, track.first + noise.buckets[bucket], track.first + noise.buckets[bucket + 1], position)
    if at < end and events[at].start == position:
        duration, account = events[at].duration, events[at].account
        at += 1
    hints[slot] = at
    return duration, account, events[at].start if at < end else events[track.first].start + track.span


@kernel
def _scan_half(
    noise: Emitters, track: np.record, blocks: int, position: int, hints: Hints, slot: int
) -> tuple[int, int, int]:
    """Scan the half of a track's blocks that are in use, joined end to end. Return how far off the next start is."""
    length = max(track.span // BLOCKS, 1)
    skipped, within = divmod(position % (length * BLOCKS // 2), length)
    duration, account, ahead = 0, 0, -within
    for turn in range(2 * BLOCKS):
        block = turn % BLOCKS
        if not blocks >> block & 1:
            continue
        if skipped:
            skipped -= 1
            continue
        begin = block * length
        if begin + within < track.span:
            met, its_account, following = _scan_track(noise, track, begin + within, hints, slot)
            if ahead <= 0:
                duration, account = met, its_account
            elif met:
                return duration, account, ahead
            if following < begin + length:
                return duration, account, ahead + following - begin
        ahead, within = ahead + length, 0
    return duration, account, NEVER


@inlined
def _scan_traces(noise: Emitters, emitter: np.record, core: int, time: int, hints: Hints) -> tuple[int, int, int]:
    track: np.record = noise.tracks[int(noise.cpu_map[emitter.first, core, TRACK_NUMBER])]
    if track.count == 0:
        return 0, 0, NEVER
    position = time + noise.cpu_map[emitter.first, core, OFFSET]
    if emitter.blocks != WHOLE:
        duration, account, ahead = _scan_half(noise, track, emitter.blocks, position, hints, core)
        return duration, account, NEVER if ahead == NEVER else time + ahead
    if not 0 <= position < track.span:
        position %= track.span
    duration, account, following = _scan_track(noise, track, position, hints, core)
    return duration, account, time - position + following


@kernel
def _scan_clusters(noise: Emitters, emitter: np.record, key: int, time: int) -> tuple[int, int, int]:
    bits = emitter.block_bits
    events = noise.events
    block, duration, account, following = (time - emitter.longest) >> bits, 0, 0, NEVER
    while block << bits < following:
        block_key = fold(key, block)
        for number in range(_arrivals_in(emitter, block_key)):
            arrival_key = fold(block_key, number)
            arrival = (block << bits) + (arrival_key & ((1 << bits) - 1))
            track: np.record = noise.tracks[emitter.first + below(fold(arrival_key, 0), emitter.count)]
            if not emitter.blocks >> track.block & 1:
                continue
            end = track.first + track.count
            at = _first_from(events, track.first, end, time - arrival)
            if at < end and arrival + events[at].start == time:
                duration, account = duration + events[at].duration, events[at].account
                at += 1
            if at < end:
                following = min(following, arrival + events[at].start)
        block += 1
    return duration, account, following


@inlined
def scan(noise: Emitters, emitter: np.record, core: int, time: int, hints: Hints) -> tuple[int, int, int]:
    """Return the length and account of what an emitter starts exactly at `time`, and its next start."""
    if not applies(noise, emitter, core):
        return 0, 0, NEVER
    if emitter.kind == TRACES:
        return _scan_traces(noise, emitter, core, time, hints)
    key = fold(emitter.key, 0 if emitter.aligned else core)
    if emitter.kind == TICKS:
        return _scan_ticks(noise, emitter, key, time)
    if emitter.kind == ARRIVALS:
        return _scan_arrivals(noise, emitter, key, time)
    return _scan_clusters(noise, emitter, key, time)
