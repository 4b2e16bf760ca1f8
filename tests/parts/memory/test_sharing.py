"""Threads that fight over lines, at the default quantum. A cycle is a nanosecond."""

import pytest

import jitterlab as jl
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.parts.memory import detailed
from jitterlab.parts.memory.contention import Contention

TRANSFER = 30


def simulate(workload, cores=2, **memory):
    caches = {"l1": {"level": 1, "size": "32KiB", "ways": 8}}
    memory = {"caches": caches, "latency": "30ns", "transfer": f"{TRANSFER}ns"} | memory
    machine = {"cores": cores, "frequency": "1GHz", "memory": memory}
    return jl.simulate(jl.Scenario.of({"machine": machine, "workload": workload, "replications": 1}))


def phases(work="50us", phases=1, **program):
    return {"kind": "phases", "phases": phases, "work": work} | program


def counters(**region):
    shared = {"size": 64, "share": 0.1, "writes": 0.5, "shared": "counters"} | region
    return {"data": {"own": {"size": "1KiB"}, "counters": shared}}


def side_by_side(*programs):
    tasks = {f"task {core}": program | {"cores": core} for core, program in enumerate(programs)}
    return {"kind": "tasks", "duration": "100us", "tasks": tasks}


@pytest.fixture
def batches(monkeypatch):
    calls, advance = [], detailed.DetailedMemory._advance
    monkeypatch.setattr(detailed.DetailedMemory, "_advance", lambda *call: calls.append(call) or advance(*call))
    return calls


@pytest.fixture
def whole_quanta(monkeypatch):
    return lambda: monkeypatch.setattr(Contention, "turn", lambda *_: MAX_TIME_NS)


@pytest.mark.parametrize("cores", [2, 5])
@pytest.mark.parametrize(("shared", "cpi"), [("counters", 1 + TRANSFER / 50), (None, 1)])
def test_threads_that_write_one_line_by_turns_pay_a_transfer_for_each_write(cores, shared, cpi):
    profile = {"references": 0.02, "data": {"counter": {"size": 64, "writes": 1, "shared": shared}}}
    result = simulate(phases("20us", profile=profile), cores)
    assert result.summary["cpi"] == pytest.approx(cpi, abs=0.02)
    assert not (shared and result.warnings)


@pytest.mark.parametrize(
    ("workload", "cores", "memory"),
    [
        (phases("20us", profile=counters(share=0.8)), 2, {}),
        (phases(profile=counters(share=0.02)), 3, {}),
        (phases(profile=counters(writes=0.05)), 3, {"coherence": "moesi"}),
        (phases(profile=counters(size="16KiB", skew=8)), 3, {}),
        (phases(profile=counters(size=256, burst=8)), 3, {}),
        (phases("100us", profile=counters(size="1KiB")), 2, {"sample": 4}),
        (phases("1us", 50, profile=counters()), 2, {}),
        (side_by_side({"profile": counters(writes=1)}, {"profile": counters(writes=0)}), 2, {}),
        (side_by_side({"profile": counters()}, {"profile": counters(), "start": "45us"}), 2, {}),
    ],
)
def test_sharing_costs_what_it_does_when_references_interleave_as_they_happen(workload, cores, memory, whole_quanta):
    cpi = simulate(workload, cores, **memory).summary["cpi"]
    whole_quanta()
    exact = simulate(workload, cores, quantum="4ns", **memory).summary["cpi"]
    assert cpi == pytest.approx(exact, rel=0.04)
    assert simulate(workload, cores, **memory).summary["cpi"] < 0.93 * exact


@pytest.mark.parametrize("region", [{"writes": 0}, {"shared": None}, {"size": "4MiB"}])
def test_threads_that_do_not_fight_keep_their_whole_quanta(region, batches, whole_quanta):
    workload = phases(profile=counters(**region))
    summary, count = simulate(workload).summary, len(batches)
    whole_quanta()
    assert simulate(workload).summary["runtime_ns"] == summary["runtime_ns"]
    assert len(batches) == 2 * count


def test_a_thread_that_is_left_alone_gets_whole_quanta_again(batches):
    simulate(phases("5ms", threads=1, profile=counters()), quantum="1us")
    assert sum(time == 1000 for *_, time, _, _ in batches) > 4900


def trace_of(path, counter, quiet=0):
    """A write to the counter every 50 instructions, after `quiet` instructions without one."""
    path.write_text("2 1000\n" * quiet + ("2 1000\n" * 50 + f"1 {counter:x}\n") * 4000)
    return {"file": path, "format": "din"}


@pytest.mark.parametrize(
    ("second", "shared", "cpi"), [(0x8008, "program", 1 + TRANSFER / 50), (0x8040, "program", 1), (0x8008, None, 1)]
)
def test_traces_of_one_address_space_fight_over_a_line_until_it_is_padded(tmp_path, second, shared, cpi):
    traces = [trace_of(tmp_path / f"{n}.din", at) | {"shared": shared} for n, at in enumerate((0x8000, second))]
    result = simulate(side_by_side(*({"trace": trace} for trace in traces)))
    assert result.summary["cpi"] == pytest.approx(cpi, abs=0.02)


def test_a_fight_late_in_a_trace_shows(tmp_path):
    trace = trace_of(tmp_path / "late.din", 0x8000, quiet=1_200_000) | {"shared": "program"}
    result = simulate(phases("1300us", trace=trace))
    assert result.summary["runtime_ns"] - 1_300_000 == pytest.approx(2000 * TRANSFER, rel=0.1)


def test_transfers_are_counted_where_they_are_free_and_the_run_says_that_they_are(tmp_path):
    trace = trace_of(tmp_path / "counter.din", 0x8000) | {"shared": "program"}
    result = simulate(phases("20us", trace=trace), transfer=0)
    assert result.tables["memory_events"].set_index("event")["count"]["invalidations"] == pytest.approx(800, rel=0.1)
    assert any("Give machine.memory.transfer" in each for each in result.warnings)


def test_analytic_memory_refuses_a_fight_that_would_spoil_its_answer():
    with pytest.raises(jl.InputError, match="write the shared region 'counters' so often"):
        simulate(phases(profile=counters()), kind="analytic")
    with pytest.raises(jl.InputError, match="so often"):
        simulate(side_by_side({"profile": counters(writes=0)}, {"profile": counters(writes=1)}), kind="analytic")


@pytest.mark.parametrize("region", [{"share": 0.001}, {"writes": 0}, {"size": "64MiB"}])
def test_analytic_memory_takes_sharing_that_costs_little(region):
    workload = phases("200us", profile=counters(**region))
    cpi = simulate(workload, kind="analytic").summary["cpi"]
    assert cpi == pytest.approx(simulate(workload).summary["cpi"], rel=0.05)


def test_threads_of_one_core_do_not_fight():
    workload = side_by_side(*[{"profile": counters()}] * 2) | {"duration": "50ms"}
    workload["tasks"]["task 1"]["cores"] = 0
    assert simulate(workload, kind="analytic").summary["cpi"] == pytest.approx(1, abs=0.01)
