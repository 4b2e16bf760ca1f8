import importlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import jitterlab as jl
from jitterlab.experiments.identity import Describer
from jitterlab.experiments.pickling import Packer, unpack

CELL = """
import jitterlab as jl

LENGTHS = {"tick": "20us"}

def length(depth=1):
    return again(depth) if depth else LENGTHS["tick"]

def again(depth):
    return length(depth - 1)

class Base(jl.Workload):
    def repeats(self):
        return 5

@jl.register("cell")
class Cell(Base):
    threads: int = 2

    def start(self, cores):
        def program(me):
            for _ in range(self.repeats()):
                yield jl.ops.compute(length())
                yield jl.ops.compute(3000)
        return [jl.ops.Thread(f"t{i}", program) for i in range(self.threads)]
"""
FACTORS = {"workload.threads": [1, 2]}


def run_cell(text, scenario, out):
    exec(text, {"__name__": "__main__"})
    return jl.sweep(scenario.update({"workload": {"kind": "cell"}}), factors=FACTORS, out=out)


@pytest.mark.parametrize(
    ("old", "new"), [("3000", "4000"), ('"20us"', '"30us"'), ("return 5", "return 6"), ("depth - 1", "depth - depth")]
)
def test_a_notebooks_plug_in_counts_by_its_code_and_all_that_it_uses(scenario, tmp_path, old, new):
    assert run_cell(CELL, scenario, tmp_path).summary["ran"] == 6
    assert run_cell("\n\n" + CELL, scenario, tmp_path).summary["ran"] == 0
    assert run_cell(CELL.replace(old, new), scenario, tmp_path).summary["ran"] == 6


def test_code_that_leads_back_to_itself_counts_whole_from_either_end():
    def digests(text):
        exec(text, names := {"__name__": "__main__"})
        describer = Describer()
        return describer.describe(names["length"]), describer.describe(names["again"])

    before, after = digests(CELL), digests(CELL.replace("if depth else", "if depth > 0 else"))
    assert before[0] != after[0]
    assert before[1] != after[1]


def test_a_module_that_a_plug_in_imports_as_it_runs_counts_too(tmp_path, monkeypatch):
    def late():
        import imported_late

        return imported_late.LENGTH

    def digest(text):
        (tmp_path / "imported_late.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        return Describer().describe(late)

    assert digest("LENGTH = 1") == digest("LENGTH = 1") != digest("LENGTH = 2")


class FromFile(jl.Workload):
    table: Path

    def start(self, cores):
        def program(me):
            yield jl.ops.compute(self.table.read_text())

        return [jl.ops.Thread("only", program)]


def test_a_plug_ins_file_counts_by_content_and_travels(scenario, tmp_path):
    (table := tmp_path / "work.txt").write_text("7ms")
    reading = scenario.update({"workload": FromFile(table=table)})
    for text, ran in (("7ms", 6), ("7ms", 0), ("9ms", 6)):
        table.write_text(text)
        assert jl.sweep(reading, factors={"machine.cores": [1, 2]}, out=tmp_path).summary["ran"] == ran
    describer, quiet = Describer(), reading.update({"noise": {}})
    describer.describe(quiet)
    packer = Packer(describer, with_files=True)
    payload = packer.pack(quiet)
    table.unlink()
    assert jl.simulate(unpack(payload, packer.blobs.get)).summary["runtime_ns"] == 9_000_000


def test_a_plug_in_source_gives_what_it_gives_in_simulate(scenario, experiment):
    class Pair(jl.NoiseSource):
        def reduce(self):
            return [jl.Poisson(rate="1kHz", duration="9us"), jl.Replay(file=experiment.with_name("node.csv"))]

    noisy = scenario.update({"noise": {"pair": Pair(cores="1-2", aligned=True)}})
    table = jl.sweep(noisy, factors={"noise.pair.enabled": [False, True]}).tables["results"]
    expected = jl.simulate(noisy).tables["replications"]["runtime_ns"].tolist()
    assert table["runtime_ns"].tolist() == [20_000_000] * 3 + expected


def test_plug_ins_of_a_notebook_and_of_a_module_beside_it_run_in_workers(scenario, tmp_path, monkeypatch, same_table):
    (tmp_path / "beside.py").write_text(
        "import jitterlab as jl\n"
        "@jl.register('beside')\n"
        "class Beside(jl.Scheduler):\n"
        "    def setup(self): self.waiting = []\n"
        "    def enqueue(self, task, waker): self.waiting.append(task); self.system.wake_idle(task)\n"
        "    def pick(self, core): return self.waiting.pop() if self.waiting else None\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "beside", importlib.import_module("beside"))
    (tmp_path / "beside.py").unlink()
    exec(CELL, {"__name__": "__main__"})
    custom = scenario.update({"workload": {"kind": "cell"}, "scheduler": {"kind": "beside"}})
    with ThreadPoolExecutor() as threads:  # with other threads, as in a notebook, workers inherit nothing
        parallel = threads.submit(jl.sweep, custom, factors=FACTORS, jobs=2).result()
    assert parallel.summary["failed"] == 0
    same_table(parallel, jl.sweep(custom, factors=FACTORS))


def test_a_plug_in_that_cannot_travel_is_a_message(scenario):
    guard = threading.Lock()

    class Locked(jl.Workload):
        def start(self, cores):
            with guard:
                return []

    with pytest.raises(jl.InputError, match="cannot be sent to a worker"):
        jl.sweep(scenario.update({"workload": Locked()}), factors={"machine.cores": [1, 2]}, jobs=2)
