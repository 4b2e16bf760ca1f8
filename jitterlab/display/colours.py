"""Which colour, marker and dashes a name has, so that it looks the same in every plot."""

import zlib
from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

from jitterlab.display.charts import Bars, Chart, Curves, Gantt

# Okabe and Ito's palette, then colours of Tol's "muted" scheme. Both suit colour-blind readers.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#332288", "#882255")
_MARKERS = "os^Dv<>PX"  # one more than the colours, so that a colour that comes again has another marker
_DASHES = ("-", ":", "-.")


class Look(NamedTuple):
    """How a name is drawn."""

    colour: str
    marker: str = "o"
    dashes: str = "-"


PLAIN = Look(PALETTE[0])
MINOR = Look("#CCCCCC")
_NAMELESS = {"unattributed": Look("#111111"), "(others)": MINOR}


def _names(chart: Chart) -> list[str]:
    if isinstance(chart, Gantt):
        spans = chart.spans[chart.spans["style"] != "bar"]
        times = (spans["end_ns"] - spans["start_ns"]).groupby(spans["name"]).sum()
        return list(times.sort_values(ascending=False, kind="stable").index)
    if isinstance(chart, Curves):
        return [series.name for series in chart.series if series.style != "reference"]
    return list(chart.labels) if isinstance(chart, Bars) and chart.named_colours else []


def looks_of(charts: Mapping[str, Chart], later: Iterable[Chart] = ()) -> dict[str, Look]:
    """Give each name in a result's charts one look, which no name beside it in any of them has.

    A source, which is a label of bars with `named_colours`, asks for a colour that follows from its name. So it has
    that colour in other results too, unless a larger source has taken it. Other series take the palette in order.
    Bars for which no colour is left are grey. Charts that are made `later` change no look that is given without them.
    """
    ordered = sorted(charts.items(), key=lambda item: (item[0] != "sources", not isinstance(item[1], Bars)))
    every = [*(chart for _, chart in ordered), *later]
    groups = [_names(chart) for chart in every]
    sources = {
        name for chart, group in zip(every, groups, strict=True) if not isinstance(chart, Curves) for name in group
    }
    curves = {name for chart in every if isinstance(chart, Curves) for name in _names(chart)}
    size = len(PALETTE)
    slots: dict[str, int] = {}
    for name in dict.fromkeys(name for group in groups for name in group if name not in _NAMELESS):
        beside = [group for group in groups[: len(charts)] if name in group] or groups
        taken = {slots.get(other) for group in beside for other in group}
        first = zlib.crc32(name.encode(errors="replace")) if name in sources else 0
        slots[name] = next(
            slot for step in count() if (slot := (first + step) % size if step < size else step) not in taken
        )
    return _NAMELESS | {
        name: Look(PALETTE[slot % size], _MARKERS[slot % len(_MARKERS)], _DASHES[slot // size % len(_DASHES)])
        if slot < size or name in curves
        else MINOR
        for name, slot in slots.items()
    }
