"""The claims of jitter-unit. Where the paper has only words, the figure and its tolerance are our reading of them."""

from collections.abc import Iterator

import pandas as pd

import jitterlab as jl
from jitterlab.studies.claims import Basis, Claim, SetApart, predicted
from jitterlab.studies.jitter_unit import published
from jitterlab.studies.jitter_unit.experiments import KINDS, correlations, suite_means
from jitterlab.studies.jitter_unit.published import PARSEC, PROGRAMS, SPLASH, SUITES
from jitterlab.studies.jitter_unit.scenarios import (
    BASELINE,
    BOTH,
    DVFS,
    OS_CACHE,
    PINNING,
    PREFETCHING,
    REACTIVITY_2,
    REACTIVITY_4,
)

# Tolerances: of a suite's slowdown, of an overhead or a spread, and of a count among the 17 or within a suite.
SLOWDOWN, OVERHEAD, OF_ALL, OF_SUITE = 0.02, 0.05, 2, 1
_COLUMNS = "rate", "mean length", "total"


def _table_8(programs: pd.DataFrame, whose: str, tolerance: float, basis: Basis) -> Iterator[Claim]:
    for suite, found in correlations(programs).items():
        for column, theirs, ours in zip(_COLUMNS, published.CORRELATIONS[suite], found, strict=True):
            yield Claim(f"Table 8, {whose}: {suite}, r with {column}", theirs, ours, tolerance, basis)


def recomputed() -> Iterator[Claim]:
    """Check the paper's arithmetic."""
    means = suite_means(PROGRAMS[["slowdown"]])["slowdown"]
    for suite in SUITES:
        name = f"baseline, from its tables: {suite}"
        yield Claim(name, published.BASELINE[suite], means[suite], 0.001, "recomputed", "As a geometric mean.")
    yield from _table_8(PROGRAMS, "from its tables", 0.015, "recomputed")
    unit, (units, _) = jl.scale_technology().iloc[-1], jl.area_overhead()["die_share"]
    yield Claim("area: a unit at 32 nm, in um2", published.UNIT_UM2, unit["area_um2"], 1, "recomputed")
    yield Claim("area: its delay, in ps", published.UNIT_DELAY_PS, unit["delay_ps"], 1, "recomputed")
    yield Claim("area: units' share of the die", published.UNITS_DIE_SHARE, units, 0.00001, "recomputed")


def calibrated(ours: pd.DataFrame) -> Iterator[Claim]:
    """Check the baseline against what its jitter was fitted to, in runs that the fit did not see."""
    means = suite_means(ours[["slowdown"]])["slowdown"]
    for suite in SUITES:
        yield Claim(f"baseline: {suite}", published.BASELINE[suite], means[suite], SLOWDOWN, "calibrated")
    for column, words, allowed in (
        ("slowdown", "slowdown within 20% or a point", (0.2 * PROGRAMS["slowdown"]).clip(lower=0.01)),
        ("events_per_ms", "rate of events within 25%", 0.25 * PROGRAMS["events_per_ms"]),
        ("mean_us", "mean event within 25%", 0.25 * PROGRAMS["mean_us"]),
    ):
        close = (ours[column] - PROGRAMS[column]).abs() <= allowed
        note = "" if close.all() else f"Not {', '.join(close.index[~close])}."
        yield Claim(f"baseline: programs with {words}", len(PROGRAMS), close.sum(), 0, "calibrated", note)
    rank = ours[KINDS].mean().rank(ascending=False)["broadcast-wait"]
    yield Claim(
        "baseline: rank of broadcast-wait", 1, rank, 0, "calibrated", "Every kind of wake-up has one probability."
    )
    yield from _table_8(ours, "simulated", 0.15, "calibrated")


def remedies(slowdown: pd.DataFrame) -> Iterator[Claim]:
    """Figure 10."""
    means, suite = suite_means(slowdown), PROGRAMS["suite"]
    yield predicted("DVFS: Parsec", published.PARSEC_WITH_DVFS, means[DVFS][PARSEC], SLOWDOWN)
    for name, count in published.NEAR_WITH_DVFS.items():
        near = (slowdown[DVFS][suite == name] <= 0.025).sum()
        yield predicted(f"DVFS: {name} programs within 2.5%", count, near, OF_SUITE)
    yield predicted("DVFS: mean of ocean and the two waters", 0.15, slowdown[DVFS][published.BEYOND_DVFS].mean(), 0.05)

    gain = slowdown[BASELINE] - slowdown[OS_CACHE]
    yield predicted("OS cache: programs that gain", published.BETTER_WITH_OS_CACHE, (gain > 0).sum(), OF_ALL)
    yield predicted("OS cache: largest loss", 0, max(-gain.min(), 0), SLOWDOWN)
    cured = (gain / slowdown[BASELINE])[published.CURED_BY_OS_CACHE].clip(upper=1).mean()
    yield predicted("OS cache: part removed for ocean and ferret", 1, cured, 0.25)

    yield predicted(f"both: {SPLASH}", published.WITH_BOTH[SPLASH], means[BOTH][SPLASH], SLOWDOWN)


def set_apart(slowdown: pd.DataFrame) -> Iterator[SetApart]:
    """What the paper gives two figures for."""
    _, os_caches = jl.area_overhead()["die_share"]
    yield SetApart(
        "area: OS caches' share of the die",
        "contradicted",
        "Section 6.4",
        "16 caches of 0.975 mm2 make 15.6 mm2, and it prints 3.9 mm2.",
        published.OS_CACHES_DIE_SHARE,
        os_caches,
    )
    yield SetApart(
        f"both: {PARSEC}",
        "contradicted",
        "Sections 6.2 and 7",
        "The first has a speed-up of 1.5%, and the second a fall from 6.4% to 0%.",
        published.WITH_BOTH[PARSEC],
        suite_means(slowdown)[BOTH][PARSEC],
    )
    yield SetApart(
        "both: programs within 2%",
        "contradicted",
        "Abstract, sections 6.2 and 7",
        "The first two have the jitter of 14 programs removed, and the last that of 12 almost removed.",
        published.NEAR_WITH_BOTH,
        (slowdown[BOTH] <= 0.02).sum(),
    )


def spreads(spread: pd.DataFrame) -> Iterator[Claim]:
    """Figure 10's error bars: the greatest slowdown less the least."""
    theirs = pd.Series(published.SPREAD)
    yield predicted("spread: baseline, the two waters", theirs.mean(), spread[BASELINE][theirs.index].mean(), OVERHEAD)
    steady = (spread[DVFS] < 0.01).sum()
    yield predicted("spread: DVFS, programs under 1%", published.STEADY_WITH_DVFS, steady, OF_ALL)


def power(energy: pd.DataFrame) -> Iterator[Claim]:
    """Figure 13. Its largest value fits the voltage squared, so it is set beside our energy."""
    energy = energy[[DVFS, BOTH]]
    means = suite_means(energy)
    for suite, theirs in published.POWER.items():
        yield predicted(
            f"power: {suite}, with and without the OS cache", sum(theirs) / 2, means.mean(axis=1)[suite], OVERHEAD
        )
    yield predicted("power: largest", published.MOST_POWER, energy.max().max(), OVERHEAD)
    yield predicted("power: programs under 20%", published.FRUGAL, (energy.max(axis=1) < 0.2).sum(), OF_ALL)


def controller(water: pd.DataFrame, facesim: pd.DataFrame) -> Iterator[Claim]:
    """Figures 11 and 12."""
    yield predicted("frequency: highest for water-sp", 1.2, water["factor"].max(), 0)
    dips = min(water["factor"].min(), facesim["factor"].min()) < 1
    yield predicted("frequency: it dips below nominal (1: yes)", 1, dips, 0)


def alternatives(slowdown: pd.DataFrame) -> Iterator[Claim]:
    """Figures 18 and 19."""
    one, two, four = (slowdown[name] for name in (DVFS, REACTIVITY_2, REACTIVITY_4))
    yield predicted("reactivity: means rise from 1 to 2 to 4 (1: yes)", 1, one.mean() < two.mean() < four.mean(), 0)
    yield predicted("reactivity: programs where 1 beats 2", published.ONE_BEATS_TWO, (one < two).sum(), OF_ALL)
    prefetching, pinning = (slowdown[BASELINE] - slowdown[name] for name in (PREFETCHING, PINNING))
    yield predicted("prefetching: mean gain", 0, prefetching.mean(), 0.01)
    yield predicted("pinning: programs that lose", published.BASELINE_BEATS_PINNING, (pinning < 0).sum(), OF_ALL)
