import pytest

import jitterlab as jl
from jitterlab import ops
from jitterlab.engine import ledger
from jitterlab.engine.events import SystemCall
from tests.engine.programs import plan_of, schedule, thread


def test_a_mutex_goes_to_its_waiters_in_order():
    mutex = ops.Mutex()
    threads = [
        thread(name, ops.compute(wait), ops.lock(mutex), ops.compute(10), ops.unlock(mutex))
        for name, wait in [("a", 0), ("b", 2), ("c", 1)]
    ]
    assert schedule(threads, cores=3) == [
        (0, 1, 2, "c"),
        (0, 2, 1, "b"),
        (0, 10, 0, "a"),
        (10, 20, 2, "c"),
        (20, 30, 1, "b"),
    ]


@pytest.mark.parametrize(("spin", "spun"), [(0, 0), (4, 4), (10, 10), (50, 10)])
def test_a_waiter_spins_until_it_is_released_or_gives_up(spin, spun):
    barrier = ops.Barrier(2, spin=spin)
    threads = [
        thread("early", ops.barrier(barrier), ops.compute(5)),
        thread("late", ops.compute(10), ops.barrier(barrier)),
    ]
    outcome = plan_of(threads, cores=2).run(1)
    assert (outcome.runtime, outcome.ledger[0, ledger.SPIN], outcome.cpu["early"]) == (15, spun, spun + 5)


def test_spinning_holds_up_the_lock_holder_on_the_same_core():
    mutex = ops.Mutex(spin=7)
    holder = thread("holder", ops.lock(mutex), ops.compute(10), ops.unlock(mutex))
    urgent = thread("urgent", ops.sleep(3), ops.lock(mutex), ops.compute(1), priority=1)
    assert schedule([holder, urgent]) == [
        (0, 3, 0, "holder"),
        (3, 10, 0, "urgent"),
        (10, 17, 0, "holder"),
        (17, 18, 0, "urgent"),
    ]


@pytest.mark.parametrize(("wake", "ends"), [(ops.signal, [13, 25]), (ops.broadcast, [13, 14])])
def test_a_woken_waiter_takes_the_mutex_again_before_it_goes_on(wake, ends):
    mutex, condition, log = ops.Mutex(), ops.Condition(), []

    def waiter(me):
        yield ops.lock(mutex)
        yield ops.wait(condition, mutex)
        yield ops.compute(1)
        log.append(me.now)
        yield ops.unlock(mutex)

    waker = thread("waker", *[ops.compute(10), ops.lock(mutex), wake(condition), ops.compute(2), ops.unlock(mutex)] * 2)
    plan_of([ops.Thread("a", waiter), ops.Thread("b", waiter), waker], cores=3).run(1)
    assert log == ends


def test_join_waits_for_a_spawned_thread():
    def parent(me):
        child = yield ops.spawn(thread("child", ops.compute(10)))
        yield ops.compute(3)
        yield ops.join(child)
        yield ops.join(child)
        yield ops.compute(1)

    assert schedule([ops.Thread("parent", parent)], cores=2) == [
        (0, 3, 0, "parent"),
        (0, 10, 1, "child"),
        (10, 11, 0, "parent"),
    ]


def test_a_system_call_works_and_then_frees_the_core():
    threads = [thread("io", ops.syscall(2, blocks=10), ops.compute(1)), thread("cpu", ops.compute(5))]
    assert schedule(threads) == [(0, 2, 0, "io"), (2, 7, 0, "cpu"), (12, 13, 0, "io")]
    calls = []
    observers = [lambda run: run.listen(SystemCall, calls.append)]
    plan_of(threads).run(1, observers=observers)
    assert [(call.entering, call.time) for call in calls] == [(True, 0), (False, 12)]


def test_a_thread_that_wakes_in_a_detour_waits_for_its_end():
    stall = jl.Periodic(period="1s", offset="5ns", duration="20ns")
    assert schedule([thread("a", ops.sleep(10), ops.compute(1))], stall=stall) == [(25, 26, 0, "a")]


def test_a_spawned_threads_draws_do_not_depend_on_when_it_starts():
    def draws(delays):
        seen = {}

        def child(me):
            seen[me.name] = me.draw(jl.Exponential(mean="1s"))
            yield ops.compute(1)

        parents = [
            thread(name, ops.sleep(delay), ops.spawn(ops.Thread(f"{name}'s", child))) for name, delay in delays.items()
        ]
        plan_of(parents, cores=4).run(1)
        return seen

    assert draws({"a": 1, "b": 2}) == draws({"a": 2, "b": 1})
    assert len(set(draws({"a": 1, "b": 2}).values())) == 2


def test_the_run_does_not_wait_for_a_background_thread():
    threads = [thread("a", ops.compute(10)), thread("daemon", ops.compute(1000), background=True)]
    assert plan_of(threads, cores=2).run(1).runtime == 10


def forever(operation):
    def program(me):
        while True:
            yield operation

    return program


@pytest.mark.parametrize("spin", [0, "1h"])
def test_a_deadlock_names_who_waits_for_what_even_under_noise_and_daemons(spin):
    first, second = ops.Mutex("first", spin=spin), ops.Mutex("second", spin=spin)
    threads = [
        thread("a", ops.lock(first), ops.compute("1ms"), ops.lock(second)),
        thread("b", ops.lock(second), ops.compute("1ms"), ops.lock(first)),
        ops.Thread("daemon", forever(ops.sleep("1ms")), background=True),
    ]
    with pytest.raises(jl.InputError, match="Deadlock at .*'a' waits for the mutex 'second', held by 'b'; 'b' waits"):
        plan_of(threads, cores=2, tick=jl.Periodic(period="1ms", duration="1us")).run(1)


@pytest.mark.parametrize(
    ("threads", "message"),
    [
        ([thread("a", ops.barrier(ops.Barrier(2))), thread("b", ops.compute(5))], "a barrier, reached by 1 of 2"),
        ([thread("a", ops.unlock(ops.Mutex("m")))], "gives up the mutex 'm', which it does not hold"),
        ([thread("a", 5)], "yielded 5"),
        ([ops.Thread("a", lambda me: None)], "is no generator"),
        ([thread("a", ops.join(thread("b")))], "has not started"),
        ([thread("a", cores=[3])], "there is no core 3"),
        ([], "no thread to measure"),
        (
            [thread("a", ops.compute(1)), ops.Thread("hog", forever(ops.compute("1s")), priority=1, background=True)],
            "has had no core",
        ),
    ],
)
def test_a_faulty_program_ends_in_an_error_and_not_a_hang(threads, message):
    with pytest.raises(jl.InputError, match=message):
        plan_of(threads).run(1)


def test_a_loop_in_which_no_time_passes_is_an_error(monkeypatch):
    monkeypatch.setattr("jitterlab.engine.threads._MOST_OPERATIONS_AT_ONE_INSTANT", 1000)
    with pytest.raises(jl.InputError, match="no time passes"):
        plan_of([ops.Thread("a", forever(ops.compute(0)))]).run(1)
