"""A core's energy, in units of what a working core of no type uses at nominal frequency in a nanosecond."""

from collections.abc import Callable
from typing import NamedTuple

from jitterlab.engine.core import Core
from jitterlab.engine.ledger import FIRST_SOURCE, IDLE, SCHEDULING, SPIN, STALL, TRANSITION
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.run import Run
from jitterlab.noise.model import THROTTLING


class Energy(NamedTuple):
    """What a core used, and what it is compared with."""

    used: float
    for_same_work: float  # at nominal voltage and frequency
    in_same_time: float  # likewise, busy for as long as it was


class PowerMeter:
    """Switching draws frequency times voltage squared. Leakage follows the voltage, always.

    Nothing switches while the core is idle, throttled, in a transition or stalled for memory. What slows its work
    at the same clock, as a busy SMT sibling does, lowers its switching in proportion.
    """

    def __init__(self, run: Run, core: Core, fixed_stall: Callable[[int], float] | None, leakage: float) -> None:
        """`fixed_stall` gives a core's tasks' stall so far that no frequency shortens."""
        self.core, self._fixed_stall, noise = core, fixed_stall, run.noise
        self._shares = 1 - leakage, leakage / run.board.threads_per_core  # siblings leak as one
        self.voltage, self._clock, self._activity = 1.0, core.clock, core.speed / core.clock
        self.core_type: str | None = None
        self.nominal_clock = self._power = 1.0
        self._throttles = [account for account, cause in enumerate(noise.causes, FIRST_SOURCE) if cause == THROTTLING]
        is_kernel_delay = noise.is_kernel_delay
        self._delays = [FIRST_SOURCE + source for source in noise.delaying if not is_kernel_delay[source]]
        self._read_at, self._readings = 0, (0, 0, 0, 0.0)
        self._start = self.busy_ns = 0  # stalls are busy time
        self._switching = self._leaked = self._nominal_switching = self._nominal_busy = 0.0

    def rate(self, core_type: str, clock: float, power: float) -> None:
        """Give the core a type, whose nominal clock and power are these times the machine's, as the run begins."""
        self.core_type, self.nominal_clock, self._power = core_type, clock, power
        self.changed_speed(0)

    def restart(self, now: int) -> None:
        """Forget what was spent so far."""
        self.settle(now)
        self._start, self.busy_ns = now, 0
        self._switching = self._leaked = self._nominal_switching = self._nominal_busy = 0.0

    def changed_speed(self, now: int) -> None:
        """Count what follows at the core's new clock."""
        if now != self._read_at:
            self.settle(now)
        core = self.core
        self._clock = clock = core.clock / self.nominal_clock
        self._activity = core.speed / core.capacity / clock

    def settle(self, now: int) -> int:
        """Count the time since the last call, as is due before `voltage` is changed. Return the busy time so far."""
        core, factor, voltage, activity = self.core, self._clock, self.voltage, self._activity
        core.book(now)
        books, (was_busy, was_fixed, was_stalled, was_fixed_stall) = core.ledger, self._readings
        all_busy, all_fixed = now - books[IDLE] - books[TRANSITION], books[SPIN] + books[SCHEDULING]
        for account in self._throttles:
            all_busy -= books[account]
        for account in self._delays:
            all_fixed += books[account]
        stalled, fixed_stall = books[STALL], self._fixed_stall(core.number) if self._fixed_stall else 0.0
        if isinstance(core, PacedCore):
            stalled, fixed_stall = stalled + core.delay_stall_ns, fixed_stall + core.delay_fixed_stall_ns
        busy, fixed = all_busy - was_busy, all_fixed - was_fixed  # no frequency shortens what is fixed
        active = busy - stalled + was_stalled
        self._switching += active * factor * voltage * voltage * activity
        self._leaked += (now - self._read_at) * voltage
        # Detours arrive by the clock, so a core that needs longer meets more of them: they scale as work does.
        self._nominal_switching += ((active - fixed) * factor + fixed) * activity
        self._nominal_busy += busy + (busy - fixed - fixed_stall + was_fixed_stall) * (factor - 1)
        self.busy_ns += busy
        self._read_at, self._readings = now, (all_busy, all_fixed, stalled, fixed_stall)
        return all_busy

    def energy(self, now: int) -> Energy:
        """Return the totals."""
        self.settle(now)
        switching, leaking = (share * self._power for share in self._shares)
        time, busy = self._read_at - self._start, self.busy_ns
        return Energy(
            switching * self._switching + leaking * self._leaked,
            switching * self._nominal_switching + leaking * (time + self._nominal_busy - busy),
            switching * self._nominal_switching * busy / (self._nominal_busy or 1) + leaking * time,
        )
