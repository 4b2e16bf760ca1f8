"""Stack distances, and the curves that follow from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterlab import Cache, Memory
from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.workloads.references import FETCH, READ, REFERENCE, WRITE
from jitterlab.workloads.traces import stack
from jitterlab.workloads.traces.curve import Curve, Curves
from jitterlab.workloads.traces.laps import Laps
from jitterlab.workloads.traces.reader import Reader

REFERENCES = st.lists(
    st.tuples(st.sampled_from([READ, WRITE, FETCH]), st.integers(0, 400), st.integers(1, 40)), min_size=1, max_size=80
)


def miss_curves(blocks, line=64):
    curves = Curves(line)
    for block in blocks:
        curves.add(block)
    return curves


def block_of(references):
    block = np.zeros(len(references), REFERENCE)
    block["kind"], block["address"], block["size"] = zip(*references, strict=True)
    return block


def fully_associative(lines, line, holds):
    return Hierarchy(Memory(caches={"only": Cache(size=lines * line, ways=lines, line=line, level=1, holds=holds)}))


def separate_run(block, lines, line, holds):
    cache = fully_associative(lines, line, holds)
    cache.feed(block)
    return cache.counts()["only"]


def test_distances_equal_those_of_a_list_as_the_slots_are_packed_and_grow(monkeypatch):
    monkeypatch.setattr(stack, "_LEAST_SLOTS", 64)
    draw = np.random.default_rng(1)
    lines = (draw.random(20_000) ** 4 * np.linspace(2, 900, 20_000)).astype(np.uint64) << np.uint64(54)
    order, expected = [], []
    for line in lines.tolist():
        expected.append(order.index(line) if line in order else stack.FIRST_USE)
        order.insert(0, order.pop(expected[-1]) if line in order else line)
    curve = Curve()
    pieces = np.split(lines, np.sort(draw.integers(0, len(lines), 40)))
    assert np.concatenate([curve.add(piece)[1] for piece in pieces]).tolist() == expected
    assert (curve.lines, curve.accesses) == (len(order), len(lines))


def test_a_loop_misses_always_until_it_fits():
    block = np.zeros(200_000, REFERENCE)
    block["address"], block["size"] = 64 * np.arange(len(block)), 8
    curve = miss_curves([block] * 6)["data"]
    assert curve.misses([1, 199_999, 200_000, 2**40]).tolist() == [1_200_000, 1_200_000, 200_000, 200_000]


def test_a_reference_is_an_access_to_each_of_its_lines():
    curve = miss_curves([block_of([(READ, 2**64 - 65_535, 65_535)] * 9)], line=4)["both"]
    assert (curve.accesses, curve.lines) == (9 * 16_384, 16_384)


@given(REFERENCES, st.integers(1, 30), st.sampled_from(["both", "instructions", "data"]))
def test_the_curve_equals_a_separate_run(references, lines, holds):
    block = block_of(references)
    curve, counts = miss_curves([block], 16)[holds], separate_run(block, lines, 16, holds)
    assert (curve.accesses, curve.misses(lines)) == (counts.accesses, counts.misses)


@pytest.mark.parametrize(("name", "line"), [("sqlite.xdin", 64), ("sort.lackey", 32), ("gzip.din", 128)])
def test_the_curves_of_real_traces_equal_separate_runs(reference, name, line):
    block, sizes = np.concatenate([*Reader(reference / "cache" / f"{name}.xz")]), [1, 2, 7, 64, 100, 513, 1500]
    for holds, curve in miss_curves([block], line).items():
        assert curve.misses(sizes).tolist() == [separate_run(block, size, line, holds).misses for size in sizes]


@given(REFERENCES, st.integers(1, 30))
def test_a_lap_misses_and_writes_back_as_the_third_of_a_separate_run(references, lines):
    block, laps, cache = block_of(references), Laps(16), fully_associative(lines, 16, "data")
    laps.add(block)
    _, data = laps.close()
    counts = []
    for _ in range(3):
        cache.feed(block)
        counts.append(cache.counts()["only"])
    assert data.misses(lines) == counts[2].misses - counts[1].misses
    assert data.writebacks(lines) == counts[2].writebacks - counts[1].writebacks
