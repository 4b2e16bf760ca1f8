"""Counts, percentiles, totals and deadline misses, from whichever tables a recording has.

An unknown figure is None, and its `_at_least` may bound it. A figure that is only the lower end of a range has an
`_at_most`, which is None if nothing bounds it. A requirement must hold at both ends.
"""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from jitterlab.recordings import deadlines
from jitterlab.recordings.completeness import Missing, missing_from
from jitterlab.recordings.deadlines import Count
from jitterlab.recordings.lengths import NO_LENGTHS, PERCENTILES, RESOLUTION_NS, Lengths, lengths_by_cpu
from jitterlab.recordings.recording import Recording

Figures = dict[str, Any]
_SHARE_KEYS = {"stolen": "noise_fraction", "activity": "busy_fraction"}


def _reported(recording: Recording) -> dict[int, Figures]:
    """Return what the tool itself said of each CPU."""
    rows = [] if recording.totals is None else recording.totals.to_dict("records")
    return {row["cpu"]: {str(key): value for key, value in row.items() if pd.notna(value)} for row in rows}


def watched_ns(recording: Recording) -> int | None:
    """Return the time for which the CPUs were watched, summed over them: what rates are taken over."""
    reported = _reported(recording)
    return _sum([reported.get(cpu, {}).get("span_ns", recording.span_ns) for cpu in recording.cpus]) or None


def _sum(values: list[Any]) -> int | None:
    return None if None in values else int(sum(values))


def _largest(*values: Any) -> Any:
    return max((value for value in values if value is not None), default=None)


def _bound(key: str, end: str) -> str:
    """Name a figure's bound: `max_at_most_ns` for `max_ns`, and `events_at_most` for `events`."""
    return f"{key.removesuffix('_ns')}_at_{end}" + "_ns" * key.endswith("_ns")


def _percentiles(lengths: Lengths | None, reported: Figures, missing: Missing) -> Figures:
    """A percentile in a bucket is its lower edge. It is unknown if it may be among the overflows or the lost."""
    values: Figures = {}
    bounds: Figures = {}
    top: Any = math.inf if missing.longest else reported.get("max_at_most_ns", reported.get("max_ns", math.inf))
    for name, quantile in PERCENTILES.items():
        key = f"{name}_ns"
        values[key], bounds[_bound(key, "least")] = reported.get(key), None
        if key in reported or lengths is None or not lengths.count:
            continue
        value = lengths.at_rank(rank := lengths.rank(quantile))[0]
        last = math.inf if math.isinf(missing.events) else math.ceil(quantile * (lengths.count + int(missing.events)))
        high = lengths.at_rank(int(last))[1] if last <= lengths.count else math.inf
        if high < math.inf:
            values[key] = min(value, top)
            if min(high, top) - value >= RESOLUTION_NS:
                bounds[_bound(key, "most")] = int(min(high, top))
        elif (first := rank if missing.only_long else last - missing.events) >= 1:
            bounds[_bound(key, "least")] = lengths.at_rank(int(first))[0]
    return values | bounds


def _count(key: str, count: Count) -> Figures:
    known = count.least == count.most
    return {key: count.least if known else None, _bound(key, "least"): None if known else count.least}


def _deadlines(
    recording: Recording, row: Figures, lengths: Lengths | None, missing: Missing, deadline_ns: int | None
) -> Figures:
    """Return one CPU's misses and, for a tool that wakes periodically, the periods that it skipped."""
    top = row.get("max_at_most_ns", row["max_ns"])
    interval_ns = row.get("interval_ns", 0)
    lengths = NO_LENGTHS if row["events"] == 0 else lengths

    def allowing_for_losses(count: Count, limit_ns: int) -> Count:
        """Events past the limit may have been lost, or have been under the threshold."""
        none_past = top is not None and top <= limit_ns and not missing.longest
        lost = (missing.events or recording.format == "hwlatdetect") and not none_past
        return count._replace(most=math.inf) if lost or limit_ns + 1 < (recording.threshold_ns or 0) else count

    def skipped(late_by_ns: int) -> Count:
        count = deadlines.skipped_periods(lengths, top, interval_ns, late_by_ns)
        return allowing_for_losses(count, interval_ns + late_by_ns)

    figures = _count("skipped_periods", skipped(0)) if interval_ns else {}
    if deadline_ns is None:
        return figures
    settled = top is None or top <= deadline_ns or row["max_ns"] > deadline_ns  # a bucket's floor may settle nothing
    misses = allowing_for_losses(deadlines.longer_events(lengths, top if settled else None, deadline_ns), deadline_ns)
    more = skipped(deadline_ns) if interval_ns else Count(0, 0)
    least = max(misses.least + more.least, int((row["max_at_least_ns"] or 0) > deadline_ns))
    figures |= _count("deadline_misses", Count(least, misses.most + more.most))
    # At an unknown interval, a late wake-up may have skipped any number of periods.
    is_open = least and not interval_ns and recording.format in deadlines.PERIODIC_TOOLS
    return _unbounded(figures, ["deadline_misses"]) if is_open else figures


def _of_cpu(
    recording: Recording, lengths: Lengths | None, reported: Figures, missing: Missing, deadline_ns: int | None
) -> Figures:
    own: Figures = {"events": None, "max_ns": None, "max_at_least_ns": None, "total_ns": None}
    longest = lengths.low[-1] if lengths is not None and lengths.count else None
    if lengths is not None:
        own["events"] = lengths.count
        if lengths.exact:
            own |= {"max_ns": longest, "total_ns": lengths.least_total_ns}
        elif (top := lengths.high.max()) < math.inf and not missing.events:
            reported = {"max_ns": longest} | reported  # like a percentile, and as some tools do: a bucket's floor
            if reported["max_ns"] == longest <= top - RESOLUTION_NS:
                reported["max_at_most_ns"] = int(top)
    row = {"events": None} | _percentiles(lengths, reported, missing) | own | {"span_ns": recording.span_ns}
    row |= {key: value for key, value in reported.items() if key.removesuffix("_ns") not in PERCENTILES}
    hidden = missing.longest and missing.events
    if hidden or row["max_ns"] is None:  # a thread's latency is at least its IRQ's
        row["max_at_least_ns"] = _largest(row["max_ns"], longest, row.get("irq_max_ns") if hidden else None)
    row |= _deadlines(recording, row, lengths, missing, deadline_ns)
    return row | {"max_ns": None} if hidden else row


def _with_share(row: Figures, quantity: str, watched: int | None, least_ns: int | None, missing: Missing) -> Figures:
    """Only stolen time is a share of noise, and latenesses do not add up to anything."""
    row["noise_fraction"] = None
    if quantity not in _SHARE_KEYS:
        return row | {"total_ns": None}
    key, total_ns = _SHARE_KEYS[quantity], row["total_ns"]
    if watched and total_ns is not None and not missing.share:
        row[key] = total_ns / watched
    elif watched and (least_ns := _largest(total_ns, least_ns)) is not None:
        row |= {key: None, _bound(key, "least"): least_ns / watched}
    return row


def _pooled(key: str, rows: Sequence[Figures], join: Any) -> Figures:
    """Join a figure of several CPUs or nodes by `sum` or `max`, and its bounds likewise."""
    least, most = _bound(key, "least"), _bound(key, "most")
    values = [row.get(key) for row in rows]
    if None in values or not rows:
        lows = [low for row in rows if (low := _largest(row.get(key), row.get(least))) is not None]
        return {key: None, least: join(lows) if lows else None}
    if not any(most in row for row in rows):
        return {key: join(values), least: None}
    highs = [row.get(most, row[key]) for row in rows]
    return {key: join(values), least: None, most: None if None in highs else join(highs)}


def _unbounded(figures: Figures, keys: Sequence[str]) -> Figures:
    return figures | {_bound(key, "most"): None for key in keys if figures.get(key) is not None}


def figures_of(recording: Recording, deadline_ns: int | None = None) -> tuple[Figures, list[Figures]]:
    """Return the figures of all CPUs together, and those of each."""
    by_cpu, reported, missing = lengths_by_cpu(recording), _reported(recording), missing_from(recording)
    rows = []
    for cpu in recording.cpus:
        lengths = None if by_cpu is None else by_cpu.get(cpu, NO_LENGTHS)
        rows.append({"cpu": cpu} | _of_cpu(recording, lengths, reported.get(cpu, {}), missing, deadline_ns))

    pooled = None if by_cpu is None else Lengths.merged(list(by_cpu.values()))
    # A tool gives no maximum for a CPU on which it saw nothing.
    longest = _pooled(
        "max_ns", [row for row in rows if _largest(row["max_ns"], row["max_at_least_ns"]) is not None], max
    )
    # Percentiles of several CPUs cannot be pooled from those of each.
    told = reported.get(recording.cpus[0], {}) if len(rows) == 1 else {}
    told = told | {key: value for key, value in longest.items() if value is not None}
    whole = {"events": _sum([row["events"] for row in rows])} | _percentiles(pooled, told, missing) | longest
    whole |= {"total_ns": _sum([row["total_ns"] for row in rows]), "span_ns": recording.span_ns}
    whole |= {"noise_fraction": None, "noise_fraction_at_least": None, "deadline_ns": deadline_ns}
    whole |= _pooled("deadline_misses", rows, sum)
    if recording.quantity == "wakeup":
        whole |= _pooled("skipped_periods", rows, sum)
    least_ns = None if pooled is None else pooled.least_total_ns
    whole = _with_share(whole, recording.quantity, watched_ns(recording), least_ns, missing)
    whole = _unbounded(whole, ["noise_fraction"] * missing.unseen)
    whole = _unbounded(whole, ["events", "total_ns"] * missing.anything)
    whole = _unbounded(whole, ["max_ns", "deadline_misses", "skipped_periods"] * missing.longest)
    rows = [{key: value for key, value in row.items() if "_at_most" not in key} for row in rows]
    return whole, [_with_share(row, recording.quantity, row["span_ns"], None, missing) for row in rows]


def worst_of(nodes: Sequence[Figures], *, all_read: bool = True) -> Figures:
    """Return the figures of several recordings such that a requirement which they meet holds for every node."""
    # One without events has no maximum, and that is no obstacle unless it lost some.
    with_events = [node for node in nodes if node["events"] != 0 or "events_at_most" in node]
    worst = _pooled("noise_fraction", nodes, max) | _pooled("max_ns", with_events, max)
    worst |= _pooled("deadline_misses", nodes, sum)
    return worst if all_read else _unbounded(worst, ["noise_fraction", "max_ns", "deadline_misses"])
