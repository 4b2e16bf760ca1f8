"""Workers of a Dask cluster."""

import asyncio
import logging
import os
import socket
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, cast

from jitterlab.base import version
from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.experiments.batches import Batch, Done, WorkerLost, require_code, run_batch
from jitterlab.experiments.simulated import loaded_code

_CONNECT_S = 10
_LEAST_BACKLOG = 32  # an adaptive cluster grows only while work is waiting


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


async def _fetch(task: Any) -> Done:
    done: Done = await task
    return done


class DaskPool:
    """A scheduler's workers, however many come and go. Dask itself moves a lost worker's batches to others."""

    def __init__(self, where: object, blobs: Mapping[str, bytes]) -> None:
        """`where` is an address, a scheduler file, a cluster, or a client, which is left open."""
        try:
            import distributed
        except ImportError:
            fix = 'In the source folder of jitterlab: pip install ".[cluster]"'
            raise InputError(f"Dask is not installed. {fix}") from None
        self._distributed: Any = distributed
        self._owned = not isinstance(where, self._distributed.Client)
        self._client = self._connect(where) if self._owned else cast(Any, where)
        self._running: dict[Future[Done], Any] = {}
        self._blobs = blobs
        self._sent: dict[str, Any] = {}
        self._room, self._counted = 0, -float("inf")

    def _connect(self, where: object) -> Any:
        place: dict[str, object]
        if isinstance(where, str | os.PathLike) and os.path.isfile(where):
            place = {"scheduler_file": os.fspath(where)}
        elif (isinstance(where, str) and ":" in where) or hasattr(where, "scheduler_address"):
            place = {"address": where}
        else:
            raise InputError(
                f"dask: {shown(where)} is neither an address nor a scheduler's file. Write it as tcp://HOST:8786."
            )
        try:
            return self._distributed.Client(**place, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"dask: no scheduler answers at {shown(where)} ({error}). Start one, or check the address."
                + (" A scheduler that was killed leaves its file behind." if "scheduler_file" in place else "")
            ) from None

    def _lost(self, error: BaseException) -> JitterlabError:
        cause = "it dropped them" if isinstance(error, CancelledError) else f"{type(error).__name__}: {error}"
        return JitterlabError(
            f"The Dask cluster could not run the trials ({cause}). Check that the scheduler "
            f"is up, and that it and its workers have jitterlab {version.__version__}. Stored trials are kept."
        )

    def _threads(self) -> int:
        try:
            return sum(self._client.nthreads().values())
        except Exception as error:
            raise self._lost(error) from None

    def describe(self) -> str:
        return "Dask" if self._threads() else "Dask, which had no worker at the start"

    def room(self) -> int:
        if time.monotonic() - self._counted > 2:
            self._room, self._counted = max(2 * self._threads(), _LEAST_BACKLOG), time.monotonic()
        return self._room

    def submit(self, batch: Batch) -> "Future[Done]":
        try:
            for key in batch.blobs() - self._sent.keys():
                # Scattered data would go with a lost worker. The scheduler keeps a task, and can send it again.
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    self._sent[key] = self._client.submit(bytes, self._blobs[key], key=f"jitterlab-{key}")
            blobs = {key: self._sent[key] for key in batch.blobs()}
            task = self._client.submit(_Call(batch), blobs, pure=False)
            future = asyncio.run_coroutine_threadsafe(_fetch(task), self._client.loop.asyncio_loop)
        except Exception as error:
            raise self._lost(error) from None
        self._running[future] = task
        return future

    def result(self, future: "Future[Done]") -> Done:
        try:
            return future.result()
        except self._distributed.KilledWorker:
            raise WorkerLost from None
        except JitterlabError:
            raise
        except (Exception, CancelledError) as error:
            raise self._lost(error) from None
        finally:
            self._running.pop(future).release()

    def close(self) -> None:
        for future, task in self._running.items():
            with suppress(RuntimeError):  # the client's loop has closed already
                future.cancel()
            task.release()
        self._sent.clear()
        if self._owned:
            # Closing a client that has lost its scheduler logs a traceback, and that loss has its own message.
            logger = logging.getLogger("distributed.client")
            was_disabled, logger.disabled = logger.disabled, True
            try:
                self._client.close()
            finally:
                logger.disabled = was_disabled


class _Call:
    """A batch as one opaque callable, so that Dask does not search its thousand keys for futures."""

    __name__ = "trials"

    def __init__(self, batch: Batch) -> None:
        self._batch, self._code, self._sender = batch, loaded_code(), _process()

    def __call__(self, blobs: Mapping[str, bytes]) -> Done:
        require_code(self._code)
        if _process() != self._sender:  # a cluster of threads must leave its user's own process as it was
            os.environ["JITTERLAB_THREADS"] = "1"
        return run_batch(self._batch, blobs.__getitem__)
