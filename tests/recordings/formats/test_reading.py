"""What holds for every format, and CSV and Parquet."""

import bz2
import gzip
import json
import lzma
from contextlib import suppress
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest

import jitterlab as jl
from jitterlab.recordings.formats import reading
from jitterlab.recordings.formats.text import plain

SAMPLES = sorted(path.name for path in (Path(__file__).parent / "samples").iterdir())


def assert_same(found, expected):
    assert found.metadata() | {"notes": ()} == expected.metadata() | {"notes": ()}
    assert found.tables.keys() == expected.tables.keys()
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(found.tables[name], table, check_categorical=False)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_format_is_told_from_the_content(samples, read_text, name):
    found = read_text((samples / name).read_bytes()).format
    assert name.startswith(found) or name.endswith(found)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_alike_however_it_was_saved(samples, read_text, name):
    text = (samples / name).read_text(encoding="utf-8")
    clean = jl.read(samples / name)
    for content in (text.replace("\n", "\r\n").encode("utf-16"), gzip.compress(f"\ufeff{text}\n\n".encode())):
        assert_same(read_text(content, name), clean)


@pytest.mark.parametrize("name", SAMPLES)
def test_parquet_keeps_everything(samples, tmp_path, monkeypatch, name):
    monkeypatch.chdir(samples)  # a stored recording names no folder, and none of a command's arguments
    recording = jl.read(name)
    recording.details.pop("command", None)
    recording.save(tmp_path / "saved")
    assert_same(stored := jl.read(tmp_path / "saved"), recording)
    assert stored.notes == recording.notes


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "detours.csv"])
@pytest.mark.parametrize("cuts", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_a_cut_file_is_refused_or_read_with_a_warning_and_never_crashes(samples, read_text, name, cuts):
    content = (samples / name).read_bytes()
    whole = read_text(content, name)
    for end in range(len(content) - 2, 0, -max(len(content) // cuts, 1)):
        with suppress(jl.InputError):
            cut = read_text(content[:end], name)
            unchanged = all(table.equals(cut.tables.get(kind)) for kind, table in whole.tables.items())
            at_a_line = not plain(content[:end].decode().rpartition("\n")[2]).strip()
            assert unchanged or at_a_line or set(cut.warnings) - set(whole.warnings), content[:end]


def test_an_unknown_format_lists_the_known_ones(cli):
    Path("notes.txt").write_text("Dear diary\n")
    ran = cli("convert", "notes.txt", "out.csv")
    assert ran.status == 2
    assert all(word in ran.err for word in ("Dear diary", "cyclictest", "ftrace", "sysjitter", "--format"))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\n", "is empty"), (b"PERFILE2h\0\0", "perf script")],
)
def test_what_is_not_text_gets_its_fix(read_text, content, message):
    with pytest.raises(jl.InputError, match=message):
        read_text(content)


@pytest.mark.parametrize("format", sorted(reading.Format.registry.classes))
def test_the_wrong_format_is_an_error_and_not_an_empty_recording(read_text, format):
    with pytest.raises(jl.InputError):
        read_text("Dear diary,\nit was quiet.\n", format=format)


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("netgauge.out", 0.1001701),
        ("sysjitter-raw.5", 0.0035),
        ("osnoise-events.txt", 0.0075),
        ("ftq.dat", 3 / 11),
        ("sysjitter-summary.txt", 0.0005),
        ("rtla-osnoise-hist.txt", (1300 * 7.5 + 90 * 12.5 + 4 * 27.5 + 110) / 20e6),
    ],
)
def test_stolen_time_feeds_a_simulation_at_its_recorded_share(cli, samples, name, share):
    one_core = ("machine.cores=1", "workload.phases=50", 'workload.work="200ms"')
    ran = cli("run", "--noise", samples / name, "--json", *(word for each in one_core for word in ("--set", each)))
    assert ran.json["summary"]["slowdown"] == pytest.approx(share / (1 - share), rel=0.1)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("cyclictest.json", "wake-up lateness"),
        ("timerlat.txt", "wake-up lateness"),
        ("hwlatdetect.txt", "only the worst gap"),
        ("rtla-osnoise-top.txt", "only totals"),
        ("ftrace.txt", "all kernel and task activity"),
    ],
)
def test_what_is_not_a_list_of_detours_is_refused_as_noise(cli, samples, name, reason):
    ran = cli("run", "--noise", samples / name)
    assert (ran.status, reason in ran.err) == (2, True)


def german(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "semicolons and decimal commas": lambda text: german(text).encode("cp1252"),
    "tabs in UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title and blank rows": lambda text: "Node 7, March\n\n" + text.replace("sshd\n", "sshd\n,,,\n"),
    "headers for people": lambda text: text.replace("start_us,duration_us,cpu", " Start [us] ,Duration (µs),CPU"),
    "units in a row": lambda text: text.replace("_us", "").replace("source\n", "source\nus,us,,\n"),
    "quoted thousands": lambda text: text.replace("250000,1500", '"250,000","1,500"'),
    "xz": lambda text: lzma.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "zstd": lambda text: pyarrow.compress(text.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_csv_as_people_save_it_reads_like_the_clean_one(samples, read_text, way):
    clean = jl.read(samples / "detours.csv")
    assert clean.events["duration_ns"].tolist() == [12_250, 1_500_000, 3500, 48_000]
    assert_same(read_text(SAVED[way]((samples / "detours.csv").read_text(encoding="utf-8"))), clean)


def test_a_workbook_and_a_plain_parquet_table_read_like_the_csv(samples, tmp_path):
    table, book = pd.read_csv(samples / "detours.csv", comment="#"), openpyxl.Workbook()
    for row in (["# span: 2s"], list(table.columns), *table.to_numpy().tolist()):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    table.assign(span_s=2).to_parquet(tmp_path / "table.parquet")
    for name in ("book.xlsx", "table.parquet"):
        assert_same(jl.read(tmp_path / name), jl.read(samples / "detours.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("duration\n5\n", "has no unit.*--unit"),
        ("duration_us\n5\n-7\n", "line 3, column 'duration_us': '-7' is negative"),
        ("duration_us\n5\nslow\n", "line 3.*'slow' is not a number"),
        ("duration_us,duration_ns\n5,5000\n", "both"),
        ("duration_us,quantity\n5,stolen\n7,wakeup\n", "line 3.*second quantity"),
        ("duration_us\n", "no rows"),
    ],
)
def test_a_bad_csv_is_refused_with_the_place_and_the_value(read_text, text, message):
    with pytest.raises(jl.InputError, match=message):
        read_text(text)


def test_a_cut_row_of_a_csv_is_counted(read_text):
    recording = read_text("start_us,duration_us\n0,5\n10,7\n2")
    assert (len(recording.events), recording.lost) == (2, {"cut last lines": 1})


def test_a_cut_or_newer_parquet_file_is_refused(samples, tmp_path, read_text):
    jl.read(samples / "detours.csv").save(path := tmp_path / "saved.parquet")
    with pytest.raises(jl.InputError, match="cut short"):
        read_text(path.read_bytes()[:-40])
    table = pyarrow.parquet.read_table(path)
    header = json.loads(table.schema.metadata[b"jitterlab.recording"]) | {"format_version": 99}
    pyarrow.parquet.write_table(table.replace_schema_metadata({"jitterlab.recording": json.dumps(header)}), path)
    with pytest.raises(jl.InputError, match="format version 99.*Upgrade"):
        jl.read(path)
