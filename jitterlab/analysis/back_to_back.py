"""Sources that tend to run one right after the other, and so make one long detour."""

import numpy as np
import pandas as pd
from scipy import special

from jitterlab.recordings.known_sources import UNATTRIBUTED
from jitterlab.recordings.pieces import batches, pieces_of
from jitterlab.recordings.recording import Recording

_ADJOINING_NS = 20_000  # a source that starts this soon after another's end runs back to back with it


def _tally(pieces: pd.DataFrame) -> tuple["pd.Series[int]", pd.DataFrame]:
    """Return how often each source follows each other, and each source's count and time on each CPU."""
    named = pieces[pieces["source"] != UNATTRIBUTED].sort_values(["cpu", "start_ns"], kind="stable")
    before = named[["cpu", "start_ns", "duration_ns", "source"]].shift()
    arrives = ~named.duplicated(["detour", "source"])  # resuming after an interrupt is not following it
    near = named["start_ns"] - before["start_ns"] - before["duration_ns"] <= _ADJOINING_NS
    follows = arrives & near & (named["cpu"] == before["cpu"]) & (named["source"] != before["source"])
    pairs = pd.DataFrame({"first": before["source"], "then": named["source"]})[follows]
    on_cpus = named.assign(events=arrives).groupby(["source", "cpu"], observed=True)[["events", "duration_ns"]]
    return pairs.groupby(["first", "then"], observed=True).size(), on_cpus.sum()


def back_to_back_table(recording: Recording, span_ns: int) -> pd.DataFrame:
    """Return the pairs of sources in which one starts right after the other far more often than by chance.

    `share` is the part of the first one's events that the second follows.
    """
    pairs, on_cpus = (
        pd.concat(parts).groupby(level=[0, 1], observed=True).sum()
        for parts in zip(*(_tally(pieces_of(batch)) for batch in batches(recording)), strict=True)
    )
    table = pairs[pairs >= 3].rename("events").reset_index().astype({"first": str, "then": str})
    counts, totals = (on_cpus[column].unstack(fill_value=0).astype(float) for column in ("events", "duration_ns"))
    firsts, thens = counts.loc[table["first"]].to_numpy(), counts.loc[table["then"]].to_numpy()
    # By chance, either starts while the other runs, or the second starts within the allowance.
    exposed = totals.loc[table["first"]].to_numpy() * thens + totals.loc[table["then"]].to_numpy() * firsts
    table["by_chance"] = (exposed + firsts * thens * _ADJOINING_NS).sum(axis=1) / span_ns
    table["share"] = table["events"] / firsts.sum(axis=1)
    unlikely = special.pdtrc(table["events"] - 1, table["by_chance"]) * len(pairs) < 1e-3
    usual = table["events"] >= 0.25 * np.minimum(firsts.sum(axis=1), thens.sum(axis=1))
    chosen: pd.DataFrame = table[unlikely & usual & (table["events"] >= 3 * table["by_chance"])]
    return chosen.sort_values("events", ascending=False, kind="stable", ignore_index=True)
