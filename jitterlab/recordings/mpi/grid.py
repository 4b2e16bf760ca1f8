"""The grid on which a program's ranks are neighbours."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.base.units import counted, format_percent

MOST_IRREGULAR = 0.02  # of the messages
_MOST_DIMENSIONS = 4
_FURTHEST = 2  # along one side
Numbers = NDArray[np.int64]


class IrregularError(InputError):
    """The program has no pattern that says what it would do on more ranks. The message is the reason."""


class Grid(NamedTuple):
    """Ranks on a grid, whose first side varies fastest. `places` has each rank's place if that is not its number."""

    sides: tuple[int, ...]
    periodic: tuple[bool, ...]
    is_declared: bool = False  # by MPI_Cart_create
    places: tuple[int, ...] | None = None

    def __str__(self) -> str:
        return " x ".join(map(str, self.sides))

    @property
    def coordinates(self) -> Numbers:
        """A row for each rank."""
        places = np.arange(math.prod(self.sides)) if self.places is None else np.array(self.places)
        return np.stack(np.unravel_index(places, self.sides, order="F"), axis=1)

    def offsets(self, sources: Numbers, targets: Numbers) -> Numbers:
        """Return the shortest way from each source to its target. Along a periodic side of 2, that is +1."""
        coordinates, sides = self.coordinates, np.array(self.sides)
        direct, back = coordinates[targets] - coordinates[sources], (sides - 1) // 2
        return np.where(self.periodic, (direct + back) % sides - back, direct)

    def neighbours(self, offset: Sequence[int], parity: int | None = None) -> Numbers:
        """Return the place at `offset` from each rank, or -1. A `parity` keeps only every other rank along the way."""
        coordinates = self.coordinates
        moved = coordinates + offset
        exists = (self.periodic | ((moved >= 0) & (moved < self.sides))).all(axis=1)
        if parity is not None:
            exists &= coordinates[:, np.flatnonzero(offset)[0]] % 2 == parity
        return np.where(exists, np.ravel_multi_index(tuple(moved.T), self.sides, "wrap", "F"), -1)

    def spanned_by(self, members: Sequence[int]) -> tuple[bool, ...] | None:
        """Return along which sides a communicator reaches, if it is a whole row, plane or the like."""
        varies = np.ptp(self.coordinates[list(members)], axis=0) > 0
        return tuple(varies.tolist()) if np.prod(self.sides, where=varies) == len(members) else None


def _factorisations(ranks: int, most: int) -> Iterator[tuple[int, ...]]:
    yield (ranks,)
    for side in range(2, ranks // 2 + 1) if most > 1 else ():
        if ranks % side == 0:
            yield from ((side, *rest) for rest in _factorisations(ranks // side, most - 1))


def _declared(ranks: int, details: Mapping[str, Any]) -> Iterator[Grid]:
    for each in details.get("grids", ()):
        members, dimensions = details["communicators"][each["comm"]], len(each["dims"])
        if len(members) == math.prod(each["dims"]) == ranks:
            if ranks < 2**dimensions:
                raise IrregularError(
                    f"its grid of {' x '.join(map(str, each['dims']))} ranks has a side with no neighbours. Record "
                    f"it on {2**dimensions} ranks or, better, {3**dimensions}"
                )
            kept = [(side, bool(wraps)) for side, wraps in zip(each["dims"], each["periods"], strict=True) if side > 1]
            sides, periodic = zip(*reversed(kept), strict=True)
            yield Grid(sides, periodic, True, tuple(np.argsort(members).tolist()))


def _fitted(grid: Grid, pairs: pd.DataFrame, steps: int) -> Grid:
    """Let the sides wrap that messages cross. A side of 2 is taken to wrap if a step has a message for each way."""
    coordinates = grid.coordinates
    distances = np.abs(coordinates[pairs["target"]] - coordinates[pairs["source"]])
    periodic = []
    for axis, side in enumerate(grid.sides):
        if side > 2:
            periodic.append(bool((distances[:, axis] == side - 1).any()))
        elif grid.is_declared:
            periodic.append(grid.periodic[axis])
        else:
            along = pairs["count"][(distances[:, axis] == 1) & (distances.sum(axis=1) == 1)]
            periodic.append(len(along) == len(coordinates) and round(along.median() / steps) % 2 == 0)
    return grid._replace(periodic=tuple(periodic))


def _stencil(grid: Grid, pairs: pd.DataFrame) -> tuple[Numbers, float]:
    """Return the near offsets along which every rank sends that can, and the share of the messages off them."""
    offsets, which, users = np.unique(
        grid.offsets(pairs["source"].to_numpy(), pairs["target"].to_numpy()),
        return_inverse=True,
        return_counts=True,
        axis=0,
    )
    sides, reach = np.array(grid.sides), np.abs(offsets)
    able = np.where(grid.periodic, sides, sides - reach).prod(axis=1)
    is_near = ((reach <= 1) | ((reach <= _FURTHEST) & (sides > 2 * reach))).all(axis=1)
    whole = is_near & (users == able)
    if (reach[whole] > 1).any() and {*map(tuple, offsets[whole])} != {*map(tuple, -offsets[whole])}:
        whole &= (reach <= 1).all(axis=1)  # a wide stencil is symmetric, and a barrier's doubling distances are not
    return offsets[whole], float(pairs["count"][~whole[which.ravel()]].sum() / max(pairs["count"].sum(), 1))


def find_grid(
    messages: pd.DataFrame, groups: Sequence[Sequence[int]], details: Mapping[str, Any], steps: int
) -> tuple[Grid, Numbers]:
    """Return the simplest grid on which messages go to near neighbours and `groups` are rows, and the offsets."""
    ranks = len(details["communicators"][0])
    if ranks == 1:
        raise IrregularError("one rank shows nothing of how ranks work together. Record it on 8 or more")
    pairs = messages.value_counts(["source", "target"]).reset_index()
    declared = list(_declared(ranks, details)) if len(pairs) or groups else []
    guesses = (Grid(sides, ()) for sides in _factorisations(ranks, _MOST_DIMENSIONS) if sides.count(2) < 4)
    found, least_off = [], 1.0
    for guess in (*declared, *guesses):
        grid = _fitted(guess, pairs, steps)
        offsets, off = _stencil(grid, pairs)
        spans = [grid.spanned_by(members) for members in groups]
        used = np.array([*offsets, *filter(None, spans)], bool).reshape(-1, len(grid.sides)).any(axis=0)
        if used.all() or len(grid.sides) == 1 or grid.is_declared:
            least_off = min(least_off, off)
            if off <= MOST_IRREGULAR and None not in spans:
                found.append(
                    (not grid.is_declared, len(np.unique(np.abs(offsets), axis=0)), len(grid.sides), grid, offsets)
                )
    if found:
        *_, grid, offsets = min(found, key=lambda each: each[:3])
        if grid.is_declared or not len(offsets) or (ranks > 2 and len(pairs) < ranks * (ranks - 1)):
            return grid, offsets
    elif least_off <= MOST_IRREGULAR:
        raise IrregularError(
            "it has collectives on communicators that are no rows or planes along each side of one grid"
        )
    if len(pairs) == ranks * (ranks - 1) or ranks == 2:
        raise IrregularError(
            f"each of its {counted(ranks, 'rank')} sends to all the others, which shows no neighbours. If it has "
            "some, record it with 4 ranks along each side of its grid"
        )
    busiest = pd.concat([pairs.groupby(end)["count"].sum() for end in ("source", "target")]).groupby(level=0).sum()
    if (share := busiest.max() / pairs["count"].sum()) > 0.9:
        raise IrregularError(f"{format_percent(share)} of its messages go to or from rank {busiest.idxmax()}")
    raise IrregularError(
        f"its ranks form no grid: on the best one, {format_percent(least_off)} of the messages do not go to a "
        "neighbour at an offset that all ranks use"
    )
