"""The bus and the memory channel, against closed forms and against a queue of single transfers."""

import numpy as np
import pytest
import simpy

import jitterlab as jl
from jitterlab.parts.bus.bandwidth import bytes_a_nanosecond
from jitterlab.parts.bus.interconnect import Interconnect

LINE, SERVICE, QUANTUM = 64, 10, 100_000
BANDWIDTH = "6.4GB/s"


def waits(gaps, *, bus=BANDWIDTH, memory=None, to_memory=1.0, foreign=(), quanta=60):
    """Return the bus, and each core's mean wait and rate, if it would make a transfer every `gap` ns alone."""
    env = simpy.Environment()
    link = Interconnect(env, (bus, memory), 0, len(gaps), QUANTUM)
    link.foreign = [core in foreign for core in range(len(gaps))]
    done, ends = np.zeros(len(gaps)), np.zeros(len(gaps))

    def core(number):
        count = round(QUANTUM / gaps[number])
        while True:
            delay = link.carry(number, env.now, QUANTUM, (count, count * LINE, int(count * LINE * to_memory)), True)
            done[number], ends[number] = done[number] + count, env.now + QUANTUM + delay
            yield env.timeout(QUANTUM + delay)

    for number in range(len(gaps)):
        env.process(core(number))
    env.run(quanta * QUANTUM)
    return link, np.array(link.delay_ns) / done, done / ends


def rates_of_single_transfers(gaps, until=300_000):
    """The slow, obvious twin: each core thinks for a random time, and then queues for the channel."""
    random, free, done = np.random.default_rng(1), 0.0, np.zeros(len(gaps))
    due = [random.exponential(gap) for gap in gaps]
    while (now := min(due)) < until:
        core = due.index(now)
        free = max(free, now) + SERVICE
        due[core] = free + random.exponential(gaps[core] - SERVICE)
        done[core] += 1
    return done / until


def test_a_core_alone_never_waits_within_the_bandwidth():
    assert waits([11])[0].delay_ns == [0]


def test_a_core_that_asks_for_twice_the_bandwidth_takes_twice_as_long():
    assert waits([5])[1] == pytest.approx([5], rel=1e-4)


def test_many_light_cores_wait_as_in_the_m_d_1_queue():
    _, wait, rates = waits([4000] * 200, quanta=100)
    load = rates.sum() * SERVICE
    assert wait.mean() == pytest.approx(load * SERVICE / (2 * (1 - load)), rel=0.02)


@pytest.mark.parametrize("gaps", [[20] * 8, [12, 12, 30], [5, 40, 400]])
def test_a_full_channel_moves_exactly_its_bandwidth(gaps):
    assert waits(gaps, quanta=300)[2].sum() * SERVICE == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("gaps", [[100] * 2, [80] * 4, [50] * 4, [25, 25, 200], [100] * 8, [40] * 8, [20, 100]])
def test_rates_are_those_of_a_queue_of_single_transfers(gaps):
    assert waits(gaps)[2] == pytest.approx(rates_of_single_transfers(gaps), rel=0.08)


def test_the_slower_channel_sets_the_wait_and_transfers_between_caches_spare_memory():
    gaps = [20] * 4
    assert waits(gaps, bus="64GB/s", memory=BANDWIDTH)[1] == pytest.approx(waits(gaps)[1])
    assert waits(gaps, bus=None, memory=BANDWIDTH, to_memory=0)[0].delay_ns == [0] * 4


def test_interference_is_the_delay_that_foreign_cores_add():
    assert waits([40] * 3)[0].interference_ns == [0] * 3
    link = waits([40, 40], foreign=[1])[0]
    assert link.delay_ns[0] > 0
    assert link.interference_ns == pytest.approx([link.delay_ns[0], 0], abs=1)


def test_a_detour_delays_others_and_is_not_delayed():
    link = Interconnect(simpy.Environment(), (BANDWIDTH, None), 0, 2, QUANTUM)
    assert link.carry(0, 0, 1000, (10**4, 10**6, 10**6), False) == 0
    delay = link.carry(1, 1000, 1000, (10, 640, 640), True)
    assert delay > 0
    assert link.delay_ns == [0, delay]
    assert link.interference_ns[1] == pytest.approx(delay, abs=1)


def test_messages_arrive_in_order_after_the_latency():
    env, heard = simpy.Environment(), []
    link = Interconnect(env, (None, None), 30, 2, 0)
    for name in "ab":
        link.send(lambda name=name: heard.append((name, env.now)))
    env.run()
    assert heard == [("a", 30), ("b", 30)]


def test_the_arbiter_sleeps_without_traffic():
    env = simpy.Environment()
    Interconnect(env, (BANDWIDTH, None), 0, 1, QUANTUM).carry(0, 0, 10, (1, 64, 64), True)
    env.run()
    assert env.now == QUANTUM


@pytest.mark.parametrize("kind", ["analytic", "detailed"])
def test_the_delay_is_charged_to_the_tasks_that_waited(kind):
    stream = {"references": 0.05, "data": {"all": {"size": "1GiB", "pattern": "loop", "stride": 64}}}
    small = {"data": {"all": {"size": "512B"}}}
    tasks = {"a": (0, stream), "turns": (0, small), "b": (1, stream), "c": (2, stream)}
    memory = {"kind": kind, "latency": "20ns", "quantum": "10us", "bandwidth": "1GB/s"}
    scenario = {
        "replications": 1,
        "machine": {
            "cores": 3,
            "frequency": "1GHz",
            "memory": memory | {"caches": {"l1": {"level": 1, "size": "4KiB", "ways": 4}}},
        },
        "scheduler": {"kind": "round-robin", "time_slice": "1ms"},
        "workload": {
            "kind": "tasks",
            "duration": "8ms",
            "tasks": {name: {"cores": [core], "profile": profile} for name, (core, profile) in tasks.items()},
        },
    }
    result = jl.simulate(jl.Scenario.of(scenario))
    programs = result.tables["programs"].set_index("thread")
    streams = programs.drop("turns")
    assert streams["instructions"].sum() * 0.05 * LINE == pytest.approx(8e6, rel=0.02)  # 8 ms at a byte a nanosecond
    assert programs["cpi"]["turns"] == pytest.approx(1, abs=0.02)
    waited = (streams["instructions"] * (streams["cpi"] - 2)).sum()
    assert result.summary["bus_delay_ns"] == pytest.approx(waited, rel=0.01)
    assert result.summary["memory_busy_share"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("text", ["10Gb/s", "10GB", "0B/s", 10, "fast"])
def test_what_is_not_bytes_a_second_is_refused(text):
    with pytest.raises(jl.InputError):
        bytes_a_nanosecond(text)


def test_unequal_phases_shorter_than_a_quantum_keep_a_full_channel_full():
    def run(work, **keys):
        l1 = {"level": 1, "size": "32KiB", "ways": 8}
        memory = {"kind": "analytic", "bandwidth": "6GB/s", "latency": "1ns", "caches": {"l1": l1}} | keys
        profile = {"references": 0.05, "data": {"file": {"size": "1GiB", "pattern": "loop", "stride": 64}}}
        workload = jl.Phases(phases=20, work=work, profile=profile)
        return jl.simulate(jl.Scenario(machine={"cores": 2, "memory": memory}, workload=workload, replications=1))

    unequal = {"kind": "exponential", "mean": "50us"}
    usual, fine = run(unequal).summary, run(unequal, quantum="1us").summary
    assert usual["runtime_ns"] == pytest.approx(fine["runtime_ns"], rel=0.02)
    assert min(usual["memory_busy_share"], run("50us").summary["memory_busy_share"]) > 0.98
