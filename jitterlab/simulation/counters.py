"""Each core's ledger and frequency, interval by interval."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.units import exact_time, format_time
from jitterlab.display.charts import Axis, Chart, Curves, Heatmap, Series
from jitterlab.engine import ledger
from jitterlab.engine.events import Occupied, SpeedChanged
from jitterlab.engine.simulator import Simulator
from jitterlab.simulation.spans import Spans

_MOST_COUNTERS = 10**7
_MOST_SERIES = 8


class IntervalCounters:
    """Cuts spans at the multiples of `interval` and adds up the pieces, so the intervals sum to the ledger exactly."""

    def __init__(self, interval: int, cores: int, accounts: Sequence[str], frequency: float) -> None:
        self.interval, self.end = int(interval), 0
        self._accounts, self._frequency = accounts, frequency
        self._times = np.zeros((0, cores, len(accounts)), np.int64)
        self._gained = np.zeros((0, cores))  # nanoseconds' worth of cycles, over those at nominal frequency
        self._clocks = [(0, 1.0)] * cores  # since when, and which

    def require_room(self, runtime: float) -> None:
        """Refuse intervals that are too many for a run of this length."""
        if runtime / self.interval * self._times.shape[1] * len(self._accounts) > _MOST_COUNTERS:
            raise InputError(
                f"interval: {exact_time(self.interval)} gives more than the limit of {_MOST_COUNTERS:,} counters, "
                "one for each interval, core and account. Lengthen it."
            )

    def attach(self, run: Simulator) -> None:
        """Count a whole run as it goes."""
        run.listen(Occupied, self._occupied)
        run.listen(SpeedChanged, self._speed_changed)
        run.at_end.append(lambda: self._close(run.now))

    def count(self, spans: Spans) -> Self:
        """Count the spans of a whole run."""
        for core, account, _, start, end in spans.rows.tolist():
            self._occupied(Occupied(core, account, None, start, end))
        for core, time, clock in spans.clocks.tolist():
            self._set_clock(core, time, clock)
        self._close(spans.end)
        return self

    def _pieces(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield each interval that a span meets, and how much of the span is in it."""
        length = self.interval
        if end > len(self._times) * length:
            self.require_room(end)
            more = end // length // 2 + 1 + end // length - len(self._times)
            self._times = np.pad(self._times, ((0, more), (0, 0), (0, 0)))
            self._gained = np.pad(self._gained, ((0, more), (0, 0)))
        for index in range(start // length, -(-end // length)):
            yield index, min(end, (index + 1) * length) - max(start, index * length)

    def _occupied(self, event: Occupied) -> None:
        for index, time in self._pieces(event.start, event.end):
            self._times[index, event.core, event.account] += time

    def _speed_changed(self, event: SpeedChanged) -> None:
        self._set_clock(event.core, event.time, event.clock)

    def _set_clock(self, core: int, now: int, clock: float) -> None:
        (since, before), self._clocks[core] = self._clocks[core], (now, clock)
        for index, time in self._pieces(since, now):
            self._gained[index, core] += (before - 1) * time

    def _close(self, end: int) -> None:
        self.end = end
        for core in range(len(self._clocks)):
            self._set_clock(core, end, 1.0)

    def table(self, cores: Sequence[int]) -> pd.DataFrame:
        """Return a row for each interval, core and account that the run uses. `time_ns` is the interval's end."""
        count = -(-self.end // self.interval)
        ends = np.minimum(np.arange(1, count + 1) * self.interval, self.end)
        lengths = np.diff(ends, prepend=0)[:, None]
        times = self._times[:count, list(cores)]
        times[:, :, ledger.IDLE] = lengths - times.sum(axis=2)
        used = np.asarray(self._times.any(axis=(0, 1)))
        used[[ledger.WORK, ledger.IDLE]] = True
        hertz = self._frequency * (1 + self._gained[:count, list(cores)] / lengths)
        keys: list[Any] = [ends, list(cores), np.array(self._accounts, object)[used]]
        figures = {"spent_ns": times[:, :, used].ravel(), "frequency_hz": np.repeat(hertz, used.sum())}
        return pd.DataFrame(
            figures, pd.MultiIndex.from_product(keys, names=["time_ns", "core", "account"])
        ).reset_index()

    def chart(self, cores: Sequence[int], account: str | None) -> Chart:
        """Chart the largest accounts over all `cores`, or one account or the frequency on each."""
        table, each = self.table(cores), f"in each {format_time(self.interval)} of the first run"
        spent = table.pivot_table("spent_ns", "time_ns", "account", "sum")
        edges, share = np.r_[0, spent.index], Axis("share of the time", "percent")
        if account is None:
            shares = spent.div(spent.sum(axis=1), axis=0)
            largest = spent.sum().nlargest(_MOST_SERIES).index
            series = [Series(name, edges, np.r_[shares[name], shares[name].iloc[-1]], "steps") for name in largest]
            return Curves(f"Where the cores' time went {each}", Axis("time", "time"), share, series)
        if account not in (known := [*self._accounts, "frequency"]):
            raise InputError(f"account: there is no {shown(account)}. {suggest(account, known, 'accounts')}")
        if not len(table):
            raise InputError("No time has passed in this run, so there is no interval to show.")
        if account in self._accounts:
            own = table["spent_ns"].where(table["account"] == account, 0).groupby([table["core"], table["time_ns"]])
            values, colour = own.sum().unstack() / np.diff(edges), share
        else:
            values, colour = table.pivot_table("frequency_hz", "core", "time_ns") / 1e9, Axis("mean frequency in GHz")
        step = round(max(len(spent) / 5, 1))
        times = Axis("end of the interval", categories=[format_time(end) for end in spent.index], step=step)
        return Heatmap(
            f"{account} {each}",
            times,
            Axis("core", categories=[*map(str, cores)][::-1]),
            colour,
            values.to_numpy()[::-1],
        )
