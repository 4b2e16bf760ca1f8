"""The misses that one cache adds to a slice, because it is cold or others have used it."""

import math
from typing import Any

import numpy as np

from jitterlab.base.compiled import inlined, kernel
from jitterlab.parts.memory.analytic.curves import BINS, CODE, DATA, SPREADS, STEPS, STEPS_A_CACHE
from jitterlab.parts.memory.analytic.history import FREE, between, knot_before

LEVEL = np.dtype(
    [
        ("lines", np.float64),
        ("line", np.float64),  # bytes
        ("sharers", np.int64),
        ("first", np.int64),  # the row of its first instance among the histories
        ("holds", np.uint8, 2),
        ("is_top", np.uint8, 2),
        ("is_last", np.uint8, 2),
        ("is_tlb", np.bool_),
        ("paced_ns", np.float64),  # the stall of a use that it serves, which shrinks as the core speeds up
        ("fixed_ns", np.float64),
        ("gone", np.float32, STEPS),  # the chance that a line has left, by the lines that came after it
        # The slice in hand:
        ("slot", np.int64),
        ("holder", np.int64),
        ("lap_pace", np.float64),  # the time of an instruction over all phases, for windows that outlast one
        ("accesses", np.float64, 2),
        ("misses", np.float64, 2),
        ("cold", np.float64),
        ("mean_accesses", np.float64),  # an instruction, over the phases in the slice
        ("mean_misses", np.float64, 2),
        ("mean_writebacks", np.float64),
        ("mean_extra", np.float64),
        ("used_at", np.float64, BINS),  # when a use that reaches back before the slice comes, and its last use
        ("last_used_at", np.float64, BINS),
        ("foreign_across", np.float64, BINS),  # others' lines between those two times
        ("foreign_within", np.float64, BINS),  # and between two uses in the slice
        ("has_within", np.uint8, BINS),
        ("spread_across", np.float64, BINS),  # the same lines, each times its spread over the sets
        ("spread_within", np.float64, BINS),
    ],
    align=True,
)
_LAST_STEP = STEPS - 1
# Of two equal programs, one may win the cache: it runs faster, and so keeps more. Chance breaks such a tie in a real
# cache, and here the older stream counts for this much more.
_TIE_BREAK = 0.002


@inlined
def _look_up(table: Any, cachefuls: float) -> float:
    square = cachefuls * STEPS_A_CACHE**2
    if square >= _LAST_STEP**2:
        return float(table[_LAST_STEP])
    step = int(math.sqrt(square))
    return float(table[step] + (table[step + 1] - table[step]) * (square - step * step) / (2 * step + 1))


@inlined
def _lost(tables: Any, foreign: float, weighted: float, lines: float) -> float:
    """Return the share of some hits that foreign lines take away, given the sum of their spreads."""
    if foreign <= 0:
        return 0.0
    spread, below = min(weighted / foreign, SPREADS[-1]), 0
    while SPREADS[below + 1] < spread:
        below += 1
    part = (spread - SPREADS[below]) / (SPREADS[below + 1] - SPREADS[below])
    return (1 - part) * _look_up(tables[below], foreign / lines) + part * _look_up(tables[below + 1], foreign / lines)


@inlined
def bin_above(curve: Any, start: int, instructions: float) -> int:
    while start < curve.bins and curve.window[start] < instructions:
        start += 1
    return start


@inlined
def footprint(curve: Any, above: int, instructions: float, extra: float) -> float:
    """Return the distinct lines that so many instructions and `extra` accesses bring, given their `bin_above`."""
    if above == curve.bins:
        used, sent = (curve.used[above - 1], curve.sent[above - 1]) if above else (0.0, 0.0)
    elif above == 0:
        share = instructions / curve.window[0]
        used, sent = share * curve.used[0], share * curve.sent[0]
    else:
        share = (instructions - curve.window[above - 1]) / (curve.window[above] - curve.window[above - 1])
        used = curve.used[above - 1] + share * (curve.used[above] - curve.used[above - 1])
        sent = curve.sent[above - 1] + share * (curve.sent[above] - curve.sent[above - 1])
    return max(float(min(used, sent + extra)), 0.0)


@inlined
def _spread(curve: Any, above: int) -> float:
    return float(curve.spread[max(min(above, curve.bins - 1), 0)])


@inlined
def _warm_part(window: float, own: Any, instructions: float) -> tuple[float, float]:
    """Return the stretch of a slice in which a use with this window reaches back into the earlier ones.

    If only some of those uses reach back across a pause, it is just these: they fare differently from the rest.
    """
    done, end = own.done[own.knots - 1], min(window, instructions)
    if own.resumed > 0 and window > done - own.resumed:
        end = min(window - (done - own.resumed), end)
    return min(max(window - done, 0.0), end), end


@kernel
def _find_last_uses(level: Any, own: Any, curve: Any, bins: Any, now: float, instructions: float, time: float) -> None:
    knot = own.knots - 1
    done = own.done[knot]
    for k in range(*bins):
        begin, end = _warm_part(curve.window[k], own, instructions)
        middle = (begin + end) / 2
        wanted = max(done - (curve.window[k] - middle), 0.0)
        while knot > 0 and own.done[knot] >= wanted:
            knot -= 1
        then = own.time[knot]
        if knot < own.knots - 1 and own.done[knot + 1] > own.done[knot]:
            then += (own.time[knot + 1] - then) * (wanted - own.done[knot]) / (own.done[knot + 1] - own.done[knot])
        level.has_within[k] = end < instructions
        level.used_at[k], level.last_used_at[k] = now + time * middle / instructions, then
        level.foreign_across[k] = level.foreign_within[k] = level.spread_across[k] = level.spread_within[k] = 0.0


@kernel
def _add_foreign(
    level: Any, other: Any, its: Any, curve: Any, bins: Any, beside: bool, now: float, instructions: float, time: float
) -> None:
    """Add another holder's lines. One that is `beside` this core is taken to go on as it has of late."""
    knot = knot_before(other, other.knots - 1, now)
    done, extra = between(other, other.done, knot, now), between(other, other.extra, knot, now)
    pace = extra_pace = 0.0
    if beside:
        earlier = knot_before(other, knot, now - time)
        pace = (done - between(other, other.done, earlier, now - time)) / time
        extra_pace = (extra - between(other, other.extra, earlier, now - time)) / time
    across = within = 0
    edge = 1 + _TIE_BREAK if other.holder < level.holder else 1 - _TIE_BREAK
    for k in range(*bins):
        then, ahead = level.last_used_at[k], level.used_at[k] - now
        knot = knot_before(other, knot, then)
        ran = done - between(other, other.done, knot, then) + pace * ahead
        if ran > 0:
            across = bin_above(its, across, ran)
            more = extra - between(other, other.extra, knot, then) + extra_pace * ahead
            lines = edge * footprint(its, across, ran, more)
            level.foreign_across[k] += lines
            level.spread_across[k] += lines * _spread(its, across)
        if pace > 0 and level.has_within[k]:
            inside = min(curve.window[k], curve.lasts)
            apart = time * inside / instructions + level.lap_pace * (curve.window[k] - inside)
            within = bin_above(its, within, pace * apart)
            lines = edge * footprint(its, within, pace * apart, extra_pace * apart)
            level.foreign_within[k] += lines
            level.spread_within[k] += lines * _spread(its, within)


@kernel
def count_misses(
    level: Any, histories: Any, curves: Any, program: int, core: int, now: float, instructions: float, time: float
) -> None:
    """Set the level's `misses` in a slice, from its `accesses`. `curves` are this level's, by program."""
    own, curve = histories[level.slot], curves[program]
    done = own.done[own.knots - 1]
    extra_code = max(level.accesses[CODE] - curve.accesses[CODE] * instructions, 0.0)
    extra_data = max(level.accesses[DATA] - curve.accesses[DATA] * instructions, 0.0)
    bins = (curve.first_hit, curve.end_hit)
    if extra_code + extra_data > 1e-9 * instructions:
        bins = (0, max(curve.end_hit, curve.end_hidden))

    disturbed = found = False
    for slot in range(len(histories)):
        other = histories[slot]
        if slot == level.slot or other.holder == FREE or bins[0] >= bins[1]:
            continue
        if not found:
            _find_last_uses(level, own, curve, bins, now, instructions, time)
            found = True
        beside = other.core != core
        since = level.last_used_at[bins[1] - 1]
        if other.time[other.knots - 1] > (min(since, now - time) if beside else since):
            _add_foreign(level, other, curves[other.program], curve, bins, beside, now, instructions, time)
            disturbed = True

    code = data = hidden_code = hidden_data = 0.0
    if disturbed:
        for k in range(*bins):
            begin, end = _warm_part(curve.window[k], own, instructions)
            across, within = level.foreign_across[k], level.foreign_within[k]
            lost = (end - begin) * _lost(curve.lost[k], across, level.spread_across[k], level.lines)
            gone = (end - begin) * _look_up(level.gone, across / level.lines)
            if within > 0:
                lost += (instructions - end) * _lost(curve.lost[k], within, level.spread_within[k], level.lines)
                gone += (instructions - end) * _look_up(level.gone, within / level.lines)
            code, data = code + lost * curve.hits[k, CODE], data + lost * curve.hits[k, DATA]
            hidden_code += gone * curve.hidden[k, CODE]
            hidden_data += gone * curve.hidden[k, DATA]
    level.cold = 0.0
    if done < curve.longest:
        for k in range(curve.bins):
            first = _warm_part(curve.window[k], own, instructions)[0]
            code, data = code + first * curve.cold[k, CODE], data + first * curve.cold[k, DATA]
            level.cold += first * (curve.cold[k, CODE] + curve.cold[k, DATA])
    # A hidden use can miss here only if the cache above has lost it too.
    code += curve.misses[CODE] * instructions + min(hidden_code, extra_code)
    data += curve.misses[DATA] * instructions + min(hidden_data, extra_data)
    level.misses[CODE], level.misses[DATA] = min(code, level.accesses[CODE]), min(data, level.accesses[DATA])
