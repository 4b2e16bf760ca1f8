"""Fuzz what is typed on a command line. Whatever is accepted must mean what a slow reading of it says."""

import re
import tomllib
from decimal import Decimal
from fractions import Fraction

from jitterlab.base import units
from jitterlab.base.config import dotted, split_path
from jitterlab.base.toml import parse_assignments
from jitterlab.display.requirements import Requirement
from jitterlab.doe.designs import make_design
from jitterlab.experiments.shards import Shard
from jitterlab.parts.bus.bandwidth import bytes_a_nanosecond
from jitterlab.predict.caching.levels import caches_of
from tests.hardening.fuzzing import fuzz, may_be_refused
from tests.hardening.mutations import damaged_text

QUANTITIES = [
    (units.parse_time, "1.5", "ms", 10**6, Fraction(1, 2)),
    (units.parse_time, "12e2", " hours", 3600 * 10**9, Fraction(1, 2)),
    (units.parse_fractional_time, "0.25", "ns", 1, 0),
    (units.parse_frequency, "2.6", "GHz", 10**9, 0),
    (units.parse_frequency, "20", "mHz", Fraction(1, 1000), 0),
    (units.parse_size, "1_024", "KiB", 1024, 0),
    (bytes_a_nanosecond, "12.8", "GB/s", 1, 0),
]


@fuzz(150)
def test_a_quantity_is_its_number_times_its_unit(draw):
    parse, number, unit, factor, rounding = draw.choice(QUANTITIES)
    number = damaged_text(draw, number)
    with may_be_refused():
        value = Fraction(parse(number + unit))
        exact = Fraction(Decimal(number.strip())) * factor
        assert abs(value - exact) <= rounding + exact / 10**15 + Fraction(1, 10**300)  # as near as a float gets
    with may_be_refused():
        assert parse(damaged_text(draw, "10" + unit)) >= 0


@fuzz(50)
def test_a_list_of_cpus_is_the_union_of_its_ranges(draw):
    text = damaged_text(draw, "0-3,8, 10-11")
    with may_be_refused():
        cpus = units.parse_cpu_list(text)
        ranges = [[int(end.strip()) for end in part.split("-")] for part in text.split(",")]
        assert list(cpus) == sorted({cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)})


@fuzz(100)
def test_an_assignment_drops_nothing_that_was_typed(draw):
    typed = [
        "machine.cores=64\nseed=2",
        'noise."a.b".rate=20Hz',
        'workload.work={kind="normal", mean="1ms"}',
        "a=[1, 2]",
    ]
    with may_be_refused():
        text = damaged_text(draw, draw.choice(typed))
        ((key, value),) = parse_assignments([text]).items()
        rest = text.strip().removeprefix(key).strip().removeprefix("=").strip()
        assert value == rest or list(tomllib.loads(f"value = {rest}")) == ["value"]
        keys = split_path(key)
        assert not all(keys) or [each.strip() for each in split_path(dotted(*keys))] == [each.strip() for each in keys]


@fuzz(60)
def test_a_cache_spec_gives_the_geometry_that_it_says(draw):
    spec = damaged_text(draw, draw.choice(["32KiB,8,64,fifo,write-through", "32K,8,64", "4096,1,16,no-allocate"]))
    with may_be_refused():
        cache = caches_of({"l1": spec})["l1"]
        assert cache.ways == int(spec.split(",")[1].strip())
        assert cache.sets * cache.ways * cache.line == cache.size > 0
        assert (cache.replacement == "fifo") == ("fifo" in spec)


@fuzz(60)
def test_requirements_shards_and_generators(draw):
    with may_be_refused():
        text = damaged_text(draw, draw.choice(["max_ns<=200us", "max_ns<200", "slowdown<5%", "host==node1"]))
        Requirement.parse(text).failure({"max_ns": 5, "slowdown": 0.1, "host": "node1"})
    with may_be_refused():
        text = damaged_text(draw, "2/4")
        assert list(Shard.parse(text)) == [int(number) for number in re.findall(r"\d+", text)]
    with may_be_refused():
        generators = damaged_text(draw, "D=AB,E=-AC").split(",")
        rows = make_design(dict.fromkeys("abcde", 2), "fractional", resolution=None, generators=generators).rows
        assert (2 * rows.sum(axis=0) == len(rows)).all()
