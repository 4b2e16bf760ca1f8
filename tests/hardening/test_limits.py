"""Past each limit of docs/limits.md, input is refused at once, in a process whose memory and time are capped."""

import bz2
import gzip
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow
import pytest

import jitterlab as jl
from jitterlab.base import limits, units
from jitterlab.base.config import split_path
from jitterlab.base.table_reader import read_table
from jitterlab.base.toml import parse_assignments
from tests.hardening.fuzzing import SAMPLES, STORED, TESTS, saved

# Each command gets 1 GiB more than the process has, and 5 s of CPU, after which the process is killed.
CAPPED = """
import contextlib, io, json, resource, signal, sys
from jitterlab.cli.app import main
import jitterlab.recordings.formats.reading, jitterlab.experiments.sweep
import jitterlab.doe.analysis, jitterlab.predict.scale

used = next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmData"))
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30,) * 2)
for sys.argv[1:] in json.load(sys.stdin):
    signal.setitimer(signal.ITIMER_PROF, 5)
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(io.StringIO()):
        try:
            main()
        except SystemExit as ended:
            status = ended.code
    print(json.dumps([status, said.getvalue()]), flush=True)
"""
CACHES, DVFS, SUPERFUNCTIONS = (STORED / f"programs/{name}.toml" for name in ("caches", "dvfs", "superfunctions"))
TRACE = STORED / "programs/phases.lackey.zst"
LEVELS = list(range(1, 41))
FILES = {
    "deep-list.toml": "seed = " + "[" * 10**5,
    "deep-key.toml": "seed" + ".a" * 10**5 + " = 1",
    "deep-tables.toml": "[seed" + ".a" * 101 + "]",
    "deep.json": '{"results": ' + "[" * 10**5,
    "wide.csv": "duration_ns,cpu\n" + "1,0\n" * 300 + "1," * 10**6,
    "ranks.goal": f"num_ranks {limits.MAX_RANKS + 1}",
    "treatments.toml": 'command = ["true"]\n[factors]\n' + "".join(f"{name} = {LEVELS}\n" for name in "abcde"),
    "trials.toml": f'scenario = "default"\nreplications = 1000000\n[factors]\nseed = {LEVELS}\n'
    f'"machine.cores" = {LEVELS}\n"workload.phases" = {LEVELS}',
}
REFUSALS = [
    (["run", "deep-list.toml"], "nested too deeply"),
    (["run", "deep-key.toml"], "nested too deeply"),
    (["sweep", "deep-tables.toml", "--out", "runs"], "nested too deeply"),
    (["run", "--set", "a." * 5000 + "a=1"], "nested over 100"),
    (["analyze", "deep.json"], "cannot be read"),
    (["inspect", "wide.csv", "--format", "csv"], "65,536 cells"),
    *(
        (["inspect", "line.gz", "--format", name], "line of over 64 MiB")
        for name in ("netgauge", "oslat", "ftq", "ftrace", "csv")
    ),
    (["cache", "line.gz", "--format", "din"], "longer than 524,288"),
    *(
        ([*command, "dense.zst"], "1,000 times its size")
        for command in (["inspect"], ["run"], ["scale", "--goal"], ["analyze"])
    ),
    (["inspect", "dense.bz2"], "1,000 times its size"),
    *(
        ([*command, "large"], "limit of 1 GiB")
        for command in (["run"], ["scale", "--goal"], ["inspect", "--format", "csv"])
    ),
    (["scale", "--goal", "ranks.goal"], "16,777,216"),
    (["scale", "--ranks", limits.MAX_RANKS + 1], "16,777,216"),
    (["run", "--set", f"machine.cores={limits.MAX_RANKS + 1}"], "16,777,216"),
    (["run", DVFS, "--set", f"machine.cores={limits.MAX_EVENT_CORES + 1}"], "65,536"),
    (["run", "--set", f"workload.threads={limits.MAX_THREADS + 1}"], "1,048,576"),
    (["run", SUPERFUNCTIONS, "--set", "workload.load=1e6"], "load"),
    (["run", "--set", f"replications={limits.MAX_REPLICATIONS + 1}"], "1000000"),
    (["run", "--set", "workload.phases=1000000000000"], "limit"),
    (["run", "--set", "workload.work=40000000h"], "36 years"),
    (["sweep", "treatments.toml", "--out", "runs"], "1,048,576"),
    (["sweep", "trials.toml", "--out", "runs"], "GiB of memory"),
    (["run", CACHES, "--set", "machine.cores=8192"], "4,096 cores"),
    (["run", CACHES, "--set", "machine.memory.caches.l2.size=2048GiB"], "1,024GiB"),
    (["run", CACHES, "--set", "machine.memory.quantum=1h"], "limit of 1s"),
    (["run", CACHES, "--set", "workload.tasks.derived.profile.cpi=1e-300"], "0.01"),
    (["run", DVFS, "--set", "machine.dvfs.subframe=1ns"], "1us or more"),
    (["run", "--set", 'machine.dvfs={kind="monitor", subframe="1us"}', "--set", "workload.work=1s"], "1e+10"),
    (["cache", TRACE, "--l1", "1024GiB,1,4"], "GiB of memory"),
    (["cache", TRACE, "--l1", "64MiB,131072,64"], "65536"),
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    for name, text in FILES.items():
        saved(tmp_path / name, text)
    block = b"7" * 2**22
    saved(tmp_path / "line.gz", gzip.compress(block, 1) * 17)
    saved(tmp_path / "dense.zst", pyarrow.compress(b"1 2\n" * 2**20, "zstd", asbytes=True) * 25_000)  # 100 GB
    saved(tmp_path / "dense.bz2", bz2.compress(block) * 25_000)
    with open(tmp_path / "large", "wb") as sparse:
        sparse.truncate(limits.MAX_TEXT_BYTES + 1)

    commands = json.dumps([list(map(str, command)) for command, _ in REFUSALS])
    ran = subprocess.run([sys.executable, "-c", CAPPED], input=commands, cwd=tmp_path, capture_output=True, text=True)
    answers = [json.loads(line) for line in ran.stdout.splitlines()]
    pairs = zip(REFUSALS, answers, strict=False)
    assert [
        (str(command)[-90:], said) for (command, words), (status, said) in pairs if status != 2 or words not in said
    ] == []
    assert len(answers) == len(REFUSALS), f"{REFUSALS[len(answers)]} was killed. {ran.stderr}"


def test_the_deepest_scenario_that_is_allowed_works(tmp_path):
    depth = (limits.MAX_NESTING - 2) // 2
    work = '{ kind = "mixture", components = [' * depth + '"1ms"' + "] }" * depth
    path = saved(tmp_path / "deep.toml", f'[workload]\nkind = "phases"\nphases = 3\nwork = {work}')
    assert jl.simulate(jl.Scenario.load(path)).summary["runtime_ns"] == 3 * 10**6


def test_a_long_line_and_a_very_regular_file_within_the_limits_are_read(tmp_path):
    text = (SAMPLES / "cyclictest-histogram.txt").read_text() + "# Thread 0:" + " 00001" * 10**6 + "\n"
    packed = pyarrow.compress(text.encode(), "zstd", asbytes=True)
    assert len(text) > limits.MAX_EXPANSION * len(packed)
    expected = jl.read(SAMPLES / "cyclictest-histogram.txt").histogram
    assert jl.read(saved(tmp_path / "regular.zst", packed)).histogram.equals(expected)


@pytest.mark.parametrize("stated", ["A1:A2", "A1:XFD1048576"])
def test_a_sheet_is_read_whatever_size_it_claims(tmp_path, stated):
    book = openpyxl.Workbook()
    for row in (["duration_us", "cpu"], [1, 0], [2, 0], [3, 1]):
        book.active.append(row)
    book.save(tmp_path / "true.xlsx")
    with zipfile.ZipFile(tmp_path / "true.xlsx") as true, zipfile.ZipFile(tmp_path / "false.xlsx", "w") as false:
        assert b'"A1:B4"' in true.read("xl/worksheets/sheet1.xml")
        for name in true.namelist():
            false.writestr(name, true.read(name).replace(b'"A1:B4"', f'"{stated}"'.encode()))
    assert read_table(tmp_path / "false.xlsx").cells.to_numpy().tolist() == [["1", "0"], ["2", "0"], ["3", "1"]]


@pytest.mark.timeout(60)
def test_long_words_take_no_time_and_give_short_messages():
    for text in ("1" * 10**5 + " a b", "1" * 10**5, "1s" + "1" * 10**5):
        with pytest.raises(jl.InputError, match=r"^.{20,300}$"):
            units.parse_time(text)
    assert len(units.parse_cpu_list(",".join(["0-99999"] * 50_000))) == 10**5


def test_what_is_typed_is_neither_cut_down_nor_dropped():
    with pytest.raises(jl.InputError, match="36 years"):
        units.parse_fractional_time("1e30ns")
    assert parse_assignments(["machine.cores=4\nseed=2"]) == {"machine.cores": "4\nseed=2"}
    assert split_path('noise."a\tb".rate') == ["noise", "a\tb", "rate"]


def test_the_manual_states_the_limits_that_the_code_has():
    page = (TESTS.parent / "docs/limits.md").read_text(encoding="utf-8")
    for name in (
        "RANKS",
        "EVENT_CORES",
        "THREADS",
        "REPLICATIONS",
        "TIMELINE_SPANS",
        "COLUMNS",
        "NESTING",
        "EXPANSION",
    ):
        assert f"| {getattr(limits, f'MAX_{name}'):,}" in page, name
