"""Find a program's repeating steps, and with them its set-up, which comes before."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.recordings.mpi_table import NONE, SENDS

Numbers = NDArray[np.integer[Any]]
_FEWEST_STEPS = 3
_HEAVY = 0.05  # of the repeated work: a site with less marks no loop
_MOST_IN_SET_UP = 1 / 3  # of the repeated work: an earlier loop with more is a phase of the program
_BEYOND_A_STEP = 1.5  # times a site's longest work: more holds set-up too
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
    markers = [_markers(rank, weight, weights.sum(axis=0)) for rank, weight in zip(own, weights, strict=True)]
    step = np.zeros(len(calls), np.int64)
    if marked is not None:
        for span, starts in zip(spans, markers, strict=True):
            step[span] = _numbered(starts, 0, span.stop - span.start, span.stop - span.start)
        return Steps(np.where(marked, step, NONE), work, "MPI_Pcontrol")
    if own and np.median([len(starts) for starts in markers]) >= _FEWEST_STEPS:
        total, first_loop = work.sum(), _first_loop(own, markers, weights)
        heavy = weights.sum(axis=0) >= _HEAVY * weights.sum()
        for span, rank, starts in zip(spans, own, markers, strict=True):
            step[span] = _without_set_up(rank, starts, heavy, from_first_loop=first_loop)
        work[step == NONE] = 0
        # A short loop with next to no work, such as one that hands out the input, is not what the program does.
        if work.sum() >= total * (0.005 if step.max() >= 9 else 0.1):
            return Steps(step, work, "repetition")
    return Steps(np.zeros(len(calls), np.int64), calls["work_ns"].to_numpy(np.int64), "nothing")


def _marked(calls: pd.DataFrame) -> NDArray[np.bool_] | None:
    """Return which calls, with the work before them, MPI_Pcontrol has switched on, if all ranks use it."""
    switches = calls[(calls["op"] == "pcontrol") & (calls["tag"] != _PCONTROL_FLUSH)]
    if switches.empty or switches["rank"].nunique() < calls["rank"].nunique():
        return None
    is_on = (switches["tag"] > 0).astype(float)
    after = is_on.reindex(calls.index).groupby(calls["rank"]).ffill()
    at_first = calls["rank"].map(1 - is_on.groupby(switches["rank"]).first())
    return np.asarray(after.groupby(calls["rank"]).shift().fillna(at_first) > 0)


def _repeated_work(rank: _Rank, sites: int) -> NDArray[np.float64]:
    """Return the work before each site that recurs, without its longest, which may be set-up."""
    longest = np.zeros(sites)
    np.maximum.at(longest, rank.site, rank.work)
    recurs = np.bincount(rank.site, minlength=sites) >= _FEWEST_STEPS
    return np.where(recurs, np.bincount(rank.site, rank.work, sites) - longest + 1, 0)


def _markers(rank: _Rank, own: NDArray[np.float64], overall: NDArray[np.float64]) -> Numbers:
    """Return the calls that end a step's main work. A site in a loop over neighbours has that work only once."""
    if not own.any():
        return np.zeros(0, np.int64)
    site = overall.argmax() if 2 * own[overall.argmax()] >= own.max() else own.argmax()
    at: Numbers = np.flatnonzero(rank.site == site)
    context = [rank.site[at - 1], rank.peer[at - 1], rank.peer[at]]
    alike = pd.Series(rank.work[at]).groupby(context)
    typical, count = alike.transform("mean").to_numpy(), alike.transform("size").to_numpy()
    at = at[typical >= 0.1 * typical[count >= min(2, count.max())].max()]
    # Without sites, such calls can look alike but for their work.
    usual = np.sort(rank.work[at])[:-1].mean() if len(at) > 1 else 0
    least = 0.3 * usual if np.quantile(rank.work[at], 0.4) < 0.1 * usual else 0
    return np.compress(rank.work[at] >= least, at)


def _first_loop(ranks: list[_Rank], markers: list[Numbers], weights: NDArray[np.float64]) -> bool:
    """Tell whether so much repeated work comes before the main loop that it is no set-up."""
    earlier = 0.0
    for rank, starts, weight in zip(ranks, markers, weights, strict=True):
        if len(starts):
            earlier += weight[np.setdiff1d(rank.site[: starts[0]], rank.site[starts[0] :])].sum()
    return bool(earlier > _MOST_IN_SET_UP * weights.sum())


def _numbered(starts: Numbers, first: int, end: int, count: int) -> Numbers:
    step = np.maximum(np.searchsorted(starts, np.arange(count), "right") - 1, 0)
    step[:first] = step[end:] = NONE
    return step


def _without_set_up(rank: _Rank, starts: Numbers, heavy: NDArray[np.bool_], *, from_first_loop: bool) -> Numbers:
    site, work = rank.site, rank.work
    if len(starts) < _FEWEST_STEPS:  # it has no loop of its own, so only its first and last work is left out
        work[:2] = work[-1] = 0
        return np.zeros(len(site), np.int64)
    heavy_calls = np.flatnonzero(heavy[site] | (site == site[starts[0]]))
    if from_first_loop:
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
    first = max(foreign[foreign < first].max(initial=NONE) + 1, first - int(np.median(np.diff(starts))) + 1)
    end = min(foreign[foreign > last].min(initial=len(site)), last + a_step)
    usual = work[inner][site[inner] == site[first]]
    if len(usual) and work[first] > _BEYOND_A_STEP * usual.max():
        work[first] = np.median(usual)
    if end < len(site):  # a loop that ends in work leaves its last to the call that follows
        usual = work[inner][site[inner.start - 1 : last] == site[end - 1]]
        end += bool(len(usual)) and 0.5 * usual.min() <= work[end] <= _BEYOND_A_STEP * usual.max()
    return _numbered(starts, first, end, len(site))
