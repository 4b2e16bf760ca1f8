"""A recorded program at its own size, call by call."""

from functools import lru_cache
from itertools import groupby
from operator import itemgetter

import numpy as np

from jitterlab.base.limits import require_memory
from jitterlab.cluster.programs.builder import Builder, BuiltOperations, Posted, Strand
from jitterlab.cluster.programs.rounds import rounds_of
from jitterlab.recordings.mpi.program import FINISH, POST, RECEIVED, SEND, SENT, START, WORK, MpiProgram

_BYTES_AN_OPERATION = 300
_MOST_ROUNDS = 32


@lru_cache(maxsize=2)
def operations_of(program: MpiProgram) -> BuiltOperations:
    """Return a program's operations. A call's number is one more than its site's, since 0 is the work."""
    events, messages, parts, name = program.events, program.messages, program.collectives, program.recording.name
    count = len(events) + 2 * np.log2(parts["size"]).sum()
    require_memory(_BYTES_AN_OPERATION * count, f"Replaying {name}", "Replay fewer steps, with --phases.")
    work, sites = program.calls["work_ns"].tolist(), (program.sites[0] + 1).tolist()
    sources, targets, sizes = (messages[key].tolist() for key in ("source", "target", "bytes"))
    collectives = parts[["op", "comm", "root", "bytes", "instance", "finish"]].to_numpy(object)
    places = [{rank: place for place, rank in enumerate(members)} for members in program.communicators]

    def collective(strand: Strand, rank: int, part: int) -> None:
        op, comm, root, size, instance, finish = collectives[part]
        members, call = program.communicators[comm], sites[finish]
        first = places[comm].get(root, 0)
        own = (places[comm][rank] - first) % len(members)
        for number, each in enumerate(rounds_of(op, len(members))):
            tag, posted, sent = len(sizes) + _MOST_ROUNDS * instance + number, [], []
            if (source := each.sources[own]) >= 0:
                posted.append(strand.post(members[(source + first) % len(members)], each.size(size), tag))
            if (target := each.targets[own]) >= 0:
                sent.append(strand.send(members[(target + first) % len(members)], each.size(size), tag, call))
            strand.wait(posted, sent, call)

    builder = Builder()
    for rank, own in events.groupby("rank"):
        assert isinstance(rank, int)
        strand, posts, sends, forks = Strand(builder, rank), dict[int, Posted](), dict[int, int](), dict[int, Strand]()
        for call, happenings in groupby(own[["call", "kind", "item"]].to_numpy().tolist(), itemgetter(0)):
            received, sent = [], []
            for _, kind, item in happenings:
                if kind == WORK:
                    strand.calc(work[item])
                elif kind == POST:
                    posts[item] = strand.post(sources[item], sizes[item], item)
                elif kind == SEND:
                    sends[item] = strand.send(targets[item], sizes[item], item, sites[call])
                elif kind == RECEIVED:
                    received.append(posts.pop(item))
                elif kind == SENT:
                    sent.append(sends.pop(item))
                elif kind == START:
                    is_blocking = collectives[item][-1] == call
                    collective(strand if is_blocking else forks.setdefault(item, strand.fork()), rank, item)
                elif kind == FINISH and item in forks:
                    strand.join(forks.pop(item))
            if received or sent:
                strand.wait(received, sent, sites[call])
    return BuiltOperations(name, program.ranks, builder)
