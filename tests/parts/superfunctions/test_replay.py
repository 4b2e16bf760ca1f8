"""Recorded systems. On a core of width 1 at 1 GHz, an instruction takes a nanosecond."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.engine.events import Occupied
from jitterlab.parts.core import stints
from jitterlab.parts.memory import heatmaps
from jitterlab.parts.superfunctions.functions import Began, Ended
from jitterlab.recordings.instructions.system import KERNEL, NOBODY, OUTSIDE, OWN, PER_CPU, PROGRAM
from jitterlab.simulation.plan import Plan
from tests.instruction_recordings import Instruction
from tests.parts.superfunctions.mixes import TECHNIQUES, heard, scheduler
from tests.system_recordings import BLOCK, Guest, server

SCHEDULERS = ("cfs", "eevdf", "fifo", "round-robin", *TECHNIQUES)
CACHES = {
    "latency": "50ns",
    "caches": {
        "l1i": {"level": 1, "holds": "instructions", "size": "16KiB", "ways": 4},
        "l1d": {"level": 1, "holds": "data", "size": "16KiB", "ways": 4},
        "l2": {"level": 2, "size": "1MiB", "ways": 16, "latency": 20, "shared_by": "all"},
    },
}


def replay(recording, cores=1, chosen="cfs", memory=None, **keys):
    machine = {"cores": cores, "frequency": "1GHz", "pipeline": {"width": 1}} | ({"memory": memory} if memory else {})
    workload = {"kind": "replay", "recording": recording} | keys
    return jl.Scenario(replications=1, machine=machine, scheduler=scheduler(chosen), workload=workload)


def spans(scenario):
    return [(each.core, each.task, each.start, each.end) for each in heard(scenario, Occupied)[1] if each.task]


def by_type(result, column="instructions"):
    return result.tables["superfunctions"].set_index("name")[column].to_dict()


@pytest.fixture(scope="module")
def disk_server(tmp_path_factory):
    return server(tmp_path_factory.mktemp("systems") / "server.parquet", requests=10)


def test_one_core_runs_the_guest_as_it_was_without_its_scheduler(disk_server):
    assert [span[1:] for span in spans(replay(disk_server))[:6]] == [
        ("server 0.0", 0, 3200),
        ("server 0.0", 3200, 4800),
        ("disk", 9800, 10_120),
        ("BLOCK", 10_120, 11_720),
        ("server 0.0", 11_720, 13_320),
        ("server 0.0", 13_320, 16_520),
    ]
    assert jl.simulate(replay(disk_server)).summary["runtime_ns"] == disk_server.span_ns - 10 * 10 * BLOCK


def test_no_wait_lasts_longer_than_the_longest(disk_server):
    usual, cut = (jl.simulate(replay(disk_server, longest_wait=each)).summary["runtime_ns"] for each in ("1s", "1us"))
    assert usual - cut == 10 * 4000


@pytest.mark.parametrize("chosen", SCHEDULERS)
def test_every_scheduler_runs_every_instruction_of_every_copy_once(disk_server, chosen):
    result = jl.simulate(replay(disk_server, 4, chosen, CACHES, copies=3))
    blocks = {"app": 400, "read": 200, "write": 200, "disk": 20, "BLOCK": 100}
    assert by_type(result) == {name: 3 * 10 * BLOCK * count for name, count in blocks.items()}
    assert by_type(result, "started") == {"app": 3, "read": 30, "write": 30, "disk": 30, "BLOCK": 30}
    retired = result.summary["retired_per_second"] * result.summary["runtime_ns"] / 1e9
    assert retired == pytest.approx(sum(by_type(result).values()))


def test_threads_that_took_turns_on_one_cpu_run_side_by_side_until_one_needs_the_other(tmp_path):
    guest = Guest()
    guest.run("app", 100, 0)
    waiting = guest.run("futex", 10, 0)
    guest.run("app", 300, 1)
    waking = guest.run("futex", 10, 1)
    guest.run("app", 50, 1)
    guest.run("futex", 10, 0, resumes=waiting, woken_by=waking)
    guest.run("app", 100, 0)
    assert jl.simulate(replay(guest.save(tmp_path / "a"), 2)).summary["runtime_ns"] == (310 + 110) * BLOCK


def test_the_time_that_one_guest_cpu_lost_to_another_is_no_wait(tmp_path):
    guest = Guest()
    call = guest.run("read", 1000, 0)
    guest.run("app", 1000, 1, cpu=1)
    guest.stints[-1]["start_ns"] = 0  # they take turns, and both end at 2000 blocks
    guest.idle(700)
    guest.run("read", 10, resumes=call, woken_by=guest.run("disk", 10, NOBODY))
    assert jl.simulate(replay(guest.save(tmp_path / "a"), 2)).summary["runtime_ns"] == 1020 * BLOCK + 700


def test_an_interrupt_does_not_wait_for_the_end_of_a_long_stint_on_another_cpu(tmp_path):
    guest = Guest()
    guest.run("app", 20_000, 0)
    guest.now = 0
    call = guest.run("read", 10, 1, cpu=1)
    guest.run("read", 10, 1, cpu=1, resumes=call, woken_by=guest.run("disk", 10, NOBODY, cpu=1))
    guest.run("app", 10_000, 1, cpu=1)
    runtime = jl.simulate(replay(guest.save(tmp_path / "a"), 2)).summary["runtime_ns"]
    assert 20_000 * BLOCK <= runtime <= 20_010 * BLOCK  # the interrupt may come to either core


def test_a_left_out_client_answers_after_as_long_as_it_took(tmp_path):
    guest = Guest()
    call = guest.run("read", 10)
    guest.idle(7000)
    guest.run("read", 10, resumes=call, woken_by=OUTSIDE)
    guest.stints[-1]["woken_ns"] -= 2000  # it went on for a while after the wake-up
    assert jl.simulate(replay(guest.save(tmp_path / "a"))).summary["runtime_ns"] == 20 * BLOCK + 5000


def test_a_bottom_half_follows_the_call_that_raised_it_and_a_timer_stays_on_its_core(tmp_path):
    guest = Guest()
    for _ in range(40):
        guest.run("app", 100)
        guest.run("timer", 50)
        guest.run("app", 100)
        call = guest.run("write", 100)
        guest.run("NET_RX", 50, parent=call)
        guest.run("write", 100, resumes=call)
    recording = guest.save(tmp_path / "a")
    assert [span[1] for span in spans(replay(recording))[:6]] == ["a 0.0", "timer", "a 0.0", "a 0.0", "NET_RX", "a 0.0"]
    began = [each.function for each in heard(replay(recording, 4, "schedtask"), Began)[1]]
    assert {each.parent.routine.name for each in began if each.routine.name == "NET_RX"} == {"write"}
    ran = spans(replay(recording, 4, "schedtask"))
    ended_on = {(core, end) for core, name, _, end in ran if name in ("a 0.0", "timer")}
    assert all((core, start) in ended_on for core, name, start, _ in ran if name == "timer")


@pytest.mark.parametrize("woken_by", [NOBODY, OUTSIDE])
def test_a_rare_thread_keeps_its_share_when_the_recording_goes_round(tmp_path, woken_by):
    guest = Guest()
    guest.run("app", 450)
    guest.run("kworker", 100, 1, woken_by=woken_by)
    guest.run("app", 450)
    result = jl.simulate(replay(guest.save(tmp_path / "a"), 4, duration="2ms", longest_wait="0ns"))
    assert result.summary["bottom_half_share"] == pytest.approx(0.1, abs=0.002)


def test_a_thread_that_is_asleep_at_the_start_costs_no_switch(tmp_path):
    guest = Guest()
    waking = guest.run("app", 1000)
    guest.run("app", 1, 1, woken_by=waking)
    scenario = replay(guest.save(tmp_path / "a")).update({"scheduler.switch_cost": "1us"})
    assert jl.simulate(scenario).summary["runtime_ns"] == 1001 * BLOCK + 2 * 1000


def test_copies_begin_at_different_points_so_that_the_mix_is_right_at_once(tmp_path):
    guest = Guest()
    guest.run("app", 300)
    for _ in range(10):
        guest.run("read", 10)
    result = jl.simulate(replay(guest.save(tmp_path / "a"), 40, copies=40, duration="100ns"))
    assert (result.summary["application_share"], result.summary["fairness"]) == pytest.approx((0.75, 1))


def test_copies_also_begin_inside_a_long_stint(tmp_path):
    guest = Guest()
    guest.run("app", 30_000)
    guest.run("timer", 10)
    guest.run("read", 10_000)
    result = jl.simulate(replay(guest.save(tmp_path / "a"), 40, copies=40, duration="320us"))
    assert result.summary["application_share"] == pytest.approx(0.75, abs=0.03)
    assert by_type(result, "started")["timer"] == pytest.approx(20, abs=2)


def test_a_run_that_is_too_short_for_all_copies_to_get_as_far_says_so(disk_server):
    short, long = (jl.simulate(replay(disk_server, 1, "fifo", copies=4, duration=each)) for each in ("6us", "500us"))
    assert ["Jain's index" in " ".join(each.warnings) for each in (short, long)] == [True, False]


def test_copies_of_a_periodic_program_are_not_in_lock_step(tmp_path):
    guest = Guest()
    for _ in range(100):
        guest.run("app", 10)
        guest.run("read", 10)
    result = jl.simulate(replay(guest.save(tmp_path / "a"), 100, copies=100, duration="50ns"))
    assert result.summary["application_share"] == pytest.approx(0.5, abs=0.15)


def test_the_base_cpi_is_the_mean_of_the_replications(tmp_path):
    guest = Guest()
    guest.code["read"] = [guest.program.block(*[Instruction(reads=(3,), writes=(3,))] * BLOCK)]
    guest.run("app", 1000)
    guest.run("read", 1000)
    scenario = replay(guest.save(tmp_path / "a"), duration="1us")
    summary = jl.simulate(scenario.update({"machine.pipeline.width": 4, "replications": 20})).summary
    assert 0.3 < summary["base_cpi_low"] < summary["base_cpi"] < summary["base_cpi_high"] < 0.95


@pytest.mark.parametrize(
    ("space", "cores", "lines"), [(OWN, 2, 4), (PROGRAM, 2, 1), (KERNEL, 2, 1), (PER_CPU, 2, 2), (PER_CPU, 1, 1)]
)
def test_four_copies_share_code_and_the_pages_that_the_recording_says(tmp_path, space, cores, lines):
    guest = Guest(lines=8)
    guest.run("app", 80, touches=("r", 2**24))
    guest.share(2**24, space)
    result = jl.simulate(replay(guest.save(tmp_path / "a"), cores, memory=CACHES, copies=4))
    assert result.tables["caches"].set_index("level").loc["l2", "misses"] == 8 + lines


def test_two_recordings_share_a_kernel_only_if_it_is_the_same(tmp_path):
    def misses(*kernels):
        guest = Guest()
        guest.run("app", 8)
        guest.run("read", 8)
        both = [
            guest.save(tmp_path / f"{name}{kernel}", kernel=kernel) for name, kernel in zip("ab", kernels, strict=True)
        ]
        result = jl.simulate(replay(both, memory=CACHES))
        return result.tables["caches"].set_index("level").loc["l2", "misses"], len(result.tables["superfunctions"])

    assert (misses("6.1", "6.1"), misses("6.1", "6.2")) == ((24, 3), (32, 4))


def test_recordings_whose_files_are_named_alike_all_run(tmp_path):
    guest = Guest()
    guest.run("app")
    result = jl.simulate(replay([guest.save(tmp_path / name) for name in ("a 2", "a.x", "a.y")]))
    assert list(result.tables["applications"]["program"]) == ["a 2", "a", "a 3"]


def test_schedtask_gains_where_each_type_fits_a_cache_and_all_do_not(disk_server):
    linux, ours = (
        jl.simulate(replay(disk_server, 8, chosen, CACHES, copies=32, warm_up="150us", duration="300us")).summary
        for chosen in ("cfs", "schedtask")
    )
    assert 1 - ours["icache_hit"] < (1 - linux["icache_hit"]) / 2
    assert ours["instructions_per_second"] > 1.2 * linux["instructions_per_second"]


def test_the_log_of_fetched_lines_has_room_for_all_of_a_long_stint(tmp_path, monkeypatch):
    def take(self):
        found.append((self._system.logged, len(self._log)))
        empty(self)

    guest, found, empty = Guest(lines=400), [], heatmaps.Heatmaps.empty_log
    guest.run("app", 400)
    guest.run("read", 1)
    monkeypatch.setattr(heatmaps, "_LOGGED", 8)
    monkeypatch.setattr(heatmaps.Heatmaps, "empty_log", take)
    jl.simulate(replay(guest.save(tmp_path / "a"), 2, "schedtask", CACHES | {"quantum": "1ms"}))
    logged, room = found[0]
    assert 390 < logged <= room


def test_a_chunk_that_was_dropped_is_decoded_again_alike(tmp_path, monkeypatch):
    guest = Guest()
    for turn in range(30):
        guest.run(("app", "read")[turn % 2], 40, touches=("w", 2**24 + 4096 * (turn % 7)))
    whole, cut = guest.save(tmp_path / "a"), guest.save(tmp_path / "a.cut", blocks_a_chunk=90)
    monkeypatch.setattr(stints, "_decoded", stints.Timed.decoded)
    one, many = (jl.simulate(replay(each, memory=CACHES, duration="100us")).tables["caches"] for each in (whole, cut))
    assert list(one["misses"]) == list(many["misses"])
    assert list(one["accesses"]) == pytest.approx(list(many["accesses"]), abs=BLOCK)


@st.composite
def guests(draw):
    """Any threads on two CPUs, which any earlier stint may wake."""
    guest = Guest(lines=2)
    for row in range(draw(st.integers(1, 12))):
        name = draw(st.sampled_from(["app", "read", "kworker"] + ["disk", "BLOCK", "schedule"] * bool(row)))
        is_own, earlier = name in ("app", "read", "kworker"), st.integers(0, max(row - 1, 0))
        guest.idle(draw(st.sampled_from([0, 300])))
        guest.run(
            name,
            draw(st.integers(1, 9)),
            (2 if name == "kworker" else draw(st.integers(0, 1))) if is_own else NOBODY,
            cpu=draw(st.integers(0, 1)),
            parent=draw(st.none() | earlier) if name == "BLOCK" else None,
            woken_by=draw(st.integers(OUTSIDE, row - 1)) if is_own else NOBODY,
        )
    return guest


@settings(max_examples=30)
@given(guests(), st.sampled_from(SCHEDULERS))
def test_any_guest_goes_round_for_ever_in_its_own_proportions(tmp_path_factory, guest, chosen):
    recording = guest.save(tmp_path_factory.mktemp("guest") / "a")
    names = recording.system.types["name"][recording.system.stints["type"]]
    a_lap = Counter(name for name in names if name in ("read", "disk", "BLOCK"))
    _, ended = heard(replay(recording, 8, chosen, copies=2, duration="25us"), Ended)
    counts = Counter(each.function.routine.name for each in ended)
    laps = [counts[name] / count / 2 for name, count in a_lap.items()]
    assert all(each >= 25_000 // recording.span_ns // 2 - 2 for each in laps)
    if chosen == "cfs" and laps:
        assert max(laps) - min(laps) <= 3 + 0.05 * max(laps)


def test_a_stint_that_ends_inside_a_block_is_damage(tmp_path):
    guest = Guest()
    guest.run("app")
    guest.run("read")
    guest.stints[0]["instructions"] -= 1
    guest.stints[1]["instructions"] += 1
    with pytest.raises(jl.InputError, match="is damaged: its stints"):
        jl.simulate(replay(guest.save(tmp_path / "a")))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workload.warm_up": "1us"}, "workload.warm_up: it needs a duration"),
        ({"workload.copies": 10**8}, "workload.copies: .*limit"),
        ({"workload.instructions": 5}, "workload.instructions: .*this is a recording of a whole system"),
        ({"machine.memory": CACHES | {"sample": 2}}, "machine.memory.sample: .*each of its misses"),
        ({"machine.memory": CACHES | {"kind": "analytic"}}, "machine.memory.kind: "),
    ],
)
def test_bad_input_names_its_key(disk_server, changes, message):
    with pytest.raises(jl.InputError, match=message):
        replay(disk_server).update(changes)


def test_the_threads_of_one_guest_are_not_spread_over_nodes(tmp_path):
    guest = Guest()
    guest.run("app", 10, 1, woken_by=guest.run("app", 10, 0))
    workload = {"kind": "replay", "recording": guest.save(tmp_path / "a")}
    with pytest.raises(jl.InputError, match=r"cluster\.cores_per_node: .*share one kernel"):
        jl.Scenario(cluster={"ranks": 2, "cores_per_node": 1}, workload=workload)


def test_a_replay_knows_its_size_and_an_endless_one_is_refused(disk_server):
    assert Plan(replay(disk_server, 2, copies=3, duration="1ms")).steps == pytest.approx(2 * 10**6 * 8 / (800 * BLOCK))
    with pytest.raises(jl.InputError, match="the limit is"):
        jl.simulate(replay(disk_server, duration="100000s"))


def test_recorded_and_invented_programs_run_together(disk_server):
    invented = {"p": {"instructions": 1000, "calls": {"fork": 1}, "events": 5}}
    both = {
        "kind": "superfunctions",
        "spread": 0,
        "programs": invented,
        "recordings": {"s": {"recording": disk_server}},
    }
    result = jl.simulate(replay(disk_server, 2).update({"workload": both}))
    assert (by_type(result)["p"], by_type(result)["write"]) == (5000, 10 * 200 * BLOCK)
    assert list(result.tables["applications"]["program"]) == ["p", "s"]


def test_run_takes_the_file_as_a_program(cli, disk_server):
    ran = cli("run", "--program", disk_server.path, "--set", "replications=1")
    assert (ran.status, "Under eevdf" in ran.out, "0x" in ran.out) == (0, True, False)
