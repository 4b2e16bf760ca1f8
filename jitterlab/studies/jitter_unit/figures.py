"""The paper's figures, drawn from our runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jitterlab.display.charts import Axis, Curves, Heatmap, Series
from jitterlab.studies.jitter_unit import published
from jitterlab.studies.jitter_unit.experiments import KINDS, SUBFRAMES_SHOWN, spread_out

_PROGRAMS = Axis("", categories=list(published.PROGRAMS.index))
_BIN_NS = 10_000


def distribution(title: str, delays: pd.DataFrame) -> Curves:
    """Figures 7 and 8."""
    lengths = delays["duration_ns"]
    counts, edges = np.histogram(lengths, np.arange(0, lengths.max() + 2 * _BIN_NS, _BIN_NS))
    shares = Series("", edges[:-1], counts / len(lengths), "steps")
    return Curves(
        title, Axis("time that a delay took", "time"), Axis("share of delays, in bins of 10 µs", "percent"), [shares]
    )


def break_up(title: str, statistics: pd.DataFrame, suite: str) -> Heatmap:
    """One suite of Figure 9."""
    own = statistics[published.PROGRAMS["suite"] == suite]
    names = [name if rate else f"{name} (no delay)" for name, rate in own["events_per_ms"].items()]
    share = Axis("share of the synchronisation jitter", "percent")
    programs, kinds = Axis("", categories=list(map(str, names))), Axis("", categories=KINDS[::-1])
    return Heatmap(title, programs, kinds, share, own[KINDS[::-1]].T)


def by_program(title: str, means: pd.DataFrame, column: str, treatments: Sequence[str], label: str) -> Curves:
    """Figures 10, 13, 18 and 19. A slowdown's bar spans its runs."""
    figures, places = spread_out(means, column), np.arange(len(published.PROGRAMS))
    bounds = [spread_out(means, f"{end}_{column}") for end in ("least", "greatest") if f"{end}_{column}" in means]
    offsets = 0.2 * (np.arange(len(treatments)) - (len(treatments) - 1) / 2)
    series = [
        Series(name, places + offset, figures[name], "points", *(bound[name] for bound in bounds))  # type: ignore[arg-type]
        for name, offset in zip(treatments, offsets, strict=True)
    ]
    series.append(Series("", [-0.5, len(places) - 0.5], [0, 0], "reference"))
    return Curves(title, _PROGRAMS, Axis(label, "percent"), series)


def frequency(title: str, changes: pd.DataFrame) -> Curves:
    """Figures 11 and 12."""
    changes = changes[changes["subframe"] < SUBFRAMES_SHOWN]
    x, y = changes["subframe"].tolist(), changes["factor"].tolist()
    series = [
        Series(f"core {changes['core'].iloc[0]}", [*x, SUBFRAMES_SHOWN], [*y, y[-1]], "steps"),
        Series("nominal", [0, SUBFRAMES_SHOWN], [1, 1], "reference"),
    ]
    return Curves(title, Axis("subframe after the warm-up", "count"), Axis("frequency over nominal"), series)


def calibration(statistics: pd.DataFrame) -> Curves:
    """Set the baseline's slowdowns beside the published ones that they were fitted to."""
    places = np.arange(len(statistics))
    series = [
        Series("published", places - 0.1, published.PROGRAMS["slowdown"], "points"),
        Series("ours", places + 0.1, statistics["slowdown"], "points"),
    ]
    return Curves("The baseline, which is calibrated", _PROGRAMS, Axis("slowdown", "percent"), series)
