"""The state of replayed threads, and the deadlocks that they could come to.

A replay contends for locks anew but keeps recorded waits, and it cannot back off as the program may have. So threads
can come to wait for each other in a circle that the program has not. Recorded waits alone have none.
"""

from dataclasses import dataclass, field

from jitterlab.workloads import ops


@dataclass(slots=True, eq=False)
class Lock:
    """A lock in one run. With one permit it is a mutex of the engine's. With more, the playback hands them out."""

    take: ops.Lock
    give: ops.Unlock
    permits: int = 1
    holders: "dict[Player, int]" = field(default_factory=dict)  # and how many permits each has
    queue: "dict[Player, int]" = field(default_factory=dict)  # and how many each wants
    takers: int = 0  # that wait for it, or have been handed it and have yet to run
    wanted: int = 0  # by waits, which block on their signal first

    def admit(self) -> "list[Player]":
        """Hand permits to the queue, in order. Readers come before writers, as they do by default in glibc."""
        admitted, free = [], self.permits - sum(self.holders.values())
        for player in sorted(self.queue, key=self.queue.__getitem__):
            if self.queue[player] > free:
                break
            self.holders[player], player.lock = self.queue.pop(player), None
            free -= self.holders[player]
            admitted.append(player)
        return admitted


@dataclass(slots=True, eq=False)
class Player:
    """A thread in one run."""

    call: ops.Waitable = field(default_factory=lambda: ops.Waitable("recorded call"))
    barrier: ops.Waitable = field(default_factory=lambda: ops.Waitable("recorded barrier"))
    permit: ops.Waitable = field(default_factory=lambda: ops.Waitable("recorded lock"))
    held: list[Lock] = field(default_factory=list)
    lock: Lock | None = None  # for which it waits
    awaited: "dict[int, Player]" = field(default_factory=dict)  # what else it waits for, and whose doing each is
    gate: ops.Waitable | None = None  # at which it does so, until it is released
    must_let_go: bool = False
    until: set[int] | None = None  # the rows that it still idles for

    def circle(self) -> "list[Player]":
        """Return threads that wait each for the next, from this one on and back to it, if there are such."""
        before: dict[Player, Player] = {}
        frontier = [self]
        while frontier:
            player = frontier.pop()
            for other in player._blockers():
                if other is self:
                    path = [player]
                    while path[-1] is not self:
                        path.append(before[path[-1]])
                    return path[::-1]
                if other not in before:
                    before[other] = player
                    frontier.append(other)
        return []

    def _blockers(self) -> "list[Player]":
        if self.lock is None:
            return list(self.awaited.values())
        return [holder for holder in self.lock.holders if not holder.must_let_go]

    def in_the_way(self) -> "Player | None":
        """Return a thread in a circle with this one, which holds a lock of that circle through a recorded wait."""
        circle = self.circle()
        pairs = zip(circle, circle[1:] + circle[:1], strict=True)
        return next((holder for taker, holder in pairs if taker.lock is not None and holder.lock is None), None)
