"""Each part of examples/parts runs in a parallel sweep, and does what it says."""

import ast
import runpy
from pathlib import Path

import pandas as pd
import pytest

import jitterlab as jl

PARTS = Path(__file__).parent.parent / "examples/parts"


def means(name):
    """Return each treatment's means from two workers, which must agree with one process."""
    experiment = runpy.run_path(str(PARTS / f"{name}.py"))["experiment"]
    parallel, serial = (experiment(jobs).tables["results"] for jobs in (2, 1))
    assert set(parallel["status"]) == {"ok"}
    pd.testing.assert_frame_equal(parallel, serial)
    return parallel.groupby("treatment").mean(numeric_only=True)


@pytest.mark.parametrize("path", sorted(PARTS.glob("*.py")), ids=lambda path: path.stem)
def test_a_part_uses_only_public_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Import(names=names):
                assert [each.name for each in names] in (["jitterlab"], ["numpy"])
            case ast.ImportFrom(module=module, names=names):
                assert module == "jitterlab"
                assert {each.name for each in names} <= set(jl.__all__)
            case ast.Attribute(value=ast.Name(id="jl"), attr=name):
                assert name in jl.__all__
            case ast.Attribute(attr=name) | ast.FunctionDef(name=name):
                assert not name.startswith("_")


@pytest.mark.slow
def test_a_collector_takes_its_pauses_share_and_costs_no_more_when_aligned():
    table = means("garbage_collector")
    shares = [(100e-6 + 1e-3 / 10) / (megabytes / 500) for megabytes in (4, 16, 4, 16)]
    assert list(table["noise_fraction"]) == pytest.approx(shares, rel=0.1)
    assert list(table["slowdown"][2:]) == pytest.approx(shares[2:], rel=0.1)
    assert table["slowdown"][1] > 5 * shares[0]


@pytest.mark.slow
def test_least_served_halves_the_core_where_cfs_divides_it_by_weight():
    assert list(means("least_served")["slowdown"]) == pytest.approx([110 / 1024, 1], rel=0.05)


@pytest.mark.slow
def test_the_pid_controller_trades_the_slowdown_for_energy():
    fixed, _, pid = means("pid_controller").itertuples()
    assert fixed.slowdown > 200 * 80e-6
    assert abs(pid.slowdown) < fixed.slowdown / 20
    assert pid.energy_overhead > fixed.slowdown


@pytest.mark.slow
def test_the_mutex_limits_the_counter_on_many_cores():
    few, _, many = means("shared_counter")["ideal_ns"]
    assert few == pytest.approx(200 * 110_000, rel=0.15)
    assert 1 <= many / (16 * 200 * 10_000) < 1.15
