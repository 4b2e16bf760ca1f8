import json
import os
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("agg")
settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# A run in the background or under nohup inherits these as ignored, and jitterlab would rightly leave them so.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def _close_figures():
    """Keep a test from inheriting figures: pyplot warns at the twenty-first, in whichever test comes then."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def reference():
    """The folder of other people's files, which only some machines have."""
    folder = os.environ.get("JITTERLAB_REFERENCE_DATA")
    if not folder:
        pytest.skip("JITTERLAB_REFERENCE_DATA is not set")
    return Path(folder).resolve()


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not strict JSON"))


@pytest.fixture
def one_worker(monkeypatch):
    """Make a sweep that asks for a worker on each CPU run its trials here, in order."""
    monkeypatch.setattr("jitterlab.probes.cpus.choose_cpus", lambda wanted, quota: (0,))


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, in an empty folder."""
    from jitterlab.cli.app import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JITTERLAB_DEBUG", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jitterlab", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    """Write a machine's CPUs as Linux does, and make it this machine. A core is (CPUs, socket, size of L2)."""
    root = tmp_path / "sys"

    def write(cores):
        for cpus, socket, l2 in cores:
            own = ",".join(map(str, cpus))
            shared = ",".join(str(cpu) for others, its, _ in cores if its == socket for cpu in others)
            caches = [(1, "Data", "4K", own), (1, "Instruction", "4K", own), (2, "Unified", l2, own)]
            for cpu in cpus:
                files = {"topology/thread_siblings_list": own}
                for index, (level, kind, size, sharers) in enumerate([*caches, (3, "Unified", "128K", shared)]):
                    values = {"level": level, "type": kind, "size": size, "shared_cpu_list": sharers}
                    values |= {"ways_of_associativity": 8, "coherency_line_size": 64}
                    files |= {f"cache/index{index}/{name}": value for name, value in values.items()}
                for name, value in files.items():
                    (root / f"cpu{cpu}" / name).parent.mkdir(parents=True, exist_ok=True)
                    (root / f"cpu{cpu}" / name).write_text(f"{value}\n")
        every = tuple(sorted(cpu for cpus, *_ in cores for cpu in cpus))
        monkeypatch.setattr("jitterlab.probes.cpus.allowed_cpus", lambda: every)
        return root

    monkeypatch.setattr("jitterlab.probes.topology.SYSFS", root)
    return write
