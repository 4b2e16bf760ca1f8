"""One slice of a stream on a core: its misses at each level, its stall, and its place in the caches' histories."""

from typing import Any

import numpy as np

from jitterlab.base.compiled import inlined, kernel
from jitterlab.parts.memory.analytic.curves import CODE, DATA, MOST_PHASES
from jitterlab.parts.memory.analytic.history import FREE, append, begin, end_at
from jitterlab.parts.memory.analytic.occupancy import all_lines_since
from jitterlab.parts.memory.analytic.sharing import count_misses

ACCESSES, MISSES, WRITEBACKS = range(3)
NO_ROOM = -1
_FORGOTTEN = 6.0  # cachefuls after which nothing of a holder is left
_SLICES_A_TURN = 4
_SLICES_A_LAP = 8  # the phases of a shorter lap are mixed in each slice, rather than followed
_MIXED = -1
_CLOSE_ENOUGH, _MOST_TRIES = 0.02, 12


@inlined
def row_of(level: Any, core: int) -> int:
    """Return the row of histories of a core's cache."""
    return int(level.first + core // level.sharers)


@kernel
def _find_slot(level: Any, histories: Any, curves: Any, stream: Any, core: int, now: float, goes_on: bool) -> bool:
    """Set the level's `slot` to the stream's, and end at `now` what this core ran before."""
    level.slot = free = NO_ROOM
    for slot in range(len(histories)):
        history = histories[slot]
        if history.holder == FREE:
            free = slot
            continue
        mine = history.holder == stream.holder
        late = history.time[history.knots - 1] > now
        if history.knots > 1 and ((mine and goes_on) or (late and (mine or history.core == core))):
            end_at(history, now)
        if mine:
            level.slot = slot
    if level.slot != NO_ROOM:
        own = histories[level.slot]
        if own.time[own.knots - 1] + 1 < now:
            own.resumed = own.done[own.knots - 1]
        return True
    if free == NO_ROOM:
        oldest = np.inf
        for slot in range(len(histories)):
            if histories[slot].time[histories[slot].knots - 1] < oldest:
                free, oldest = slot, histories[slot].time[histories[slot].knots - 1]
        if all_lines_since(histories, curves, oldest, now) < _FORGOTTEN * level.lines:
            return False
    level.slot = free
    begin(histories[free], stream.holder, stream.owner, now)
    histories[free].program, histories[free].core = stream.program, core
    return True


@kernel
def _stalls(
    caches: Any, stream: Any, program: int, core: int, now: float, instructions: float, time: float
) -> tuple[float, float]:
    """Return the stall of a slice of so many instructions in so much time: the part that follows DVFS, and the rest."""
    levels, histories, curves = caches
    paced = fixed = code = data = 0.0
    for number in range(len(levels)):
        level, curve = levels[number], curves[number, program]
        for sort, passed in ((CODE, code), (DATA, data)):
            own = curve.accesses[sort] * instructions
            level.accesses[sort] = own if level.is_top[sort] or not level.holds[sort] else passed
        count_misses(level, histories[row_of(level, core)], curves[number], program, core, now, instructions, time)
        for sort, exposed in ((CODE, 1.0), (DATA, stream.exposed)):
            served = level.misses[sort] if level.is_tlb else level.accesses[sort] - level.misses[sort]
            paced += exposed * served * level.paced_ns
            fixed += exposed * served * level.fixed_ns
            if level.is_last[sort]:
                fixed += exposed * level.misses[sort] * stream.memory_ns
        code = level.misses[CODE] if level.holds[CODE] else code
        data = level.misses[DATA] if level.holds[DATA] else data
    return paced, fixed


@kernel
def _add_phase(
    caches: Any,
    stream: Any,
    phase: int,
    share: float,
    core: int,
    now: float,
    limits: Any,
    pace: tuple[float, float, float],
) -> float:
    """Add a phase's `share` to the levels' means, and return its fixed stall. `limits` are instructions and time."""
    (levels, _, curves), (speed, clock, stretch) = caches, pace
    program = stream.program + (phase + 1 if stream.stretches else 0)
    # The stall depends on the pace, since a slower program's lines meet more foreign ones between two uses.
    busy, stall, tries = stream.work_ns / speed, stream.phase_stall_ns[phase], 0
    while True:
        assumed, tries = busy + stall, tries + 1
        tried = min(limits[0], limits[1] / assumed)
        paced, fixed = _stalls(caches, stream, program, core, now, tried, tried * assumed * stretch)
        stall = (paced / clock + fixed) / tried
        if abs(busy + stall - assumed) <= _CLOSE_ENOUGH * assumed or tries == _MOST_TRIES:
            break
    stream.phase_stall_ns[phase] = stall
    stream.stall_ns += share * stall
    for number in range(len(levels)):
        level, curve = levels[number], curves[number, program]
        further = max((level.misses.sum() - level.cold) / tried - curve.misses.sum(), 0.0)
        level.mean_accesses += share * level.accesses.sum() / tried
        level.mean_extra += share * (level.accesses.sum() / tried - curve.accesses.sum())
        level.mean_writebacks += share * (curve.writebacks + further * curve.dirty)
        for sort in (CODE, DATA):
            level.mean_misses[sort] += share * level.misses[sort] / tried
    return float(share * fixed / tried)


@inlined
def _mean_stall(stream: Any) -> float:
    stall = 0.0
    for phase in range(MOST_PHASES):
        stall += stream.shares[phase] * stream.phase_stall_ns[phase]
    return stall


@inlined
def _present_phase(stream: Any, time: float) -> tuple[int, float]:
    """Return the phase of a slice of this length, and the instructions that are left in it."""
    if not stream.stretches:
        return 0, np.inf
    lap = stream.ends[stream.stretches - 1]
    if lap * (stream.work_ns + _mean_stall(stream)) < _SLICES_A_LAP * time:
        return _MIXED, np.inf
    position, stretch = stream.instructions % lap, 0
    while stream.ends[stretch] <= position:
        stretch += 1
    return stream.labels[stretch], stream.ends[stretch] - position


@kernel
def _book(level: Any, counts: Any, state: Any, stream: Any, instructions: float) -> None:
    misses, writebacks = instructions * level.mean_misses.sum(), instructions * level.mean_writebacks
    counts[ACCESSES] += instructions * level.mean_accesses
    counts[MISSES] += misses
    counts[WRITEBACKS] += writebacks
    for sort in (CODE, DATA):
        if level.is_last[sort]:
            state.owed_transfers += instructions * level.mean_misses[sort]
            state.owed_bytes += (instructions * level.mean_misses[sort] + writebacks * (sort == DATA)) * level.line
    if level.is_last[DATA] and stream.owner:
        state.misses += misses


@kernel
def note_switch(cores: Any, streams: Any, core: int, now: int) -> None:
    """End the turn of the stream that was on a core."""
    state = cores[core]
    if state.was_cut:
        streams[state.stream].turn_ns = now - state.switched
    state.going_on, state.was_cut, state.switched = FREE, False, now


@kernel
def run_slice(
    levels: Any,
    histories: Any,
    curves: Any,
    cores: Any,
    streams: Any,
    counts: Any,
    core: int,
    index: int,
    now: int,
    most_work: int,
    most_time: int,
    speed: float,
    clock: float,
) -> tuple[int, int, int, int]:
    """Return the work, the stall, the transfers waited for and the bytes moved; or `NO_ROOM` for the stream."""
    stream, state, start = streams[index], cores[core], float(now)
    goes_on = state.going_on == stream.holder and stream.core == core
    if goes_on and start > state.began:
        state.stretch = max((start - state.began) / state.lasted, 1.0)
    for number in range(len(levels)):
        level = levels[number]
        if not _find_slot(level, histories[row_of(level, core)], curves[number], stream, core, start, goes_on):
            return NO_ROOM, 0, 0, 0
        level.holder, level.lap_pace = stream.holder, (stream.work_ns / speed + _mean_stall(stream)) * state.stretch
        level.mean_accesses = level.mean_writebacks = level.mean_extra = 0.0
        level.mean_misses[CODE] = level.mean_misses[DATA] = 0.0

    # A slice sees neither the switch that will cut it nor a neighbour that starts during it, so a turn takes several.
    longest = max(min(most_time, max(stream.turn_ns, start - state.switched) / _SLICES_A_TURN), 1.0)

    phase, left = _present_phase(stream, longest)
    caches, limits = (levels, histories, curves), (min(most_work / stream.work_ns, left), longest)
    stream.stall_ns = fixed = 0.0
    for each in range(MOST_PHASES):
        share = stream.shares[each] if phase == _MIXED else 1.0 * (each == phase)
        if share:
            fixed += _add_phase(caches, stream, each, share, core, start, limits, (speed, clock, state.stretch))
    pace = stream.work_ns / speed + stream.stall_ns
    work = max(min(most_work, int(np.ceil(min(longest / pace, left) * stream.work_ns))), 1)
    instructions = work / stream.work_ns
    time = instructions * pace

    for number in range(len(levels)):
        level = levels[number]
        _book(level, counts[index, number], state, stream, instructions)
        history = histories[row_of(level, core), level.slot]
        if history.time[history.knots - 1] + 1 < start:
            append(history, start, 0.0, 0.0)
        extra = instructions * level.mean_extra if level.mean_extra > 1e-9 else 0.0
        append(history, start + time * state.stretch, instructions, extra)
        history.program = stream.program + (phase + 1 if stream.stretches else 0)
        history.core, history.began = core, start

    stream.core, stream.instructions = core, stream.instructions + instructions
    state.last_fixed_ns = instructions * fixed
    if stream.owner:
        state.stream = index
        state.instructions += instructions
        state.fixed_stall_ns += state.last_fixed_ns
    state.was_cut = work < most_work if stream.owner else state.was_cut
    state.going_on = stream.holder if work < most_work and stream.owner else FREE
    state.began, state.lasted = start, time
    if work == most_work:
        stream.turn_ns = max(stream.turn_ns, 2 * (start + time - state.switched))  # it may well not be cut again
    state.owed_ns += instructions * stream.stall_ns
    whole_ns, transfers, moved = int(state.owed_ns), int(state.owed_transfers), int(state.owed_bytes)
    state.owed_ns -= whole_ns
    state.owed_transfers -= transfers
    state.owed_bytes -= moved
    return work, whole_ns, transfers, moved
