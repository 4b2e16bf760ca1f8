"""What each core did from when to when: the spans of a stretch of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.units import format_time
from jitterlab.display.charts import Gantt
from jitterlab.engine import ledger

SPAN = np.dtype([("core", "i4"), ("account", "i4"), ("task", "i4"), ("start", "i8"), ("end", "i8")])
CLOCK = np.dtype([("core", "i4"), ("time", "i8"), ("clock", "f8")])
NO_TASK = 0  # the number of a detour's name
_BARS_A_CORE, _BARS_IN_ALL = 30, 120  # in a window that can be read
Rows = NDArray[Any]


def joined(rows: Rows) -> Rows:
    """Sort spans by core and time, and make one of those that go on from one another."""
    rows = rows[np.lexsort((rows["start"], rows["core"]))]
    goes_on = rows["start"][1:] == rows["end"][:-1]
    for key in ("core", "account", "task"):
        goes_on &= rows[key][1:] == rows[key][:-1]
    whole: Rows = rows[np.r_[True, ~goes_on][: len(rows)]]
    whole["end"] = rows["end"][np.r_[~goes_on, True][: len(rows)]]
    return whole


def clipped(rows: Rows, start: int, end: int) -> Rows:
    """Return what lies between two times."""
    within: Rows = rows[np.minimum(rows["end"], end) > np.maximum(rows["start"], start)]
    within["start"], within["end"] = within["start"].clip(start), within["end"].clip(max=end)
    return within


def clocks_since(changes: Rows, start: int) -> Rows:
    """Return each core's clock at `start` and its later changes, by core and time. An instant's last change counts."""
    changes = changes[np.argsort(changes["core"], kind="stable")]
    changes["time"] = changes["time"].clip(start)
    changes = changes[np.r_[(np.diff(changes["core"]) != 0) | (np.diff(changes["time"]) != 0), True]]
    return changes[np.r_[True, (np.diff(changes["core"]) != 0) | (np.diff(changes["clock"]) != 0)]]


def round_time(time: float, steps: Sequence[float] = (1, 1.5, 2, 3, 4, 5, 6, 8)) -> int:
    """Return the longest round time that is no longer, and at least a nanosecond."""
    power = 10 ** (len(str(max(int(time), 1))) - 1)
    return max(int(step * power) for step in steps if step == 1 or step * power <= time)


@dataclass(frozen=True, eq=False)
class Spans:
    """All but the idle time of some `cores` from `start` to `end`. `rows` give `accounts` and `tasks` by number."""

    start: int
    end: int
    cores: Sequence[int]
    rows: Rows
    clocks: Rows
    accounts: Sequence[str]
    tasks: Sequence[str | None]
    frequency: float
    whole: "Spans | None" = None  # what it is a window of

    def covers(self, start: int, end: int, cores: Sequence[int]) -> bool:
        """Tell whether all of a window is here."""
        return self.start <= start and end <= self.end and set(cores) <= set(self.cores)

    def window(self, start: int, end: int, cores: Sequence[int]) -> "Spans":
        """Return a window that it covers."""
        rows, clocks = (each[np.isin(each["core"], cores)] for each in (self.rows, self.clocks))
        clocks = clocks_since(clocks[clocks["time"] < max(end, start + 1)], start)
        rows, whole = clipped(rows, start, end), self.whole or self
        return replace(self, start=start, end=end, cores=cores, rows=rows, clocks=clocks, whole=whole)

    def readable(self, *, latest: bool = False) -> "Spans":
        """Return the first stretch, or the `latest`, that is short enough for its bars to be told apart."""
        bars = self._bars()
        most = max(_BARS_A_CORE * len(np.unique(bars["core"])), _BARS_IN_ALL)
        if len(bars) <= 1.5 * most:
            return self
        away = np.sort(self.end - bars["end"] if latest else bars["start"] - self.start)
        length = round_time(away[most])
        ends = (self.end - length, self.end) if latest else (self.start, self.start + length)
        return self.window(*ends, self.cores)

    def _bars(self) -> Rows:
        """Return the spans with each stall as a part of its task's work."""
        rows = self.rows.copy()
        rows["account"][rows["account"] == ledger.STALL] = ledger.WORK
        return joined(rows)

    def _quanta(self, runtime: int) -> pd.DataFrame:
        """Return each stall with the work that follows it, and its `share` of the two.

        A core pays for a quantum's stalls before its work, so its first piece has too high a share. One that
        outlasts the record has no more than the one before.
        """
        bars, stalls = self._bars(), self.rows[self.rows["account"] == ledger.STALL]
        quanta = pd.merge_asof(
            pd.DataFrame(stalls).sort_values("start"),
            pd.DataFrame(bars[["core", "start"]]).assign(until=bars["end"]).sort_values("start"),
            on="start",
            by="core",
        )
        until = np.fmin(quanta["until"], quanta.groupby("core")["start"].shift(-1))
        share = (quanta["end"] - quanta["start"]) / (until - quanta["start"])
        if self.end < runtime:
            share = share.mask(until == self.end, np.fmin(share, share.groupby(quanta["core"]).shift()))
        columns = {"core": quanta["core"], "start_ns": quanta["start"], "end_ns": until, "share": share}
        return pd.DataFrame(columns).astype({"core": int, "end_ns": int, "share": float})

    def table(self) -> pd.DataFrame:
        """Return a row for each span."""
        rows = self.rows
        account, is_noise = np.array(self.accounts, object)[rows["account"]], rows["account"] >= ledger.FIRST_SOURCE
        kind = np.where(is_noise, np.where(rows["task"] == NO_TASK, "detour", "delay"), account)
        task = np.where(rows["account"] == ledger.TRANSITION, NO_TASK, rows["task"])
        names = {"kind": kind, "account": account, "task": np.array(self.tasks, object)[task]}
        return pd.DataFrame(
            {"core": rows["core"].astype(int), "start_ns": rows["start"], "end_ns": rows["end"]} | names
        )

    def clock_table(self) -> pd.DataFrame:
        """Return a row for each stretch in which a core kept one frequency."""
        core, time, clock = (self.clocks[key] for key in ("core", "time", "clock"))
        end = np.where(np.r_[np.diff(core) == 0, False], np.roll(time, -1), self.end)
        columns = {"core": core.astype(int), "start_ns": time, "end_ns": end, "frequency_hz": clock * self.frequency}
        return pd.DataFrame(columns)

    def chart(self, runtime: int) -> Gantt:
        """Return the Gantt chart. `runtime` is that of the whole run."""
        table = replace(self, rows=self._bars()).table()
        styles = {"work": "bar", "detour": "mark", "delay": "hatched mark"}
        style = table["kind"].map(lambda kind: styles.get(kind, "block"))
        name = table["task"].where(style == "bar", table["account"])
        spans = table[["core", "start_ns", "end_ns"]].assign(style=style, name=name)
        quanta = (self.whole or self)._quanta(runtime)
        quanta[["start_ns", "end_ns"]] = quanta[["start_ns", "end_ns"]].clip(self.start, self.end)
        quanta = quanta[quanta["core"].isin(self.cores) & (quanta["start_ns"] < quanta["end_ns"])]
        if len(quanta):
            spans = pd.concat(
                [spans, quanta.assign(style="share", name=self.accounts[ledger.STALL])], ignore_index=True
            )
        start, end, whole = (format_time(time, 6) if time else "0" for time in (self.start, self.end, runtime))
        title = f"Timeline of the first run: {start} to {end}" + (f", of {whole}" if end != whole or self.start else "")
        clocks = self.clock_table() if (self.clocks["clock"] != 1).any() else None
        return Gantt(title, self.start, self.end, list(self.cores), spans, clocks)
