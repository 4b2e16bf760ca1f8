"""`record system`: its speed and its files, and its user instructions beside `record program`'s.

It needs what examples/systems/record.py does for Apache, and qemu-user and gzip. Times are the CPU time of jitterlab
and QEMU together, which a quiet machine overlaps. For a speed, the same run with a limit of 1 is subtracted.
"""

import os
import random
import runpy
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from timing import report

import jitterlab as jl

APACHE = runpy.run_path(str(Path(__file__).absolute().parents[1] / "systems/record.py"))["apache"]
FILES = "for n in $(seq 400); do mkdir $n; split -b 8192 few.txt $n/; cat $n/* >all; sync; rm -r $n; done"
QUIET = {"stdout": subprocess.DEVNULL}


def timed(record: Callable[[int], jl.Recording], limit: int) -> tuple[jl.Recording, float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        before = sum(os.times()[:4])
        return record(limit), sum(os.times()[:4]) - before


def speed(name: str, record: Callable[[int], jl.Recording], limit: int) -> None:
    (_, fixed), (recording, seconds) = timed(record, 1), timed(record, limit)
    assert recording.details["reached_limit"]
    report(f"{name}, seconds before the region", fixed)
    report(f"{name}, million instructions a second", limit / (seconds - fixed) / 1e6, at_least=20)
    report(f"{name}, the same with those seconds", limit / seconds / 1e6)
    report(f"{name}, bytes an instruction", os.path.getsize(str(recording.path)) / limit)


def agreement(command: str) -> None:
    system = jl.record_system(command, "system.parquet", **QUIET).system
    program = jl.record_program(command, "program.parquet", **QUIET).instructions
    assert system is not None
    assert program is not None
    inside = system.stints.join(system.types, on="type").query("category == 'application'")["instructions"].sum()
    alone = sum(program.by_thread.values())
    report(f"{command} ({alone / 1e6:.1f} million), % off record program", abs(inside / alone - 1) * 100, at_most=2)


def main(folder: Path) -> None:
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(5000)]
    (many := folder / "words.txt").write_text("\n".join(rng.choices(words, k=1_000_000)))
    (few := folder / "few.txt").write_text(many.read_text()[:200_000])
    output = folder / "system.parquet"
    for command in ("gzip -c few.txt", "sort few.txt"):  # the first also builds what is kept
        agreement(command)
    speed("gzip", lambda n: jl.record_system(["gzip", "-k", many], output, limit=n), 400_000_000)
    files = ["sh", "-c", FILES.replace("few.txt", str(few))]
    speed(
        "files and processes",
        lambda n: jl.record_system(files, output, with_=[few, str(shutil.which("split"))], limit=n),
        200_000_000,
    )
    speed("Apache", lambda n: APACHE(output, limit=n), 200_000_000)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(Path(scratch))
