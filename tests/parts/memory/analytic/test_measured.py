import numpy as np
import pytest

import jitterlab as jl
from tests.parts.memory.analytic.runs import hierarchy, region, run, scenario

MEMORY = hierarchy("4KiB", "64KiB")


@pytest.fixture(params=[1, 2], ids=["one phase", "two phases"])
def trace(tmp_path, request):
    lines = [np.arange(8192) % count for count in (16, 700)[-request.param :]]
    (path := tmp_path / "loops.xdin").write_text("".join(f"r {64 * line:x} 8\n" for line in np.concatenate(lines)))
    return path


@pytest.fixture
def curves(trace):
    jl.derive_curves(trace, path := trace.with_suffix(".npz"), scenario(MEMORY, [trace], [0], "1ms").machine.memory)
    return path


def test_saved_curves_give_the_results_and_warnings_of_their_trace(trace, curves):
    one, other = (run(MEMORY, [each, region("1MiB", "loop")], [0, 1], "5ms") for each in (trace, curves))
    assert one.cpi.tolist() == other.cpi.tolist()
    assert one.misses["last"][0] == other.misses["last"][0] > 700
    assert one.warnings == other.warnings != []


def test_a_trace_hides_its_own_share_of_its_stalls(trace):
    memory = MEMORY | {"overlap": 0.9}
    none, half = (run(memory, [jl.Trace(file=trace, overlap=share)], [0], "50ms").cpi[0] for share in (0, 0.5))
    assert half - 1 == pytest.approx((none - 1) / 2, 0.01)


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        (hierarchy("4KiB", "128KiB"), "for other caches .*64 sets x 16 ways.* than these .*128 sets x 16 ways"),
        (MEMORY | {"kind": "detailed"}, "only analytic memory takes"),
    ],
)
def test_they_are_refused_on_another_machine(curves, memory, message):
    with pytest.raises(jl.InputError, match=message):
        jl.simulate(scenario(memory, [curves], [0], "1ms"))


@pytest.mark.parametrize(
    "change", [{"labels": [9], "ends": [5]}, {"ends": []}, {"hits2": np.zeros(3)}, {"dirty0": [np.nan]}, {"version": 2}]
)
def test_a_file_with_other_arrays_is_refused(curves, change):
    with np.load(curves) as arrays:
        changed = dict(arrays) | change
    np.savez(curves, **changed)
    with pytest.raises(jl.InputError, match="Derive it again"):
        jl.simulate(scenario(MEMORY, [curves], [0], "1ms"))


@pytest.mark.parametrize("kept", [0, 3, 500])
def test_a_file_that_is_cut_short_is_refused(curves, kept):
    curves.write_bytes(curves.read_bytes()[:kept])
    with pytest.raises(jl.InputError, match="is damaged"):
        jl.simulate(scenario(MEMORY, [curves], [0], "1ms"))


def test_the_output_must_be_named_for_what_it_is_and_the_memory_have_caches(trace, tmp_path):
    with pytest.raises(jl.InputError, match=r"End it in \.npz"):
        jl.derive_curves(trace, tmp_path / "curves", scenario(MEMORY, [trace], [0], "1ms").machine.memory)
    with pytest.raises(jl.InputError, match="has no caches"):
        jl.derive_curves(trace, tmp_path / "curves.npz", None)
