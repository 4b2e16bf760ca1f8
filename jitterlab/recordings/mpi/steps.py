"""Find a program's repeating steps, and with them its set-up, which comes before."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.recordings.mpi_table import COLLECTIVES, NONE, SENDS

Numbers = NDArray[np.integer[Any]]
_FEWEST_STEPS, _MANY_STEPS = 3, 10
_HEAVY = 0.05  # of the repeated work: a site with less marks no loop
_MOST_IN_SET_UP = 1 / 3  # of the repeated work: an earlier loop with more is a phase of the program
_BEYOND_A_STEP = 1.5  # times a site's longest work: more holds set-up too
_BEYOND_ALL_STEPS = 3  # times the longest work anywhere in the middle of the run
_PCONTROL_FLUSH = 2


class Steps(NamedTuple):
    """For each call its `step`, or NONE outside them, and its `work` within them."""

    step: Numbers
    work: Numbers
    found_by: str  # "repetition", "MPI_Pcontrol", "table", or "nothing" if the whole run is one step


class _Rank(NamedTuple):
    site: Numbers
    peer: Numbers
    work: Numbers  # a view, in which set-up is taken out


def find_steps(calls: pd.DataFrame) -> Steps:
    """`calls` has a row for each call, with `rank`, `site`, `op`, `peer`, `tag` and the `work_ns` before it."""
    work, ranks = calls["work_ns"].to_numpy(np.int64, copy=True), calls["rank"].to_numpy()
    if len(calls) and (calls["op"] == "step").all():
        return Steps(calls.groupby("rank").cumcount().to_numpy(), work, "table")
    marked = _marked(calls)
    if marked is not None:
        work[~marked] = 0
    site = calls.groupby(["call", "site"], observed=True).ngroup().to_numpy()
    peer = np.where(calls["op"].isin([*SENDS, "recv"]), calls["peer"], NONE)
    spans = [slice(*ends) for ends in pairwise([*np.flatnonzero(np.diff(ranks, prepend=NONE)), len(calls)])]
    own = [_Rank(site[span], peer[span], work[span]) for span in spans]
    weights = np.array([_repeated_work(rank, site.max(initial=0) + 1) for rank in own])
    heavy, main, has_first_phase = _loops(own, weights)
    markers = [_markers(rank, weight, main) for rank, weight in zip(own, weights, strict=True)]
    step = np.zeros(len(calls), np.int64)
    if marked is not None:
        for span, starts in zip(spans, markers, strict=True):
            step[span] = _numbered(starts[marked[span][starts]], 0, span.stop - span.start, span.stop - span.start)
        return Steps(np.where(marked, step, NONE), work, "MPI_Pcontrol")
    if np.median([len(starts) for starts in markers]) >= _FEWEST_STEPS:
        total = work.sum()
        for span, rank, starts in zip(spans, own, markers, strict=True):
            step[span] = _without_set_up(rank, starts, heavy, has_first_phase=has_first_phase)
            _trim_ends(rank, step[span])
        work[step == NONE] = 0
        # A short loop with next to no work is not what the program does.
        if work.sum() >= total * (0.005 if step.max() + 1 >= _MANY_STEPS else 0.1):
            return Steps(step, work, "repetition")
    return Steps(np.zeros(len(calls), np.int64), calls["work_ns"].to_numpy(np.int64), "nothing")


def _marked(calls: pd.DataFrame) -> NDArray[np.bool_] | None:
    """Return which calls, with the work before them, MPI_Pcontrol has switched on, if all ranks use it."""
    switches = calls[(calls["op"] == "pcontrol") & (calls["tag"] != _PCONTROL_FLUSH)]
    is_on = (switches["tag"] > 0).astype(float)
    if switches.loc[is_on > 0, "rank"].nunique() < calls["rank"].nunique():
        return None
    after = is_on.reindex(calls.index).groupby(calls["rank"]).ffill()
    marked, talks = after.groupby(calls["rank"]).shift() > 0, calls["op"].isin([*SENDS, *COLLECTIVES])
    # Profilers' regions are often around the work alone.
    return np.asarray(marked) if calls["work_ns"][marked].any() and talks[marked].any() == talks.any() else None


def _repeated_work(rank: _Rank, sites: int) -> NDArray[np.float64]:
    """Return the work before each site that recurs, without its longest, which may be set-up."""
    longest = np.zeros(sites)
    np.maximum.at(longest, rank.site, rank.work)
    recurs = np.bincount(rank.site, minlength=sites) >= _FEWEST_STEPS
    return np.where(recurs, np.bincount(rank.site, rank.work, sites) - longest + 1, 0)


def _loops(ranks: list[_Rank], weights: NDArray[np.float64]) -> tuple[NDArray[np.bool_], int, bool]:
    """Return the sites of the loops that count, the main one, and whether a phase of the program comes before it.

    They are those of a typical rank, so a loop in which one rank reads or writes for all is none.
    """
    weight = np.median(weights, axis=0) if np.median(weights, axis=0).any() else weights.mean(axis=0)
    typical = ranks[int(np.abs(weights - weight).sum(axis=1).argmin())].site
    turns, first, last = np.bincount(typical, minlength=len(weight)), *np.zeros((2, len(weight)), np.int64)
    first[typical[::-1]], last[typical] = np.arange(len(typical))[::-1], np.arange(len(typical))
    heavy, main = weight >= _HEAVY * weight.sum(), int(weight.argmax())
    later = heavy & (first > last[main]) & (turns >= _MANY_STEPS * turns[main])
    if turns[main] < _MANY_STEPS and later.any():  # a few long turns were set-up
        main = int((weight * later).argmax())
    is_apart = (last < first[main]) | (first > last[main])
    heavy &= ~is_apart | (turns >= min(_MANY_STEPS, turns[main]))
    return heavy, main, bool(weight[heavy & (last < first[main])].sum() > _MOST_IN_SET_UP * weight.sum())


def _markers(rank: _Rank, weight: NDArray[np.float64], main: int) -> Numbers:
    """Return the calls that end a step's main work. A site in a loop over neighbours has that work only once."""
    if not weight.any():
        return np.zeros(0, np.int64)
    if weight[main]:  # a rank at the edge of a grid may have its work at another site of that loop
        at_main = np.flatnonzero(rank.site == main)
        weight = weight * (np.bincount(rank.site[at_main[0] : at_main[-1]], minlength=len(weight)) > 1)
    site = main if 2 * weight[main] >= weight.max() else weight.argmax()
    at: Numbers = np.flatnonzero(rank.site == site)
    context = [rank.site[at - 1], rank.peer[at - 1], rank.peer[at]]
    alike = pd.Series(rank.work[at]).groupby(context)
    typical, count = alike.transform("mean").to_numpy(), alike.transform("size").to_numpy()
    at = at[typical >= 0.1 * typical[count >= min(2, count.max())].max()]
    # Without sites, such calls can look alike but for their work.
    usual = np.sort(rank.work[at])[:-1].mean() if len(at) > 1 else 0
    least = 0.3 * usual if np.quantile(rank.work[at], 0.4) < 0.1 * usual else 0
    return np.compress(rank.work[at] >= least, at)


def _numbered(starts: Numbers, first: int, end: int, count: int) -> Numbers:
    step = np.maximum(np.searchsorted(starts, np.arange(count), "right") - 1, 0)
    step[:first] = step[end:] = NONE
    return step


def _without_set_up(rank: _Rank, starts: Numbers, heavy: NDArray[np.bool_], *, has_first_phase: bool) -> Numbers:
    site, work = rank.site, rank.work
    if len(starts) < _FEWEST_STEPS:  # it has no loop of its own, so only its first and last work is left out
        work[:2] = work[-1] = 0
        return np.zeros(len(site), np.int64)
    heavy_calls = np.flatnonzero(heavy[site] | (site == site[starts[0]]))
    if has_first_phase:
        first = int(heavy_calls[0])
    else:
        # Set-up often runs one step itself, and then makes calls that never come again.
        settled = starts[max(len(starts) // 10, 1)]
        once = np.flatnonzero(~np.isin(site[:settled], site[settled:]))
        starts = starts[starts > once.max(initial=NONE)]
        first = int(starts[0])
    last = int(max(starts[-1], heavy_calls[-1]))
    inner, a_step = slice(first + 1, last + 1), int(np.diff(starts).max(initial=1))
    foreign = np.flatnonzero(~np.isin(site, site[first : last + 1]))
    first = max(foreign[foreign < first].max(initial=NONE) + 1, first - a_step + 1)
    end = min(foreign[foreign > last].min(initial=len(site)), last + a_step)
    usual = work[inner][site[inner] == site[first]]
    if len(usual) and work[first] > _BEYOND_A_STEP * usual.max():
        work[first] = np.median(usual)
    if end < len(site):  # a loop that ends in work leaves its last to the call that follows
        usual = work[inner][site[inner.start - 1 : last] == site[end - 1]]
        end += bool(len(usual)) and 0.5 * usual.min() <= work[end] <= _BEYOND_A_STEP * usual.max()
    return _numbered(starts, first, end, len(site))


def _trim_ends(rank: _Rank, step: Numbers) -> None:
    """Set-up and tear-down can make the loop's own calls. Work at either end that dwarfs all other is theirs."""
    steps = int(step.max()) + 1
    edge = min(max(steps // 20, 3), (steps - 2) // 2)
    middle = (step >= max(edge, 0)) & (step < steps - edge)
    for at in np.flatnonzero(
        (step != NONE) & ~middle & (rank.work > _BEYOND_ALL_STEPS * rank.work[middle].max(initial=0))
    ):
        alike = rank.work[middle & (rank.site == rank.site[at])]
        rank.work[at] = np.median(alike) if len(alike) else 0
