"""One run of a recorded program's scripts."""

from collections import defaultdict
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from jitterlab.recordings.sync.kinds import BROADCAST, BROADCAST_WAIT, LOCK_UNLOCK, UNLOCK
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.gates import Await, Doze, Release, Rouse
from jitterlab.workloads.replay.players import Lock, Player
from jitterlab.workloads.replay.steps import Create, Enter, Follow, Give, Idle, Join, Meet, Round, Take, ThreadScript

# A call that has no need to wait still counts as one, so that a drawn delay belongs to the same call in every run.
_NO_WAIT = Release((), None)


class Playback:
    """The threads of one run, and how far they have come. The end of a thread is the row `~position`."""

    def __init__(self, scripts: list[ThreadScript], work: Callable[[int, int], ops.Operation]) -> None:
        """`work` makes the operation for a thread's number and an amount of its work."""
        self._scripts, self._work = scripts, work
        self._threads = [ops.Thread(each.name, partial(self._program, place)) for place, each in enumerate(scripts)]
        self.first_threads = [self._threads[place] for place, each in enumerate(scripts) if each.creator is None]
        self._players = [Player() for _ in scripts]
        for player, script in zip(self._players, scripts, strict=True):
            player.awaited = {} if script.creator is None else {0: self._players[script.creator]}
        self._locks: defaultdict[int, Lock] = defaultdict(_new_lock)
        self._takers = 0  # of all locks
        self._entered: set[int] = set()
        self._followers: defaultdict[int, list[Player]] = defaultdict(list)
        self._idlers: defaultdict[int, list[Player]] = defaultdict(list)
        self._meetings: dict[Round, tuple[dict[int, Player], list[Player]]] = {}  # who is to come, and who waits

    def _program(self, position: int, _: Context) -> ops.Program:
        me, script, locks = self._players[position], self._scripts[position], self._locks
        work, sleep_ends = partial(self._work, script.number), False
        for step in script.steps:
            if isinstance(step, int):
                if me.until is None or me.until:
                    yield work(step)
            elif isinstance(step, Take):
                yield from self._take(me, step, False)
            elif isinstance(step, Give):
                if me in (lock := locks[step.lock]).holders:
                    yield _with(step.delay, _give(me, lock), lock.wanted > 0)
            elif isinstance(step, Enter):
                yield from self._enter(step)
            elif isinstance(step, Follow):
                yield from self._follow(me, step)
            elif isinstance(step, Meet):
                yield from self._meet(me, position, step)
            elif isinstance(step, Create):
                self._players[step.thread].awaited = {}
                yield ops.Spawn(self._threads[step.thread])
            elif isinstance(step, Join):
                yield from self._join(me, step.thread)
            elif isinstance(step, Idle):
                self._idle(me, step.until)
                sleep_ends = step.is_woken
            elif me.until is None or me.until:
                yield Doze(step.time_ns, me.call) if sleep_ends and isinstance(step, ops.Sleep) else step
        yield from self._let_go(me)
        if gates := self._open(~position):
            yield Release(gates, None)

    def _take(self, me: Player, step: Take, has_blocked: bool) -> ops.Program:
        lock = me.lock = self._locks[step.claim.lock]
        _, permits, lock.permits = step.claim
        is_full = bool(lock.holders) and sum(lock.holders.values()) + permits > lock.permits
        if is_full and any(each.lock or each.awaited for each in lock.holders) and me.circle():
            me.lock = None  # it goes on without
            return
        lock.takers, self._takers = lock.takers + 1, self._takers + 1
        if lock.permits == 1:
            has_blocked |= is_full or lock.takers > 1
            yield lock.take
        elif is_full:
            lock.queue[me], has_blocked = permits, True
            yield Await(me.permit, LOCK_UNLOCK)
        else:
            me.lock, lock.holders[me] = None, permits
            yield _NO_WAIT
        lock.takers, self._takers = lock.takers - 1, self._takers - 1
        me.lock, lock.holders[me] = None, permits
        me.held.append(lock)
        if step.delay is not None and (has_blocked or step.delay.always):
            yield step.delay

    def _let_go(self, me: Player) -> ops.Program:
        while me.held:
            yield _give(me, me.held[-1])
        me.must_let_go = False

    def _open(self, row: int) -> tuple[ops.Waitable, ...]:
        """Note that a row is entered, and return the gates of the threads that waited for nothing else."""
        self._entered.add(row)
        followers = self._followers.pop(row, ())
        for player in followers:
            del player.awaited[row]
        return tuple(player.call for player in followers if player.gate is not None and not player.awaited)

    def _enter(self, step: Enter) -> ops.Program:
        for player in self._idlers.pop(step.row, ()):
            if player.until and step.row in player.until:
                player.until.remove(step.row)
                if not player.until:
                    yield Rouse(player.call)
        yield _with(step.delay, Release(self._open(step.row), step.kind))

    def _idle(self, me: Player, until: tuple[int, ...] | None) -> None:
        me.until = None if until is None else set(until) - self._entered
        for row in me.until or ():
            self._idlers[row].append(me)

    def _expect(self, me: Player, calls: dict[int, int]) -> None:
        me.awaited = {row: self._players[thread] for row, thread in calls.items() if row not in self._entered}
        for row in me.awaited:
            self._followers[row].append(me)

    def _follow(self, me: Player, step: Follow) -> ops.Program:
        self._expect(me, step.calls)
        if step.then is None:
            yield from self._wait(me, me.call, step.kind, step.delay)
            return
        lock = self._locks[step.then.claim.lock]
        lock.wanted += 1
        has_blocked = yield from self._wait(me, me.call, step.kind, step.delay)
        lock.wanted -= 1
        yield from self._take(me, step.then, has_blocked)

    def _meet(self, me: Player, position: int, step: Meet) -> ops.Program:
        if step.round not in self._meetings:
            self._meetings[step.round] = {each: self._players[each] for each in step.round.parties}, []
        absent, waiting = self._meetings[step.round]
        absent.pop(position, None)
        if not absent:
            del self._meetings[step.round]
            yield _with(step.delay, Release(tuple(each.barrier for each in waiting), BROADCAST, at_barrier=True))
        elif step.waits:
            me.awaited = absent
            waiting.append(me)
            yield from self._wait(me, me.barrier, BROADCAST_WAIT, step.delay)

    def _join(self, me: Player, thread: int) -> ops.Program:
        self._expect(me, {~thread: thread})
        if me.held:  # it may have to be woken to let go
            yield from self._wait(me, me.call, None, None)
        else:
            yield from self._clear_the_way(me)
        yield ops.Join(self._threads[thread])

    def _wait(
        self, me: Player, gate: ops.Waitable, kind: int | None, delay: Delayed | None
    ) -> Generator[ops.Operation, Any, bool]:
        """Block until nothing is awaited, and tell whether that was needed."""
        has_blocked = False
        while me.awaited or me.must_let_go:
            yield from self._clear_the_way(me)
            if me.awaited:
                me.gate, has_blocked = gate, True
                yield Await(gate, kind)
                me.gate = None
        if not has_blocked:
            yield _NO_WAIT
        if delay is not None and (has_blocked or delay.always):
            yield delay
        return has_blocked

    def _clear_the_way(self, me: Player) -> ops.Program:
        """Before a thread blocks in a recorded wait, break each circle that it would close."""
        while holder := me if me.must_let_go else self._takers and me.in_the_way():
            holder.must_let_go = True
            if holder is me:
                yield from self._let_go(me)
            elif holder.gate is not None:
                yield Release((holder.gate,), None)


def _new_lock() -> Lock:
    mutex = ops.Mutex("recorded mutex")
    return Lock(ops.Lock(mutex), ops.Unlock(mutex))


def _give(me: Player, lock: Lock) -> ops.Operation:
    del lock.holders[me]
    me.held.remove(lock)
    return lock.give if lock.permits == 1 else Release(tuple(each.permit for each in lock.admit()), UNLOCK)


def _with(delay: Delayed | None, call: ops.Operation, in_kernel: bool = False) -> ops.Operation:
    return call if delay is None else Delayed(call, delay.kind, delay.time_ns, delay.always or in_kernel)
