import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.predict import validate

FREE_BARRIER = jl.Scenario(workload=jl.Phases(phases=100))


def node(span_ns=10**9, host=None, **sources):
    """A recording of one CPU with periodic sources, each given as (period, length) in microseconds."""
    rows = [
        (start, 1000 * length, name)
        for name, (period, length) in sources.items()
        for start in range(500 * period, span_ns, 1000 * period)
    ]
    return jl.Recording(
        events=pd.DataFrame(rows, columns=["start_ns", "duration_ns", "source"]), span_ns=span_ns, host=host
    )


@pytest.mark.parametrize("case", range(4))
def test_means_agree_with_loggopsim_on_real_noise(reference, case):
    row = pd.read_csv(reference / "loggops/real_noise_stats.csv", comment="#").iloc[case]
    summary = jl.scale(
        reference / "recordings/netgauge" / row["trace"], ranks=[row["ranks"]], phases=10, replications=400
    ).summary
    assert summary["ideal_ns"] == row["noise_free_ns"]
    assert summary["runtime_ns"] == pytest.approx(row["mean_ns"], rel=0.01 if row["ranks"] == 64 else 0.025)


def test_periodic_noise_goes_from_its_share_to_its_length_in_every_phase():
    result = jl.scale(FREE_BARRIER.with_noise(node(timer=(10_000, 100))), ranks="4096,1", map_work=["1ms", "2ms"])
    assert result.tables["scaling"]["slowdown"].tolist() == pytest.approx([1 / 0.99 - 1, 0.1], rel=0.12)
    assert result.summary["slowdown"] == result.tables["scaling"]["slowdown"].iloc[-1]
    assert result.tables["map"].query("ranks == 4096")["slowdown"].tolist() == pytest.approx([0.1, 0.05], rel=0.12)


def test_a_scenarios_machine_becomes_a_node_and_its_unnamed_network_is_free():
    scenario = jl.Scenario.preset("minimal").update({"workload.phases": 20})
    result = jl.scale(scenario, ranks=[16])
    assert result.summary["runtime_ns"] == jl.simulate(scenario).summary["runtime_ns"]
    assert any("messages cost nothing" in warning for warning in result.warnings)


def test_only_keys_that_the_user_gave_are_said_to_have_no_effect():
    def unused(changes, **options):
        warnings = jl.scale(FREE_BARRIER.update(changes), ranks=4, **options).warnings
        return [warning.split()[0] for warning in warnings if "no effect" in warning]

    assert unused({}) == unused({"machine.cores": 8}, what_if=True) == []
    assert unused({"machine.groups": [2]}) == ["machine.groups"]
    assert unused({"machine.cores": 8}) == ["cluster.cores_per_node"]


def test_remedies_have_their_closed_forms():
    noise = {
        "timer": jl.Periodic(period="10ms", duration="20us"),
        "slurmd": jl.Periodic(period="100ms", duration="500us"),
    }
    scenario = jl.Scenario(
        cluster={"ranks": 4096, "cores_per_node": 8}, workload=jl.Phases(phases=200), noise=noise, replications=3
    )
    remedies = jl.scale(scenario, ranks=[4096], what_if=True).tables["remedies"]
    expected = {"align the noise": 0.007, "reserve a core": 8 / 7 + 0.02 - 1, "tickless kernel": 0.5}
    assert remedies["remedy"].tolist() == list(expected)
    assert remedies["slowdown"].tolist() == pytest.approx(list(expected.values()), abs=0.002)


def test_leaving_out_the_outlier_gives_the_quiet_nodes_slowdown():
    nodes = [node(host=f"n{n}", timer=(10_000, 10)) for n in range(5)] + [
        node(host="sick", timer=(10_000, 10), leak=(20_000, 900))
    ]
    remedies = (
        jl.scale(FREE_BARRIER.with_noise(nodes), ranks=[1024], what_if=True).tables["remedies"].set_index("remedy")
    )
    assert remedies.loc["leave out outliers", "slowdown"] == pytest.approx(0.01, abs=0.002)
    assert remedies.loc["leave out outliers", "note"] == "without sick"


def ticks_with_a_way_in(stall_ns=0):
    """Every 4 ms, 4 us in the handler between twice 8 us unattributed. Every 50th tick ends a stall."""
    rows = []
    for number, start in enumerate(range(10**6, 10**9, 4 * 10**6)):
        before = 8000 + stall_ns * (number % 50 == 0)
        rows += [(start, before, "unattributed", number), (start + before, 4000, "irq/local_timer", number)]
        rows += [(start + before + 4000, 8000, "unattributed", number)]
    return jl.Recording(
        events=pd.DataFrame(rows, columns=["start_ns", "duration_ns", "source", "detour"]), span_ns=10**9
    )


@pytest.mark.parametrize(("stall_ns", "left"), [(0, 0), (984_000, 0.005)])
def test_a_removed_source_takes_its_way_in_and_out_along_but_no_stall(stall_ns, left):
    recording = ticks_with_a_way_in(stall_ns)
    tables = jl.scale(FREE_BARRIER.with_noise(recording), ranks=[1], what_if=True).tables
    removed = FREE_BARRIER.with_noise(recording).update({"noise.recording.without": "irq/local_timer"})
    found = [
        tables["remedies"].set_index("remedy")["slowdown"]["tickless kernel"],
        tables["what_if"].set_index("source")["slowdown_without"]["irq/local_timer"],
        jl.scale(removed, ranks=[1]).summary["slowdown"],
    ]
    assert found == pytest.approx([left] * 3, rel=0.1)


@pytest.mark.parametrize(("cpus", "details", "size"), [(32, {}, 32), (2, {"node_cpus": 64}, 64), (2, {}, 16)])
def test_the_reserved_core_is_one_of_the_recorded_nodes_size(cpus, details, size):
    events = pd.DataFrame({"cpu": range(cpus), "start_ns": 10**6 * np.arange(cpus), "duration_ns": 50_000})
    recording = jl.Recording(events=events.assign(source="slurmd"), span_ns=10**8, details=details)
    remedies = jl.scale(FREE_BARRIER.with_noise(recording), ranks=[128], phases=5, what_if=True).tables["remedies"]
    assert remedies.set_index("remedy")["slowdown"]["reserve a core"] == pytest.approx(1 / (size - 1), rel=1e-3)


def test_the_reserved_core_is_the_housekeeping_cpu_even_without_names():
    quiet, busy = node(timer=(1000, 10)), node(chores=(730, 100))
    cpus = pd.concat([each.events.assign(cpu=cpu) for cpu, each in enumerate([busy, quiet])]).drop(columns="source")
    scenario = FREE_BARRIER.with_noise(jl.Recording(events=cpus, span_ns=10**9))
    remedies = jl.scale(scenario, ranks=[16], what_if=True).tables["remedies"].set_index("remedy")
    second_tick = 1 - (1 - (1 / 15 + 0.01)) ** 15  # the chance that some rank meets two in a phase
    assert remedies["slowdown"]["reserve a core"] == pytest.approx(1 / 15 + 0.01 * (1 + second_tick), abs=0.001)


def test_remedies_that_need_names_are_unknown_without_them():
    nameless = jl.Recording(events=node(timer=(4000, 20)).events.drop(columns="source"), span_ns=10**9)
    remedies = jl.scale(nameless, ranks=[16], what_if=True).tables["remedies"].set_index("remedy")["slowdown"]
    assert remedies.isna().to_dict() == {"align the noise": False, "tickless kernel": True, "reserve a core": True}


@pytest.mark.parametrize(("ranks", "warned"), [(100, False), (1000, True)])
def test_a_recording_too_short_for_the_size_says_how_long_it_should_be(ranks, warned):
    warnings = jl.scale(node(timer=(4000, 20)), ranks=[ranks], phases=2).warnings
    assert any("too short" in warning and "at least 10 s" in warning for warning in warnings) is warned


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--timeline", "missing/t.json"],
        ["run", "--engine", "arrays", "--set", "workload.duration=1s"],
        ["run", "--require", "slowdwn<1"],
        ["scale", "--export-goal", "missing/p.goal"],
        ["scale", "--ranks", "banana"],
        ["scale", "--map", "soon"],
        ["scale", "--goal", "missing.goal"],
        ["scale", "--collective", "alltoall"],
    ],
)
def test_nothing_is_measured_for_a_command_that_will_be_refused(cli, monkeypatch, arguments):
    monkeypatch.setitem(vars(jl), "measure", lambda *_, **__: pytest.fail("it measured"))
    assert cli(*arguments, "--measure", "1h").status == 2


def test_the_command_takes_loggopsims_notation_and_exports_what_it_ran(cli):
    network = ["--network", "L=1000,o=0.5us,G=0.25"]
    quiet = [
        "--set",
        "noise={}",
        "--ranks",
        "1,4",
        "--phases",
        "2",
        "--work",
        "1us",
        "--collective",
        "allreduce",
        "--size",
        "401B",
    ]
    ran = cli("scale", *network, *quiet, "--export-goal", "a.goal", "--json").json
    assert [row["runtime_ns"] for row in ran["tables"]["scaling"]] == [2000, 2 * (1000 + 2 * 2100)]
    assert cli("scale", "--goal", "a.goal", *network, "--json").json["summary"]["runtime_ns"] == 10_400


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ranks", "1,1000000000"], "above the limit of 16,777,216"),
        (["--ranks", "0"], "not a count of ranks"),
        (["--ranks", "1000000", "--collective", "allreduce-ring"], "the limit is"),
        (["--collective", "alltoall"], "'allreduce-ring'"),
        (["--size", "-8B"], "negative"),
        (["--network", "L=-1"], "L: '-1ns' is negative"),
        (["--network", "X=1"], "X: unknown key"),
        (["--network", "pizdaint"], "Did you mean 'piz-daint'?"),
        (["--rules", "loggopsim"], "--goal"),
        (["--goal", "a.goal", "--program", "b.goal"], "Give one of them"),
        (["shared-core"], "needs a phases workload"),
    ],
)
def test_bad_options_are_refused_at_once(cli, arguments, message):
    ran = cli("scale", *arguments)
    assert ran.status == 2
    assert message in ran.err


@pytest.mark.slow
def test_validate_runs_the_real_program_and_daemons_slow_it():
    """How close the predictions come is a benchmark, since it depends on the machine's mood."""
    cases = jl.validate("4s").tables["cases"].groupby("daemons")
    assert cases.size().tolist() == [3, 3, 3]
    assert (cases.get_group("heavy")[["predicted", "measured"]] > 0.05).all(axis=None)


def test_validate_times_the_undisturbed_program_again_when_it_was_disturbed(monkeypatch):
    stalls = [100_000]  # an empty phase that seems longer than one with work

    def time_phases(cpus, iterations, phases):
        return np.full(phases, 300 + 2 * iterations + (stalls.pop() if stalls and not iterations else 0))

    monkeypatch.setattr(validate, "time_phases", time_phases)
    assert validate._iteration_and_barrier_ns((0,)) == (2, 300)
    stalls += [100_000] * 5
    with pytest.raises(jl.JitterlabError, match="too busy"):
        validate._iteration_and_barrier_ns((0,))


def test_a_validation_prediction_follows_from_the_recording_alone():
    assert validate._predict(node(timer=(1000, 200)), 100_000, seed=1) == pytest.approx(0.25, abs=0.002)
    assert np.isclose(validate._predict(node(timer=(1000, 500)), 100_000, seed=1), 1, atol=0.005)


def aligned_slowdown(noise, ranks):
    remedies = jl.scale(FREE_BARRIER.with_noise(noise), ranks=[ranks], what_if=True).tables["remedies"]
    return remedies.set_index("remedy").loc["align the noise", "slowdown"]


def test_aligning_still_pays_for_the_noisiest_cpu_in_use():
    quiet, busy = node(timer=(1000, 10)), node(timer=(1000, 100))
    cpus = pd.concat([each.events.assign(cpu=cpu) for cpu, each in enumerate([quiet, quiet, busy, quiet])])
    uneven = jl.Recording(events=cpus, cpus=(0, 1, 2, 3), span_ns=10**9)
    assert aligned_slowdown(uneven, 64) == pytest.approx(1 / 0.9 - 1, abs=0.001)
    assert aligned_slowdown(uneven, 2) == pytest.approx(2 / 16 / 0.9 + 14 / 16 / 0.99 - 1, abs=0.003)  # once a node
    assert aligned_slowdown([quiet, quiet, busy, quiet], 64) == pytest.approx(1 / 0.9 - 1, abs=0.001)


def test_aligning_one_rank_does_not_give_it_the_worst_of_many_nodes():
    assert aligned_slowdown([node(timer=(1000, 10))] * 9 + [node(timer=(1000, 100))], 1) < 0.06


def test_runs_that_missed_the_rare_detours_leave_the_upper_end_open():
    noise = {"timer": jl.Periodic(period="4ms", duration="20us"), "stall": jl.Poisson(rate="0.01Hz", duration="1s")}
    result = jl.scale(FREE_BARRIER.update({"noise": noise}), ranks=[1, 2], phases=10)
    assert result.tables["scaling"]["slowdown_high"].isna().all()
    assert "no upper bound" in result.headline
    assert any("in the long run this noise takes 1.5%" in warning for warning in result.warnings)
    assert jl.scale(node(timer=(4000, 20)), ranks=[1, 2]).tables["scaling"]["slowdown_high"].notna().all()


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (["--ranks", "1,024"], "write 1,024 as 1024"),
        (["--set", "machine.cores=64"], "cluster.cores_per_node"),
        (["--set", "workload.duration=1s"], "no fixed duration"),
    ],
)
def test_slips_on_the_command_line_get_their_fix(cli, arguments, fix):
    ran = cli("scale", *arguments)
    assert ran.status == 2
    assert fix in ran.err


def test_a_schedule_says_when_its_network_is_free_and_its_noise_an_example(tmp_path):
    goal = tmp_path / "one.goal"
    goal.write_text("num_ranks 1\nrank 0 {\ncalc 1000\n}\n")
    warnings = " ".join(jl.scale(jl.Scenario.preset(), goal=goal).warnings)
    assert "names no network" in warnings
    assert "is an example" in warnings
    assert jl.scale(goal=goal).warnings == []


@pytest.mark.parametrize(
    ("part", "keys"),
    [("dvfs", {"kind": "compensate"}), ("memory", {"caches": {"l1": {"level": 1, "size": "32KiB", "ways": 4}}})],
)
def test_parts_of_a_machine_that_ranks_lack_are_refused(part, keys):
    with pytest.raises(jl.InputError, match=f"machine.{part}: .*would ignore it"):
        jl.scale(FREE_BARRIER.update({f"machine.{part}": keys}), ranks=2)
