"""How a program's work and messages change with its ranks, learnt from recordings at several sizes."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.recordings.mpi.grid import IrregularError
from jitterlab.recordings.mpi.pattern import pattern_of
from jitterlab.recordings.mpi.program import MpiProgram

# Doubts, of the power of the ranks by which work grows.
_OF_A_LAW = 0.02  # that weak or strong scaling holds: 5% for ten times the ranks
_OF_A_RECORDING = 0.08  # by how much two recordings of the same work can differ, over the log of their sizes' ratio
_MORE_CALLS, _STANDS_OUT = 1.3, 0.1
_OWN_LAW = 0.05  # of the work: sites with less are too noisy, and share one law


class Growth(NamedTuple):
    """Factors on the work of each site and rank, with the least and the most, and on the bytes of each site."""

    work: NDArray[np.float64]
    least: NDArray[np.float64]
    most: NDArray[np.float64]
    bytes: NDArray[np.float64]


def _moments(program: MpiProgram, *, of_root: bool) -> pd.DataFrame:
    """Return each site's `work`, the sum of its `squares` and its `stretches`, on rank 0 or on the others.

    The second over the first is the length of the stretches that hold the work, however many short ones there are.
    """
    (numbers, names), calls = program.sites, program.calls
    work = calls["work_ns"].to_numpy(float) * (((calls["rank"] == 0) == of_root) | (program.ranks == 1))
    sums = {key: np.bincount(numbers, work**power, len(names)) for key, power in (("work", 1), ("squares", 2))}
    sums["stretches"] = np.bincount(numbers, work > 0, len(names))
    return pd.DataFrame(sums, pd.MultiIndex.from_frame(names))


def _usual_length(program: MpiProgram, site: tuple[str, str]) -> float:
    calls = program.calls
    work = calls.loc[(calls["call"] == site[0]) & (calls["site"] == site[1]), "work_ns"]
    return float(work[work >= 0.01 * work.max()].median())


def changing_calls(program: MpiProgram, programs: Sequence[MpiProgram]) -> str:
    """Say so if the calls for each stretch of the main work differ by size, since one size's are replayed."""
    main, counts = _moments(program, of_root=False)["work"].idxmax(), {}
    for each in programs:
        with suppress(IrregularError, KeyError):
            pattern, (work, squares, stretches) = pattern_of(each), _moments(each, of_root=False).loc[[main]].iloc[0]
            if work:  # short stretches mislead the first count, and a change in the mix of lengths the second
                calls = (len(pattern.channels) + len(pattern.collectives)) * (each.ranks - 1)
                counts[each.ranks] = calls / stretches, calls * squares / work**2
    if not counts or (np.max([*counts.values()], axis=0) <= _MORE_CALLS * np.min([*counts.values()], axis=0)).any():
        return ""
    each_size = ", and ".join(f"{count:.3g} on {ranks:,} ranks" for ranks, (_, count) in sorted(counts.items()))
    return f"it communicates more often on some sizes: for each stretch of its main work, {each_size}"


def _bytes_by_site(program: MpiProgram) -> "pd.Series[float]":
    (numbers, names), messages, parts = program.sites, program.messages[program.messages["within"]], program.collectives
    sizes = pd.Series(
        np.append(messages["bytes"], parts["bytes"]), numbers[np.append(messages["send"], parts["start"])]
    )
    return sizes.groupby(level=0).mean().reindex(range(len(names))).set_axis(pd.MultiIndex.from_frame(names))


def _power_law(sizes: Sequence[int], values: Sequence[float]) -> tuple[float, Callable[[int], float]]:
    """Return the power that joins the first two points, and the factor from the first to any size."""
    power = math.log(values[1] / values[0]) / math.log(sizes[1] / sizes[0])
    return power, lambda ranks: (ranks / sizes[0]) ** power


def _work_factors(sizes: Sequence[int], values: Sequence[float], ranks: int) -> tuple[float, float, float]:
    """Return the likeliest factor, the least and the most. The sizes come nearest first."""
    ratio = ranks / sizes[0]
    if len(sizes) < 2 or min(values[:2]) <= 0:
        return 1.0, *sorted((ratio**-_OF_A_LAW, ratio**_OF_A_LAW))  # type: ignore[return-value]
    power, law = _power_law(sizes, values)
    doubt, laws = _OF_A_RECORDING / abs(math.log(sizes[1] / sizes[0])), [law]
    if (exact := round(power)) in (0, -1) and abs(power - exact) <= doubt:
        doubt, laws = _OF_A_LAW, [lambda ranks: (ranks / sizes[0]) ** exact, law]
    elif -1 < power < 0:  # or else it is Amdahl's law: a serial part, and one that the ranks share
        shared = (values[1] / values[0] - 1) / (sizes[0] / sizes[1] - 1)
        laws.append(lambda ranks: 1 - shared + shared * sizes[0] / ranks)
        laws.sort(
            key=lambda law: sum(
                abs(law(size) - value / values[0]) for size, value in zip(sizes[2:], values[2:], strict=True)
            )
        )
    laws += [_power_law(sizes[::at], values[::at])[1] for at in range(2, len(sizes)) if values[at] > 0]
    factors = [law(ranks) for law in laws] + [laws[0](ranks) * ratio**change for change in (-doubt, doubt)]
    return factors[0], min(factors), max(factors)


def _site_factors(lengths: NDArray[np.float64], sizes: list[int], ranks: int) -> NDArray[np.float64]:
    """Return the three factors for the other ranks and for rank 0, from their lengths at each size.

    What rank 0 does besides has its own law: it stays as the others' work shrinks, or grows with their number.
    """
    others, root = lengths
    factors, besides = np.array(_work_factors(sizes, others.tolist(), ranks)), root - others
    if not ((besides > 0).all() and (besides > _STANDS_OUT * others).any()):
        return np.array([factors, factors])
    own = np.array(_work_factors(sizes, besides.tolist(), ranks))
    return np.array([factors, (others[0] * factors + besides[0] * own) / root[0]])


def growth_of(programs: Sequence[MpiProgram], ranks: int) -> Growth:
    """Return the factors that take the first program to so many ranks. From one alone, the scaling is weak."""
    sizes, sites = [program.ranks for program in programs], pd.MultiIndex.from_frame(programs[0].sites[1])
    moments = [[_moments(program, of_root=of_root) for program in programs] for of_root in (False, True)]
    sums = np.array([[each.reindex(sites, fill_value=0) for each in own] for own in moments])
    shares = sums[..., 0] / np.array([[each["work"].sum() + 1 for each in own] for own in moments])[..., None]
    is_shared = np.logical_and.reduce([sites.isin(each.index) for each in moments[0]])
    if sums[0, 0].any() and (shares[0][:, is_shared].sum(axis=1) < 0.5).any():
        raise InputError(
            f"{' and '.join(program.recording.name for program in programs)} do their work at different places in the "
            "code, so they show no trend. Give recordings of one build of one program."
        )
    has_law = (shares.max(axis=(0, 1)) >= _OWN_LAW) & is_shared
    work = np.empty((len(sites), 2, 3))
    for chosen in (~has_law, *np.flatnonzero(has_law)[:, None]):
        total, squares, _ = np.moveaxis(sums[:, :, chosen].sum(axis=2), -1, 0)
        work[chosen] = _site_factors(squares / np.maximum(total, 1), sizes, ranks)
    named: list[tuple[str, str]] = sites.tolist()
    for site in np.flatnonzero(has_law):  # a site's usual stretch may follow another law than its few long ones
        _, least, most = _work_factors(sizes, [_usual_length(program, named[site]) for program in programs], ranks)
        work[site, :, 1], work[site, :, 2] = np.minimum(work[site, :, 1], least), np.maximum(work[site, :, 2], most)
    work = work[:, (np.arange(sizes[0]) == 0).astype(int)]

    measured = pd.concat([_bytes_by_site(program).reindex(sites) for program in programs[:2]], axis=1).to_numpy()
    grown = np.ones(len(sites))
    for site in np.flatnonzero((measured > 0).all(axis=1)) if len(programs) > 1 else ():
        power, law = _power_law(sizes, measured[site])
        grown[site] = law(ranks) if abs(power) > 2 * _OF_A_LAW else 1
    return Growth(work[..., 0], work[..., 1], work[..., 2], grown)
