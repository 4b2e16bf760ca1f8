"""The study's tables and charts, named after the paper's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.display.charts import Axis, Chart, Curves, Heatmap, Series
from jitterlab.studies.schedtask import published, runs
from jitterlab.studies.schedtask.figures import Figures
from jitterlab.studies.schedtask.published import TECHNIQUES
from jitterlab.studies.schedtask.scenarios import BASELINE

_SHARES = ["application_share", "system_call_share", "interrupt_share", "bottom_half_share"]
_FIGURE_8 = {
    "throughput_gain": "gain in instruction throughput",
    "idle_share": "idle share",
    "icache_hit_application_change": "change of the i-cache hit rate, application",
    "icache_hit_os_change": "change of the i-cache hit rate, OS",
    "dcache_hit_application_change": "change of the d-cache hit rate, application",
    "dcache_hit_os_change": "change of the d-cache hit rate, OS",
}
_FIGURE_9 = {
    "throughput_gain": "gain in instruction throughput",
    "idle_share": "idle share",
    "icache_hit": "i-cache hit rate",
}
_GAIN = Axis("gain in all instructions, the schedulers' too", "percent")
_LEVELS = {
    "load": "load (times 1X)",
    "icache_kib": "size of the i-cache (KiB)",
    "config": "the report's configuration",
    "cores": "cores",
    "option": "added to the machine",
}
_SENSITIVITIES = {"table_4": "load", "icache_size": "icache_kib", "hierarchy": "config", "cores": "cores"}


def _means(figures: Figures, keys: Sequence[str], technique: str, setting: str = runs.USUAL) -> dict[str, float]:
    return {key: figures.across(key, technique, setting) for key in keys}


def _by_setting(figures: Figures, column: str, settings: Mapping[Any, str], theirs: Mapping[Any, Any]) -> pd.DataFrame:
    rows = []
    for level, setting in settings.items():
        for technique, gain in theirs[level].items():
            mean = gain if isinstance(gain, float) else figures.published(gain)
            ours = _means(figures, ["throughput_gain", "gain", "idle_share", "icache_hit_change"], technique, setting)
            rows.append({column: level, "technique": technique, "published_gain": mean} | ours)
    return pd.DataFrame(rows)


def _by_scale(figures: Figures) -> pd.DataFrame:
    """Return what the shorter periods and runs do to SchedTask's gain."""
    scales = {"paper_periods_gain": runs.UNSCALED, "main_gain": runs.MAIN, "others_gain": runs.USUAL}
    gains = pd.DataFrame({name: figures.each("gain", "schedtask", setting) for name, setting in scales.items()})
    return gains.dropna().reset_index()


def tables(figures: Figures) -> dict[str, pd.DataFrame]:
    """Return the means that the paper's figures show, and then every run."""
    table = figures.runs
    baseline = table[(table["setting"] == runs.MAIN) & (table["technique"] == BASELINE)]
    keys = ["gain", "events_gain", *_FIGURE_8, "migrations_per_billion", "fairness", "drift"]
    widths = {f"{bits} bits": (name, published.HEATMAP_GAINS[bits]) for bits, name in runs.WIDTHS.items()}
    widths["exact"] = runs.EXACT, published.EXACT_RANKING_GAIN
    return {
        "figure_4": baseline[["program", *_SHARES, "icache_hit", "epoch_similarity"]].reset_index(drop=True),
        "figures_7_8_10": pd.DataFrame(
            {"technique": name, "published_gain": published.PERFORMANCE.get(name, 0.0)}
            | {key: figures.mean(key, name) for key in keys}
            for name in (BASELINE, *TECHNIQUES)
        ),
        "figure_9": pd.DataFrame(
            {"stealing": rule} | _means(figures, ["gain", *_FIGURE_9], name) for rule, name in runs.STEALING.items()
        ),
        "figure_11": pd.DataFrame(
            {"ranking": label, "published_gain": gain, "gain": figures.across("gain", name)}
            | {"tau": 1.0 if name == runs.EXACT else figures.across("heatmap_tau", name)}
            for label, (name, gain) in widths.items()
        ),
        "bags": pd.DataFrame(
            {"technique": name, "published_gain": gain, "gain": figures.mean("gain", name, runs.BAGS)}
            for name, gain in published.BAG_GAINS.items()
        ),
        **{name: _by_setting(figures, key, *runs.SENSITIVITIES[key]) for name, key in _SENSITIVITIES.items()},
        "options": _by_setting(figures, "option", runs.OPTIONS, published.OPTION_GAINS),
        "slicc_thresholds": pd.DataFrame(
            {"dilution": misses, "matched": lines}
            | _means(figures, ["gain", "icache_hit_change", "dcache_hit_change", "migrations_per_billion"], name)
            for (misses, lines), name in runs.THRESHOLDS.items()
        ),
        **({"scale": _by_scale(figures)} if figures.longest == runs.UNSCALED else {}),
        "runs": table,
    }


def _points(title: str, x: Axis, y: Axis, values: Mapping[str, Any]) -> Curves:
    """Chart each series' value in each category, side by side."""
    offsets = 0.1 * (np.arange(len(values)) - (len(values) - 1) / 2)
    positions = np.arange(len(x.categories))
    pairs = zip(offsets, values.items(), strict=True)
    return Curves(title, x, y, [Series(name, positions + offset, list(row), "points") for offset, (name, row) in pairs])


def _by_program(
    figures: Figures, title: str, key: str, y: Axis, names: Mapping[str, str], setting: str | None = None
) -> Curves:
    programs = list(figures.each(key, next(iter(names.values())), setting).index)
    values = {label: figures.each(key, name, setting)[programs] for label, name in names.items()}
    return _points(title, Axis("program", categories=programs), y, values)


def _by_level(title: str, table: pd.DataFrame) -> Curves:
    """Chart each technique's gain against a table's first column, with SchedTask's published one."""
    column = str(table.columns[0])
    levels = [str(level).replace("_", " ") for level in table[column].unique()]
    rows = {name: table[table["technique"] == name] for name in TECHNIQUES}
    series = [Series(name, range(len(levels)), own["throughput_gain"], "marked") for name, own in rows.items()]
    series.append(Series("schedtask, published", range(len(levels)), rows["schedtask"]["published_gain"], "reference"))
    return Curves(title, Axis(_LEVELS[column], categories=levels), _GAIN, series)


def charts(figures: Figures, made: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
    """Return the paper's figures, from the tables."""
    five, gain = {name: name for name in TECHNIQUES}, Axis("gain over Linux", "percent")
    means, widths = made["figures_7_8_10"].iloc[1:], made["figure_11"].iloc[:-1]
    both = {"published": means["published_gain"], "ours": means["gain"]}
    categories = Axis("SuperFunctions", categories=[key.removesuffix("_share").replace("_", " ") for key in _SHARES])
    found: dict[str, Chart] = {
        "means": _points("Mean gain of each technique", Axis("technique", categories=TECHNIQUES), gain, both),
        "figure_4": Heatmap(
            "Figure 4: instruction break-up",
            categories,
            Axis("program", categories=figures.programs),
            Axis("share of the instructions", "percent"),
            made["figure_4"][_SHARES].to_numpy(),
        ),
        "figure_7": _by_program(figures, "Figure 7: performance", "gain", gain, five),
    }
    for number, labels, names, setting in ((8, _FIGURE_8, five, None), (9, _FIGURE_9, runs.STEALING, runs.USUAL)):
        for letter, (key, label) in zip("abcdef", labels.items(), strict=False):
            title = f"Figure {number}{letter}: {label}" + (", by the rule of stealing" if number == 9 else "")
            found[f"figure_{number}{letter}"] = _by_program(figures, title, key, Axis(label, "percent"), names, setting)
    rate = Axis("migrations in a billion instructions", "count")
    found["figure_10"] = _by_program(figures, "Figure 10", "migrations_per_billion", rate, five | {BASELINE: BASELINE})
    tau = Series("tau", range(len(widths)), widths["tau"], "marked")
    axes = Axis("width of the heatmap", categories=list(widths["ranking"])), Axis("Kendall's tau-b")
    found["figure_11"] = Curves("Figure 11: quality of the heatmaps' ranking", *axes, [tau])
    found["bags"] = _by_program(figures, "Multi-programmed bags", "gain", gain, five, runs.BAGS)
    titles = {"table_4": "Table 4: load", "icache_size": "Size of the i-cache", "hierarchy": "Cache configuration"}
    titles |= {"cores": "Number of cores", "options": "With a prefetcher or a trace cache"}
    return found | {name: _by_level(title, made[name]) for name, title in titles.items()}
