"""Turn a collective into passes over the ranks.

Within a pass a rank writes only its own state, and reads only what others wrote in earlier passes.
So ranks can be taken in any order, and on any number of threads, with one meeting after each pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.cluster.collectives import Collective, Exchange, Shift

# POST notes when a rank's receives were posted, and CONFIRM holds a sender until its receiver's were.
# ARRIVE fetches one arrival for each rank, and RECEIVE serves them.
COMPUTE, POST, SEND, ARRIVE, RECEIVE, CONFIRM = range(6)
_FIELDS = ("kind", "first", "end", "channel", "block", "by", "row", "posting")
# A message on a route has its own cost. The time of an action counts to a call, and COMPUTE has a row of work.
ACTION = np.dtype([(name, "i8") for name in (*_FIELDS, "route", "cost", "call", "work")])

_Action = tuple[int, ...]


class Passes(NamedTuple):
    """One phase. Pass p is `actions[bounds[p]:bounds[p + 1]]`, and `order` lists the passes to run."""

    actions: NDArray[np.void]
    bounds: NDArray[np.int64]
    order: NDArray[np.int64]


def _action(kind: int, part: Exchange, channel: int = 0, shift: Shift = Shift(1, 0), row: int = 0) -> _Action:  # noqa: B008
    way = shift.block, shift.by % shift.block
    return kind, part.first, part.end, channel, *way, row, _posting(part), 0, 0, kind != COMPUTE, 0


def _posting(part: Exchange) -> int:
    """Return which of two arrays holds the posting times. It follows the channel, so steps take turns."""
    return (part.receives or part.sends or ((0, None),))[0][0]


def _sending(step: list[Exchange], posts: bool) -> list[_Action]:
    postings = [_action(POST, part) for part in step if posts and part.receives]
    return postings + [_action(SEND, part, *send) for part in step for send in part.sends]


def _receiving(step: list[Exchange], confirms: bool) -> list[_Action]:
    actions = []
    for part in step:
        actions += [_action(ARRIVE, part, *receive, row) for row, receive in enumerate(part.receives, 1)]
        actions += [_action(RECEIVE, part, row=len(part.receives))] if part.receives else []
        actions += [_action(CONFIRM, part, *send, 1) for send in part.sends if confirms]
    return actions


def plan_passes(collective: Collective, ranks: int, *, posts: bool, confirms: bool) -> Passes:
    """Return a phase's passes: each ends one step and begins the next."""
    steps, everyone = collective.steps, Exchange(0, ranks)
    # In a reduction, a parent posts its receives as soon as it has computed, steps before it serves them.
    opening = [_action(COMPUTE, everyone)]
    opening += [_action(POST, everyone)] if posts else []
    if not steps:
        passes, order = [opening], np.zeros(1, np.int64)
    else:
        following = [*steps[1:], steps[0]]
        middle = [_receiving(a, confirms) + _sending(b, posts) for a, b in zip(steps, following, strict=True)]
        passes = [opening + _sending(steps[0], posts), *middle, _receiving(steps[-1], confirms)]
        rounds = np.tile(np.arange(1, len(steps) + 1), collective.repeats)
        order = np.concatenate([[0], rounds[:-1], [len(passes) - 1]])
    actions = np.array([action for one in passes for action in one], ACTION)
    return Passes(actions, np.cumsum([0, *map(len, passes)]), order)


class _Arrays:
    """Hands out the arrays in which ranks leave a time for their peers."""

    def __init__(self) -> None:
        self.of: dict[int, int] = {}  # by message
        self.written: set[int] = set()  # the messages whose times this pass has left
        self._readers: dict[int, int] = {}
        self._free: list[int] = []
        self._read: list[int] = []  # free once this pass has ended on all ranks
        self._count = 0

    def write(self, message: int, readers: int) -> int:
        self._count += not self._free
        self.of[message], self._readers[message] = self._free.pop() if self._free else self._count - 1, readers
        self.written.add(message)
        return self.of[message]

    def read(self, message: int) -> int:
        self._readers[message] -= 1
        if self._readers[message]:
            return self.of[message]
        self._read.append(self.of.pop(message))
        return self._read[-1]

    def end_pass(self) -> None:
        self._free, self._read, self.written = self._free + self._read, [], set()


class Planner:
    """Makes passes of any work and messages on routes. A pass ends where a rank needs what a peer did in it."""

    def __init__(self, ranks: int) -> None:
        self._ranks, self._sent, self._posted = ranks, _Arrays(), _Arrays()
        self._actions: list[_Action] = []
        self._bounds = [0]

    def _add(self, kind: int, **fields: int) -> None:
        fields |= {"kind": kind, "end": self._ranks}
        self._actions.append(tuple(fields.get(name, 0) for name in ACTION.names or ()))

    def _end_pass_if(self, is_needed: bool) -> None:
        if is_needed:
            self._bounds.append(len(self._actions))
            self._sent.end_pass()
            self._posted.end_pass()

    def compute(self, work: int) -> None:
        self._add(COMPUTE, work=work)

    def post(self, message: int, readers: int) -> None:
        self._add(POST, posting=self._posted.write(message, readers))

    def is_posted(self, message: int) -> bool:
        return message in self._posted.of

    def send(self, message: int, route: int, cost: int, call: int) -> None:
        self._add(SEND, channel=self._sent.write(message, 1), route=route, cost=cost, call=call)

    def receive(self, messages: list[tuple[int, int, int]], call: int) -> None:
        """Wait for some messages, each given with its route and its cost."""
        self._end_pass_if(any(message in self._sent.written for message, *_ in messages))
        for row, (message, route, cost) in enumerate(messages, 1):
            channel, posting = self._sent.read(message), self._posted.read(message)
            self._add(ARRIVE, channel=channel, posting=posting, route=route, cost=cost, row=row)
        self._add(RECEIVE, row=len(messages), cost=len({cost for *_, cost in messages}) > 1, call=call)

    def confirm(self, message: int, route: int, cost: int, call: int) -> None:
        self._end_pass_if(message in self._posted.written)
        self._add(CONFIRM, posting=self._posted.read(message), route=route, cost=cost, call=call)

    def passes(self) -> Passes:
        bounds = np.array([*self._bounds, len(self._actions)])
        return Passes(np.array(self._actions, ACTION), bounds, np.arange(len(self._bounds)))
