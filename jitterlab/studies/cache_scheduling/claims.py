"""The paper's claims. They and their tolerances were fixed before any policy, or a better mapping, was run.

Figures 1, 8 and 9 are from its hardware, and the others from its simulator. A finding about a program that it names is
tested on the stand-ins, and one about programs in general on real ones. What follows from the stand-ins' fitted pairs
and classes is calibrated.
"""

import pandas as pd

from jitterlab.studies.cache_scheduling.experiments import FIXED_BEST
from jitterlab.studies.cache_scheduling.runner import Tables
from jitterlab.studies.cache_scheduling.scenarios import ART, CACHE_KIB, EON, GALGEL, GCC, LUCAS, MCF, PERLBMK, SWIM
from jitterlab.studies.claims import Basis, Claim, Relation, SetApart, predicted

HIGH_MPI = 0.01


def _gain(claim: str, published: float, fraction: float, basis: Basis = "predicted") -> Claim:
    """A percentage holds within a third of itself, or 5 points if that is more."""
    return Claim(f"{claim} (%)", published, 100 * float(fraction), round(max(published / 3, 5), 1), basis)


def _share(claim: str, relation: Relation, bound: float, fraction: float, basis: Basis = "predicted") -> Claim:
    return Claim(f"{claim} (%)", bound, 100 * float(fraction), 0, basis, relation=relation)


def _yes(claim: str, holds: object, basis: Basis = "predicted") -> Claim:
    return Claim(claim, 1, float(bool(holds)), 0, basis)


def _column(tables: Tables, table: str, column: str, by: str = "treatment") -> "pd.Series[float]":
    return tables[table].set_index(by)[column]


def of_the_hardware(tables: Tables) -> list[Claim]:
    """Figures 1, 7, 8 and 9."""
    mpi = tables["cache_scaling"].pivot(index="program", columns="cache_kib", values="mpi")
    streams = 100 * mpi.loc[[SWIM, LUCAS]].to_numpy().ravel()
    growth = (mpi[CACHE_KIB[0]] / mpi[CACHE_KIB[-1]])[[MCF, ART]].min()
    place = _column(tables, "mappings", "rank", "papers") / len(tables["mappings"])
    gain = tables["programs"].set_index(["treatment", "program"])["ipc_gain"][FIXED_BEST]
    suffering = 100 * (tables["real_pairs"]["time_ratio"].round(2) >= 1.2).mean()
    real = tables["real_programs"]
    in_top_half = real.loc[real["mpi"] >= HIGH_MPI, "top_half_share"].mean()
    return [
        Claim(
            "1: time of the worst pair, mcf beside swim", 4.76, tables["pairs"]["time_ratio"].max(), 0.25, "calibrated"
        ),
        predicted("1, real: pairs that take 1.2 times or more (%)", 30, suffering, 10),
        _share("7: place of the best mapping among all", "at most", 5, place["best"], "calibrated"),
        _share("7: place of the worst mapping among all", "at least", 95, place["worst"], "calibrated"),
        _gain("8: mean IPC gain of mcf and art, worst to best mapping", 97.5, gain[[MCF, ART]].mean(), "calibrated"),
        _yes("8: swim and lucas gain, by under 10%", gain[[SWIM, LUCAS]].between(0, 0.1, "neither").all()),
        _share("8: largest change in eon, perlbmk and gcc", "under", 5, gain[[EON, PERLBMK, GCC]].abs().max()),
        _yes("8: galgel loses", gain[GALGEL] < 0, "calibrated"),
        _gain(
            "8, real: mean IPC gain, worst to best mapping", 20, _column(tables, "real_gains", "ipc_gain")[FIXED_BEST]
        ),
        Claim(
            "9: misses of swim and lucas in 100 instructions, at any size",
            1,
            max(streams, key=lambda each: abs(each - 1)),
            0.1,
            "calibrated",
        ),
        Claim("9: growth of those of mcf and art, 4 MB to 512 KB", 10, growth, 0, "calibrated", relation="at least"),
        _share("9, real: intervals in which a program of high MPI is of high capacity", "at least", 80, in_top_half),
    ]


def of_the_simulator(tables: Tables) -> list[Claim]:
    """Figures 11 to 15, and section 4.3. The simulator's gains count only as shares of one another."""
    held, stable = tables["occupancy"].set_index("program"), tables["stability"].set_index("treatment")
    in_class = min(
        held["top_half_share"][[MCF, ART, SWIM, LUCAS]].min(), held["lowest_two_share"][[EON, PERLBMK]].min()
    )
    each = tables["programs"].set_index(["treatment", "program"])
    cpi, mpi = each["cpi_reduction"]["hybrid"], each["mpi_reduction"]
    in_order = [0 < mpi["misses", name] < mpi["capacity", name] < mpi["hybrid", name] for name in (MCF, ART)]
    gain, real_gain = _column(tables, "gains", "ipc_gain"), _column(tables, "mix_gains", "ipc_gain")
    changes = _column(tables, "mix_stability", "cache_change_share")
    near = _column(tables, "mix_gains", "near_oracle_share")
    return [
        _share(
            "4.3: intervals of the launch mapping with the stated classes of occupancy",
            "at least",
            100,
            in_class,
            "calibrated",
        ),
        _share(
            "11: decisions by misses at which mcf or art changes cache",
            "at least",
            25,
            stable["cache_change_share"]["misses"],
        ),
        _yes("12, real: programs change cache less often by capacity", changes["capacity"] < changes["misses"]),
        _share(
            "13: hybrid's intervals in the best mapping, once settled",
            "at least",
            80,
            stable["best_mapping_share"]["hybrid"],
            "calibrated",
        ),
        _yes("14a: misses of mcf and art fall, most by hybrid, least by misses", all(in_order)),
        Claim(
            "14b: hybrid cuts the CPI of mcf by over 60% and of art by over 20%: points to spare",
            0,
            100 * min(cpi[MCF] - 0.6, cpi[ART] - 0.2),
            0,
            "calibrated",
            relation="over",
        ),
        _yes("14b: hybrid raises the CPI of galgel, by under 10%", -0.1 < cpi[GALGEL] < 0),
        _gain("15: gain by misses, of the hybrid's", 100 * 12 / 30, gain["misses"] / gain["hybrid"]),
        _gain("15: gain by capacity, of the hybrid's", 100 * 21 / 30, gain["capacity"] / gain["hybrid"]),
        _yes(
            "15, real: misses gains least and hybrid most",
            0 < real_gain["misses"] < real_gain["capacity"] < real_gain["hybrid"],
        ),
        _share(
            "4.3, real: other mixes in which the hybrid has 90% of the oracle's gain", "at least", 85, near["hybrid"]
        ),
    ]


def set_apart(tables: Tables) -> list[SetApart]:
    """What the paper gives too little to predict."""
    gain, slices = 100 * _column(tables, "gains", "ipc_gain"), tables["slices"]
    longest = slices[(slices["mapping"] == "best") & (slices["slice_ns"] == slices["slice_ns"].max())]
    other_machine = (
        "On the hardware the best mapping gains 20%, and in the simulator the hybrid, which can do no better, gains "
        "30%. Neither the simulator's core nor its latencies are given, and the stand-ins are fitted to the hardware."
    )
    return [
        *(
            SetApart(
                f"15: mean IPC gain by {name} (%)",
                "underspecified",
                "Figures 8 and 15",
                other_machine,
                published,
                gain[name],
            )
            for name, published in (("misses", 12), ("capacity", 21), ("hybrid", 30))
        ),
        SetApart(
            "4: a slice of 50 ms gains over one of 5 ms, in the best mapping (%)",
            "underspecified",
            "Section 4, after Figure 8",
            "It expects an obvious effect, but measures none.",
            ours=100 * longest["ipc_gain"].mean(),
        ),
        SetApart(
            "11: by misses, mcf and gcc first run beside eon and perlbmk",
            "underspecified",
            "Sections 4.1 and 4.3, on Figures 10 and 11",
            "Our copy lacks Figure 10, the rule. Section 4.1 puts the heaviest beside the lightest, as the policies "
            "here do. This mapping then needs gcc to miss more than swim, so the rule may be another.",
        ),
    ]
