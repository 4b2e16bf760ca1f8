"""The paper's claims. Their tolerances were fixed before any policy, or the best mapping, was run on its programs."""

import pandas as pd

from jitterlab.studies.cache_scheduling.experiments import FIXED_BEST, ORACLE, shape
from jitterlab.studies.cache_scheduling.scenarios import (
    ART,
    BEST,
    CACHE_KIB,
    EON,
    GALGEL,
    GCC,
    INTERVAL_NS,
    LUCAS,
    MCF,
    PERLBMK,
    POLICIES,
    SWIM,
)
from jitterlab.studies.claims import Claim, predicted

NEAR_OPTIMAL = 0.97  # of the oracle's speed
_SETTLED_AFTER = 2  # decisions: the paper says that the first cannot tell poison from victim


def _gain(claim: str, published: float, fraction: float) -> Claim:
    """A percentage holds within a third of itself, or 5 points if that is more."""
    return predicted(f"{claim} (%)", published, 100 * fraction, round(max(published / 3, 5), 1))


def _yes(claim: str, holds: object) -> Claim:
    return predicted(claim, 1, bool(holds), 0)


def of_programs(pairs: pd.DataFrame, scaling: pd.DataFrame) -> list[Claim]:
    """Figures 1 and 9."""
    ratios = pairs.set_index(["program", "neighbour"])["time_ratio"]
    mpi = scaling.pivot(index="program", columns="cache_kib", values="mpi")
    growth, largest = mpi[CACHE_KIB[0]] / mpi[CACHE_KIB[-1]], mpi[CACHE_KIB[-1]]
    least_growth = growth[[MCF, ART]].min()
    suffering = 100 * (ratios.round(2) >= 1.2).mean()
    return [
        Claim("1: time of mcf beside swim, over alone", 4.76, ratios[MCF, SWIM], 0.25, "calibrated"),
        Claim("1: no pair is worse than that", 1, float(ratios.idxmax() == (MCF, SWIM)), 0, "calibrated"),
        predicted("1: pairs that take 1.2 times or more (%)", 30, suffering, 10, "4 of the 64 are fitted."),
        Claim("9: misses of swim in 100 instructions", 1, 100 * largest[SWIM], 0.1, "calibrated"),
        Claim("9: misses of lucas in 100 instructions", 1, 100 * largest[LUCAS], 0.1, "calibrated"),
        Claim("9: their growth from 4 MB to 512 KB", 1, growth[[SWIM, LUCAS]].max(), 0.1, "calibrated"),
        Claim("9: those of mcf and art grow tenfold or more", 1, float(least_growth >= 10), 0, "calibrated"),
    ]


def of_mappings(means: pd.DataFrame, search: pd.DataFrame) -> list[Claim]:
    """Figures 7 and 8. `means` has a row for each treatment and program."""
    gain = means[means["treatment"] == FIXED_BEST].set_index("program")["ipc_gain"]
    place = 100 * search.set_index("papers")["rank"] / len(search)
    return [
        predicted("7: place of the best mapping among all (%)", 0, place["best"], 5),
        predicted("7: place of the worst mapping among all (%)", 100, place["worst"], 5),
        _gain("8: IPC gain of mcf, worst to best mapping", 125, gain[MCF]),
        _gain("8: IPC gain of art", 70, gain[ART]),
        _gain("8: mean IPC gain", 20, gain.mean()),
        _yes("8: swim and lucas gain, by under 10%", gain[[SWIM, LUCAS]].between(0, 0.1, "neither").all()),
        _yes("8: eon, perlbmk and gcc change by under 5%", gain[[EON, PERLBMK, GCC]].abs().max() < 0.05),
        _yes("8: galgel loses", gain[GALGEL] < 0),
    ]


def stability(intervals: pd.DataFrame) -> pd.DataFrame:
    """Return for each policy how often a later decision moves mcf or art to the other cache, and where they end up."""
    rows = []
    for policy in POLICIES:
        own = intervals[(intervals["treatment"] == policy) & (intervals["start_ns"] >= INTERVAL_NS)]
        changes = own[own["program"].isin([MCF, ART])].groupby(["run", "program"])["cache"].diff().dropna()
        settled = own[own["start_ns"] > _SETTLED_AFTER * INTERVAL_NS].groupby(["run", "start_ns"])
        mappings = pd.Series([dict(zip(each["program"], each["core"], strict=True)) for _, each in settled])
        at_best = mappings.map(lambda cores: shape(cores) == shape(BEST))
        sheltered = mappings.map(lambda cores: len({cores[name] // 2 for name in (MCF, ART, EON, PERLBMK)}) == 1)
        trapped = mappings.map(lambda cores: cores[MCF] ^ 1 == cores[SWIM])
        rows.append((policy, (changes != 0).mean(), at_best.mean(), sheltered.mean(), trapped.mean()))
    shares = ["cache_change_share", "best_mapping_share", "beside_neutrals_share", "mcf_beside_swim_share"]
    return pd.DataFrame(rows, columns=["treatment", *shares])


def of_policies(means: pd.DataFrame, stable: pd.DataFrame) -> list[Claim]:
    """Figures 11 to 15."""
    changes, at_best = (stable.set_index("treatment")[key] for key in ("cache_change_share", "best_mapping_share"))
    each = means.set_index(["treatment", "program"])
    gain, cpi, mpi = means.groupby("treatment")["ipc_gain"].mean(), each["cpi_reduction"], each["mpi_reduction"]
    in_order = [0 < mpi["misses", name] < mpi["capacity", name] < mpi["hybrid", name] for name in (MCF, ART)]
    return [
        _yes("11: by misses, mcf and art change cache at 1 in 4 decisions or more", changes["misses"] >= 0.25),
        _yes("12: by capacity they change less often", changes["capacity"] < changes["misses"]),
        predicted("13: hybrid's intervals in the best mapping, once settled (%)", 100, 100 * at_best["hybrid"], 20),
        _yes("14a: misses of mcf and art fall, most by hybrid, least by misses", all(in_order)),
        _gain("14b: hybrid's cut in the CPI of mcf", 60, cpi["hybrid", MCF]),
        _gain("14b: hybrid's cut in the CPI of art", 20, cpi["hybrid", ART]),
        _yes("14b: hybrid raises the CPI of galgel, by under 10%", -0.1 < cpi["hybrid", GALGEL] < 0),
        _gain("15: mean IPC gain by misses", 12, gain["misses"]),
        _gain("15: mean IPC gain by capacity", 21, gain["capacity"]),
        _gain("15: mean IPC gain by hybrid", 30, gain["hybrid"]),
        _yes("15: misses gains least and hybrid most", 0 < gain["misses"] < gain["capacity"] < gain["hybrid"]),
        predicted("15: hybrid's gain, of the oracle's (%)", 100, 100 * gain["hybrid"] / gain[ORACLE], 10),
    ]


def near_optimal(mixes: pd.DataFrame) -> "pd.Series[float]":
    """Return each treatment's share of the mixes in which it comes near the oracle."""
    speeds = mixes.pivot(index="mix", columns="treatment", values="speed")
    return speeds.ge(NEAR_OPTIMAL * speeds[ORACLE], axis=0).mean()


def of_the_text(slices: pd.DataFrame, mixes: pd.DataFrame) -> list[Claim]:
    """What the paper says without a figure."""
    longest = slices[(slices["mapping"] == "best") & (slices["slice_ns"] == slices["slice_ns"].max())]
    near = 100 * near_optimal(mixes)["hybrid"]
    return [
        _yes("slices: 50 ms gains 2% or more over 5 ms, in the best mapping", longest["ipc_gain"].mean() >= 0.02),
        predicted("mixes: hybrid is within 3% of the oracle (% of mixes)", 100, near, 15),
    ]
