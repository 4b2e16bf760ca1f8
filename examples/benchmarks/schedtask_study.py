"""How long `reproduce schedtask` takes, and what is left of that when its store holds every run.

Runs the quick study, or with `--full` the whole one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import report

COMMAND = [str(Path(sys.executable).with_name("jitterlab")), "reproduce", "schedtask", "--json"]


def minutes_of(words: list[str]) -> float:
    """Run the study, and return its wall time. Its progress and warnings reach the terminal."""
    began, before = time.perf_counter(), os.times()
    summary = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)["summary"]
    wall, after = time.perf_counter() - began, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{wall / 60:.1f} minutes, {cpu / 60:.1f} CPU-minutes; {summary['holding']} claims hold", flush=True)
    return wall / 60


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    full = parser.parse_args().full
    with tempfile.TemporaryDirectory() as folder:
        study = [*COMMAND, "--store", str(Path(folder, "runs")), *([] if full else ["--quick"])]
        first, resumed = minutes_of(study), minutes_of(study)
    report("minutes of the study", first, at_most=60 if full else 3)
    report("from a finished store, over the first time", resumed / first)
