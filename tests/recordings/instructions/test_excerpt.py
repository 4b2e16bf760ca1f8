import numpy as np
import pytest

import jitterlab as jl
from jitterlab.recordings import excerpt
from jitterlab.recordings.instructions import wide
from jitterlab.recordings.instructions.system import KERNEL, NOBODY, OUTSIDE
from jitterlab.workloads.instructions.decoding import Decoder
from tests.system_recordings import BLOCK, Guest, server


def references(recording, cpu=0):
    trace = recording.instructions
    with trace.opened() as chunks:
        return [row for decoded in Decoder(trace, chunks, cpu, 64) for row in decoded.references.tolist()]


def test_an_excerpt_of_some_types_is_the_guest_that_ran_only_those(tmp_path, monkeypatch):
    monkeypatch.setattr(wide, "CHUNK", 64)
    whole, part = Guest(), Guest()
    whole.share(2**30, KERNEL)
    whole.share(2**31, KERNEL)
    for turn in range(20):
        whole.run("app", 7, thread=0, cpu=turn % 2, touches=("r", 2**31))
        for guest in (whole, part):
            guest.run("futex", 5, thread=1, cpu=turn % 2, touches=("w", 2**30 + turn % 3 * 2**20))
            guest.run("timer", 3, thread=NOBODY, cpu=turn % 2)
    whole, part = whole.save(tmp_path / "whole"), part.save(tmp_path / "part")
    excerpt.save_excerpt(whole, excerpt.of_types(whole.system, ["futex", "timer"]), tmp_path / "cut")
    cut = jl.read(tmp_path / "cut")
    assert [references(cut, cpu) for cpu in (0, 1)] == [references(part, cpu) for cpu in (0, 1)]
    assert len(cut.instructions.chunks) > 2
    assert cut.system.types["name"].tolist() == ["futex", "timer"]
    assert len(cut.system.threads) == 1
    assert len(cut.instructions.code) == (64 + 60) * BLOCK
    assert cut.system.stints["thread"].tolist() == [0, NOBODY] * 20
    assert {2**18, 2**19} & set(cut.system.pages["frame"]) == {2**18}


def test_a_wake_up_by_a_stint_that_is_cut_comes_from_outside(tmp_path):
    whole = server(tmp_path / "whole", requests=3)
    excerpt.save_excerpt(whole, np.arange(24) >= 5, tmp_path / "cut")
    stints = jl.read(tmp_path / "cut").system.stints
    assert stints["woken_by"][stints["woken_by"] != NOBODY].to_dict() == {0: OUTSIDE, 8: 7, 16: 15}
    assert stints["start_ns"][:2].tolist() == [0, 100 * BLOCK]
    assert stints["parent"][0] == stints["function"][1]
    assert stints["parent"][7] == stints["function"][6]


def test_positions_within_stints_cut_them_between_blocks(tmp_path):
    whole = server(tmp_path / "whole", requests=1)
    cut = excerpt.between(whole.instructions, 50 * BLOCK - 3, 230 * BLOCK - 3)
    assert cut.system.stints[["instructions", "start_ns"]].to_numpy().tolist() == [[2400, 0], [480, 2400]]
    assert cut.system.end_ns == 180 * BLOCK


def test_an_unknown_type_and_an_empty_excerpt_are_refused(tmp_path):
    whole = server(tmp_path / "whole", requests=1)
    with pytest.raises(jl.InputError, match="timer"):
        excerpt.of_types(whole.system, ["timre"])
    with pytest.raises(jl.InputError, match="keep some"):
        excerpt.save_excerpt(whole, excerpt.of_types(whole.system, ["timer"]), tmp_path / "cut")
