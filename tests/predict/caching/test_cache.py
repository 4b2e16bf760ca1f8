"""`cache`: counts by level, the kinds of miss, and the curve."""

import csv
from collections import OrderedDict
from itertools import groupby

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.workloads.profile import as_profile

KINDS = ["compulsory", "capacity", "conflict"]


@pytest.fixture
def trace(tmp_path):
    def write(text):
        (tmp_path / "trace").write_text(text)
        return tmp_path / "trace"

    return write


def reads(*lines):
    return "".join(f"0 {64 * line:x}\n" for line in lines)


def levels(result, *columns):
    return result.tables["levels"].set_index("level")[list(columns)].T.to_dict("list")


def test_each_kind_of_miss_in_a_case_worked_by_hand(trace):
    # Lines 0 and 2 share a set. The second 0 is among the last two lines, and the second 2 is not.
    result = jl.cache(trace(reads(0, 2, 0, 1, 2, 1)), l1="128,1,64")
    assert levels(result, "accesses", "misses", *KINDS) == {"l1": [6, 5, 3, 1, 1]}
    assert result.tables["curve"][["size_bytes", "misses"]].values.tolist() == [[64, 6], [128, 4], [192, 3]]
    assert (result.summary["references"], result.summary["footprint_bytes"]) == (6, 192)
    assert result.summary["instructions"] is result.summary["l1_mpki"] is None


def obvious_kinds(accesses, sets, ways, fifo, allocate):
    def hits(lines, room, line, is_write):
        hit = line in lines
        if hit and not fifo:
            lines.move_to_end(line)
        elif not hit and (allocate or not is_write):
            lines[line] = None
            if len(lines) > room:
                lines.popitem(last=False)
        return hit

    real, shadow, asked, kinds = [OrderedDict() for _ in range(sets)], OrderedDict(), set(), []
    for is_write, line in accesses:
        in_shadow = hits(shadow, sets * ways, line, is_write)
        if not hits(real[line % sets], ways, line, is_write):
            kinds.append("conflict" if in_shadow else "capacity" if line in asked else "compulsory")
        asked.add(line)
    return [kinds.count(kind) for kind in KINDS]


@pytest.mark.parametrize("policies", ["", ",fifo", ",no-allocate", ",fifo,write-through,no-allocate"])
def test_the_kinds_equal_those_of_an_obvious_twin(trace, policies):
    draw = np.random.default_rng(1)
    accesses = list(zip(draw.integers(0, 2, 20_000), (draw.random(20_000) ** 3 * 300).astype(int), strict=True))
    result = jl.cache(trace("".join(f"{kind} {64 * line:x}\n" for kind, line in accesses)), l1=f"1344,3,64{policies}")
    expected = obvious_kinds(accesses, 7, 3, "fifo" in policies, "no-allocate" not in policies)
    assert levels(result, *KINDS) == {"l1": expected}


def spec_of(row):
    sets, ways, line = (int(row[name]) for name in ("sets", "ways", "line"))
    write = "write-back" if row["write_back"] == "1" else "write-through"
    allocation = "allocate" if row["write_allocate"] == "1" else "no-allocate"
    return f"{sets * ways * line},{ways},{line},{row['policy']},{write},{allocation}"


@pytest.mark.slow
def test_every_row_equals_dineros_with_its_kinds_of_miss(reference):
    with (reference / "cache" / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    compared = 0
    for (name, config, stream), group in groupby(rows, lambda row: (row["trace"], row["config"], row["stream"])):
        expected = {row["cache"].replace("u", "d" if stream == "data" else ""): row for row in group}
        result = jl.cache(reference / "cache" / name, **{level: spec_of(row) for level, row in expected.items()})
        for ours in result.tables["levels"].to_dict("records"):
            row = expected[ours["level"]]
            columns = [key for key in ("accesses", "misses", "writebacks", "bytes_to_below", *KINDS) if row[key]]
            assert [ours[key] for key in columns] == [int(row[key]) for key in columns], (name, config, ours["level"])
            compared += 1
    assert compared == len(rows) > 100


def test_addresses_that_differ_only_in_their_top_bits_are_different_lines(trace):
    addresses = [0, 2**32, 2**53, 2**63, 2**64 - 64, 2**63 - 64] * 2
    result = jl.cache(trace("".join(f"r {address:x} 40\n" for address in addresses)), l1="512,8,64")
    assert levels(result, "accesses", "misses", "compulsory") == {"l1": [12, 6, 6]}


def test_a_lone_data_cache_keeps_fetches_out_of_every_level(trace):
    result = jl.cache(trace("2 0\n1 40\n2 4\n0 80\n"), l1d="64,1,64", l2="1k, 2, 64B")
    assert levels(result, "accesses", "misses", "writebacks", "mpki") == {"l1d": [2, 2, 1, 1000], "l2": [3, 2, 0, 1000]}
    assert result.warnings == ["There is no l1i, so the trace's fetches are in no level's counts."]


def test_all_sizes_lists_a_step_that_falls_between_the_usual_ones(trace):
    path = trace(reads(*range(101)) * 2)
    usual, every = (jl.cache(path, all_sizes=each).tables["curve"] for each in (False, True))
    assert usual.query("misses == 101")["size_bytes"].min() == 104 * 64
    assert every.query("misses == 101")["size_bytes"].min() == 101 * 64


@pytest.mark.parametrize(
    ("caches", "message"),
    [
        ({"l1": "16KiB,12,64"}, "l1 '16KiB,12,64': .*12 ways of 64-byte lines .* 768 .* does not divide 16,384"),
        ({"l1": "32KB,8,64"}, "does not divide 32,000"),
        ({"l1": "3KiB,1,48"}, "48 bytes is not a power of two"),
        ({"l1": "1KiB,0,64"}, "ways: 0 is not allowed"),
        ({"l1": "1KiB,2"}, "not size,ways,line"),
        ({"l1": 1024}, "not size,ways,line"),
        ({"l1": "1KiB,2,64,write-thru"}, "Did you mean 'write-through'"),
        ({"l1": "1KiB,2,64,fifo,lru"}, "'lru' contradicts"),
        ({"l1": "1KiB,2,64", "l1d": "1KiB,2,64"}, "there can be no l1d"),
        ({"l2": "1KiB,2,64"}, "no first level above l2"),
        ({"l1": "1KiB,2,64", "l3": "1KiB,2,64"}, "no l2 above l3"),
    ],
)
def test_a_bad_cache_is_named_before_the_trace_is_opened(caches, message):
    with pytest.raises(jl.InputError, match=message):
        jl.cache("no such trace", **caches)


def test_the_command_reports_checks_plots_and_writes_a_profile(cli, trace, tmp_path):
    path = trace("2 0\n1 40\n2 4\n0 80\n")
    flags = ["--l1i", "64,1,64", "--l1d", "64,1,64", "--l2", "256,2,64", "--l3", "1KiB,4,64", "--profile", "p.toml"]
    ran = cli("cache", path, *flags, "--json", "--out", "out", "--require", "l1d_miss_ratio<=50%")
    assert (ran.status, ran.json["summary"]["references"]) == (3, 4)
    rows = [[row[key] for key in ("level", "accesses", "misses", "writebacks")] for row in ran.json["tables"]["levels"]]
    assert rows == [["l1i", 2, 1, 0], ["l1d", 2, 2, 1], ["l2", 4, 3, 0], ["l3", 3, 3, 0]]
    assert {"curve.png", "kinds.png", "curve.csv"} <= {each.name for each in (tmp_path / "out").iterdir()}
    assert as_profile(tmp_path / "p.toml") == jl.derive_profile(path)


def test_the_command_says_that_its_own_caches_are_an_example(cli, trace):
    ran = cli("cache", trace(reads(1)))
    assert ran.status == 0
    assert "these are an example: --l1i 32KiB,8,64" in ran.out
