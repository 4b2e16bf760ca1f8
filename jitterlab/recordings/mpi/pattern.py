"""One sequence of slots that all ranks of a grid go through, which holds for a grid of any size.

A message belongs to a channel: the k-th that ranks send along one offset since their last common collective. Each
rank's events then name slots, and one order of all slots that agrees with every rank's is the pattern.
"""

import heapq
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.units import format_percent
from jitterlab.recordings.mpi.grid import MOST_IRREGULAR, Grid, IrregularError, Numbers, find_grid
from jitterlab.recordings.mpi.program import FINISH, POST, RECEIVED, SEND, SENT, START, WORK, MpiProgram
from jitterlab.recordings.mpi_table import NONE

_KINDS = FINISH + 1
_NEGLIGIBLE_NS = 2000  # work that is shorter on all ranks joins the next
_BREAKS_A_RUN = 0.05  # of a step's work


class Pattern(NamedTuple):
    """What the ranks of a `grid` do.

    - `slots`: in order, each one's `kind` of event, `site`, `step`, and `item`: a row of the others.
    - `work`: nanoseconds, with a column for each recorded rank.
    - `channels`: `offset`, the `parity` of the senders or None for all, `bytes` and `site`.
    - `collectives`: `op`, the sides that each `spans`, `root` (a place within those), `bytes` and `site`.
    """

    grid: Grid
    slots: pd.DataFrame
    work: NDArray[np.int64]
    channels: pd.DataFrame
    collectives: pd.DataFrame
    irregular: float  # the share of the messages and collectives that had to be left out or added


@lru_cache(maxsize=8)
def pattern_of(program: MpiProgram) -> Pattern:
    """Find a program's pattern, or raise `IrregularError` with the reason why it has none."""
    replayed = program.messages[program.messages["within"]]
    groups = [program.communicators[comm] for comm in program.collectives["comm"].unique()]
    smaller = [each for each in groups if len(each) < program.ranks]
    grid, offsets = find_grid(replayed, smaller, program.recording.details, program.steps)
    with_ends = grid._replace(periodic=tuple(wraps and side > 2 for side, wraps in zip(*grid[:2], strict=True)))
    collectives, of_part = _collectives(program, grid)
    reasons = []
    for each, by_parity, by_site in product(dict.fromkeys([grid, with_ends]), (False, True), (False, True)):
        channels, of_message, irregular = _channels(program, each, offsets, by_parity=by_parity, by_site=by_site)
        if irregular > MOST_IRREGULAR:
            reasons.append(f"{format_percent(irregular)} of its messages are sent by some ranks and not by others")
            continue
        _require_fixed_loops(each, channels, program.steps)
        events = _keyed(program, of_message, of_part)
        for is_buffered, arrange in product((False, True), (None, _sorted_runs, _sorted_arrivals)):
            own = arrange(events, program) if arrange else events
            if (order := _common_order(own[own["kind"] != WORK], is_buffered=is_buffered)) is not None:
                irregular += float((of_part == NONE).sum() / max(len(of_part) + len(replayed), 1))
                return Pattern(each, *_slots(program, own, order), channels, collectives, irregular)
        reasons.append("ranks send only once they have received, as in a pipeline or a wavefront")
    raise IrregularError(f"on its grid of {grid} ranks, {reasons[0]}")


def _require_fixed_loops(grid: Grid, channels: pd.DataFrame, steps: int) -> None:
    ways = channels["offset"].value_counts() / channels["parity"].nunique(dropna=False)
    for offset, count in zip(ways.index, ways, strict=True):
        side, turns = grid.sides[np.flatnonzero(offset)[0]], round(count / steps)
        if turns > 2 and turns in (side - 1, side) and tuple(-np.array(offset)) not in {*ways.index}:
            raise IrregularError(f"each step passes data around a ring of {side} ranks, so it grows with the ring")


def _collectives(program: MpiProgram, grid: Grid) -> tuple[pd.DataFrame, Numbers]:
    """Return the collectives that all rows of the grid make together, and each part's among them, or NONE."""
    parts, coordinates = program.collectives, grid.coordinates
    spans = {comm: grid.spanned_by(program.communicators[comm]) for comm in parts["comm"].unique()}
    parts = parts.assign(
        spans=[spans[comm] for comm in parts["comm"]],
        epoch=program.calls["epoch"].to_numpy()[parts["start"]],
        site=program.sites[0][parts["start"]],
    )
    turn = parts.groupby(["rank", "epoch", "spans", "op"], sort=False, observed=True).cumcount()
    together = parts.groupby(["epoch", "spans", turn, "op"], sort=False, observed=True)
    is_whole = (together.size() == program.ranks).to_numpy()
    of_part = np.where(is_whole, np.cumsum(is_whole) - 1, NONE)[together.ngroup()]
    if (of_part == NONE).sum() > MOST_IRREGULAR * (len(parts) + program.messages["within"].sum()):
        raise IrregularError("many of its collectives are made by only a part of the ranks")
    table = together.agg(root=("root", "first"), bytes=("bytes", "mean"), site=("site", "first")).reset_index(
        ["spans", "op"]
    )
    table["root"] = [
        np.ravel_multi_index(coordinates[max(root, 0)] * own, np.where(own, grid.sides, 1), order="F") * (root != NONE)
        for root, own in zip(table["root"], map(np.array, table["spans"]), strict=True)
    ]
    return table[is_whole].reset_index(drop=True), of_part


def _channels(
    program: MpiProgram, grid: Grid, stencil: Numbers, *, by_parity: bool, by_site: bool
) -> tuple[pd.DataFrame, Numbers, float]:
    """Return the channels, each message's or NONE, and the share of messages that this leaves out or adds."""
    messages, sides = program.messages, np.array(grid.sides)
    source, send = messages["source"].to_numpy(), messages["send"].to_numpy()
    offsets = grid.offsets(source, messages["target"].to_numpy())
    table = pd.DataFrame(
        {"source": source, "epoch": program.calls["epoch"].to_numpy()[send], "bytes": messages["bytes"]}
    )
    table["site"], table["within"] = program.sites[0][send], messages["within"]
    table["own_site"] = table["site"] * by_site
    # Along a side of 2 that wraps, both neighbours are one rank, so its messages take the ways in turn.
    unsure = (offsets != 0) & grid.periodic & (sides == 2)
    turn = table.groupby(["source", messages["target"], "epoch", "own_site"]).cumcount().to_numpy()
    offsets = np.where(unsure & (turn[:, None] >> np.maximum(np.cumsum(unsure, axis=1) - 1, 0) & 1 > 0), -1, offsets)
    codes = np.ravel_multi_index(tuple((offsets + sides).T), tuple(2 * sides + 1))
    _, firsts, table["way"] = np.unique(codes, return_index=True, return_inverse=True)
    table["parity"] = grid.coordinates[source, (offsets != 0).argmax(axis=1)] % 2 if by_parity else NONE
    key = ["epoch", "way", "parity", "own_site"]
    table["turn"] = table.groupby(["source", *key]).cumcount()

    ways, near = [tuple(offset) for offset in offsets[firsts].tolist()], {*map(tuple, np.abs(stencil).tolist())}
    together = table[table["within"]].groupby([*key, "turn"])
    channels = together.agg(senders=("source", "size"), bytes=("bytes", "mean"), site=("site", "first")).reset_index()
    routes = [(ways[way], None if parity == NONE else parity) for way, parity in channels[["way", "parity"]].to_numpy()]
    able = {route: (grid.neighbours(*route) >= 0).sum() * (tuple(map(abs, route[0])) in near) for route in {*routes}}
    expected = np.array([able[route] for route in routes], np.int64)
    kept = (2 * channels["senders"].to_numpy() > expected) & (expected > 0)
    changed = np.abs(channels["senders"] - expected * kept).sum() / max(channels["senders"].sum(), 1)
    channels["offset"], channels["parity"] = (pd.Series([route[at] for route in routes], dtype=object) for at in (0, 1))
    of_message = np.full(len(table), NONE)
    of_message[table["within"]] = np.where(kept, np.cumsum(kept) - 1, NONE)[together.ngroup()]
    return channels.loc[kept, ["offset", "parity", "bytes", "site"]].reset_index(drop=True), of_message, float(changed)


def _keyed(program: MpiProgram, of_message: Numbers, of_part: Numbers) -> pd.DataFrame:
    """Return the events with the `slot` of each, and the waits of one call in the order of those."""
    events = program.events
    kind, item = events["kind"].to_numpy(), events["item"].to_numpy(copy=True)
    for kinds, numbers in (((POST, SEND, RECEIVED, SENT), of_message), ((START, FINISH), of_part)):
        item[np.isin(kind, kinds)] = numbers[item[np.isin(kind, kinds)]]
    step = program.calls["step"].to_numpy()[events["call"]]
    events = events.assign(slot=item * _KINDS + kind, step=step)[item != NONE]
    order = np.lexsort((events["slot"] * (events["kind"] != SEND), events["kind"], events["call"]))
    keyed: pd.DataFrame = events.take(order).reset_index(drop=True)
    return keyed


def _sorted_runs(events: pd.DataFrame, program: MpiProgram) -> pd.DataFrame:
    """Give all ranks one order within a run of posts and sends, or of waits. MPI_Waitany takes them as they come."""
    kind = events["kind"].to_numpy()
    is_long = program.calls["work_ns"].to_numpy()[events["call"]] > _BREAKS_A_RUN * program.step_work.to_numpy().mean()
    at = np.flatnonzero((kind != WORK) | is_long)
    sort = np.select([np.isin(kind[at], (POST, SEND)), np.isin(kind[at], (RECEIVED, SENT))], [-1, -2], at)
    run = np.cumsum((np.diff(sort, prepend=0) != 0) | (np.diff(events["rank"].to_numpy()[at], prepend=NONE) != 0))
    order = np.arange(len(events))
    order[at] = at[np.lexsort((events["slot"].to_numpy()[at], kind[at], run))]
    return events.iloc[order].reset_index(drop=True)


def _sorted_arrivals(events: pd.DataFrame, program: MpiProgram) -> pd.DataFrame:
    """Give one order to the messages that calls take as they come, between two sends. Its work stays in place."""
    kind = events["kind"].to_numpy()
    at = np.flatnonzero(np.isin(kind, (POST, RECEIVED, SENT)))
    since, functions = np.cumsum(np.isin(kind, (SEND, START))), program.calls["call"].cat.codes.to_numpy()
    group = kind[at] == POST, functions[events["call"]][at], since[at], events["rank"].to_numpy()[at]
    order = np.arange(len(events))
    order[at[np.lexsort(group)]] = at[np.lexsort((events["slot"].to_numpy()[at], kind[at], *group))]
    return events.iloc[order].reset_index(drop=True)


def _common_order(events: pd.DataFrame, *, is_buffered: bool) -> "pd.Index[int] | None":
    """Return the slots in an order that all ranks keep, and in which no message is received before it is sent.

    Unless the program `is_buffered`, nor is a send complete before its receive is posted.
    """
    nodes, slots = pd.factorize(events["slot"])
    same_rank = np.diff(events["rank"].to_numpy()) == 0
    earlier, later = nodes[:-1][same_rank], nodes[1:][same_rank]
    for cause, effect in [(SEND, RECEIVED), (POST, SENT)][: 2 - is_buffered]:
        effects = np.flatnonzero(slots % _KINDS == effect)
        earlier, later = (
            np.append(earlier, slots.get_indexer(slots[effects] - effect + cause)),
            np.append(later, effects),
        )
    earlier, later = np.divmod(np.unique(earlier * len(slots) + later), max(len(slots), 1))
    firsts, followers = np.searchsorted(earlier, np.arange(len(slots) + 1)).tolist(), later.tolist()
    needs = np.bincount(later, minlength=len(slots)).tolist()
    # Where no rank says which comes first, the earlier step's does, and then posts and sends, which hold up nobody.
    turns = (events["step"].groupby(nodes).max().to_numpy() * _KINDS + slots % _KINDS).tolist()
    ready, order = sorted((turns[node], node) for node in range(len(slots)) if not needs[node]), []
    while ready:
        order.append(node := heapq.heappop(ready)[1])
        for follower in followers[firsts[node] : firsts[node + 1]]:
            needs[follower] -= 1
            if not needs[follower]:
                heapq.heappush(ready, (turns[follower], follower))
    return slots[order] if len(order) == len(slots) else None


def _slots(program: MpiProgram, events: pd.DataFrame, order: "pd.Index[int]") -> tuple[pd.DataFrame, Numbers]:
    """Put each rank's work before the slot of its next event, and return all slots and the work."""
    calls, is_work = program.calls, events["kind"] == WORK
    place = pd.Series(order.get_indexer(pd.Index(events["slot"])), dtype="int64").mask(is_work)
    events = events.assign(place=place, site=program.sites[0][events["call"]])
    slots = events.groupby("place").agg(site=("site", "first"), step=("step", "max")).reset_index(drop=True)
    slots = slots.assign(kind=order % _KINDS, item=order // _KINDS)

    by_rank, working = place.groupby(events["rank"]), events[is_work]
    following = np.asarray(by_rank.bfill().fillna(len(order))[is_work], np.int64)
    previous = by_rank.ffill().fillna(NONE)[is_work].to_numpy(np.int64)
    # A rank at the edge lacks some waits of a call. Its work comes before those too.
    is_wait = np.append(slots["kind"].isin((RECEIVED, SENT)), False)
    opens_run = np.maximum.accumulate(np.where(is_wait & np.roll(is_wait, 1), 0, np.arange(len(is_wait))))
    before: Numbers = np.maximum(opens_run[following], previous + 1)
    work = np.zeros((len(order) + 1, program.ranks), np.int64)
    lengths = calls["work_ns"].to_numpy()[working["call"]]
    np.add.at(work, (before, working["rank"]), lengths)
    kept = np.flatnonzero(work.max(axis=1) >= min(_NEGLIGIBLE_NS, max(work.max(), 1)))
    work = np.add.reduceat(work, np.append(0, kept[:-1] + 1)) if len(kept) else work[:0]
    by_length = np.argsort(lengths, kind="stable")
    longest = working.iloc[by_length].groupby(before[by_length])
    own = longest[["site", "step"]].last().loc[kept].assign(kind=WORK, item=range(len(kept)))
    return pd.concat([own, slots]).sort_index(kind="stable").reset_index(drop=True).astype(np.int64), work
