"""Take the recording host's noise out of the work between calls, and keep the program's own imbalance.

The logarithm of each stretch of work is split into the host's speed, as the recorder's probe saw it; the level of
that stretch on all ranks; the rank's lasting share; and a rest, which stays only as far as the host cannot explain it.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_SOFTENING_NS = 2000  # added before taking logarithms, so that the shortest stretches do not lead
# What a host does to CPU time that no probe sees: interrupts, caches and clock rates.
_UNSEEN_SHARE, _UNSEEN_NS = 0.04, 10_000
_LONGEST_INTERRUPT_NS = 1_000_000
_QUIET = 0.05  # a probe this near its best time saw no other load
_OUTLIER = 4  # standard deviations
_BLOCKS = 5
_STEADY = 15  # steps
_MAD = 1.4826  # turns the median deviation into a standard deviation

Floats = NDArray[np.float64]


def without_host_noise(stretches: pd.DataFrame) -> NDArray[np.int64]:
    """Return the work of each stretch, given in each rank's order.

    Besides `rank`, `work_ns` and the two probes, a stretch has the `place` in the code that it runs through, and a
    `column` that it shares with the same stretch of the other ranks.
    """
    if stretches.empty:
        return np.zeros(0, np.int64)
    work = stretches["work_ns"].to_numpy(float)
    table = stretches[["rank", "column"]].assign(log=np.log(work + _SOFTENING_NS)).reset_index(drop=True)
    before, after = _slowness(stretches)
    table["slow"] = (before + after) / 2
    size, place = table.groupby("column")["log"].transform("median"), stretches["place"].to_numpy()
    magnitude = np.round((size.groupby(place).transform("max") - size) / np.log(8))
    table["group"] = table.groupby([place, magnitude]).ngroup()
    table["own"] = table.groupby(["group", "rank"]).ngroup()
    table["quiet"] = table["slow"] <= np.maximum(table.groupby("own")["slow"].transform("quantile", 1 / 3), _QUIET)
    table["log"] -= _sensitivity(table) * table["slow"]

    level = table.groupby("column")["log"].transform("median")
    share = _lasting_share(table, table["log"] - level)
    level = (table["log"] - share).groupby(table["column"]).transform("median")
    rest = table["log"] - level - share
    # How often the host turns slow within a stretch bounds how often it does so, and back again, unseen.
    turns_slow = pd.Series(after > 3 * _QUIET).where(before <= _QUIET).groupby(table["group"]).transform("mean")
    reach = float(np.quantile(np.maximum(before, after), 0.99))
    kept = _programs_own(table, rest, np.exp(level + share), turns_slow.fillna(0), reach)
    clean = np.maximum(np.exp(level + share + kept) - _SOFTENING_NS, 0)
    return np.where(work > 0, np.round(clean), 0).astype(np.int64)


def _slowness(stretches: pd.DataFrame) -> tuple[Floats, Floats]:
    """Return the logarithm of the probe's time over its best, at each end of the work."""
    probes = stretches[["probe_before_ns", "probe_after_ns"]].to_numpy(float).T
    best = np.quantile(probes[probes > 0], 0.05) if probes.any() else 1
    before, after = np.log(np.clip(probes / best, 1, 4))
    return before, after


def _sensitivity(table: pd.DataFrame) -> "pd.Series[float]":
    """Return how far each group's work follows the probe, from 0 to 1. Code that waits for memory hardly does."""

    def within(values: "pd.Series[float]") -> "pd.Series[float]":
        centred = values - values.groupby(table["column"]).transform("mean")
        return centred - centred.groupby(table["own"]).transform("mean")

    slow, log = within(table["slow"]), within(table["log"]).clip(-1, 1)
    sums = pd.DataFrame({"xy": slow * log, "xx": slow**2}).groupby(table["group"]).transform("sum")
    # Where the probe hardly varied, it is taken to be a half, give or take a quarter.
    prior = 16 * ((log**2).groupby(table["group"]).transform("mean") + _UNSEEN_SHARE**2)
    return ((sums["xy"] + prior / 2) / (sums["xx"] + prior)).clip(0, 1)


def _lasting_share(table: pd.DataFrame, excess: "pd.Series[float]") -> "pd.Series[float]":
    """Return each rank's usual excess over the others, shrunk by how much it changes from block to block of time.

    Ranks that differ about as much as that error keep the part of their spread that it does not explain, as in
    empirical Bayes. One that stands clear of the error keeps nearly all. One that stands out by only a few percent
    does not: where a process lies in memory does that, and in the next run it is another rank.
    """
    quiet = table[table["quiet"]]
    turns = quiet.groupby("own")
    block = turns.cumcount() * _BLOCKS // turns["own"].transform("size")
    blocks = excess[table["quiet"]].groupby([quiet["own"], block]).median().groupby(level=0)
    group = turns["group"].first()
    usual = _without_slow_cpus(blocks.median(), table.groupby("own")["slow"].mean(), group)
    # A median is a quarter less sure than a mean. The ranks pool their errors, since five blocks say little of one.
    error = (1.25 * blocks.sem()).groupby(group).transform("median").fillna(_UNSEEN_SHARE)
    spread = _MAD * usual.abs().groupby(group).transform("median")
    common = usual.clip(-2.5 * spread, 2.5 * spread) * (1 - (error / spread) ** 2).clip(lower=0).fillna(0)
    limit = (10 * error).clip(upper=_UNSEEN_SHARE).clip(lower=_OUTLIER * error)
    alone = usual * (1 - (limit / usual) ** 4).clip(lower=0).fillna(0)
    return table["own"].map(common.mask(alone.abs() > common.abs(), alone))


def _without_slow_cpus(
    usual: "pd.Series[float]", slow: "pd.Series[float]", group: "pd.Series[int]"
) -> "pd.Series[float]":
    """The probe sees a slow CPU only in part, so ranks that stayed on one still look busier. Many ranks show that."""
    x, y = (values - values.groupby(group).transform("mean") for values in (slow, usual.clip(-0.1, 0.1)))
    xy, xx, yy = ((a * b).groupby(group).transform("sum") for a, b in ((x, y), (x, x), (y, y)))
    is_clear = xy**2 * (group.groupby(group).transform("size") - 2) > 2**2 * (xx * yy - xy**2)  # Student's t is over 2
    corrected = usual - ((xy / xx).clip(-0.5, 0.5) * x).where(is_clear, 0)
    return corrected - corrected.groupby(group).transform("median")


def _lasting_shift(table: pd.DataFrame, rest: "pd.Series[float]", unseen: "pd.Series[float]") -> "pd.Series[float]":
    """Return the running median of the rest where it is large, or steadier than a host's load, which flickers."""

    def running(values: "pd.Series[Any]", steps: int, quantile: float) -> "pd.Series[float]":
        windows = values.groupby(table["own"]).rolling(steps, center=True, min_periods=steps // 2 + 1)
        return windows.quantile(quantile).droplevel(0).sort_index()

    least = running(rest, _STEADY, 0.1).clip(lower=-running(rest, _STEADY, 0.9))
    is_steady = running(least > unseen + table["slow"] / 2, _STEADY, 1) > 0
    is_large = running(rest, 2 * _STEADY, 0.5).abs() > 2 * unseen + table["slow"] / 4
    return running(rest, _STEADY, 0.5).where(is_steady | is_large, 0).fillna(0)


def _programs_own(
    table: pd.DataFrame,
    rest: "pd.Series[float]",
    work: "pd.Series[float]",
    turns_slow: "pd.Series[float]",
    reach: float,
) -> Floats:
    """Return what to keep of the rest: its spread beyond the host's, and what is too large or too lasting for a host.

    All of it stays in a group whose outliers come on a quiet host, or on a beat, or add up to more than a host takes.
    """
    group, quiet = table["group"], table["quiet"]
    ranks = table.groupby("column")["rank"].transform("size")
    deviation = _MAD * rest.abs().where(ranks > 1) * np.sqrt(ranks / (ranks - 1).clip(lower=1))
    spread = deviation.where(quiet).groupby(group).transform("median").fillna(0)
    overall = deviation.groupby(group).transform("median")
    unseen = _UNSEEN_SHARE + _UNSEEN_NS / work
    part = np.sqrt((spread**2 - unseen**2).clip(lower=0)) / np.maximum(overall, spread)

    limit = _OUTLIER * np.maximum(spread, unseen) + table["slow"] / 2
    outlier = rest.abs() > limit
    is_too_large = (rest.abs() > limit + reach) & ((rest < 0) | (work * np.expm1(rest) > _LONGEST_INTERRUPT_NS))
    kept = (rest * part.fillna(0)).mask(is_too_large, rest)
    lasting = _lasting_shift(table, rest, unseen)
    kept = kept.mask(lasting.abs() > kept.abs(), lasting)

    is_frequent = outlier.where(quiet).astype(float).groupby(group).transform("mean") > 2 * turns_slow + 0.01
    gaps = table.groupby("own").cumcount()[outlier].groupby(table["own"]).diff()
    on_beat = (gaps == gaps.groupby(table["own"]).shift()) & ((gaps > 1) | quiet[outlier])
    beats = on_beat.reindex(table.index, fill_value=False).groupby(group).transform("sum")
    is_regular = beats >= np.maximum(outlier.groupby(group).transform("sum") / 2, 2)
    changed, allowed = work * np.abs(np.exp(rest) - np.exp(kept)), work * (2 * unseen + table["slow"] / 2)
    is_beyond_the_host = (changed - allowed).groupby(group).transform("sum") > 0
    return np.where(is_frequent | is_regular | is_beyond_the_host, rest, kept)
