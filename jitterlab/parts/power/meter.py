"""A core's energy, in units of what a working core at nominal frequency uses in a nanosecond."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

from jitterlab.engine import ledger


class Energy(NamedTuple):
    """What a core used, and what it is compared with."""

    used: float
    for_same_work: float  # at nominal voltage and frequency
    in_same_time: float  # likewise, busy for as long as it was


class _Reading(NamedTuple):
    """A core's times since the run began."""

    now: int
    busy: int
    fixed: int  # spinning, switching tasks and delays, which no frequency shortens
    stall: int
    fixed_stall: float


class PowerMeter:
    """Switching draws frequency times voltage squared. Leakage follows the voltage, always.

    Nothing switches while the core is idle, throttled, in a transition or stalled for memory.
    """

    def __init__(
        self,
        books: list[int],
        throttles: Sequence[int],
        delays: Sequence[int],
        fixed_stall: Callable[[], float] | None,
        leakage: float,
    ) -> None:
        """`throttles` and `delays` are accounts. `fixed_stall` gives the stall so far that no frequency shortens."""
        self.busy_ns: dict[float, int] = {}  # by factor, stalls included
        self._books, self._fixed_stall, self._leakage = books, fixed_stall, leakage
        self._stopped = itemgetter(ledger.IDLE, ledger.TRANSITION, *throttles)
        self._fixed = itemgetter(ledger.SPIN, ledger.SCHEDULING, *delays)
        self._last = _Reading(0, 0, 0, 0, 0.0)
        self.restart()

    def restart(self) -> None:
        """Forget what was spent so far."""
        self.busy_ns.clear()
        self._start = self._last.now
        self._switching = self._leaked = self._nominal_switching = self._nominal_busy = 0.0

    def spend(self, now: int, factor: float, voltage: float) -> None:
        """Count the time since the last call, which the ledger must hold already, at this frequency and voltage."""
        books, before = self._books, self._last
        fixed_stall = self._fixed_stall() if self._fixed_stall else 0.0
        after = _Reading(
            now, now - sum(self._stopped(books)), sum(self._fixed(books)), books[ledger.STALL], fixed_stall
        )
        busy, fixed, stall = after.busy - before.busy, after.fixed - before.fixed, after.stall - before.stall
        self._switching += (busy - stall) * factor * voltage * voltage
        self._leaked += (now - before.now) * voltage
        # Detours arrive by the clock, so a core that needs longer meets more of them: they scale as work does.
        self._nominal_switching += (busy - stall - fixed) * factor + fixed
        self._nominal_busy += busy + (busy - fixed - fixed_stall + before.fixed_stall) * (factor - 1)
        self.busy_ns[factor] = self.busy_ns.get(factor, 0) + busy
        self._last = after

    @property
    def energy(self) -> Energy:
        """The totals up to the last `spend`."""
        switching, leaking = 1 - self._leakage, self._leakage
        time, busy = self._last.now - self._start, sum(self.busy_ns.values())
        return Energy(
            switching * self._switching + leaking * self._leaked,
            switching * self._nominal_switching + leaking * (time + self._nominal_busy - busy),
            switching * self._nominal_switching * busy / (self._nominal_busy or 1) + leaking * time,
        )
