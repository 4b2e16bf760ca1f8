"""The paper's figures, as charts."""

import pandas as pd

from jitterlab.display.charts import Axis, Bars, Chart, Curves, Heatmap, Series
from jitterlab.studies.cache_scheduling.experiments import DEFAULT, FIXED_BEST, ORACLE, RANDOM
from jitterlab.studies.cache_scheduling.scenarios import CACHE_KIB, POLICIES

_GAIN = Axis("gain in instructions a cycle", "percent")


def charts(tables: dict[str, pd.DataFrame]) -> dict[str, Chart]:
    """Return them in the paper's order, and then those of real programs."""
    programs, real = tables["programs"], tables["real_case"]
    timelines = {
        name: _timeline(title, tables[table][tables[table]["treatment"] == policy])
        for number, policy in enumerate(POLICIES, 11)
        for name, title, table in (
            (f"figure_{number}", f"Figure {number}: stand-ins by {policy}", "placements"),
            (f"real_{policy}", f"Real programs by {policy}", "real_placements"),
        )
    }
    misses, cycles = Axis("misses an instruction", log=True), Axis("cycles an instruction", log=True)
    papers = tables["mappings"][tables["mappings"]["papers"] != ""]
    charts = {
        "figure_1": _pairs("Figure 1: two stand-ins share a cache", tables["pairs"]),
        "figure_8": _best("Figure 8: stand-ins from the worst mapping to the best", programs),
        "figure_9": _scaling(tables["cache_scaling"]),
        **timelines,
        "figure_14a": _by_program("Figure 14a: stand-ins under each policy", programs, "mpi", misses),
        "figure_14b": _by_program("Figure 14b: stand-ins under each policy", programs, "cpi", cycles),
        "figure_15": _gains("Figure 15: stand-ins' mean gain over the worst mapping", tables["gains"]),
        "mappings": _mappings("The stand-ins' fixed mappings", tables["mappings"], papers),
        "slices": _slices(tables["slices"]),
        "real_pairs": _pairs("Two real programs share a cache", tables["real_pairs"]),
        "real_best": _best("Real programs from the worst mapping to the best", real),
        "real_cpi": _by_program("Real programs under each policy", real, "cpi", cycles),
        "real_gains": _gains("Real programs' mean gain over the worst mapping", tables["real_gains"]),
        "real_mappings": _mappings("The real programs' fixed mappings that were tried", tables["real_mappings"]),
        "mixes": _mixes(tables["mixes"]),
    }
    return dict(sorted(charts.items(), key=lambda item: item[0].startswith(("real", "mixes"))))


def _best(title: str, programs: pd.DataFrame) -> Chart:
    return _bars(title, programs[programs["treatment"] == FIXED_BEST], "program")


def _gains(title: str, gains: pd.DataFrame) -> Chart:
    return _bars(title, gains[gains["treatment"] != DEFAULT], "treatment")


def _bars(title: str, table: pd.DataFrame, label: str) -> Chart:
    axis = _GAIN._replace(label=f"{_GAIN.label}, with 95% interval")
    return Bars(title, axis, table[label].tolist(), table["ipc_gain"], table["ipc_gain_low"], table["ipc_gain_high"])


def _pairs(title: str, pairs: pd.DataFrame) -> Chart:
    names = pairs["program"].unique().tolist()
    ratios = pairs.pivot(index="program", columns="neighbour", values="time_ratio").loc[names, names]
    axes = Axis("neighbour", categories=names), Axis("program", categories=names)
    return Heatmap(title, *axes, Axis("time, over that alone"), ratios.to_numpy())


def _scaling(scaling: pd.DataFrame) -> Chart:
    series = [
        Series(str(name), range(len(CACHE_KIB)), own["mpi"], "marked")
        for name, own in scaling.groupby("program", sort=False)
    ]
    sizes = Axis("cache", categories=[f"{kib:,} KiB" for kib in CACHE_KIB])
    return Curves("Figure 9: each program alone", sizes, Axis("misses an instruction"), series)


def _timeline(title: str, intervals: pd.DataFrame) -> Chart:
    names = intervals["program"].unique().tolist()
    cores = intervals.pivot(index="program", columns="start_ns", values="core").loc[names]
    return Heatmap(
        f"{title}, in the first run",
        Axis("start of the interval (s)", categories=[f"{int(start) / 1e9:g}" for start in cores.columns]),
        Axis("program", categories=names),
        Axis("core (0 and 1 share a cache, as do 2 and 3)", "count"),
        cores.to_numpy(float),
    )


def _by_program(title: str, programs: pd.DataFrame, column: str, axis: Axis) -> Chart:
    names = programs["program"].unique().tolist()
    series = [
        Series(
            treatment,
            [place + 0.12 * (number - 1.5) for place in range(len(names))],
            programs[programs["treatment"] == treatment].set_index("program")[column][names],
            "points",
        )
        for number, treatment in enumerate((DEFAULT, *POLICIES))
    ]
    return Curves(title, Axis("program", categories=[name.removesuffix("-like") for name in names]), axis, series)


def _mappings(title: str, search: pd.DataFrame, papers: pd.DataFrame | None = None) -> Chart:
    series = [Series("mappings", search["rank"], search["speed"])]
    if papers is not None:
        series.append(Series("Figure 7", papers["rank"], papers["speed"], "points", labels=papers["papers"].tolist()))
    return Curves(title, Axis("rank", "count"), Axis("mean speed, of that alone", "percent"), series)


def _slices(slices: pd.DataFrame) -> Chart:
    means = slices.groupby(["mapping", "slice_ns"], sort=False, as_index=False)["ipc_gain"].mean()
    series = [
        Series(f"{name} mapping", own["slice_ns"], own["ipc_gain"], "marked") for name, own in means.groupby("mapping")
    ]
    return Curves("Mean gain over a slice of 5 ms", Axis("slice", "time"), _GAIN, series)


def _mixes(mixes: pd.DataFrame) -> Chart:
    gains = mixes.pivot(index="run", columns="treatment", values="ipc_gain")
    series = [
        Series(name, range(1, len(gains) + 1), gains[name].sort_values(), "reference" if name == ORACLE else "line")
        for name in (*POLICIES, RANDOM, ORACLE)
    ]
    return Curves(
        "Mixes of real programs: gain over the launch mapping",
        Axis("mixes, in order of each policy's gain", "count"),
        _GAIN,
        series,
    )
