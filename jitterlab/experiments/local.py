"""Worker processes on this machine."""

import math
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Future
from multiprocessing.context import BaseContext
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor, process_executor

from jitterlab.base.errors import JitterlabError
from jitterlab.experiments.batches import Batch, Done, WorkerLost, require_code, run_batch
from jitterlab.experiments.simulated import loaded_code

_ONE_THREAD = dict.fromkeys(("JITTERLAB_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _prepare(parent: int, spool: Path) -> None:
    """Leave Ctrl-C and a hang-up to the sweep, and end with it even if it is killed."""
    for name in {"SIGINT", "SIGHUP"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork has the sweep's handler
    os.environ.update(_ONE_THREAD)
    # loky takes growth by 300 MB for a leak, and its next worker would prepare the same program again.
    process_executor._MEMORY_LEAK_CHECK_DELAY = math.inf

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        shutil.rmtree(spool, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _context() -> BaseContext | None:
    """Choose a fork, which saves each worker a second of imports, unless another thread might be holding a lock."""
    return multiprocessing.get_context("fork") if sys.platform == "linux" and threading.active_count() == 1 else None


def _run(batch: Batch, spool: Path, code: str) -> Done:
    require_code(code)
    return run_batch(batch, lambda key: (spool / key).read_bytes())


class LocalPool:
    """`jobs` processes, which are started again if one dies. They take blobs from a temporary folder."""

    def __init__(self, jobs: int, blobs: Mapping[str, bytes]) -> None:
        self._jobs, self._blobs = jobs, blobs
        self._spool = Path(tempfile.mkdtemp(prefix="jitterlab-"))
        self._start()

    def _start(self) -> None:
        self._executor = ProcessPoolExecutor(
            self._jobs, context=_context(), initializer=_prepare, initargs=(os.getpid(), self._spool), env=_ONE_THREAD
        )
        try:
            self._executor.submit(int).result()  # so that no trial takes the blame for workers that cannot start
        except BaseException as error:
            self.close()
            if isinstance(error, BrokenExecutor | OSError):
                raise JitterlabError(f"The workers did not start: {error}. Use fewer jobs.") from None
            raise

    def describe(self) -> str:
        return f"{self._jobs} workers"

    def room(self) -> int:
        return 2 * self._jobs

    def submit(self, batch: Batch) -> "Future[Done]":
        for key in batch.blobs():
            if not (self._spool / key).exists():
                (self._spool / key).write_bytes(self._blobs[key])
        future: Future[Done]
        try:
            future = self._executor.submit(_run, batch, self._spool, loaded_code())
        except BrokenExecutor:
            self._executor.shutdown(kill_workers=True)
            self._start()
            future = self._executor.submit(_run, batch, self._spool, loaded_code())
        return future

    def result(self, future: "Future[Done]") -> Done:
        try:
            return future.result()
        except BrokenExecutor:
            raise WorkerLost from None

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)
        shutil.rmtree(self._spool, ignore_errors=True)
