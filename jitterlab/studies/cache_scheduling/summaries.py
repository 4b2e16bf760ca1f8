"""What the runs of a case study come to."""

from collections.abc import Sequence

import pandas as pd

from jitterlab.base import intervals
from jitterlab.studies.cache_scheduling.experiments import DEFAULT, ORACLE, shape
from jitterlab.studies.cache_scheduling.scenarios import INTERVAL_NS, POLICIES, Cores

NEAR_OPTIMAL = 0.9  # of the way from the worst mapping's speed to the oracle's
_SETTLED_AFTER = 2  # decisions: the paper says that the first cannot tell poison from victim


def _means(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the mean of each column over the rows with the same keys, and the interval of the gain."""
    groups = table.groupby(keys, sort=False, as_index=False)
    gains = [intervals.mean(own["ipc_gain"]) for _, own in groups]
    return groups.mean().assign(
        ipc_gain_low=[float(gain.low) for gain in gains], ipc_gain_high=[float(gain.high) for gain in gains]
    )


def by_program(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each program's means under each treatment, and how much that lowers its CPI and misses (Figure 14)."""
    means = _means(runs.drop(columns="run"), ["treatment", "program"])
    base = means[means["treatment"] == DEFAULT].set_index("program")
    cpi, mpi = (1 - means[key] / means["program"].map(base[key]) for key in ("cpi", "mpi"))
    return means.assign(cpi_reduction=cpi, mpi_reduction=mpi)


def by_run(runs: pd.DataFrame, alone: "pd.Series[float]") -> pd.DataFrame:
    """Return each run's mean gain, its mean speed of that alone, and its share of what the oracle adds to that."""
    groups = runs.assign(speed=runs["program"].map(alone) / runs["cpi"]).groupby(["treatment", "run"], sort=False)
    table = groups.agg(programs=("program", " ".join), ipc_gain=("ipc_gain", "mean"), speed=("speed", "mean"))
    speed = table["speed"]
    return table.assign(of_oracle=(speed - speed[DEFAULT]) / (speed[ORACLE] - speed[DEFAULT])).reset_index()


def by_treatment(of_runs: pd.DataFrame) -> pd.DataFrame:
    """Return the means of `by_run` (Figure 15), and the share of the runs that come near the oracle."""
    near = of_runs.assign(near_oracle_share=of_runs["of_oracle"] >= NEAR_OPTIMAL)
    return _means(near[["treatment", "ipc_gain", "speed", "near_oracle_share"]], ["treatment"])


def stability(placements: pd.DataFrame, watched: Sequence[str], best: Cores | None = None) -> pd.DataFrame:
    """Return for each policy how often a later decision moves a `watched` program to the other cache.

    Given the `best` mapping, it also has the share of the settled intervals that are spent in that.
    """
    rows = []
    for policy in POLICIES:
        own = placements[(placements["treatment"] == policy) & (placements["start_ns"] >= INTERVAL_NS)]
        changes = own[own["program"].isin(watched)].groupby(["run", "program"])["cache"].diff().dropna()
        rows.append({"treatment": policy, "cache_change_share": (changes != 0).mean()})
        if best:
            settled = own[own["start_ns"] > _SETTLED_AFTER * INTERVAL_NS].groupby(["run", "start_ns"])
            mappings = (dict(zip(each["program"], each["core"], strict=True)) for _, each in settled)
            rows[-1]["best_mapping_share"] = pd.Series([shape(cores) == shape(best) for cores in mappings]).mean()
    return pd.DataFrame(rows)


def occupancies(placements: pd.DataFrame, treatment: str) -> pd.DataFrame:
    """Return what the monitors read of each program under a treatment, and how often it is in each end of the order."""
    own = placements[placements["treatment"] == treatment]
    place = own.groupby(["run", "start_ns"])["occupancy_bytes"].rank(ascending=False, method="first")
    table = own.assign(top_half_share=place <= 4, lowest_two_share=place >= 7)
    columns = ["occupancy_bytes", "mpi", "top_half_share", "lowest_two_share"]
    return table.groupby("program", sort=False, as_index=False)[columns].mean()
