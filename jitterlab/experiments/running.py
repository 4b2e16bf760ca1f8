"""Run the trials that are missing, wherever they run, and commit each as it ends."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.limits import require_memory
from jitterlab.base.progress import progress
from jitterlab.base.units import counted
from jitterlab.experiments.batches import Key, Pool, share_out
from jitterlab.experiments.pickling import Packer
from jitterlab.experiments.real import Real
from jitterlab.experiments.remote import DaskPool
from jitterlab.experiments.simulated import Runner, Simulated
from jitterlab.experiments.store import Store, Trial

_BYTES_A_WORKER = 200 * 2**20


def run_real(real: Real, store: Store, missing: NDArray[np.bool_], order: NDArray[np.intp], discard: int) -> None:
    """Run replication after replication, each in its own order of treatments."""
    keys = [(p, r) for r, block in enumerate(order.tolist(), 1) for p in block if missing[p, r - 1]]
    total = len(keys) + discard * int(missing.any(axis=1).sum())
    # A bar that redrew itself would be noise in the trial.
    with progress(counted(total, "run"), total, live=False) as advance, closing(real.run(keys)) as runs:
        for done, trials in enumerate(runs, 1):
            store.add(trials)
            advance(done)


def run_simulated(
    simulated: Simulated, store: Store, missing: NDArray[np.bool_], order: NDArray[np.intp], jobs: int, dask: object
) -> None:
    """Run treatment after treatment, so that each compiles its noise once. No order changes a result."""
    keys = ((p, r + 1) for p in order.tolist() for r in np.flatnonzero(missing[p]).tolist())
    count = int(missing.sum())
    jobs = min(jobs, count)
    with ExitStack() as stack:
        if dask is None and jobs == 1:
            ending, label = _here(simulated, keys), counted(count, "trial")
        else:
            packer = Packer(simulated.describer, with_files=dask is not None)
            pool = stack.enter_context(closing(_start_pool(jobs, dask, packer.blobs)))
            ending = share_out(keys, lambda position: packer.pack(simulated.scenario(position)), pool)
            label = f"{counted(count, 'trial')} on {pool.describe()}"
        done, total = 0.0, float(missing.sum(axis=1) @ simulated.costs)
        advance = stack.enter_context(progress(label, total))
        for trials in ending:
            simulated.describer.require_unchanged(simulated.describer.files)  # a trace is read anew by each trial
            store.add(trials)
            done += sum(simulated.costs[trial.position] for trial in trials)
            advance(done)


def _here(simulated: Simulated, keys: Iterator[Key]) -> Iterator[list[Trial]]:
    runner = None
    for position, replication in keys:
        if runner is None or runner.position != position:
            runner = Runner(position, simulated.scenario(position), runner)
        yield [runner.run(replication)]


def _start_pool(jobs: int, dask: object, blobs: Mapping[str, bytes]) -> Pool:
    if dask is not None:
        return DaskPool(dask, blobs)
    from jitterlab.experiments.local import LocalPool

    require_memory(jobs * _BYTES_A_WORKER, f"A sweep with {jobs:,} jobs", "Use fewer.")
    return LocalPool(jobs, blobs)
