"""The result of `cache`: its tables, plots and words."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.units import counted, format_percent, format_size
from jitterlab.display import charts
from jitterlab.display.charts import Axis, Series
from jitterlab.display.result import Layout, Result
from jitterlab.parts.memory.config import Cache
from jitterlab.parts.memory.hierarchy import CacheCounts
from jitterlab.predict.caching.levels import USUAL
from jitterlab.workloads.traces.curve import Curve, Curves
from jitterlab.workloads.traces.reader import Reader

KINDS = ("compulsory", "capacity", "conflict")
_PREFIXES = {"both": "", "instructions": "instruction_", "data": "data_"}
_NAMES = {"both": "all references", "instructions": "instructions", "data": "data"}
_SIZELESS = {"champsim", "champsim-cloudsuite"}


class Findings(NamedTuple):
    """What one pass found."""

    reader: Reader
    instructions: int
    caches: dict[str, Cache]
    counts: dict[str, CacheCounts]
    kinds: dict[str, dict[str, int]]
    curves: Curves
    prefetches: dict[str, dict[str, int]]
    misses: pd.DataFrame | None


def _ratio(part: Any, whole: int) -> Any:
    return part / whole if whole else np.nan


def _levels(found: Findings) -> pd.DataFrame:
    rows = []
    for name, cache in found.caches.items():
        counts = found.counts[name]
        rows.append(
            {"level": name, "size_bytes": cache.size, "sets": cache.sets, "ways": cache.ways, "line_bytes": cache.line}
            | {"accesses": counts.accesses, "misses": counts.misses, "writebacks": counts.writebacks}
            | {"miss_ratio": _ratio(counts.misses, counts.accesses)}
            | {"mpki": _ratio(1000 * counts.misses, found.instructions)}
            | found.kinds[name]
            | counts._asdict()
            | {
                key: count for key, count in found.prefetches.get(name, {}).items() if key != "late_prefetches"
            }  # no time
        )
    return pd.DataFrame(rows)


def _steps(curve: Curve) -> NDArray[np.int64]:
    """Return the capacities that miss less than one line fewer does."""
    return np.flatnonzero(np.diff(curve.misses(np.arange(curve.lines + 1)))) + 1


def _capacities(found: Findings, all_sizes: bool) -> NDArray[np.int64]:
    """Return sizes in lines, up to the first that holds everything, and those of the levels."""
    curves = found.curves
    grid = np.unique(np.outer(2 ** np.arange(32), np.arange(1, 16)))
    grid = grid[: np.searchsorted(grid, curves["both"].lines) + 1]
    levels = [max(cache.size // curves.line, 1) for cache in found.caches.values()]
    return np.unique(np.concatenate([grid, levels, *(_steps(curve) for curve in curves.values() if all_sizes)]))


def _curve(found: Findings, all_sizes: bool) -> pd.DataFrame:
    capacities = _capacities(found, all_sizes)
    table = {"size_bytes": capacities * found.curves.line}
    for holds, curve in found.curves.items():
        misses, prefix = curve.misses(capacities), _PREFIXES[holds]
        table |= {f"{prefix}misses": misses, f"{prefix}miss_ratio": _ratio(misses, curve.accesses)}
    return pd.DataFrame(table)


def _curve_chart(found: Findings) -> charts.Curves:
    curves, line = found.curves, found.curves.line

    def place(size: Any) -> Any:
        """Return a size's place on an axis whose ticks are the powers of four."""
        return np.log2(size / line) / 2

    largest = max(2 * curves["both"].lines, *(cache.size // line for cache in found.caches.values()))
    ticks = [format_size(line * 4**power) for power in range(int(place(largest * line)) + 1)]
    ticks = [tick.replace(" ", "").removesuffix("iB") for tick in ticks]
    sizes = np.unique(np.geomspace(1, largest, 600).round().astype(int))
    shown = {holds: curve for holds, curve in curves.items() if curve.accesses}
    if len(shown) < len(curves):
        del shown["both"]
    series = [
        Series(_NAMES[holds], place(sizes * line), curve.misses(sizes) / curve.accesses, "steps")
        for holds, curve in shown.items()
    ]
    for name, cache in found.caches.items():
        if (misses := found.counts[name].misses) and cache.line == line:
            label = f"{name}, {counted(cache.ways, 'way')}"
            series.append(Series(label, [place(cache.size)], [misses / curves[cache.holds].accesses], "points"))
    title = f"Fully associative LRU caches of {line}-byte lines, and the levels as given"
    y_axis = Axis("misses, of the program's accesses", "percent", log=True)
    return charts.Curves(title, Axis("cache size (1K is 1,024 bytes)", categories=ticks), y_axis, series)


def _kinds_chart(levels: pd.DataFrame) -> charts.Bars:
    labels = [f"{level} {kind}" for level in levels["level"] for kind in KINDS]
    return charts.Bars("Misses by kind", Axis("misses", "count"), labels, levels[list(KINDS)].to_numpy().ravel())


def _headline(found: Findings) -> str:
    parts = []
    for name, counts in found.counts.items():
        if counts.accesses:
            kind = max(KINDS, key=found.kinds[name].__getitem__)
            ratio, share = counts.misses / counts.accesses, found.kinds[name][kind] / counts.misses
            parts.append(f"{name} misses {format_percent(ratio)} of its accesses ({share:.0%} of them {kind})")
    footprint = format_size(found.curves["both"].lines * found.curves.line)
    return f"{'; '.join(parts)}{'. ' * bool(parts)}{counted(found.reader.references, 'reference')} touch {footprint}."


def _warnings(found: Findings, is_example: bool) -> list[str]:
    warnings = list(found.reader.warnings)
    if is_example:
        flags = " ".join(f"--{name} {spec}" for name, spec in USUAL.items())
        warnings.append(f"No cache was given, so these are an example: {flags}.")
    held = {cache.holds for cache in found.caches.values()}
    for holds, what, missing in (("instructions", "fetches", "l1i"), ("data", "reads and writes", "l1d")):
        if held.isdisjoint({holds, "both"}) and found.curves[holds].accesses:
            warnings.append(f"There is no {missing}, so the trace's {what} are in no level's counts.")
    if found.reader.format in _SIZELESS:
        warnings.append("ChampSim's references have no size, so none crosses a line and each write is of one byte.")
    return warnings


def report(found: Findings, *, all_sizes: bool, is_example: bool) -> Result:
    """Return the findings as a result."""
    reader, curves, levels = found.reader, found.curves, _levels(found)
    summary = {"references": reader.references, "instructions": found.instructions or None, "format": reader.format}
    summary |= {"footprint_bytes": curves["both"].lines * curves.line, "curve_line_bytes": curves.line}
    summary |= {"skipped_lines": reader.skipped_lines}
    for row in levels.to_dict("records"):
        summary |= {f"{row['level']}_{key}": row[key] for key in ("miss_ratio", "mpki")}
    tables = {"levels": levels, "curve": _curve(found, all_sizes)}
    tables |= {} if found.misses is None else {"misses": found.misses}
    layout = Layout(
        f"Caches on {reader.path.name}",
        {"curve": _curve_chart(found), "kinds": _kinds_chart(levels)},
        fractions=[key for key in (*summary, *tables["curve"]) if key.endswith("miss_ratio")],
        details=[*tables][1:],
        hidden=[
            "sets",
            "ways",
            "line_bytes",
            "prefetch_bus_bytes",
            *(name for name in CacheCounts._fields if name != "writebacks"),
        ],
    )
    provenance = {
        "caches": {name: cache.to_dict(defaults=True) for name, cache in found.caches.items()},
        "inputs": {str(reader.path): files.digest(reader.path)},
    }
    return Result(summary, tables, _warnings(found, is_example), provenance, _headline(found), layout)
