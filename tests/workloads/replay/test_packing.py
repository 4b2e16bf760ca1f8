"""Scripts come back from a clone's arrays, but for the numbers of their rows and locks, and rounding."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterlab.workloads.replay.packing import pack, unpack
from jitterlab.workloads.replay.prepared import prepare
from jitterlab.workloads.replay.steps import Enter, Follow, Give, Idle, Meet, Take, ThreadScript
from tests.analysis.sync.timelines import any_calls
from tests.instruction_recordings import executing


def renamed(scripts):
    """Return the steps without amounts of work, and with rows, locks and rounds numbered as they come."""
    names = {}

    def name(*key):
        return names.setdefault(key, len(names))

    def plain(step):
        match step:
            case int():
                return "work"
            case Take(claim):
                return "take", name("lock", claim.lock), claim.permits, claim.out_of
            case Give(lock):
                return "give", name("lock", lock)
            case Enter(row, kind):
                return "enter", name("row", row), kind
            case Follow(calls, kind, _, then):
                return "follow", [(name("row", row), thread) for row, thread in calls.items()], kind, plain(then)
            case Meet(meeting, waits):
                return "meet", name(meeting), sorted(meeting.parties), waits
            case Idle(until, is_woken):
                return "idle", until and [name("row", row) for row in until], is_woken
        return repr(step)

    return [(*script[:3], script.work, [*map(plain, script.steps)]) for script in scripts]


@given(any_calls(), st.sampled_from([2**6, 2**14]))
def test_any_scripts_keep_their_steps_and_all_their_work(tmp_path_factory, calls, fine_from):
    scripts = prepare(executing(tmp_path_factory.mktemp("calls") / "p", calls), None, None).scripts
    assert renamed(unpack(pack(scripts, fine_from))) == renamed(scripts)


def test_a_timer_thread_keeps_what_ends_its_idling():
    steps = [Enter(7, None, None), Enter(9, 0, None)], [Idle((9, 7), True), 5, Idle(None), Idle(())]
    scripts = [ThreadScript("", number, None, own) for number, own in enumerate(steps)]
    assert [each[1:] for each in renamed(unpack(pack(scripts, 64)))] == [each[1:] for each in renamed(scripts)]


@given(st.integers(2**6, 2**40))
def test_long_work_is_kept_within_a_percent(amount):
    (script,) = unpack(pack([ThreadScript("", 0, None, [amount, Give(0), 2**41])], 2**6))
    assert script.steps[0] == pytest.approx(amount, rel=0.01 if amount > 2**7 else 0.2)
    assert script.work == amount + 2**41
