"""Invented machines whose noise is known, for the benchmarks of calibration. None uses jitterlab's own sources.

A model takes a generator, the CPUs of one node, a span and a factor on its rate, and returns that node's detours.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import jitterlab as jl

US, MS, S = 10**3, 10**6, 10**9
Random = np.random.Generator
Model = Callable[..., pd.DataFrame]


def _detours(cpu: int, starts: np.ndarray, lengths: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"cpu": cpu, "start_ns": starts.astype(np.int64), "duration_ns": 1 + lengths.astype(np.int64)})


def _times(random: Random, span: int, hertz: float) -> np.ndarray:
    return random.uniform(0, span, random.poisson(hertz * span / S))


def _poisson(random: Random, cpu: int, span: int, hertz: float, median: float = 30 * US) -> pd.DataFrame:
    starts = _times(random, span, hertz)
    return _detours(cpu, starts, random.lognormal(np.log(median), 0.7, len(starts)))


def steady(random: Random, cpus: Sequence[int], span: int, rate: float = 1) -> pd.DataFrame:
    """200 detours a second on each CPU, log-normal around 30 us."""
    return pd.concat([_poisson(random, cpu, span, 200 * rate) for cpu in cpus])


def bursty(random: Random, cpus: Sequence[int], span: int, rate: float = 1) -> pd.DataFrame:
    """Steady noise, and on each CPU two bursts a second of about 100 detours in 20 ms."""
    parts = [steady(random, cpus, span, rate / 2)]
    for cpu in cpus:
        begins = _times(random, span, 2 * rate)
        starts = np.repeat(begins, random.geometric(1 / 100, len(begins)))
        starts = (starts + random.uniform(0, 20 * MS, len(starts))) % span
        parts.append(_detours(cpu, starts, random.lognormal(np.log(30 * US), 0.7, len(starts))))
    return pd.concat(parts)


def drifting(random: Random, cpus: Sequence[int], span: int, rate: float = 1) -> pd.DataFrame:
    """Steady noise whose rate wanders on the whole node: its logarithm has deviation 0.5, and forgets in 2 s."""
    step, keep = 10 * MS, np.exp(-0.01 / 2)
    shocks = random.normal(size=-(-span // step))
    shocks[1:] *= np.sqrt(1 - keep**2)
    hertz = 200 * rate * np.exp(0.5 * lfilter([1], [1, -keep], shocks))
    parts = []
    for cpu in cpus:
        steps = np.repeat(np.arange(len(hertz)), random.poisson(hertz * step / S))
        starts = step * (steps + random.random(len(steps)))
        parts.append(_detours(cpu, starts, random.lognormal(np.log(30 * US), 0.7, len(starts))))
    return pd.concat(parts)


def heavy_tailed(random: Random, cpus: Sequence[int], span: int, rate: float = 1) -> pd.DataFrame:
    """200 detours a second on each CPU, Pareto with alpha 1.5 from 10 us to 20 ms."""
    starts = {cpu: _times(random, span, 200 * rate) for cpu in cpus}
    least = (10 * US / (20 * MS)) ** 1.5
    return pd.concat(
        [_detours(cpu, own, 10 * US * random.uniform(least, 1, len(own)) ** (-1 / 1.5)) for cpu, own in starts.items()]
    )


def uneven(random: Random, cpus: Sequence[int], span: int, rate: float = 1) -> pd.DataFrame:
    """Steady noise, a fifth more of it on odd CPUs, and on CPU 0 also 40 detours a second around 400 us."""
    parts = [_poisson(random, cpu, span, (240 if cpu % 2 else 200) * rate) for cpu in cpus]
    return pd.concat(parts + [_poisson(random, 0, span, 40 * rate, 400 * US)] * (0 in cpus))


def stalling(random: Random, cpus: Sequence[int], span: int, rate: float = 1) -> pd.DataFrame:
    """Steady noise, and ten stalls a second of all CPUs at once, around 2 ms."""
    stalls = _poisson(random, 0, span, 10 * rate, 2 * MS)
    return pd.concat([steady(random, cpus, span, rate), *(stalls.assign(cpu=cpu) for cpu in cpus)])


MODELS: dict[str, Model] = {
    "steady": steady,
    "bursty": bursty,
    "drifting": drifting,
    "heavy-tailed": heavy_tailed,
    "uneven CPUs": uneven,
    "node-wide stalls": stalling,
}


def queued(detours: pd.DataFrame, span: int) -> pd.DataFrame:
    """Return the detours by CPU and start. One that comes during another on its CPU waits for that to end."""
    table = detours.sort_values(["cpu", "start_ns"], ignore_index=True)
    before = table.groupby("cpu")["duration_ns"].cumsum() - table["duration_ns"]
    table["start_ns"] = before + (table["start_ns"] - before).groupby(table["cpu"]).cummax()
    return table[table["start_ns"] + table["duration_ns"] <= span].reset_index(drop=True)


def record(model: Model, random: Random, cpus: int = 2, span: int = 5 * S, rate: float = 1) -> jl.Recording:
    """Return a recording of a node's first CPUs."""
    events = queued(model(random, range(cpus), span, rate), span)
    return jl.Recording(events=events, span_ns=span, cpus=tuple(range(cpus)))
