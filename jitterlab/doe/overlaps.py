"""Variation that belongs to one of several factors, without the design telling which.

Centre points are the usual case: every factor is at its middle level in the same runs, so these show that something
curves, but not what. Such variation gets a term of its own, and is credited to no factor.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from jitterlab.doe.cells import Floats
from jitterlab.doe.levels import Factor
from jitterlab.doe.model import contrasts


class Coding(NamedTuple):
    """The columns of a main effect: a row for each level, and each cell's level."""

    by_level: Floats
    codes: NDArray[np.intp]
    has_effect: bool = True  # a single column is then a difference from a low level to a high one


class Shared(NamedTuple):
    name: str
    warning: str


def separate(factors: Sequence[Factor], used: Sequence[int]) -> tuple[list[Coding], list[Shared]]:
    """Return a coding of what each factor has for itself, followed by one for each part that several share."""
    splits: dict[bytes, tuple[NDArray[np.intp], set[int]]] = {}
    for first, second in itertools.combinations([member for member in used if factors[member].size > 2], 2):
        groups = _groups(factors[first], factors[second])
        if 0 < groups.max() < min(factors[first].size, factors[second].size) - 1:  # else one is nested in the other
            splits.setdefault(groups.tobytes(), (groups, set()))[1].update((first, second))
    codings = [_own(factor, [g for g, members in splits.values() if i in members]) for i, factor in enumerate(factors)]
    shared = []
    for groups, members in splits.values():
        owners = [factors[member] for member in sorted(members)]
        names = " or ".join(factor.name for factor in owners)
        centre = owners[0].codes == 1
        if all(
            factor.has_centre and np.array_equal(factor.codes == 1, groups == groups[centre][0]) for factor in owners
        ):
            codings.append(Coding(contrasts(2), centre.astype(np.intp)))
            warning = f"The term curvature is the centre less the corners. It may belong to {names}"
            shared.append(Shared("curvature", f"{warning}: to tell, add runs with only one of them at its centre."))
        else:
            codings.append(Coding(contrasts(int(groups.max()) + 1), groups, has_effect=False))
            warning = f"The term {names} compares groups of treatments that differ in each of these factors at once"
            shared.append(Shared(names, f"{warning}. Add treatments that vary them separately."))
    return codings, shared


def _groups(first: Factor, second: Factor) -> NDArray[np.intp]:
    """Number the groups of cells that have no level of either factor in common."""
    size = first.size + second.size
    links = sparse.coo_array((np.ones(len(first.codes)), (first.codes, first.size + second.codes)), (size, size))
    groups = connected_components(links, directed=False)[1]
    return np.asarray(pd.factorize(groups[first.codes])[0], np.intp)


def _own(factor: Factor, splits: list[NDArray[np.intp]]) -> Coding:
    """Keep the contrasts of a factor within the groups."""
    every = contrasts(factor.size)
    if not splits:
        return Coding(every, factor.codes)
    cell_of_level = np.unique(factor.codes, return_index=True)[1]
    members = np.vstack([np.equal.outer(np.unique(groups), groups[cell_of_level]) for groups in splits])
    own = linalg.null_space(members.astype(float))
    if own.shape[1] == 1:
        own = own / own[np.flatnonzero(np.abs(own) > np.abs(own).max() / 2)[-1]]
    return Coding(own.round(12) + 0.0 if own.size else every, factor.codes)
