"""The members of each communicator, of which a trace gives only a handle, the size and the rank's own place.

The call that makes one does not log the new handle. MPI_Comm_split's colours and keys give the groups that there may
be. Where those leave a doubt, it is the group whose other members have the other ends of the messages. Where that does
too, the ranks are taken to begin using their communicators of one size in the same order.
Communicators with the same members count as one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from jitterlab.recordings.formats.liballprof.lines import CREATIONS, Call, Handle, Trace

Members = tuple[int, ...]
Turn = tuple[int, int]  # a size, and how many others of that size the rank has used before


@dataclass
class _Use:
    """A handle for as long as it surely means one communicator."""

    handle: Handle
    turn: Turn
    earlier: "_Use | None"  # the same handle, before it may have been freed and given out again
    era: int = 0  # how often the rank's handles may have been given out again
    comm: int | None = None
    passed: Counter[tuple[str, int]] = field(default_factory=Counter)  # for each way and peer, a sum over the tags

    def note(self, call: Call) -> None:
        name, given = call.name.lower(), call.arguments
        if "peer" not in given:
            self.passed["collectives", 0] += 1
            return
        ends = [("send" if "send" in name else "recv", given["peer"], given["tag"])]
        ends += [("recv", given["source"], given["rtag"])] if "source" in given else []
        for way, peer, tag in ends:
            self.passed[way, peer] += 1 + (tag << 32)

    def answers(self, other: "_Use") -> bool:
        """Tell whether both made as many collectives, and each received what the other sent."""
        mine, theirs = self.handle.rank, other.handle.rank
        pairs = ((("collectives", 0),) * 2, (("send", theirs), ("recv", mine)), (("recv", theirs), ("send", mine)))
        return all(self.passed[own] == other.passed[opposite] for own, opposite in pairs)


@dataclass
class _Split:
    choices: dict[int, tuple[int, int, int]] = field(default_factory=dict)  # each rank's colour, key and old place
    groups: dict[int, tuple[int, int]] | None = None  # each rank's new communicator, and its place in that


class Communicators:
    """Sets `comm` in each call that names one. `members` lists them, and `inferred` counts those that are in doubt."""

    def __init__(self, traces: list[Trace]) -> None:
        self._traces = traces
        self._numbers: dict[Members, int] = {}
        self._groups: list[Members] = []
        self._number(tuple(range(len(traces))))
        self._places: dict[Turn, dict[int, int]] = defaultdict(dict)  # each rank's own place in what it used then
        self._alike: dict[tuple[int, ...], list[_Use]] = defaultdict(list)  # by rank, era, size and own place
        self._splits: dict[tuple[int, int], _Split] = defaultdict(_Split)
        self._fitting: dict[tuple[Turn, int], bool] = {}
        self._lined_up: dict[Turn, dict[int, int]] = {}
        self._doubtful: set[int] = set()
        self._stuck = False
        uses = [self._uses(rank) for rank in range(len(traces))]
        self._run([self._resolve(rank, own) for rank, own in enumerate(uses)])
        used = sorted({0} | {call.comm for trace in traces for call in trace.calls} - {-1})
        renumbered = {old: new for new, old in enumerate(used)} | {-1: -1}
        for call in (call for trace in traces for call in trace.calls):
            call.comm = renumbered[call.comm]
        self.members = [self._groups[number] for number in used]
        self.inferred = len(self._doubtful)

    def _number(self, members: Members) -> int:
        if members not in self._numbers:
            self._numbers[members] = len(self._groups)
            self._groups.append(members)
        return self._numbers[members]

    def _uses(self, rank: int) -> list[tuple[Call, _Use]]:
        trace, found = self._traces[rank], []
        world = _Use(trace.world or Handle(0, 0, 0), (0, 0), None, comm=0)
        live: dict[Handle, _Use] = {}
        stale: dict[Handle, _Use] = {}
        turns: Counter[int] = Counter()
        has_freed, era = False, 0
        for call in trace.calls:
            has_freed |= call.name == "Comm_free"  # which does not say what it frees
            if (handle := call.arguments.get("comm")) is None:
                continue
            if handle != world.handle and handle not in live:
                live[handle] = _Use(handle, (handle.size, turns[handle.size]), stale.get(handle), era)
                self._alike[rank, era, handle.size, handle.rank].append(live[handle])
                self._places[live[handle].turn][rank] = handle.rank
                turns[handle.size] += 1
            if handle in live:
                live[handle].note(call)
            found.append((call, live.get(handle, world)))
            if has_freed and call.name in CREATIONS:
                stale.update(live)
                live, has_freed, era = {}, False, era + 1
        return found

    def _run(self, ranks: list[Iterator[bool]]) -> None:
        """Take each rank as far as it can go. It yields at a split that others have yet to reach, whether it moved."""
        while ranks:
            moves = [(rank, next(rank, None)) for rank in ranks]
            self._stuck = all(moved is False for _, moved in moves)  # as when a trace is cut short
            ranks = [rank for rank, moved in moves if moved is not None]

    def _resolve(self, rank: int, uses: list[tuple[Call, _Use]]) -> Iterator[bool]:
        known: dict[tuple[int, int], dict[int, None]] = defaultdict(dict)  # by size and own place
        known[len(self._traces), rank][0] = known[1, 0][self._number((rank,))] = None
        splits: Counter[int] = Counter()
        knows_all = True
        for call, use in uses:
            if use.comm is None:
                candidates = known[use.handle.size, use.handle.rank]
                is_sure = len(candidates) == 1 and (knows_all or use.handle.size == 1)
                use.comm = next(iter(candidates)) if is_sure else self._infer(rank, call, use, list(candidates))
                candidates[use.comm] = None
            call.comm = use.comm
            if call.name == "Comm_split":
                split = self._splits[use.comm, splits[use.comm]]
                splits[use.comm] += 1
                split.choices[rank] = call.arguments["colour"], call.arguments["key"], use.handle.rank
                yield True
                while len(split.choices) < use.handle.size and not self._stuck:
                    yield False
                if len(split.choices) < use.handle.size:
                    knows_all = False
                else:
                    comm, place = self._groups_of(split)[rank]
                    known[len(self._groups[comm]), place][comm] = None
            elif call.name in CREATIONS and "dup" not in call.name:
                knows_all = False

    def _groups_of(self, split: _Split) -> dict[int, tuple[int, int]]:
        if split.groups is None:
            by_colour = defaultdict(list)
            for rank in sorted(split.choices, key=split.choices.__getitem__):
                by_colour[split.choices[rank][0]].append(rank)
            split.groups = {}
            for members in by_colour.values():
                comm = self._number(tuple(members))
                split.groups |= {rank: (comm, place) for place, rank in enumerate(members)}
        return split.groups

    def _infer(self, rank: int, call: Call, use: _Use, candidates: list[int]) -> int:
        answered = [comm for comm in candidates if len(candidates) > 1 and self._is_answered(use, comm)]
        fitting = [comm for comm in answered or candidates if self._fits(use.turn, comm)] or answered
        earlier = use.earlier.comm if use.earlier else None
        if fitting:
            comm = earlier if earlier is not None and earlier in fitting else fitting[-1]
        elif rank in (lined_up := self._line_up(use.turn)):
            comm = lined_up[rank]
        elif earlier is not None or len(candidates) == 1:
            comm = candidates[0] if earlier is None else earlier
        else:
            why = "do not show them" if all(trace.is_whole for trace in self._traces) else "end too soon to show them"
            raise self._traces[rank].error(
                call.line,
                f"MPI_{call.name} uses a communicator of {use.handle.size:,} ranks whose members liballprof does not "
                f"log, and the other traces {why}. Record the program with: jitterlab record mpi",
            )
        if comm:
            self._doubtful.add(comm)
        return comm

    def _is_answered(self, use: _Use, comm: int) -> bool:
        others = (self._alike[rank, use.era, use.handle.size, at] for at, rank in enumerate(self._groups[comm]))
        return all(at == use.handle.rank or any(map(use.answers, own)) for at, own in enumerate(others))

    def _fits(self, turn: Turn, comm: int) -> bool:
        """Tell whether all its members had their places in it in this turn."""
        if (turn, comm) not in self._fitting:
            places = self._places[turn]
            self._fitting[turn, comm] = all(places.get(rank) == at for at, rank in enumerate(self._groups[comm]))
        return self._fitting[turn, comm]

    def _line_up(self, turn: Turn) -> dict[int, int]:
        """Group the lowest ranks with each place, then the next, and so on: a grid's rows and columns are like that."""
        if turn not in self._lined_up:
            by_place = defaultdict(list)
            for rank, place in self._places[turn].items():
                by_place[place].append(rank)
            self._lined_up[turn] = {}
            if len(by_place) == turn[0] and len(set(map(len, by_place.values()))) == 1:
                for members in zip(*(by_place[place] for place in range(turn[0])), strict=True):
                    self._lined_up[turn] |= dict.fromkeys(members, self._number(members))
        return self._lined_up[turn]
