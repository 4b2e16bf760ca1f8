"""A replay on many cores keeps what a program depends on, and no more. Times are in microseconds."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from tests.analysis.sync.timelines import US, call, lock, recording, unlock
from tests.workloads.replay.one_cpu import recorded
from tests.workloads.replay.test_replay import scenario

MUTEX, FIRST, SECOND, OTHER, WORD = range(5)
EVERYONE = 2**31 - 1


def ideal(made, cores=8):
    return pytest.approx(jl.simulate(scenario(made, cores, delays="none")).summary["ideal_ns"] / US, abs=1)


def doubts(made, cores=8):
    warnings = " ".join(jl.simulate(scenario(made, cores, delays="none")).warnings)
    return [each for each in ("too short", "upper bound") if each in warnings]


def locked(*steps, mutex=MUTEX, site=0):
    yield "lock", mutex, site
    for step in steps:
        yield from [step] if isinstance(step, int | tuple) else step
    yield "unlock", mutex


def until(holds, condition):
    while not holds():
        yield "wait", condition, MUTEX


def change(state, **by):
    for name, amount in by.items():
        setattr(state, name, getattr(state, name) + amount)
    yield from ()


@pytest.mark.parametrize(("inside", "outside", "expected"), [(1, 100, 10 * 101 + 3), (100, 1, 40 * 100 + 1)])
def test_a_mutex_is_contended_anew_and_still_excludes(inside, outside, expected):
    def worker():
        for _ in range(10):
            yield outside
            yield from locked(inside)

    assert ideal(recorded(*(worker() for _ in range(4)))) == expected


@pytest.mark.parametrize("style", ["two conditions", "one condition", "only if awaited", "after the unlock"])
@pytest.mark.parametrize(("making", "using"), [(100, 30), (30, 100)])
@pytest.mark.parametrize("consumer_is_first", [False, True])
def test_a_bounded_queue_is_a_pipeline(style, making, using, consumer_is_first):
    state, items = SimpleNamespace(level=0, waiting=0), 40
    filled, drained = (FIRST, FIRST) if style == "one condition" else (FIRST, SECOND)

    def move(step, is_possible, awaited, changed):
        yield "lock", MUTEX
        while not is_possible():
            state.waiting += 1
            yield "wait", awaited, MUTEX
            state.waiting -= 1
        state.level += step
        calls = [("signal", changed)] * (style != "only if awaited" or state.waiting > 0) + [("unlock", MUTEX)]
        yield from calls[:: -1 if style == "after the unlock" else 1]

    def producer():
        for _ in range(items):
            yield making
            yield from move(1, lambda: state.level < 4, drained, filled)

    def consumer():
        for _ in range(items):
            yield from move(-1, lambda: state.level > 0, filled, drained)
            yield using

    threads = [producer(), consumer()]
    assert ideal(recorded(*threads[:: -1 if consumer_is_first else 1])) == items * 100 + 30


def test_a_consumer_that_never_waited_still_needs_each_item():
    def producer():
        for _ in range(10):
            yield 100
            yield from locked(("signal", FIRST))

    def consumer():
        for _ in range(10):
            yield from locked()
            yield 30

    assert ideal(recorded(producer(), consumer())) == 1030


@pytest.mark.parametrize("done", [FIRST, SECOND])
@pytest.mark.parametrize("all_signal", [False, True])
def test_a_master_waits_for_all_its_workers_and_they_not_for_each_other(done, all_signal):
    state, works = SimpleNamespace(round=0, busy=0), [300, 100, 200]

    def master():
        for _ in range(5):
            yield 50
            yield from locked(change(state, round=1, busy=3), ("broadcast", FIRST))
            yield from locked(until(lambda: not state.busy, done))

    def worker(work):
        for number in range(5):
            yield from locked(until(lambda number=number: state.round > number, FIRST))
            yield work
            yield "lock", MUTEX
            state.busy -= 1
            yield from [("broadcast", done)] * (all_signal or not state.busy)
            yield "unlock", MUTEX

    made = recorded(master(), *map(worker, works))
    assert ideal(made) == 5 * 350
    assert done == FIRST or not doubts(made)


def ring(count, seed, cpus):
    """Threads pass one token round, and lose the CPU at random between their visits."""
    state, chance = SimpleNamespace(turn=0), random.Random(seed)

    def thread(number):
        slowness = chance.choice([1, 4, 12])
        for _ in range(5):
            yield from locked(until(lambda: state.turn % count == number, FIRST))
            yield from [None] * chance.randrange(2)
            yield 100
            yield from locked(change(state, turn=1), ("broadcast", FIRST))
            yield from [None] * chance.randrange(slowness)

    return replace(recorded(*map(thread, chance.sample(range(count), count))), cpus=tuple(range(cpus)))


@pytest.mark.parametrize(("count", "cpus"), [(2, 1), (2, 2), (3, 2), (4, 2)])
def test_threads_that_pass_one_token_round_stay_in_turn(count, cpus):
    assert [ideal(ring(count, seed, cpus)) for seed in range(15)] == [500 * count] * 15


def test_turns_on_one_cpu_are_kept_or_else_the_time_is_said_to_be_too_short():
    outcomes = {(ideal(made) == 1500, "too short" in doubts(made)) for made in (ring(3, seed, 1) for seed in range(15))}
    assert outcomes == {(True, False), (False, True)}


def test_a_master_that_never_had_to_wait_still_needs_its_workers():
    state = SimpleNamespace(round=0)

    def master():
        for _ in range(5):
            yield 50
            yield from locked(change(state, round=1), ("broadcast", FIRST))
            yield from (None, None)
            yield from locked()

    def worker(work):
        for number in range(5):
            yield from locked(until(lambda number=number: state.round > number, FIRST))
            yield from (None, work)
            yield from locked(("broadcast", FIRST))

    assert ideal(recorded(worker(300), worker(100), master())) == 5 * 350


def test_progress_counters_on_one_condition_give_an_upper_bound_and_say_so():
    done = [0] * 4

    def stage(number):
        for item in range(8):
            yield from locked(until(lambda item=item: not number or done[number - 1] > item, FIRST))
            yield 100
            done[number] += 1
            yield from locked(("broadcast", FIRST))
            yield None

    made = recorded(*map(stage, (3, 2, 1, 0)))
    assert ideal(made).expected >= (8 + 3) * 100
    assert "upper bound" in doubts(made)
    assert not doubts(made, cores=1)


def condition_barrier(state, parties, site=0):
    yield "lock", MUTEX, site
    state.arrived += 1
    if state.arrived % parties:
        yield "wait", FIRST, MUTEX
    else:
        yield "broadcast", FIRST
    yield "unlock", MUTEX


@pytest.mark.parametrize(("rounds", "site"), [(6, 0), (1, 7)])
def test_a_barrier_from_a_condition_waits_for_whoever_is_last_in_the_replay(rounds, site):
    state = SimpleNamespace(arrived=0)

    def thread(number):
        for phase in range(rounds):
            yield 300 if phase % 3 == number else 100
            yield from condition_barrier(state, 3, site)
        yield 100 * number

    assert ideal(recorded(*map(thread, range(3)))) == rounds * 300 + 200


def test_a_master_that_broadcasts_once_waits_for_nobody():
    def worker(work):
        yield work
        yield from locked(("wait", FIRST, MUTEX), site=1)

    def master():
        yield from locked(("broadcast", FIRST), site=2)
        yield 1000

    assert ideal(recorded(worker(500), worker(100), master())) == 1000


def futex_wait(start, end, value=0, name="futex-wait", **more):
    return call(name, start, end, WORD, value=value, off=end - start, **more)


def away(time):
    return {"off_before": time, "queued_before": time}


@pytest.mark.parametrize(("wait", "wake"), [("futex-wait", "futex-wake"), ("spin", "spin-release")])
def test_a_barrier_from_a_futex_or_a_spin_word_is_a_barrier(wait, wake):
    def opens(at, **more):
        return call(wake, at, on=WORD, value=EVERYONE, parties=1, **more)

    # Each opens once, though it works for only 100 us then, and the other for 300.
    first = [futex_wait(300, 401, name=wait), opens(802, **away(301))]
    second = [opens(400, **away(300)), futex_wait(701, 803, 1, wait, **away(1)), call("exit", 804)]
    assert jl.simulate(scenario(recording(first, second, cpus=1), 2, delays="none")).summary[
        "ideal_ns"
    ] / US == pytest.approx(600, abs=5)


@pytest.mark.parametrize(("value", "expected", "kind"), [(0, 1000, "signal-wait"), (2, 600, "lock-unlock")])
def test_a_futex_wait_is_a_dependency_unless_its_word_is_a_mutex(value, expected, kind):
    waker = [call("futex-wake", 500, on=WORD, value=1, parties=1), call("exit", 501)]
    made = recording(waker, [futex_wait(100, 550, value), call("exit", 1050)])
    assert ideal(made) == expected
    assert jl.inspect(made).summary["top_source"] == kind
    assert any("only when contended" in each for each in jl.simulate(scenario(made)).warnings) == (value == 2)


def test_readers_share_a_lock_and_a_writer_waits_for_them():
    def holds(name, at, length):
        return [call(name, at, on=MUTEX, **away(at - 1)), unlock(at + length)]

    readers = [holds("read-lock", 1, 100), holds("read-lock", 200, 100)]
    assert ideal(recording(*readers, holds("lock", 400, 50), cpus=1)) == 151


def one_by_one(*threads):
    """Each thread is a list of calls on WORD and of work. They ran one after another."""
    now, table = 0, []
    for steps in threads:
        table.append(rows := [])
        queued = now
        for step in steps:
            if isinstance(step, int):
                now += step
            else:
                rows.append(call(step[0], now := now + 0.001, on=WORD, value=step[1], **away(0 if rows else queued)))
    whole = [[{k: round(v) if k.endswith("_ns") else v for k, v in row.items()} for row in rows] for rows in table]
    return recording(*whole, cpus=1)


def test_a_writer_waits_for_all_readers_at_once_and_keeps_none_out_meanwhile():
    writer = [("lock", 0), 100, ("unlock", 0)] * 10
    readers = [[7 * number, *[("read-lock", 0), 100, ("unlock", 0)] * 10] for number in range(1, 8)]
    assert 2000 <= ideal(one_by_one(writer, *readers)).expected <= 2050


@pytest.mark.parametrize(("permits", "expected"), [(1, 4000), (2, 2000), (4, 1000), (8, 500), (100, 500)])
def test_a_semaphores_permits_are_contended_anew(permits, expected):
    worker = [("sem-wait", 0), 100, ("sem-post", 0)] * 5
    assert ideal(one_by_one([("sem-init", permits)], *[worker] * 8), cores=9) == expected


def test_posts_that_any_of_several_waiters_could_have_used_give_an_upper_bound_and_say_so():
    poster, waiter = [100, ("sem-post", 0)] * 4, [("sem-wait", 0), 150] * 4
    assert doubts(one_by_one(poster, poster, waiter, waiter)) == ["upper bound"]
    assert doubts(one_by_one(poster, waiter)) == []


def test_a_semaphore_that_is_used_as_a_mutex_is_contended_anew():
    def holds(at, after):
        return [call("sem-wait", at, on=WORD, **away(at - 1)), call("sem-post", at + 10, on=WORD), call("exit", after)]

    first = [call("sem-wait", 500, on=WORD), call("sem-post", 510, on=WORD)]
    assert ideal(recording(first, holds(511, 1021), cpus=1)) == 511


def test_a_mutex_that_another_thread_unlocks_is_a_signal():
    assert ideal(recording([lock(1), lock(2, 501, off=499), call("exit", 600)], [unlock(500)])) == 600


def test_a_recursive_mutex_is_held_until_its_outermost_unlock():
    def holds(at):
        return [lock(at + 1, **away(at)), lock(at + 2), unlock(at + 3), unlock(at + 101)]

    assert ideal(recording(holds(0), holds(101), cpus=1)) == 201


def test_a_mutex_stays_held_across_a_barrier():
    main = [lock(1), call("barrier", 10, 12, WORD, parties=2), unlock(500)]
    other = [call("barrier", 11, 12, WORD, parties=2), lock(20, 501, off=481), unlock(600)]
    assert ideal(recording(main, other)) == 600


def test_refused_tries_in_a_row_are_waiting():
    tries = [call("trylock", at, on=MUTEX, result="busy") for at in range(2, 500)]
    holder = [lock(1), unlock(500, **away(450))]
    made = recording(holder, [*tries, call("trylock", 501, on=MUTEX), unlock(502)], cpus=2)
    assert ideal(made) == 51


# How each of three locks is taken, and given.
_NAMES = [(["lock"], ["unlock"]), (["lock", "read-lock"], ["unlock"]), (["sem-wait"], ["sem-post"])]


@st.composite
def tangles(draw):
    """Threads that ran one after another, and so could nest locks in any order and hold them while they waited."""
    threads, now, posts = [[call("sem-init", 0, on=2, value=2)]], 0, 0
    for _ in range(draw(st.integers(2, 4))):
        rows, held, queued, posted = [], [], now, posts
        for choice in draw(st.lists(st.integers(0, 5), min_size=2, max_size=12)):
            now += draw(st.integers(1, 20))
            if choice < 3:
                name, on = draw(st.sampled_from(_NAMES[choice][choice in held])), choice
                held.remove(choice) if choice in held else held.append(choice)
            elif choice == 3 or not posted:
                name, on, posts = "sem-post", WORD, posts + 1
            else:
                name, on, posts, posted = "sem-wait", WORD, posts - 1, posted - 1
            rows.append(call(name, now, on=on, **away(0 if rows else queued)))
        rows += [call(_NAMES[each][True][0], now := now + 1, on=each) for each in held]
        threads.append(rows)
    return recording(*threads, cpus=1)


@settings(max_examples=100)
@given(tangles(), st.integers(1, 4))
def test_no_order_of_locks_and_waits_deadlocks_and_all_work_is_done(made, cores):
    result = jl.simulate(scenario(made, cores, scheduler="cfs", delays="none"))
    assert result.tables["threads"]["cpu_ns"].sum() == made.span_ns


@pytest.mark.parametrize(("waits_at", "expected"), [(50, 120 + 10), (200, 210 + 20 + 10)])
def test_a_lock_that_is_held_through_a_wait_does_not_keep_out_the_signaller(waits_at, expected):
    signaller = [lock(100), unlock(110), call("sem-post", 120, on=WORD)]
    late = [lock(130, **away(120)), call("sem-wait", 130 + waits_at, on=WORD), unlock(140 + waits_at)]
    assert ideal(recording(signaller, late, cpus=1)) == expected


def test_threads_that_a_busy_machine_ran_one_by_one_lose_that_time_again():
    state = SimpleNamespace(arrived=0)

    def thread():
        for _ in range(20):
            yield 100
            yield from condition_barrier(state, 8)

    made = replace(recorded(*(thread() for _ in range(8))), cpus=(0, 1))
    assert ideal(made, cores=2) == 8000
    assert jl.simulate(scenario(made)).summary["runtime_ns"] == pytest.approx(made.span_ns, rel=0.1)
