"""`inspect` and `convert` of invented guests, whose figures are known."""

import json
from math import sqrt

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.analysis.systems import facts
from jitterlab.recordings.instructions.system import NOBODY, OUTSIDE
from tests.system_recordings import BLOCK, Guest, server


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return server(tmp_path_factory.mktemp("server") / "server.parquet")


def test_a_call_that_blocks_counts_once_and_the_types_add_up(served):
    result = jl.inspect(served)
    types = result.tables["superfunctions"].set_index("type")
    blocks = {"app": 400, "read": 200, "write": 200, "BLOCK": 100, "disk": 20, "schedule": 10}
    assert types["instructions"].to_dict() == {name: 40 * BLOCK * count for name, count in blocks.items()}
    assert types["count"].to_dict() == dict.fromkeys(blocks, 40) | {"app": 1}
    assert types.loc["read", "mean_length"] == 200 * BLOCK
    assert result.summary["instructions"] == types["instructions"].sum()
    assert result.summary["kernel_share"] == pytest.approx(530 / 930)
    mix = result.tables["categories"].set_index("category")["share_without_scheduler"].dropna()
    assert (920 * mix).to_dict() == pytest.approx(
        {"application": 400, "system call": 400, "interrupt": 20, "bottom half": 100}
    )
    assert types["code_bytes"].tolist() == [2**14] * 6
    assert types["data_bytes"].tolist() == [8 * 64, 0, 0, 0, 0, 0]


def test_overlaps_are_the_lines_that_two_types_run(tmp_path):
    guest = Guest(lines=128)
    guest.code["write"] = guest.code["read"][96:] + guest.code["write"][:32]
    for name, address in (("app", 2**24), ("read", 2**24 + 8), ("write", 2**24 + 64)):
        guest.run(name, 128, touches=("r", address))
    result = jl.inspect(guest.save(tmp_path / "guest"))
    overlaps = result.tables["overlaps"].set_index(["type", "other"])
    assert overlaps.loc["read", "write"].tolist() == [32 * 64, 1, 0.25]
    assert overlaps.loc["write", "read"].tolist() == [32 * 64, 1, 0.5]
    assert overlaps["common_bytes"].sum() == 2 * 32 * 64
    assert (result.summary["code_bytes"], result.summary["footprint_bytes"]) == (64 * (128 + 128 + 32), 128)


def test_threads_have_only_their_own_instructions_and_wake_ups_name_the_waker(tmp_path):
    guest = Guest()
    guest.run("app", 10, thread=0, woken_by=OUTSIDE)
    call = guest.run("futex", 5, thread=0)
    interrupt = guest.run("timer", 3, thread=0)
    worker = guest.run("kworker", 20, thread=1, cpu=1, woken_by=interrupt)
    guest.stints[worker]["woken_ns"] -= 30
    guest.run("app", 2, thread=2, cpu=1, woken_by=call)
    result = jl.inspect(guest.save(tmp_path / "guest"))
    threads = result.tables["threads"][["thread", "is_kernel", "instructions", "calls", "wakeups"]]
    assert threads.to_numpy().tolist() == [[1, True, 320, 0, 1], [0, False, 240, 1, 1], [2, False, 32, 0, 1]]
    wakeups = result.tables["wakeups"].set_index(["waker", "through"])["median_wait_ns"]
    assert wakeups.to_dict() == {("(interrupt)", "timer"): 30, ("(not recorded)", ""): 0, ("app", "futex"): 0}
    assert (result.summary["threads"], result.summary["cpus"]) == (3, 2)


def test_epochs_are_compared_by_the_cosine_of_their_mixes(tmp_path, monkeypatch):
    monkeypatch.setattr(facts, "EPOCH_NS", 100 * BLOCK)
    guest = Guest()
    guest.run("app", 250)  # which is spread over three epochs
    guest.run("read", 50)
    guest.idle(500 * BLOCK)
    guest.run("schedule", 40)
    guest.run("read", 60)
    guest.run("write", 100)
    epochs = jl.inspect(guest.save(tmp_path / "guest")).tables["epochs"]
    assert (epochs["start_ns"] // facts.EPOCH_NS).tolist() == [0, 1, 2, 8, 9]
    assert epochs["similarity"][1:].tolist() == pytest.approx([1, sqrt(0.5), sqrt(0.5), 0])
    assert (epochs["instructions"] // BLOCK).tolist() == [100, 100, 100, 60, 100]


@pytest.mark.parametrize("name", ["app", "timer", "schedule"])
def test_one_stint_is_enough_for_a_report_and_a_clone(tmp_path, name):
    guest = Guest(lines=2)
    guest.run(name, 1, thread=0 if name == "app" else NOBODY)
    recording = guest.save(tmp_path / "guest")
    result = jl.inspect(recording)
    assert (result.summary["instructions"], result.summary["epoch_similarity"]) == (BLOCK, None)
    jl.fit(recording, output=tmp_path / "clone")
    assert jl.inspect(tmp_path / "clone").summary["kernel_share"] == (name != "app")


def test_the_report_has_the_papers_figures(served, tmp_path):
    jl.inspect(served).save(tmp_path / "report")
    plots = {path.stem for path in (tmp_path / "report").rglob("*.png")}
    assert plots >= {"mix", "types", "footprint", "overlap", "wakeups"}


def test_stints_convert_to_a_table_and_a_timeline(served, tmp_path):
    assert jl.convert(served, tmp_path / "stints.csv").summary["rows"] == 320
    table = pd.read_csv(tmp_path / "stints.csv")
    assert table.groupby("type")["instructions"].sum()["disk"] == 40 * 20 * BLOCK
    jl.convert(served, tmp_path / "stints.json")
    events = json.loads((tmp_path / "stints.json").read_text())["traceEvents"]
    assert [event["dur"] for event in events if event["name"] == "schedule"] == [10 * BLOCK / 1000] * 40


def test_what_needs_noise_or_a_table_refuses_a_system(served):
    with pytest.raises(jl.InputError, match="jitterlab inspect"):
        jl.analyze(served.path)
    with pytest.raises(jl.InputError, match="no noise"):
        jl.compare(served, served)
