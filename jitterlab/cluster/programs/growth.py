"""How a program's work and messages change with its ranks, learnt from recordings at several sizes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.recordings.mpi.program import MpiProgram

# Doubts, of the power of the ranks by which work grows.
_OF_A_LAW = 0.02  # that weak or strong scaling holds: 5% for ten times the ranks
_OF_A_RECORDING = 0.08  # by how much two recordings of the same work can differ, over the log of their sizes' ratio
_OWN_LAW = 0.05  # of the work: sites with less are too noisy, and share one law


class Growth(NamedTuple):
    """Factors for each site of a recording: on its work, with the least and the most, and on its bytes."""

    work: NDArray[np.float64]
    least: NDArray[np.float64]
    most: NDArray[np.float64]
    bytes: NDArray[np.float64]


def _work_by_site(program: MpiProgram) -> "pd.Series[float]":
    numbers, names = program.sites
    work = np.bincount(numbers, program.calls["work_ns"], len(names)) / program.steps / program.ranks
    return pd.Series(work, pd.MultiIndex.from_frame(names))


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


def growth_of(programs: Sequence[MpiProgram], ranks: int) -> Growth:
    """Return the factors that take the first program to so many ranks. From one alone, the scaling is weak."""
    sizes, own = [program.ranks for program in programs], _work_by_site(programs[0])
    works = pd.concat([own, *map(_work_by_site, programs[1:])], axis=1)
    shares = works / works.sum().clip(lower=1)
    if (shares.dropna().sum() < 0.5).any() and works.sum().all():
        raise InputError(
            f"{' and '.join(program.recording.name for program in programs)} do their work at different places in the "
            "code, so they show no trend. Give recordings of one build of one program."
        )
    has_law = (shares.min(axis=1, skipna=False) >= _OWN_LAW).to_numpy()
    rest = _work_factors(sizes, works[~has_law].sum().tolist(), ranks)
    factors = [
        _work_factors(sizes, row.tolist(), ranks) if alone else rest
        for row, alone in zip(works.to_numpy(), has_law, strict=True)
    ]
    work = pd.DataFrame(factors, works.index).loc[own.index].to_numpy().T

    measured = pd.concat([_bytes_by_site(program).reindex(own.index) for program in programs[:2]], axis=1).to_numpy()
    grown = np.ones(len(own))
    for site in np.flatnonzero((measured > 0).all(axis=1)) if len(programs) > 1 else ():
        power, law = _power_law(sizes, measured[site])
        grown[site] = law(ranks) if abs(power) > 2 * _OF_A_LAW else 1
    return Growth(work[0], work[1], work[2], grown)
