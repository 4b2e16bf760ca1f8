"""The host's noise goes from the work, and the program's imbalance stays."""

import numpy as np
import pytest

from jitterlab.recordings.mpi.program import MpiProgram
from tests.mpi_recordings import recorded

STEPS, RANKS, MS = 200, 8, 1e6
STEP, RANK = np.indices((STEPS, RANKS))
RANDOM = np.random.default_rng(5)
WORKS = {
    "even": np.full(STEP.shape, 2 * MS),
    "one rank has a tenth more": 2 * MS * (1 + 0.1 * (RANK == 3)),
    "a slope over the ranks": 2 * MS * (1 + 0.03 * RANK),
    "every tenth step is long": 2 * MS * (1 + 3 * (STEP % 10 == 0)),
    "the heavy rank takes turns": 2 * MS * (1 + 0.6 * (STEP % RANKS == RANK)),
    "the load moves across": 2 * MS * (1 + 0.8 * np.exp(-((RANK - STEP * RANKS / STEPS) ** 2) / 4)),
    "uneven at the start": 2 * MS * (1 + 0.15 * (STEP < 30) * (RANK == 5)),
    "random": 2 * MS * RANDOM.uniform(0.6, 1.4, STEP.shape),
    "one long stretch": 2 * MS * (1 + 9 * ((STEP == 90) & (RANK == 2))),
}


def on_a_noisy_host(work, sensitivity):
    """Spells in which the probe takes 1.7 times as long, bursts that it misses, interrupts and a little scatter."""
    random = np.random.default_rng(1)
    slow = np.where(np.repeat(random.random((STEPS // 10, RANKS)) < 0.3, 10, axis=0), 1.7, 1.0)
    slow[:, 0] = np.where(STEP[:, 0] < 150, 1.7, 1)
    unseen = np.where(random.random(slow.shape) < 0.005, 1.3, 1) * random.lognormal(0, 0.015, slow.shape)
    took = work * slow**sensitivity * unseen + random.exponential(15_000, slow.shape)
    probes = 650 * slow * random.lognormal(0, 0.01, slow.shape)

    def body(mpi):
        for step in range(STEPS):
            mpi.work(took[step, mpi.rank], probes[step, mpi.rank])
            mpi.collective("barrier")

    return recorded(RANKS, body)


def imbalance(work):
    return work.max(axis=1).sum() / work.mean(axis=1).sum() - 1


@pytest.mark.parametrize("sensitivity", [0, 0.7])
@pytest.mark.parametrize("name", WORKS)
def test_the_imbalance_is_the_programs_own(name, sensitivity):
    clean = MpiProgram(on_a_noisy_host(WORKS[name], sensitivity)).step_work.to_numpy()
    assert imbalance(clean) == pytest.approx(imbalance(WORKS[name]), rel=0.1, abs=0.005)
    assert clean.mean() == pytest.approx(WORKS[name].mean(), rel=0.03)


def test_as_recorded_the_host_looks_like_imbalance():
    assert imbalance(MpiProgram(on_a_noisy_host(WORKS["even"], 0.7), denoise=False).step_work.to_numpy()) > 0.2
