"""The clone of a whole system against its recording."""

from random import Random

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.predict.clones.systems import fitting
from tests.instruction_recordings import clone_of
from tests.recordings.instructions.test_excerpt import references
from tests.recordings.instructions.test_packing import tangle
from tests.system_recordings import BLOCK, Guest, server


def checks(result):
    return result.tables["checks"].set_index("figure")


def test_a_short_recording_is_cloned_whole_with_its_figures(tmp_path):
    recording = server(tmp_path / "server")
    clone = clone_of(recording)
    assert references(clone) == references(recording)
    assert clone.details["clone"] == {"begin": 0, "instructions": 595_200, "of": 595_200}
    assert not clone.warnings
    with pytest.raises(jl.InputError, match="clone already"):
        jl.fit(clone, output=tmp_path / "again")


def test_the_check_has_the_hits_of_loops_that_fit_and_that_do_not(tmp_path):
    guest = Guest(lines=128)
    for turn in range(4 * 1024):  # round 8 KiB of code, and twice through each line of 64 KiB of data
        guest.run("app", 2, touches=("r", 2**24 + 64 * (turn % 1024)))
    found = checks(jl.fit(guest.save(tmp_path / "guest"), output=tmp_path / "clone"))["recording"]
    assert (found["i-cache hits"], found["d-cache hits"]) == (1 - 128 / 8192, 0.5)


def test_the_excerpt_is_the_part_that_is_like_the_whole(tmp_path, monkeypatch):
    guest = Guest()
    for turn in range(300):
        for name in (["app", "app"], ["app", "read"], ["read", "read"])[turn // 100]:
            guest.run(name, 64, thread=turn // 100)
    recording = guest.save(tmp_path / "guest")
    monkeypatch.setattr(fitting, "MOST_WORDS", 64 * 103)  # of which it aims to fill 97.5%
    result, clone = jl.fit(recording, output=tmp_path / "clone"), jl.read(tmp_path / "clone")
    assert result.summary["clone_instructions"] == 100 * 64 * BLOCK
    assert (result.summary["mix_error"], result.summary["clone_threads"], result.warnings) == (0, 1, [])
    ours, theirs = jl.inspect(clone), jl.inspect(recording)
    assert ours.headline == f"This is a clone, with its recording's figures. {theirs.headline}"
    assert ours.summary == theirs.summary | {"clone_instructions": 100 * 64 * BLOCK}
    for name, table in theirs.tables.items():
        pd.testing.assert_frame_equal(ours.tables[name], table)


def test_a_clone_that_cannot_be_like_the_whole_warns_wherever_it_is_used(tmp_path, monkeypatch):
    guest = Guest()
    guest.run("app", 4000, touches=("r", 2**24))
    for line in range(4000):
        guest.run("read", 1, touches=("r", 2**25 + 64 * line))
    guest.run("write", 4000, touches=("r", 2**24))
    monkeypatch.setattr(fitting, "MOST_WORDS", 2000)
    clone = clone_of(guest.save(tmp_path / "guest"))
    assert any("mix" in warning for warning in jl.inspect(clone).warnings)


def test_random_addresses_fill_the_size_and_no_more(tmp_path, monkeypatch):
    guest, random = Guest(), Random(1)
    for _ in range(8000):
        guest.run("app", 1, touches=("r", 2**24 + 8 * random.randrange(2**16)))
    recording = guest.save(tmp_path / "guest")
    monkeypatch.setattr(fitting, "MOST_BYTES", 12_000)
    summary = jl.fit(recording, output=tmp_path / "clone").summary
    assert summary["bytes"] < 12_000 + 1_000_000 - 985_000
    assert summary["code_share"] == 1
    assert summary["data_share"] < 1
    assert 2000 < summary["clone_instructions"] / BLOCK < 6000  # an address has two bytes of surprise
    monkeypatch.setattr(fitting, "MOST_BYTES", 100)
    with pytest.raises(jl.InputError, match="Use the recording"):
        jl.fit(recording, output=tmp_path / "clone")


def test_each_cpu_of_a_clone_runs_a_stretch_of_what_it_ran(tmp_path, monkeypatch):
    recording = tangle(tmp_path / "guest", 2)
    monkeypatch.setattr(fitting, "MOST_WORDS", 2500)
    clone = clone_of(recording)
    assert clone.details["clone"]["instructions"] < clone.details["clone"]["of"] / 2
    assert clone.system.stints["start_ns"].is_monotonic_increasing
    for cpu in (0, 1):
        assert str(references(clone, cpu))[1:-1] in str(references(recording, cpu))
