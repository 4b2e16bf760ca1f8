"""Share trials out among workers, in batches so short that a lost one costs next to nothing."""

import itertools
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import lru_cache
from typing import NamedTuple, Protocol

from jitterlab.base.errors import InputError
from jitterlab.experiments.pickling import Payload, unpack
from jitterlab.experiments.simulated import Runner, loaded_code
from jitterlab.experiments.store import Trial

Key = tuple[int, int]  # a treatment's position and a replication
_SHORTEST_BATCH_S = 0.1
_BATCHES_A_SECOND = 400  # on a large cluster, batches grow so that the sweep can keep up
_LARGEST_BATCH = 1000
_LOST = "its worker died while running it alone, perhaps for lack of memory"
_last = threading.local()


class Batch(NamedTuple):
    """Trials, the payload of each of their treatments, and the time after which no more of them begin."""

    keys: list[Key]
    payloads: dict[int, Payload]
    seconds: float = 0

    def blobs(self) -> set[str]:
        """Return the keys of the recordings and files that it needs."""
        return {key for payload in self.payloads.values() for key in payload.blobs}


class Done(NamedTuple):
    """The first trials of a batch, and the time that they took."""

    trials: list[Trial]
    seconds: float


class WorkerLost(Exception):
    """A batch ended with its worker, through its own fault or another's."""


class Pool(Protocol):
    """Workers that run batches."""

    def describe(self) -> str:
        """Say what the workers are, for the progress bar."""

    def room(self) -> int:
        """Return how many batches should be under way at once."""

    def submit(self, batch: Batch) -> "Future[Done]":
        """Start a batch."""

    def result(self, future: "Future[Done]") -> Done:
        """Return what an ended batch gave, or raise `WorkerLost`."""

    def close(self) -> None:
        """Stop whatever is still under way."""


def require_code(wanted: str) -> None:
    """In a worker, refuse a sweep that has other code, under whose name the trials would be stored."""
    if loaded_code() != wanted:
        raise InputError(
            f"A worker on {socket.gethostname()} has jitterlab {loaded_code()}, and this sweep {wanted}. "
            "Install the same version everywhere, and restart what has been running since before an update."
        )


def run_batch(batch: Batch, blobs: Callable[[str], bytes]) -> Done:
    """In a worker, run trials until they or the time for a batch are used up."""
    trials, began = [], time.perf_counter()
    for position, replication in batch.keys:
        payload = batch.payloads[position]
        if getattr(_last, "treatment", None) != (position, payload):
            _last.runner = Runner(position, unpack(payload, blobs), getattr(_last, "runner", None))
            _last.treatment = position, payload
        trials.append(_last.runner.run(replication))
        if time.perf_counter() - began > batch.seconds:
            break
    return Done(trials, time.perf_counter() - began)


def share_out(keys: Iterator[Key], pack: Callable[[int], Payload], pool: Pool) -> Iterator[list[Trial]]:
    """Yield trials as they end. A trial that was lost with a worker runs again alone, and fails if it is lost again."""
    pack = lru_cache(maxsize=64)(pack)
    running: dict[Future[Done], list[Key]] = {}
    returned: deque[Key] = deque()
    suspects: deque[Key] = deque()
    size = 1

    def batch_seconds() -> float:
        return max(_SHORTEST_BATCH_S, pool.room() / _BATCHES_A_SECOND)

    def start(chosen: list[Key]) -> "Future[Done]":
        return pool.submit(Batch(chosen, {position: pack(position) for position, _ in chosen}, 2 * batch_seconds()))

    while True:
        while not suspects and len(running) < pool.room():
            chosen = [returned.popleft() for _ in range(min(size, len(returned)))]
            chosen += itertools.islice(keys, size - len(chosen))
            if not chosen:
                break
            running[start(chosen)] = chosen
        if not running and not suspects:
            return
        if not running:
            key = suspects.popleft()
            try:
                trials = pool.result(start([key])).trials
            except WorkerLost:
                trials = [Trial(*key, _LOST, {})]
            yield trials
            continue
        for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:  # a cluster may grow meanwhile
            chosen = running.pop(future)
            try:
                done = pool.result(future)
            except WorkerLost:
                suspects += chosen
                continue
            returned += chosen[len(done.trials) :]
            fitting = int(batch_seconds() * len(done.trials) / max(done.seconds, 1e-6))
            size = max(1, min(fitting, 2 * size, _LARGEST_BATCH))
            yield done.trials
