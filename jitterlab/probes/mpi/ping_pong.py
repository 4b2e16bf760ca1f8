"""Run ping_pong.c under a launcher, and read its times."""

import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from jitterlab.analysis.loggops import Timings
from jitterlab.base import signals
from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.units import counted
from jitterlab.probes.building import can_preload_from
from jitterlab.probes.child import own_environment
from jitterlab.probes.mpi.compiler import Mpi, built

_LINE = re.compile(r"jitterlab-network (\w+)(.*) ;")


def time_messages(launcher: list[str], mpi: Mpi, largest: int, folder: Path) -> dict[str, Timings]:
    """Return the times "within-node" and "between-nodes", as far as the launcher's ranks have those paths."""
    source = Path(__file__).with_suffix(".c")
    with signals.unwinding(), built(mpi, source) as program, _copied(program, folder) as copy:
        status, output, complaint = _run([*launcher, str(copy), str(largest)])
    # A launcher may put the rank's label before each line, and before each piece of one that it has read.
    if label := re.search(r"^(.+)jitterlab-network ranks", output, re.MULTILINE):
        output = output.replace(label[1], "")
    lines = defaultdict(list)
    for kind, words in _LINE.findall(output):
        lines[kind].append(words.split())
    name = Path(launcher[0]).name
    if lines["crowded"]:
        ranks, cpus = map(int, lines["crowded"][0])
        raise InputError(
            f"{ranks} ranks share {counted(cpus, 'CPU')}, so the times would be the scheduler's. Start fewer ranks, or "
            "give each a CPU of its own."
        )
    if ["1"] in lines["ranks"] and len(lines["ranks"]) > 1:
        raise InputError(
            f"Each rank ran alone, so {name} is not the launcher of {Path(mpi.compiler[0]).name}'s MPI. Name the right "
            "mpicc in MPICC, or give srun its --mpi option."
        )
    if ["1"] in lines["ranks"]:
        raise InputError(f"{name} started one rank, and a message needs two. Give a launcher such as: mpirun -np 2")
    if status and not lines["done"]:
        said = " ".join(re.sub(r"-{5,}", "", complaint or _LINE.sub("", output)).split())
        raise JitterlabError(
            f"{name} failed with exit status {status}: {shown(said or 'no message', 500)}. Check that it starts an MPI "
            "program, and that every node shares the output's folder."
        )
    if len(lines["done"]) != 1:
        raise InputError(
            f"{name} did not run the ping-pong once and pass on its output. Give the launcher without a program, "
            "as in: mpirun -np 2"
        )
    try:
        return {path: _timings(lines, path, int(eager), float(share)) for path, eager, share in lines["path"]}
    except (ValueError, IndexError):
        raise JitterlabError(f"{name} garbled the ping-pong's output. Leave out options that add to it.") from None


def _timings(lines: dict[str, list[list[str]]], path: str, eager: int, cpu_share: float) -> Timings:
    gaps, rows = (np.array([each[2:] for each in lines[kind] if each[0] == path], float) for kind in ("gap", "size"))
    sizes = np.unique(rows[:, 0]).astype(np.int64)
    _, one_way, overhead = rows.T.reshape(3, len(gaps), len(sizes))
    return Timings(sizes, one_way, overhead, gaps[:, 0], None if eager < 0 else eager, cpu_share)


@contextmanager
def _copied(program: Path, folder: Path) -> Iterator[Path]:
    """Nodes that share the output's folder may not share the cache."""
    with ExitStack() as stack:
        with suppress(OSError):
            if can_preload_from(folder):
                place = stack.enter_context(tempfile.TemporaryDirectory(prefix=".jitterlab-", dir=folder))
                program = Path(shutil.copy(program, place))
        yield program


def _run(words: list[str]) -> tuple[int, str, str]:
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            words, env=own_environment(), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, errors="replace"
        )
    except OSError as error:
        raise InputError(f"{words[0]} cannot be run: {error.strerror}. Check that it runs by itself.") from None
    with child:
        try:
            output, complaint = child.communicate()
        except BaseException:
            child.terminate()  # a launcher that is killed leaves its ranks spinning
            with suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=5)
            child.kill()
            raise
    return child.returncode if child.returncode >= 0 else 128 - child.returncode, output, complaint
