"""What may be given as a program, and what other commands say to one."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

import jitterlab as jl
from jitterlab.recordings.mpi.reading import is_goal, read_program
from tests.mpi_recordings import halo

THREADS = Path(__file__).parents[2] / "compatibility/stored/programs/phases.sync.parquet"


@pytest.fixture
def app(tmp_path):
    halo((4,)).save(tmp_path / "app.parquet")
    return tmp_path / "app.parquet"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", b"/* two\nranks */ // here\n\nnum_ranks 2\n", True),
        ("a.gz", gzip.compress(b"num_ranks 2\n"), True),
        ("a.goal", b"nonsense", True),
        ("a.txt", b"// num_ranks 2\nstep,rank,ms\n", False),
        ("a.txt", b"/* a */ b /* c */ num_ranks 2", False),
    ],
    ids=["comments", "compressed", "named so", "in a comment", "after other text"],
)
def test_goal_is_told_by_content_or_name(tmp_path, name, content, expected):
    assert not is_goal(tmp_path / name)
    (tmp_path / name).write_bytes(content)
    assert is_goal(tmp_path / name) == expected


def test_a_file_gives_the_same_object_until_it_changes(app):
    first = read_program(app)
    assert read_program(str(app)) is first is read_program(first)
    assert (first.path, len(first.file_digest), first.digest()) == (str(app), 64, halo((4,)).digest())
    assert "4 ranks" in repr(first)
    halo((5,)).save(app)
    assert read_program(app).ranks == 5


def test_recorded_threads_pass_through():
    assert read_program(THREADS).has_calls


def test_what_is_no_program_is_refused_with_what_would_be(tmp_path):
    jl.Recording(events=pd.DataFrame({"duration_ns": [1]})).save(tmp_path / "noise.parquet")
    (tmp_path / "a.toml").write_text("[workload]\n")
    (tmp_path / "a.txt").write_text("hello\n")
    found = {"noise.parquet": "goes with --noise", "a.toml": "is a scenario", "a.txt": "hello", "": "no liballprof"}
    for name, message in found.items():
        with pytest.raises(jl.InputError, match=f"{message}.*a table with the columns step"):
            read_program(tmp_path / name)


@pytest.mark.parametrize(
    "command",
    [
        *("run --noise APP", "scale --noise APP", "run APP", "scale app.goal", "compare APP APP", "fit APP"),
        *("inspect APP APP", "convert APP out.txt"),
    ],
)
def test_a_command_that_needs_noise_names_the_one_that_takes_a_program(cli, app, command):
    app.with_suffix(".goal").write_text("num_ranks 1\n")
    outcome = cli(*command.replace("APP", app.name).split())
    assert outcome.status == 2
    assert "scale --program" in outcome.err


def test_options_for_detours_are_refused(app):
    for options in ({"threshold": "1us"}, {"deadline": "1us"}, {"band": "1us-2us"}):
        with pytest.raises(jl.InputError, match=f"{next(iter(options))}: .*Leave it out"):
            jl.inspect(app, **options)
    with pytest.raises(jl.InputError, match="cpus: .*Leave it out"):
        jl.convert(app, app.with_name("out.parquet"), cpus="0")


def test_calls_become_a_timeline_with_a_track_for_each_rank(tmp_path):
    calls = pd.DataFrame({"rank": [0, 1], "call": "MPI_Barrier", "op": "barrier", "start_ns": [0, 3000]})
    recording = jl.Recording(quantity="program", mpi=calls.assign(end_ns=5000), details={"communicators": [[0, 1]]})
    jl.convert(recording, tmp_path / "calls.json")
    events = json.loads((tmp_path / "calls.json").read_text())["traceEvents"]
    assert [(event["ts"], event["dur"]) for event in events if event["name"] == "MPI_Barrier"] == [(0, 5), (3, 2)]


@pytest.mark.parametrize(
    "damage",
    [
        *({"communicators": value} for value in (None, 4, "0123", [0, 1], [[0, 1, 2, 3.0]], [[0, 1, 2, 3], [[1]]])),
        *({"nodes": value} for value in ([0], "node", [0, 0, 0, -1])),
        *({"grids": [{"comm": comm, "dims": dims, "periods": [1]}]} for comm, dims in ((1, [4]), (0, [3]), (0, 4))),
        {"grids": {"comm": 0}},
        {"program": ["lmp"]},
    ],
)
def test_damaged_details_are_named(app, damage):
    table = pyarrow.parquet.read_table(app)
    header = json.loads(table.schema.metadata[b"jitterlab.recording"])
    header["details"] |= damage
    pyarrow.parquet.write_table(table.replace_schema_metadata({"jitterlab.recording": json.dumps(header)}), app)
    with pytest.raises(jl.InputError, match=f"its details .*{next(iter(damage))}"):
        jl.inspect(app)
