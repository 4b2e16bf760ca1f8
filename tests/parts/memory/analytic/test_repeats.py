import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitterlab.parts.memory.analytic.curves import CODE, DATA, Shape
from jitterlab.parts.memory.analytic.repeats import Sieve
from jitterlab.parts.memory.analytic.trace_reuse import count_trace
from jitterlab.workloads.references import FETCH, READ, REFERENCE, WRITE

BOTH = (CODE, DATA)
HIERARCHIES = {
    "split": [Shape(4, 2, 64, (CODE,), False), Shape(6, 2, 64, (DATA,), False), Shape(8, 4, 64, BOTH, False)],
    "unified, with longer lines above": [Shape(4, 2, 64, BOTH, False), Shape(16, 2, 32, BOTH, False)],
    "code begins at the second level": [Shape(4, 2, 64, (DATA,), False), Shape(8, 2, 64, BOTH, False)],
    "no cache of code, and a TLB": [Shape(4, 4, 64, (DATA,), False), Shape(1, 4, 512, BOTH, True)],
}


def wandering(seed, count):
    """Return references that mostly stay near the last."""
    random, block = np.random.default_rng(seed), np.zeros(count, REFERENCE)
    block["address"] = np.cumsum(np.where(random.random(count) < 0.2, random.integers(0, 4096, count), 2)) % 4096
    block["size"], block["kind"] = random.choice([1, 8, 70], count, p=[0.6, 0.35, 0.05]), random.integers(0, 3, count)
    block["instructions"] = block["kind"] == FETCH
    return block


def unsifted(block, shapes, monkeypatch):
    begin = Sieve.__init__

    def with_no_repeats(self, shapes):
        begin(self, shapes)
        self._state.firsts["soon"] = 0

    monkeypatch.setattr(Sieve, "__init__", with_no_repeats)
    return count_trace([block], shapes)


@settings(max_examples=20, deadline=None)
@given(st.sampled_from(list(HIERARCHIES)), st.integers(0, 2**32), st.integers(1, 9))
def test_setting_repeats_aside_changes_no_count_of_any_cache_or_segment(name, seed, blocks):
    block, shapes = wandering(seed, 70_000), HIERARCHIES[name]
    ours = count_trace(np.array_split(block, blocks), shapes)
    with pytest.MonkeyPatch.context() as monkeypatch:
        twin = unsifted(block, shapes, monkeypatch)
    assert ours.instructions.tolist() == twin.instructions.tolist()
    assert ours.instructions.sum() == block["instructions"].sum()
    for one, other in zip(ours.caches, twin.caches, strict=True):
        assert one.hits.sum(axis=1).tolist() == other.hits.sum(axis=1).tolist()  # by segment, sort and distance
        for key in ("misses", "writebacks"):
            assert one.bins[key].sum(axis=1).tolist() == other.bins[key].sum(axis=1).tolist()


def test_a_line_is_passed_on_when_it_is_first_written_and_again_after_half_a_cacheful_of_references():
    sieve, block = Sieve([Shape(4, 4, 64, BOTH, False)]), np.zeros(20, REFERENCE)
    block["size"], block["kind"] = 8, [READ, READ, WRITE] + [READ, WRITE] * 8 + [READ]
    assert not list(sieve.sift(block, 0, 1024))
    assert sieve.rest()["time"].tolist() == [1, 3, 11, 19]
    assert sieve.repeats[0].tolist() == [0, 16]


def test_a_reference_may_have_more_lines_than_there_is_room_for_at_first():
    block = np.zeros(1, REFERENCE)
    block["size"] = 64 * 50_000
    assert count_trace([block], [Shape(4, 4, 64, BOTH, False)]).caches[0].bins["misses"].sum() == 50_000
