"""`compare`: what changed between two recordings."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from jitterlab.analysis import inspection_charts
from jitterlab.analysis.inspection import as_recording
from jitterlab.analysis.observed import Observed, observed_by_cpu, observed_whole, require_room, span_of
from jitterlab.analysis.periods import find_periods
from jitterlab.analysis.rate_changes import Change, change_between, discoveries, time_ratio
from jitterlab.analysis.source_tables import main_periods
from jitterlab.analysis.tail_changes import tail_table
from jitterlab.analysis.thresholds import at_threshold, common_threshold, has_lengths, threshold_warnings
from jitterlab.base.errors import InputError
from jitterlab.base.files import PathLike
from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.display.charts import Axis, Bars, Chart
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.completeness import missing_from
from jitterlab.recordings.figures import Figures, figures_of, watched_ns
from jitterlab.recordings.known_sources import comparable_names
from jitterlab.recordings.lengths import Lengths
from jitterlab.recordings.pieces import on_cpus, visits_of
from jitterlab.recordings.recording import Recording, digests

# The chances that an unchanged machine is said to have changed. With the tail's, they come to 5%.
_SOURCES_LEVEL = 0.02  # without sources, the total gets this too
_TOTAL_LEVEL = 0.015
_CPUS_LEVEL = 0.005
_BYTES_AN_EVENT = 60
_SHORT_HANDLER_S = 100e-6
_CHANGES = ("new", "worse", "gone", "better")
_COLUMNS = [
    *("source", "change", "before_hz", "after_hz", "before_fraction", "after_fraction", "p_value"),
    *("shown_by", "ratio", "ratio_low", "ratio_high"),
]
_CPU_COLUMNS = ["before_cpu", "after_cpu", "change", "before_fraction", "after_fraction", "p_value"]
_QUANTITIES = {"stolen": "stolen time", "wakeup": "wake-up lateness", "activity": "activity", "sync": "waiting time"}


def compare(
    before: Recording | PathLike,
    after: Recording | PathLike,
    *,
    format: str | None = None,
    unit: str | None = None,
    threshold: object = None,
) -> Result:
    """Return which sources are new, gone, worse or better, and how the tail changed.

    Rates are for each CPU and second, on the CPUs that both watched and at the higher of the two thresholds. A change
    is reported only if it is both significant and sizeable. `format`, `unit` and `threshold` are as for `read`.
    """
    given = [as_recording(item, format=format, unit=unit, threshold=threshold) for item in (before, after)]
    if given[0].quantity != given[1].quantity:
        first, second = (_QUANTITIES[recording.quantity] for recording in given)
        raise InputError(
            f"{given[0].path or 'The first recording'} holds {first} and {given[1].path or 'the second'} holds "
            f"{second}, which cannot be compared. Record both with the same kind of tool."
        )
    require_room(given, _BYTES_AN_EVENT, "Comparing")
    shared = _on_shared_cpus(given)
    pair = at_threshold(shared, common_threshold(shared))
    figures, by_cpu = zip(*map(figures_of, pair), strict=True)
    # A recording that the threshold has emptied has still been attributed.
    by_source = all(recording.sources and watched_ns(recording) for recording in given)
    sources = _source_changes(pair) if by_source else pd.DataFrame(columns=_COLUMNS)
    tails, total = tail_table(pair, list(figures)), _total(pair, _TOTAL_LEVEL + _SOURCES_LEVEL * (not by_source))
    cpus = _cpu_changes(pair, by_cpu) if total.verdict else pd.DataFrame(columns=_CPU_COLUMNS)
    # CPUs that only repeat what the total says are not counted again.
    apart = cpus[~cpus["change"].isin(["same", total.verdict])].drop_duplicates("change")

    verdicts = [*sources["change"], *tails["change"].dropna(), *filter(None, [total.verdict]), *apart["change"]]
    summary: dict[str, Any] = {
        "quantity": given[0].quantity,
        "changed": any(verdict != "same" for verdict in verdicts) if verdicts else None,
        "regressions": sum(verdict in ("new", "worse") for verdict in verdicts) if verdicts else None,
        **{change: (sources["change"] == change).sum() if by_source else None for change in _CHANGES},
        "before_noise_fraction": figures[0]["noise_fraction"],
        "after_noise_fraction": figures[1]["noise_fraction"],
        "noise_change": total.verdict,
        **dict(zip(("noise_ratio", "noise_ratio_low", "noise_ratio_high"), total.ratio, strict=True)),
        "threshold_ns": max(recording.threshold_ns or 0 for recording in pair) or None,
    }
    if verdicts and any(missing_from(recording).events for recording in given):
        summary["regressions_at_most"] = None  # the events that were lost may hold one
    clauses = [*_total_clause(total, summary), *map(_cpu_clause, apart.to_dict("records"))]
    return Result(
        summary,
        {"sources": sources, "tails": tails, "cpus": cpus},
        _warnings(given, pair, sources, by_source) + _lone_maximum(tails),
        {"inputs": digests(given)},
        _headline(sources, tails, clauses, total) if verdicts else "These recordings allow no test of a change.",
        Layout("comparison", _charts(pair, sources), details=("cpus",)),
    )


def _on_shared_cpus(given: list[Recording]) -> list[Recording]:
    """CPUs differ, so one that only one recording watched would pass for a change. With none shared, all are kept."""
    shared = sorted(set(given[0].cpus) & set(given[1].cpus))
    comparable = shared and given[0].quantity != "sync"
    return [on_cpus(each, shared) if comparable and len(each.cpus) > len(shared) else each for each in given]


def _observed_by_source(recording: Recording, names: dict[str, str]) -> dict[str, Observed]:
    if not recording.sources:
        return {}
    assert recording.events is not None
    recording = replace(recording, events=recording.events.assign(source=recording.events["source"].map(names)))
    visits, watched, span_ns = visits_of(recording), watched_ns(recording) or 0, span_of(recording)
    periods = main_periods(find_periods(recording)[0], visits["source"].value_counts().to_dict())
    return {
        str(name): replace(
            Observed.of_events(own, watched, span_ns), period_ns=periods.get(str(name)), cpus=own["cpu"].nunique()
        )
        for name, own in visits.groupby("source", observed=True)
    }


def _tested(sides: list[tuple[Observed, Observed]], level: float) -> list[tuple[Change, bool]]:
    """Return the change in each pair, and whether it is significant among them all."""
    changes = [change_between(*both) for both in sides]
    counts = [before.count + after.count for before, after in sides]
    return list(zip(changes, discoveries([change.p_value for change in changes], counts, level), strict=True))


def _source_changes(pair: list[Recording]) -> pd.DataFrame:
    names = comparable_names(pair[0].sources, pair[1].sources)
    seen = [_observed_by_source(recording, names) for recording in pair]
    absent = [Observed.of_events(each.detours().iloc[:0], watched_ns(each) or 0, span_of(each)) for each in pair]
    sides = {name: (seen[0].get(name, absent[0]), seen[1].get(name, absent[1])) for name in sorted(seen[0] | seen[1])}
    rows = []
    for (name, (before, after)), (change, significant) in zip(
        sides.items(), _tested(list(sides.values()), _SOURCES_LEVEL), strict=True
    ):
        verdict = "new" if name not in seen[0] else "gone" if name not in seen[1] else change.direction
        figures = (before.rate_hz, after.rate_hz, before.fraction, after.fraction, change.p_value)
        shown_by = change.figure if significant else None
        rows.append((name, verdict if significant else "same", *figures, shown_by, *time_ratio(before, after)))
    rows.sort(key=lambda row: (row[1] == "same", -abs(row[5] - row[4])))
    return pd.DataFrame(rows, columns=_COLUMNS)


class _Total(NamedTuple):
    verdict: str | None = None
    change: Change = Change(1.0)
    ratio: tuple[float | None, ...] = (None, None, None)


def _total(pair: list[Recording], level: float) -> _Total:
    before, after = map(observed_whole, pair)
    if pair[0].quantity != "stolen" or before is None or after is None:
        return _Total()
    change = change_between(before, after)
    verdict = change.direction if change.p_value < level else "same"
    exact = all(recording.events is not None for recording in pair)
    return _Total(verdict, change, time_ratio(before, after)) if exact else _Total(verdict, change)


def _cpu_changes(pair: list[Recording], figures: tuple[list[Figures], ...]) -> pd.DataFrame:
    """Pair the CPUs by their rank in noise, so that a daemon which merely sits on another CPU is no change."""
    ranked = [
        sorted(observed_by_cpu(recording, rows).items(), key=lambda item: -item[1].fraction)
        for recording, rows in zip(pair, figures, strict=True)
    ]
    pairs = list(zip(*ranked, strict=True)) if len(ranked[0]) == len(ranked[1]) > 1 else []
    tests = _tested([(before, after) for (_, before), (_, after) in pairs], _CPUS_LEVEL)
    rows = [
        (first, second, change.direction if significant else "same", before.fraction, after.fraction, change.p_value)
        for ((first, before), (second, after)), (change, significant) in zip(pairs, tests, strict=True)
    ]
    return pd.DataFrame(rows, columns=_CPU_COLUMNS)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _total_clause(total: _Total, summary: dict[str, Any]) -> list[str]:
    if total.verdict not in _CHANGES:
        return []
    before, after, ratio = summary["before_noise_fraction"], summary["after_noise_fraction"], total.change.ratio
    moved = "rose" if ratio > 1 else "fell"
    if 0 < ratio < float("inf"):
        moved += f" by a factor of {max(ratio, 1 / ratio):.3g}"
    if before is None or after is None:
        return [f"the {'rate of detours' if total.change.figure == 'rate' else 'stolen time'} {moved}"]
    went = f"went from {format_percent(before)} to {format_percent(after)}"
    # Bursts that differ by chance can leave the totals far from what the test saw.
    figure = str(total.change.figure)
    if figure.startswith("steady") and not 0.8 * before * ratio < after < 1.25 * before * ratio:
        return [f"the {'rate' if 'rate' in figure else 'noise'} between bursts {moved} (in all, the noise {went})"]
    return [f"the stolen time {went}"]


def _cpu_clause(row: dict[Any, Any]) -> str:
    before, after = (format_percent(row[f"{side}_fraction"]) for side in ("before", "after"))
    if row["change"] == "worse":
        return f"the noise on CPU {row['after_cpu']} is {after}, against {before} on the CPU of its rank before"
    return f"the noise on CPU {row['before_cpu']} was {before}, against {after} on the CPU of its rank after"


def _headline(sources: pd.DataFrame, tails: pd.DataFrame, clauses: list[str], total: _Total) -> str:
    sentences = []
    changed = {change: list(sources.loc[sources["change"] == change, "source"]) for change in _CHANGES}
    if parts := [f"{change}: {_listed(names)}" for change, names in changed.items() if names]:
        sentences.append(f"{counted(sum(map(len, changed.values())), 'source')} changed ({'; '.join(parts)}).")
    for change in ("worse", "better"):
        if names := list(tails.loc[tails["change"] == change, "statistic"]):
            clauses.append(f"the tail is {change} at {', '.join(names)}")
    if clauses:
        sentences.append("T" + ", and ".join(clauses)[1:] + ".")
    untested = list(tails.loc[tails["change"].isna(), "statistic"])
    rest = f", though {', '.join(untested)} could not be tested" if untested else ""
    if sentences:
        return " ".join(sentences)
    _, low, high = total.ratio
    bounds = f" The stolen time is {low:.3g} to {high:.3g} times what it was (95% interval)." if pd.notna(low) else ""
    return f"Nothing changed by more than noise varies by itself{rest}.{bounds}"


def _warnings(given: list[Recording], pair: list[Recording], sources: pd.DataFrame, by_source: bool) -> list[str]:
    warnings = [warning for recording in pair for warning in recording.warnings]
    if all(map(has_lengths, given)):
        warnings += threshold_warnings(given, max(recording.threshold_ns or 0 for recording in pair))
    else:
        warnings.append("Totals alone cannot be tested, nor cut to a common threshold. Record a histogram or events.")
    if any(whole.cpus != part.cpus for whole, part in zip(given, pair, strict=True)):
        shared = _listed(list(map(str, pair[0].cpus)))
        warnings.append(f"Only the CPUs that both recordings watched are compared: {shared}.")
    elif pair[0].cpus != pair[1].cpus and pair[0].quantity != "sync":
        warnings.append("The recordings share no CPU, so a difference may be one between their CPUs.")
    if not by_source and any(recording.sources for recording in given):
        warnings.append("Sources are compared only if both recordings name them and say how long they lasted.")
    lone = sources[(sources["change"] == "same") & ((sources["before_hz"] == 0) | (sources["after_hz"] == 0))]
    if len(lone):
        warnings.append(
            f"Seen in one recording only, but too seldom or briefly to be sure: {_listed(list(lone['source']))}. "
            "Record for longer."
        )
    return warnings + _may_be_drift(sources)


def _may_be_drift(sources: pd.DataFrame) -> list[str]:
    """The same short handler can take twice as long a minute later, and one pair of recordings cannot show that."""
    names = [
        row["source"]
        for row in sources.to_dict("records")
        if row["change"] in ("worse", "better")
        and 0.8 < row["after_hz"] / row["before_hz"] < 1.25
        and row["before_fraction"] / row["before_hz"] < _SHORT_HANDLER_S
    ]
    return [
        f"These come as often as before, and only their length changed: {_listed(names)}. On a shared or virtual "
        "machine, short events also follow the neighbours' load. Record again to be sure."
    ] * bool(names)


def _lone_maximum(tails: pd.DataFrame) -> list[str]:
    """One stall proves no change, but it may be the very thing that a real-time user is looking for."""
    before, after, change = (tails[column].iloc[-1] for column in ("before_ns", "after_ns", "change"))
    if pd.isna(before) or pd.isna(after) or after <= 2 * before or (pd.notna(change) and change == "worse"):
        return []
    return [
        f"The maximum rose from {format_time(before)} to {format_time(after)}, but too few events are known to "
        "be that long to prove a change. Record both for longer."
    ]


def _charts(pair: list[Recording], sources: pd.DataFrame) -> dict[str, Chart]:
    charts: dict[str, Chart] = {}
    if len(top := sources.head(20)):
        labels = [name + f" ({change})" * (change != "same") for name, change in top[["source", "change"]].to_numpy()]
        rise = top["after_fraction"] - top["before_fraction"]
        charts["sources"] = Bars(
            "Change by source", Axis("part of each CPU's time, after minus before", "percent"), labels, rise
        )
    if tails := inspection_charts.tails({"before": Lengths.of(pair[0]), "after": Lengths.of(pair[1])}):
        charts["tail"] = tails
    return charts
