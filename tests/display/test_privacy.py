"""What is saved names no folder and no argument, unless that is asked for."""

import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.display import privacy
from jitterlab.display.result import Layout

NODE = "# span: 1s\nstart_us,duration_us\n10,5\n900,7\n"


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("/home/me/node.csv is incomplete.", "node.csv is incomplete."),
        ("Wrote 2 rows to /home/me/out.csv, as csv.", "Wrote 2 rows to out.csv, as csv."),
        ("'/home/me/a' (/srv/b.txt: line 2) file=/srv/x/c", "'a' (b.txt: line 2) file=c"),
        ("/fleet/n1/noise.csv, /fleet/n2/noise.csv.", "n1/noise.csv, n2/noise.csv."),
        ("/home/me/runs/ and irq/local_timer", "runs/ and irq/local_timer"),
        ("1/(1 - u), 5 / s, see /proc/interrupts, tcp://host:1/a/b, sub/a/b.csv, ../a/b", None),
    ],
)
def test_paths_in_sentences_lose_their_folders(text, shared):
    assert privacy.without_folders(text) == (shared or text)


@given(st.sets(st.lists(st.sampled_from(["a", "b", "c d"]), min_size=2, max_size=4).map("/".join), min_size=1))
def test_different_files_keep_different_names(ends):
    paths = [f"/{end}" for end in ends] + ["a", "b/a/b/a/b"]
    shared = privacy.without_folders(paths, inputs=paths)
    assert len(set(shared)) == len(paths)
    assert all(path.endswith(name) and not name.startswith("/") for path, name in zip(paths, shared, strict=True))


def test_levels_stay_as_typed_unless_they_are_inputs():
    table = pd.DataFrame({"level": pd.Categorical(["/api/v1/users", "/data/set.bin"])})
    layout = Layout(plain=["level"])
    result = jl.Result({"best": "/api/v1/users"}, {"t": table}, [], {"inputs": {"/data/set.bin": "0f"}}, "", layout)
    shared = json.loads(result.to_json())
    assert [row["level"] for row in shared["tables"]["t"]] == ["/api/v1/users", "set.bin"]
    assert shared["summary"]["best"] == "/api/v1/users"
    assert list(table["level"]) == ["/api/v1/users", "/data/set.bin"]


@pytest.fixture
def fleet(tmp_path):
    nodes = [tmp_path / "acme merger" / name / "noise.csv" for name in ("n1", "n2", "n3")]
    for node, text in zip(nodes, (NODE, NODE, ""), strict=True):
        node.parent.mkdir(parents=True)
        node.write_text(text)
    return nodes


def everything_in(folder):
    return b"".join(path.read_bytes() for path in Path(folder).iterdir()).decode(errors="replace")


@pytest.mark.parametrize(
    "words",
    [
        "inspect {0} {1} {2}",
        "compare {0} {1}",
        "convert {0} {0}.json",
        "run minimal --noise {0} --set workload.phases=5 --set replications=2 --timeline out/timeline.json",
    ],
)
def test_no_output_names_a_folder(cli, tmp_path, fleet, words):
    given = [word.format(*fleet) for word in words.split()]
    ran = cli(*given, "--out", "out", "--plot-format", "svg", "--html", "out/report.html", "--json")
    assert ran.status == 0, ran.err
    assert "noise.csv" in ran.out
    for private in ("merger", tmp_path.name):
        assert private not in everything_in("out") + ran.out


def test_a_fleet_stays_tellable_apart_and_the_paths_are_there_for_the_asking(cli, fleet):
    assert sorted(cli("inspect", *fleet[:2], "--json").json["provenance"]["inputs"]) == ["n1/noise.csv", "n2/noise.csv"]
    asked = cli("inspect", *fleet[:2], "--json", "--keep-private")
    assert sorted(asked.json["provenance"]["inputs"]) == list(map(str, fleet[:2]))


def test_a_notebook_stores_no_folder_but_the_result_knows_it(fleet):
    result = jl.inspect(fleet)
    assert "merger" not in repr(result) + result._repr_html_()
    assert str(fleet[0]) in result.provenance["inputs"]


def test_a_recording_is_saved_without_folders_and_arguments(tmp_path):
    details = {"command": "TOKEN=x /opt/acme/cyclictest --histfile /srv/it's", "node_cpus": 64}
    events = pd.DataFrame({"duration_ns": [5]})
    recording = jl.Recording(events=events, notes=("/srv/acme/a.csv has no span.",), details=details)
    recording.save(tmp_path / "a.parquet")
    saved = jl.read(tmp_path / "a.parquet")
    assert (saved.notes, saved.details) == (("a.csv has no span.",), {"command": "cyclictest", "node_cpus": 64})
    with privacy.keep_private():
        recording.save(tmp_path / "a.parquet")
    assert jl.read(tmp_path / "a.parquet").metadata() == recording.metadata()
