"""Fuzz the readers of recordings: every tool's text, tables, compressed files and our own Parquet."""

import bz2
import gzip
import io
import json
import lzma

import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

import jitterlab as jl
from tests.hardening.fuzzing import SAMPLES, STORED, as_json, fuzz, may_be_refused, saved
from tests.hardening.mutations import VALUES, damaged_bytes, damaged_text, damaged_tree

NAMES = sorted(path.name for path in SAMPLES.iterdir())
OURS = ["first-release/attributed.parquet", "first-release/histogram.parquet", "programs/phases.sync.parquet"]
COMPRESSORS = [gzip.compress, lzma.compress, bz2.compress, lambda data: pyarrow.compress(data, "zstd", asbytes=True)]
KEY = b"jitterlab.recording"


def read(folder, name, content):
    return jl.read(saved(folder / name, content), unit="2GHz" if name == "fwq.dat" else None)


def check(recording):
    """No time or count is negative, and no sum that an analysis takes has wrapped around."""
    assert all(0 <= cpu < 2**63 for cpu in recording.cpus)
    assert all(0 <= (time or 0) < 2**63 for time in (recording.span_ns, recording.threshold_ns))
    for table in (recording.events, recording.histogram, recording.totals):
        for name in {"duration_ns", "count", "total_ns", "events"} & set(() if table is None else table):
            values = table[name].dropna().tolist()
            assert 0 <= min(values, default=0) <= sum(values) < 2**63, name
    if recording.histogram is not None:
        assert not (recording.histogram["low_ns"] > recording.histogram["high_ns"]).any()


@pytest.mark.parametrize("name", NAMES)
@fuzz(8)
def test_a_tools_damaged_output(folder, name, draw):
    text = (SAMPLES / name).read_text(encoding="utf-8")
    if name.endswith(".json") and draw.randrange(2):
        text = as_json(damaged_tree(draw, json.loads(text), [None, *VALUES]))
    else:
        text = damaged_text(draw, text)
    with may_be_refused():
        check(read(folder, name, text))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@fuzz(3)
def test_whatever_is_read_can_be_inspected_and_stored(folder, name, draw):
    with may_be_refused():
        recording = read(folder, name, damaged_text(draw, (SAMPLES / name).read_text(encoding="utf-8")))
        with jl.keep_private():  # or else the notes lose their folders
            recording.save(folder / "copy.parquet")
        assert jl.read(folder / "copy.parquet").metadata() == recording.metadata()
        summary = jl.inspect(recording).summary
        assert all(value >= 0 for value in summary.values() if isinstance(value, int | float)), summary


@pytest.mark.parametrize(
    "name", ["netgauge.out", "sysjitter-raw.5", "detours.csv", "timerlat.txt", "cyclictest-stream.txt"]
)
@fuzz(5)
def test_a_file_that_is_cut_invents_no_length_without_a_warning(folder, name, draw):
    whole = (SAMPLES / name).read_bytes()
    lengths = set(read(folder, name, whole).events["duration_ns"])
    with may_be_refused():
        cut = read(folder, name, whole[: draw.randrange(len(whole) // 2, len(whole))])
        warned = any("cut" in warning for warning in cut.warnings)
        assert warned or cut.events is None or set(cut.events["duration_ns"]) <= lengths


@fuzz(30)
def test_a_damaged_archive_is_refused_or_gives_the_same(folder, draw):
    name = draw.choice(["netgauge.out", "ftrace.txt", "oslat.json", "detours.csv"])
    whole = (SAMPLES / name).read_bytes()
    expected = read(folder, name, whole).digest()
    compress = draw.choice(COMPRESSORS)
    with may_be_refused():
        recording = read(folder, name, damaged_bytes(draw, compress(whole)))
        assert recording.digest() == expected or compress is COMPRESSORS[-1]  # Arrow writes zstd with no checksum


@fuzz(20)
def test_damaged_bytes_of_a_workbook_or_a_parquet_file(folder, draw):
    content, kind = io.BytesIO(), draw.choice(["xlsx", "plain", *OURS])
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for row in (["start_us", "duration_us"], [1, 2.5], [10, 3]):
            book.active.append(row)
        book.save(content)
    elif kind == "plain":
        pd.DataFrame({"start_us": [1, 10], "duration_us": [2.5, 3], "source": ["a", "b"]}).to_parquet(content)
    else:
        content.write((STORED / kind).read_bytes())
    with may_be_refused():
        check(read(folder, "table", damaged_bytes(draw, content.getvalue())))


def rewritten(draw, path):
    """Return one of our files as a careless script leaves it: with a column, a cell or a fact changed."""
    table = pyarrow.parquet.read_table(path)
    facts, rows = json.loads(table.schema.metadata[KEY]), table.to_pandas().head(300)
    column, change = draw.choice(list(rows)), draw.randrange(6)
    if change < 2:
        facts = damaged_tree(draw, facts, [None, *VALUES])
    elif change == 2:
        rows = draw.choice(
            [rows.drop(columns=column), rows.astype({column: str}), rows.sample(frac=0.5, random_state=1)]
        )
    else:
        cells = rows[column].tolist()
        odd = [None, -1, 0, 1, 0.5, 2**31, 2**59, 2**62] if rows[column].dtype.kind in "if" else [None, "x"]
        cells[draw.randrange(len(cells))] = draw.choice([*odd, *draw.choices(cells, k=4)])
        rows[column] = cells
    content = io.BytesIO()
    table = pyarrow.Table.from_pandas(rows, preserve_index=False)
    pyarrow.parquet.write_table(table.replace_schema_metadata({KEY: as_json(facts)}), content)
    return content.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("name", OURS)
@fuzz(15)
def test_a_rewritten_recording_is_refused_or_can_be_used(folder, name, draw):
    with may_be_refused():
        recording = read(folder, "rewritten.parquet", rewritten(draw, STORED / name))
        check(recording)
        jl.inspect(recording).to_json()
        if recording.has_calls:
            replay = {"kind": "replay", "file": recording.path}
            assert (
                jl.simulate(jl.Scenario(workload=replay, machine={"cores": 2}, replications=1)).summary["runtime_ns"]
                >= 0
            )
