"""The result of inspecting one recording."""

import pandas as pd

from jitterlab.analysis import inspection_charts as charts
from jitterlab.analysis import parzen, periods, source_tables
from jitterlab.analysis.back_to_back import back_to_back_table
from jitterlab.base.errors import InputError
from jitterlab.base.units import format_percent, format_time
from jitterlab.display.charts import Chart
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.completeness import missing_from
from jitterlab.recordings.figures import Figures
from jitterlab.recordings.known_sources import UNATTRIBUTED
from jitterlab.recordings.lengths import PERCENTILES, Lengths
from jitterlab.recordings.recording import Recording, digests


def report(
    recording: Recording, whole: Figures, cpus: list[Figures], band_ns: tuple[int, int] | None, headline: str
) -> Result:
    """Add to a recording's figures its sources, periods and plots."""
    if band_ns is not None and not recording.sources:
        raise InputError(f"band: {recording.name} names no sources. Record with: jitterlab measure --attribute")
    summary = {"format": recording.format, "quantity": recording.quantity, "cpus": len(recording.cpus)} | whole
    summary |= {"threshold_ns": recording.threshold_ns, "lost": sum(recording.lost.values())}
    summary |= {"top_source": None, "attributed_share": None, "histogram_match": None}
    summary |= {key: recording.details[key] for key in ("resolution_ns", "throttled_ns") if key in recording.details}
    lengths = Lengths.of(recording)
    warnings = [*recording.warnings, *_on_bounds(recording, whole, lengths)]

    found, limits = periods.find_periods(recording)
    by_source = source_tables.lengths_by_source(recording)
    sources = source_tables.source_table(by_source, found)
    tables = {"cpus": cpu_table(cpus, recording), "sources": sources, "periods": found}
    plots: dict[str, Chart | None] = {"histogram": charts.histogram(recording, lengths)}
    if band_ns is not None:
        summary |= {"band_from_ns": band_ns[0], "band_to_ns": band_ns[1]}
        tables["band"] = source_tables.band_table(recording, *band_ns)
    if recording.sources:
        headline += _leader(sources, recording)
        if recording.timed and recording.span_ns:
            tables["back_to_back"] = back_to_back_table(recording, recording.span_ns)
        tables["remedies"] = source_tables.remedy_table(sources)
        summary["top_source"] = next((name for name in sources["source"] if name != UNATTRIBUTED), None)
        if recording.quantity == "stolen":
            summary["attributed_share"] = sources.loc[sources["source"] != UNATTRIBUTED, "share"].sum()
            summary["histogram_match"], plots["histogram"] = _overlay(recording, lengths)
        plots |= {"sources": charts.shares(sources), "source_lengths": charts.source_lengths(by_source, sources)}
    if recording.details.get("interrupts"):
        tables["interrupts"] = pd.DataFrame(recording.details["interrupts"])
    plots |= {"timeline": charts.timeline(recording, sources), "tail": charts.tails({"": lengths})}
    plots |= {"cpus": charts.by_cpu(tables["cpus"])}

    provenance = {"inputs": digests([recording]), "host": recording.host}
    details = ["periods", "interrupts"] if recording.sources else []
    drawn = {name: chart for name, chart in plots.items() if chart}
    layout = Layout("recording", drawn, ["histogram_match"], details, hidden=["min_ns", "std_ns"])
    return Result(summary, tables, warnings + limits, provenance, headline, layout)


def cpu_table(cpus: list[Figures], recording: Recording) -> pd.DataFrame:
    """Return each CPU's figures, without the columns that say nothing."""
    table = pd.DataFrame(cpus)
    if all(row["span_ns"] == recording.span_ns for row in cpus):
        table = table.drop(columns="span_ns")
    # The bounds appear only where they are needed.
    unused = [name for name in table if "_at_least" in str(name) and table[name].isna().all()]
    table = table.drop(columns=unused).astype("float64")
    whole = [name for name in table if "fraction" not in str(name) and not (table[name].fillna(0) % 1).any()]
    return table.astype(dict.fromkeys(whole, "Int64"))


def _overlay(recording: Recording, seen: Lengths | None) -> tuple[float | None, Chart | None]:
    """Set the detours that the program saw against the time that named sources account for in each."""
    if seen is None or not seen.low.any():
        return None, None
    grid, (user, master) = parzen.smoothed([seen, source_tables.traced_lengths(recording)])
    match = parzen.match(user, master)
    return match, charts.overlay(grid, user, master, match)


def _leader(sources: pd.DataFrame, recording: Recording) -> str:
    named = sources[(sources["source"] != UNATTRIBUTED) & (sources["total_ns"] > 0)]
    if named.empty:
        return " No traced event explains any of it." if recording.quantity == "stolen" else ""
    first = named.iloc[0]
    every = f", every {format_time(first['period_ns'], 3)}" if pd.notna(first["period_ns"]) else ""
    rest = sources.loc[sources["source"] == UNATTRIBUTED, "share"].sum()
    unexplained = f"; {format_percent(rest)} is unattributed" if rest else ""
    return f" The largest named source is {first['source']} ({format_percent(first['share'])}{every}){unexplained}."


def _on_bounds(recording: Recording, whole: Figures, lengths: Lengths | None) -> list[str]:
    """Say why figures are unknown. The recording's own warnings count what it lost."""
    warnings, missing, misses = [], missing_from(recording), whole["deadline_misses_at_least"]
    bounded = [name for name in PERCENTILES if whole[f"{name}_at_least_ns"] is not None]
    if bounded and not missing.events:
        warnings.append(
            f"The overflow bucket hides {', '.join(bounded)}: at least "
            f"{format_time(whole[f'{bounded[0]}_at_least_ns'])}. Record with a larger histogram to see the tail."
        )
    if misses is not None:
        reasons = {
            "Events are missing": missing.anything,
            "The deadline is below the recording's threshold": whole["deadline_ns"] < (recording.threshold_ns or 0),
            "The recording has only totals": lengths is None,
            "The histogram's buckets are too wide, or end too soon": True,
        }
        warnings.append(f"{next(filter(reasons.get, reasons))}, so the misses cannot be counted: at least {misses:,}.")
    elif "deadline_misses_at_most" in whole and not missing.longest:
        warnings.append(
            f"{recording.name} does not give the interval between wake-ups, so the periods that the late ones skipped "
            "cannot be counted, and the misses have no upper bound. Put the command that made it on its first line."
        )
    return warnings
