"""Tables of a recording's named sources: what each costs, and who is behind a band of lengths."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.recordings.known_sources import UNATTRIBUTED, usual_remedy
from jitterlab.recordings.lengths import Lengths, lengths_by
from jitterlab.recordings.pieces import batches, pieces_of, visits_of
from jitterlab.recordings.recording import Recording

_COLUMNS = {
    "source": "object",
    **dict.fromkeys(("events", "min_ns", "max_ns"), "int64"),
    **dict.fromkeys(("mean_ns", "std_ns"), "float64"),
    "total_ns": "int64",
}


def lengths_by_source(recording: Recording) -> dict[str, Lengths]:
    """Return the time that each source took in each detour that it ran in."""
    return lengths_by("source", map(visits_of, batches(recording))) if recording.sources else {}


def traced_lengths(recording: Recording) -> Lengths:
    """Return the time that named sources account for in each detour that has any: the master histogram."""
    named = (pieces[pieces["source"] != UNATTRIBUTED] for pieces in map(pieces_of, batches(recording)))
    return Lengths.merged([Lengths.of_table(part.groupby("detour")[["duration_ns"]].sum()) for part in named])


def source_table(lengths: Mapping[str, Lengths], periods: pd.DataFrame) -> pd.DataFrame:
    """Return De, Kothari and Mann's table of sources, the costliest first."""
    rows = []
    for name, own in sorted(lengths.items()):
        mean = own.least_total_ns / own.count
        deviation = np.sqrt((own.low - mean) ** 2 @ own.counts / (own.count - 1)) if own.count > 1 else np.nan
        rows.append((name, own.count, own.low[0], own.low[-1], mean, deviation, own.least_total_ns))
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    table["share"] = table["total_ns"] / (table["total_ns"].sum() or np.nan)
    main = main_periods(periods, {name: own.count for name, own in lengths.items()})
    table["period_ns"] = pd.array([*map(main.get, table["source"])], dtype="Int64")
    return table.sort_values("total_ns", ascending=False, kind="stable", ignore_index=True)


def main_periods(periods: pd.DataFrame, counts: Mapping[Any, int]) -> dict[str, int]:
    """Return each source's costliest period, if that holds a good part of its time or of its `counts` events."""
    parts = np.fmax(periods["share"], periods["events"] / periods["source"].map(counts).astype(float))
    main = periods[parts >= 1 / 3].drop_duplicates("source")
    return dict(zip(main["source"], main["period_ns"], strict=True))


def remedy_table(sources: pd.DataFrame) -> pd.DataFrame:
    """Return the usual remedy for each well-known source that has at least 0.5% of the stolen time."""
    names = sources.loc[sources["share"] >= 0.005, "source"]
    rows = [(name, remedy) for name in names if (remedy := usual_remedy(name))]
    return pd.DataFrame(rows, columns=["source", "remedy"])


def band_table(recording: Recording, low_ns: int, high_ns: int) -> pd.DataFrame:
    """Return the sources that ran in the detours whose whole length lies in a band, ends included."""
    parts = []
    for pieces in map(pieces_of, batches(recording)):
        inside = pieces[pieces.groupby("detour")["duration_ns"].transform("sum").between(low_ns, high_ns)]
        sums = inside.groupby("source", observed=True).agg(
            detours=("detour", "nunique"), total_ns=("duration_ns", "sum")
        )
        parts.append(sums.reset_index().astype({"source": str}))
    table = pd.concat(parts).groupby("source").sum().reset_index()
    table["share"] = table["total_ns"] / (table["total_ns"].sum() or np.nan)
    return table.sort_values("total_ns", ascending=False, kind="stable", ignore_index=True)
