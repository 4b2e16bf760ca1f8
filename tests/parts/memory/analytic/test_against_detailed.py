"""Analytic memory gives detailed memory's CPI within 5% on average and 15% at worst."""

from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.workloads.profile import as_profile
from tests.parts.memory.analytic.runs import hierarchy, region, run

SIZE = 2**17
STAND_INS = [f"{name}-like" for name in ("mcf", "art", "swim", "lucas", "gcc", "galgel", "eon", "perlbmk")]
SIDE_BY_SIDE, BY_TURNS = (0, 1), (0, 0)


def errors(memory, pairs, cores, duration, time_slice="1s", *, order=lambda cpi: cpi, **detailed):
    def cpi(memory):
        return np.array([order(run(memory, pair, cores, duration, time_slice).cpi) for pair in pairs])

    return cpi(memory) / cpi(memory | {"kind": "detailed"} | detailed) - 1


def require_agreement(errors):
    assert np.abs(errors).mean() <= 0.05
    assert np.abs(errors).max() <= 0.15


def random_profile(random):
    def size(least, most):
        return int(SIZE * 2 ** random.uniform(least, most)) // 512 * 512

    def one(*values):
        return values[random.integers(len(values))]

    data = {"hot": {"size": 1024, "writes": 0.3}} | {
        f"region {number}": {
            "size": size(-4, 2),
            "share": 10 ** random.uniform(-2, -0.6),
            "pattern": one("random", "random", "loop"),
            "stride": one(8, 64, 64),
            "burst": one(1, 1, 4, 8),
            "skew": one(1, 1, 3),
            "writes": one(0, 0.3),
            "repeats": one(1, 1, 1, 3),
        }
        for number in range(one(1, 2, 3))
    }
    code = {"all": {"size": size(-7, -1), "pattern": one("random", "loop", "calls"), "skew": one(1, 3)}}
    return {"data": data, "code": one(code, {})}


def test_a_victim_and_a_stream():
    victims = [region(SIZE * 3 // 4, pattern) for pattern in ("random", "loop")]
    pairs = [(victim, region("64MiB", "loop", 0.02)) for victim in victims]
    require_agreement(errors(hierarchy(4096, SIZE), pairs, SIDE_BY_SIDE, "2ms"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "cores"), [((SIZE,), SIDE_BY_SIDE), ((2**14, SIZE), SIDE_BY_SIDE), ((2**14, SIZE), BY_TURNS)]
)
def test_random_pairs_of_profiles(levels, cores):
    random = np.random.default_rng([len(levels), *cores])
    pairs = [(random_profile(random), random_profile(random)) for _ in range(10)]
    require_agreement(errors(hierarchy(4096, *levels), pairs, cores, "3ms", "150us" if cores == BY_TURNS else "1s"))


@pytest.mark.slow
def test_every_pair_of_stand_ins_with_a_limit_on_bandwidth():
    memory = jl.Scenario.preset("core2-quad").machine.memory.to_dict()
    pairs = list(combinations(map(as_profile, STAND_INS), 2))
    require_agreement(errors(memory, pairs, SIDE_BY_SIDE, "20ms", sample=32, quantum="200us"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "size",
    ["2340KiB", pytest.param("2344KiB", marks=pytest.mark.xfail(strict=True, reason="the tie is not broken here"))],
)
def test_one_of_two_equal_programs_wins_the_cache_although_chance_says_which(size):
    program = as_profile("mcf-like").to_dict()
    program["data"]["set"]["size"] = size
    memory, twins = jl.Scenario.preset("core2-quad").machine.memory.to_dict(), [[as_profile(program)] * 2]
    assert np.ptp(run(memory, twins[0], SIDE_BY_SIDE, "600ms", "1s").cpi) > 1
    require_agreement(errors(memory, twins, SIDE_BY_SIDE, "600ms", order=np.sort, sample=32, quantum="200us"))


@pytest.fixture
def two_phases(tmp_path):
    """A trace that loops over 48 KiB for a while, and then scans."""
    lines = [*np.tile(np.arange(768), 30), *(4096 + np.arange(6000))]
    path = tmp_path / "phases.din"
    path.write_text("".join(f"2 {4 * (n % 8):x}\n0 {0x7F00_0000_0000 + 64 * line:x}\n" for n, line in enumerate(lines)))
    return path


def test_a_trace_alone_misses_as_often_in_each_level(two_phases):
    memory = hierarchy(4096, 2**16)
    ours, exact = (run(memory | {"kind": kind}, [two_phases], [0], "20ms") for kind in ("analytic", "detailed"))
    for level in ("l1d", "last"):
        assert ours.misses[level] / ours.instructions == pytest.approx(exact.misses[level] / exact.instructions, 0.02)


@pytest.mark.parametrize("quantum", ["10us", "1ms"])
def test_a_trace_with_phases_beside_a_stream(two_phases, quantum):
    pairs = [(two_phases, region("64MiB", "loop", rate)) for rate in (0.002, 0.05)]
    require_agreement(errors(hierarchy(4096, 2**16) | {"quantum": quantum}, pairs, SIDE_BY_SIDE, "10ms", quantum="5us"))


def test_a_trace_of_one_reference_runs(tmp_path):
    (tmp_path / "one.din").write_text("0 1000\n")
    counters = run(hierarchy(4096, SIZE), [tmp_path / "one.din"], [0], "1ms")
    assert counters.misses["last"] == pytest.approx([1], rel=0.01)
    assert "no instruction fetches" in counters.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("cores", [SIDE_BY_SIDE, BY_TURNS])
def test_pairs_of_real_traces(reference, cores):
    traces = [reference / "cache" / name for name in ("gzip.din.xz", "sort.xdin.xz", "sqlite.xdin.xz")]
    machines = [("2KiB", "16KiB"), ("2KiB", "48KiB"), ("2KiB", "64KiB"), ("4KiB", "128KiB"), ("1KiB", "4KiB", "32KiB")]
    pairs, time_slice = list(combinations_with_replacement(traces, 2)), "100us" if cores == BY_TURNS else "1s"
    require_agreement([errors(hierarchy(*sizes), pairs, cores, "4ms", time_slice) for sizes in machines])
