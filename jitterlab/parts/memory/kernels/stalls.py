"""Where the caches meet an out-of-order window: a miss's latency goes in, and the stall that is left comes out.

The window also sets its core's turn. A line that comes from another core turn after turn is fought over, and
using it long after it came is a transfer that the turn has lost.
"""

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import shifted, stay_apart
from jitterlab.parts.memory.kernels.layout import Core
from jitterlab.parts.memory.kernels.window import (
    LAST_WAIT,
    REMEMBERED,
    Window,
    dispatch_until,
    fill_of,
    next_issue,
    prefetch,
    start_of_instruction,
)

_LOST_TIME = 0.02  # the share of a thread's time by which turns may shorten it
_MOST_SAVED = 20  # transfers of that allowance, so that a brief fight, as at a barrier, shortens no turn
_TURNS_APART = 3  # of the longer ones, its own or its rival's: a core can have two before the other's next
_MEMORY = 0.9  # how much of the latencies' mix is kept from one miss to the next
_TINY = 1e-30  # keeps a share that decays from the slow, subnormal numbers
_LONGEST_WAIT = 2.0**30


@kernel
def catch_up(core: Core, window: Window, end: int) -> None:
    """Dispatch up to a place, and stall for as long as that is behind the work and the stalls so far."""
    stay_apart()
    dispatch_until(window, end)
    window.paid += (window.count - window.paid_count) * window.instruction_slots
    window.paid_count = window.count
    # Work is spread evenly over a stretch, so dispatch also leads and lags without any miss.
    if window.dispatch > window.paid and window.latency_ns:
        stall_ns, window.paid = (window.dispatch - window.paid) * window.slot_ns, window.dispatch
        core.waited_paced_ns += stall_ns * (1 - window.fixed_share)
        core.waited_fixed_ns += stall_ns * window.fixed_share * core.slowness


@inlined
def before_access(core: Core, window: Window, at: int) -> None:
    """Bring the window to the instruction of a reference that is no plain hit."""
    catch_up(core, window, start_of_instruction(window, at))
    if core.system.is_timed:
        core.prefetches, core.prefetches_ns = 0, 0.0
        window.lead_ns = (next_issue(window) - window.paid) * window.slot_ns * core.slowness


@inlined
def note_latency(core: Core, window: Window, at: int, paced_ns: float, fixed_ns: float, was_moved: bool) -> None:
    """Tell the window what that reference takes, and whether another core had its line."""
    fixed_ns /= core.slowness  # as so many of this core's cycles at nominal frequency
    window.waits[at & LAST_WAIT] = wait = int(min((paced_ns + fixed_ns) / window.slot_ns + 0.5, _LONGEST_WAIT))
    if wait:
        window.latency_ns = window.latency_ns * _MEMORY + paced_ns + fixed_ns
        window.fixed_share += (fixed_ns - window.fixed_share * (paced_ns + fixed_ns)) / window.latency_ns + _TINY
    for _ in range(core.prefetches):
        prefetch(window, int(min(core.prefetches_ns / core.prefetches / core.slowness / window.slot_ns, _LONGEST_WAIT)))
    if was_moved:
        line = shifted(window.references[2 * at], window.line_shift)
        fill = fill_of(window, line)
        if fill.line != line or fill.turn != window.turn:
            place = line & (REMEMBERED - 1)
            reach = int(_TURNS_APART * max(window.turn_ns, window.rivals[place]) / window.slot_ns / core.slowness)
            fill.lost_at = fill.line == line and window.dispatch - fill.moved_at <= reach
            window.rivals[place] = window.turn_ns
            if fill.lost_at:
                window.fights_until = window.dispatch + reach
        fill.line, fill.turn, fill.moved_at = line, window.turn, window.dispatch


@inlined
def end_turn(window: Window, time_ns: float) -> None:
    """Halve the next turn if too many transfers have been lost, and else let it grow."""
    transfer_ns = window.transfer * window.slot_ns
    credit_ns = window.credit_ns + _LOST_TIME * time_ns - window.lost * transfer_ns
    window.credit_ns = min(max(credit_ns, 0.0), _MOST_SAVED * transfer_ns)
    if credit_ns < 0:
        window.turn_ns = max(min(window.turn_ns, time_ns) / 2, transfer_ns, 1.0)
    elif time_ns >= window.turn_ns / 2:
        growth = 1.05 if window.dispatch <= window.fights_until else 2.0
        window.turn_ns = min(window.turn_ns * growth, window.quantum_ns)
    window.turn, window.lost = window.turn + 1, 0
