"""A loop that nearly fills a cache, beside a slow stream that just tips it over."""

import numpy as np
import pytest

import jitterlab as jl
from tests.parts.memory.analytic.runs import hierarchy, region, run

SIZE = 2**17
MEMORY = hierarchy(4096, SIZE)
MACHINE = {"cores": 4, "memory": MEMORY}
PROGRAMS = {
    "scan": region(SIZE * 7 // 8, "loop"),
    "stream": region("64MiB", "loop", 0.0012),
    "table": region(SIZE * 31 // 32, references=0.03),
    "small": region(1024),
}


def cpi(kind, *programs):
    return run(MEMORY | {"kind": kind}, programs, range(len(programs)), "8ms", "1s").cpi


def by_program(result, table):
    return result.tables[table].set_index("program")


@pytest.fixture(scope="module")
def slowdowns():
    """In detailed memory, by the program beside the scan."""
    alone = {name: cpi("analytic", each)[0] for name, each in PROGRAMS.items()}
    found = {}
    for mate in ("stream", "table", "small"):
        order = ["scan", mate, *(name for name in PROGRAMS if name not in ("scan", mate))]
        together = cpi("detailed", *map(PROGRAMS.get, order))
        found[mate] = {name: each / alone[name] - 1 for name, each in zip(order, together, strict=True)}
    return found


def test_the_advice_and_its_figures_are_those_of_detailed_memory(slowdowns):
    assert cpi("analytic", PROGRAMS["scan"], PROGRAMS["stream"])[0] < 4  # so the model alone gets this wrong
    scores = {mate: np.mean([1 / (1 + each) for each in found.values()]) for mate, found in slowdowns.items()}
    result, best = jl.place(PROGRAMS, MACHINE), max(scores, key=scores.get)
    placement = by_program(result, "placement")
    assert placement["cache"]["scan"] == placement["cache"][best]
    assert placement["slowdown"].to_dict() == pytest.approx(slowdowns[best], abs=0.05)
    assert by_program(result, "matrix")["beside stream"]["scan"] == pytest.approx(slowdowns["stream"]["scan"], rel=0.06)
    assert result.summary["gain"] == pytest.approx(scores[best] / np.mean([*scores.values()]) - 1, abs=0.02)
    assert result.summary["gain_over_worst"] == pytest.approx(scores[best] / min(scores.values()) - 1, abs=0.03)
    assert not result.warnings


def test_a_cliff_that_cannot_be_checked_is_avoided_and_its_figures_are_unknown():
    checked, result = jl.place(PROGRAMS, MACHINE), jl.place(PROGRAMS, MACHINE, effort=1e-6)
    assert by_program(result, "placement")["cache"].equals(by_program(checked, "placement")["cache"])
    assert np.isnan(by_program(result, "matrix")["beside stream"]["scan"])
    assert (result.summary["gain"], result.summary["cliffs_checked"]) == (None, 0)
    assert result.summary["gain_low"] < checked.summary["gain"] < result.summary["gain_high"] + 0.005  # a run's chance
    assert "is unknown" in result.headline
    assert "Raise --effort" in result.warnings[0]


def test_a_trace_s_loop_is_found_too(tmp_path, slowdowns):
    path = tmp_path / "scan.din"
    path.write_text("".join("2 0\n" * 10 + f"0 {64 * line + 4096:x}\n" for line in range(SIZE * 7 // 8 // 64)) * 4)
    result = jl.place({"scan": path, "stream": PROGRAMS["stream"]}, MACHINE)
    assert by_program(result, "matrix")["beside stream"]["scan"] == pytest.approx(slowdowns["stream"]["scan"], rel=0.06)


def test_programs_without_loops_need_no_check():
    assert jl.place([PROGRAMS["table"], PROGRAMS["stream"]], MACHINE).summary["cliffs_checked"] == 0
