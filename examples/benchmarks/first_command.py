"""The README's first command, once compiled, beside another checkout's: python first_command.py CHECKOUT"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import best_times, report


def run(checkout: Path) -> None:
    command = [sys.executable, "-m", "jitterlab", "run", "--measure", "5s"]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    subprocess.run(command, cwd=tempfile.gettempdir(), env=environment, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    times = best_times({"ours": lambda: run(Path(__file__).parents[2]), "other": lambda: run(Path(sys.argv[1]))})
    report(f"Time over the other checkout's {times['other']:.2f} s", times["ours"] / times["other"], at_most=1.5)
