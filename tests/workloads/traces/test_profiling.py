"""A derived profile's own references miss as its trace's do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.workloads.profile import as_profile
from jitterlab.workloads.synthetic import generate
from jitterlab.workloads.traces.laps import Laps
from jitterlab.workloads.traces.reader import Reader


def write_xdin(path, block):
    rows = block[["kind", "address", "size"]].tolist()
    path.write_text("".join(f"{'rwi'[kind]} {address:x} {size:x}\n" for kind, address, size in rows))
    return path


def rates(blocks, sizes):
    """Return the misses of code, the misses of data and the write-backs, each by size and for 1,000 instructions."""
    laps = Laps(64)
    for block in blocks:
        laps.add(block)
    code, data = laps.close()
    counts = [code.misses(sizes), data.misses(sizes), data.writebacks(sizes)]
    return 1000 * np.array(counts) / (laps.instructions or laps.references)


def test_a_loop_keeps_its_cliff_its_rate_and_its_writes(tmp_path):
    (path := tmp_path / "loop").write_text("".join(f"i 0 4\ni 4 4\nw {4096 + 8 * word:x} 8\n" for word in range(8000)))
    profile = jl.derive_profile(jl.Trace(file=path, cpi=0.7))
    assert (profile.references, profile.cpi) == (0.5, 0.7)
    code, data, writebacks = rates([generate(profile, 600_000)], [32, 900, 1020])
    assert code.tolist() == [0, 0, 0]
    assert data == pytest.approx([62.5, 62.5, 0], rel=0.03)
    assert writebacks == pytest.approx(data, rel=0.03)


def test_a_profile_comes_back_from_its_own_trace(tmp_path):
    data = {"near": jl.Region(size="4KiB", share=0.7, writes=0.4), "far": jl.Region(size="64KiB", writes=0.1)}
    block = generate(jl.Profile(code={"all": jl.Region(size="16KiB")}, data=data), 300_000)
    derived = jl.derive_profile(write_xdin(tmp_path / "trace", block), tmp_path / "profile.toml")
    sizes = [32, 64, 128, 512]
    assert rates([generate(derived, 600_000)], sizes) == pytest.approx(rates([block], sizes), rel=0.1)
    assert as_profile(tmp_path / "profile.toml") == derived


@pytest.mark.parametrize("lines", [1, 8, 9, 10])
def test_a_tiny_trace_without_fetches_keeps_its_footprint(tmp_path, lines):
    (path := tmp_path / "tiny").write_text("".join(f"0 {64 * line:x}\n" for line in range(lines)))
    profile = jl.derive_profile(path)
    assert (profile.references, profile.code) == (1, {})
    assert sum(region.size for region in profile.data.values()) == pytest.approx(64 * lines, abs=64)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 10**5), st.integers(1, 300)), min_size=1, max_size=20))
def test_any_runs_of_lines_give_a_profile_of_about_their_footprint(tmp_path, runs):
    references = [(kind, line) for kind, first, count in runs for line in range(first, first + count)]
    references += [(2, 0)] * len(references)
    (path := tmp_path / "runs").write_text("".join(f"{kind} {64 * line:x}\n" for kind, line in references))
    profile = jl.derive_profile(path)
    for regions, kinds in ((profile.code, {2}), (profile.data, {0, 1})):
        lines = len({line for kind, line in references if kind in kinds})
        assert sum(region.size for region in regions.values()) / 64 == pytest.approx(lines, rel=0.05, abs=3)


def test_what_no_profile_can_hold_is_refused(tmp_path):
    (path := tmp_path / "dense").write_text("2 0\n" + "0 40\n" * 9)
    with pytest.raises(jl.InputError, match="9.0 data accesses an instruction"):
        jl.derive_profile(path)
    with pytest.raises(jl.InputError, match="48 is not a power of two"):
        jl.derive_profile(path, line=48)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sqlite.xdin", "sort.lackey", "gzip.din"])
def test_real_programs_misses_are_kept_within_a_tenth_on_average(reference, name):
    path, sizes = reference / "cache" / f"{name}.xz", [32, 64, 128, 256, 512, 1024]
    real, ours = rates(Reader(path), sizes), rates([generate(jl.derive_profile(path), 3_000_000)], sizes)
    assert np.mean(np.abs(ours[real > 0] / real[real > 0] - 1)) < 0.1
    assert ours[real == 0].max() < 0.5


@pytest.mark.parametrize("write", [jl.derive_profile, lambda trace, output: jl.cache(trace, profile=output)])
def test_a_profile_is_never_written_over_its_trace(tmp_path, write):
    (path := tmp_path / "trace").write_text("0 40\n")
    with pytest.raises(jl.InputError, match="an output would replace it"):
        write(path, path)
    assert path.read_text() == "0 40\n"
