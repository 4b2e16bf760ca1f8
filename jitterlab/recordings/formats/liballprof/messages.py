"""Give each receive its message's size, and each wildcard the source and tag that a trace does not log."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from itertools import product

from jitterlab.recordings.formats.liballprof.lines import Trace
from jitterlab.recordings.formats.liballprof.operations import ANY, Deed, Operation
from jitterlab.recordings.mpi_table import NONE, SENDS

Envelope = tuple[int, int, int]  # a communicator, a source and a tag, of which the last two may be ANY
_ALL_WAIT = ("Barrier", "Allreduce", "Allgather", "Alltoall")


@dataclass(slots=True)
class _Message:
    time: int
    source: int
    send: Operation
    is_taken: bool = False


def match(traces: list[Trace], deeds: list[list[Deed]], doubts: Counter[str]) -> None:
    """Fill in the receives. A wildcard takes, of the messages that no other receive needs, the first to be sent."""
    inboxes: list[list[_Message]] = [[] for _ in traces]
    for rank, offset in enumerate(_clock_offsets(traces)):
        time = traces[rank].began
        for deed in deeds[rank]:
            time = max(time, deed.call.start)  # one rank's messages never overtake
            for send in deed.operations:
                if send.op in SENDS:
                    inboxes[send.peer].append(_Message(time + offset, rank, send))
    all_whole = all(trace.is_whole for trace in traces)
    for trace, own, messages in zip(traces, deeds, inboxes, strict=True):
        receives = [(deed.call, each) for deed in own for each in deed.operations if each.op == "recv"]
        inbox = _Inbox(messages, [receive for _, receive in receives])
        handles = defaultdict(set)
        for call, receive in sorted(receives, key=lambda pair: pair[1].cancelled):  # those take what is left, if any
            envelope = _envelope(receive)
            handles[envelope].add(call.arguments["comm"].number if "comm" in call.arguments else None)
            if message := inbox.take(envelope, is_needed=not receive.cancelled):
                receive.peer, receive.tag, receive.bytes = message.source, message.send.tag, message.send.bytes
                doubts["wildcards"] += envelope in inbox.contested
            elif receive.cancelled or not all_whole:
                receive.op, receive.peer, receive.tag, receive.comm = "local", NONE, NONE, NONE
            else:
                raise trace.error(
                    call.line,
                    f"no trace has a send for this MPI_{call.name}. Check that all are of one run. If they are, "
                    "they do not tell enough: record the program with jitterlab record mpi.",
                )
        doubts["alike"] += any(len(each - {None}) > 1 for each in handles.values())


def _envelope(receive: Operation) -> Envelope:
    return receive.comm, receive.peer, receive.tag


def _covering(envelope: Envelope) -> set[Envelope]:
    """Return the envelopes that match all that this one does."""
    comm, source, tag = envelope
    return set(product([comm], (source, ANY), (tag, ANY)))


class _Inbox:
    """The messages to one rank."""

    def __init__(self, messages: list[_Message], receives: list[Operation]) -> None:
        self._queues: dict[Envelope, deque[_Message]] = {_envelope(receive): deque() for receive in receives}
        self._has_wildcards = any(ANY in envelope for envelope in self._queues)
        self._spare: Counter[Envelope] = Counter()  # messages under an envelope, less the receives that must have one
        for message in sorted(messages, key=lambda message: message.time):
            for envelope in self._matching((message.send.comm, message.source, message.send.tag)):
                self._spare[envelope] += 1
                if envelope in self._queues:
                    self._queues[envelope].append(message)
        self._spare.subtract(key for each in receives if not each.cancelled for key in self._matching(_envelope(each)))
        self.contested = {key for key, queue in self._queues.items() if len({each.source for each in queue}) > 1}

    def _matching(self, envelope: Envelope) -> set[Envelope]:
        return _covering(envelope) if self._has_wildcards else {envelope}

    def take(self, envelope: Envelope, *, is_needed: bool) -> _Message | None:
        """Return the message for a receive, if there is one."""
        queue, reserved = self._queues[envelope], self._matching(envelope) if is_needed else set()
        while queue:
            message = queue.popleft()
            claims = self._matching((message.send.comm, message.source, message.send.tag)) - reserved
            if not message.is_taken and (ANY not in envelope or all(self._spare[key] > 0 for key in claims)):
                self._spare.subtract(claims)
                message.is_taken = True
                return message
        return None


def _clock_offsets(traces: list[Trace]) -> list[int]:
    """Return what turns each rank's times into rank 0's.

    Where the tracer did not measure it, MPI_Init is taken to end at one time, as far as later collectives allow: no
    rank leaves one before another has come.
    """
    meetings = [[call for call in trace.calls if call.comm == 0 and call.name in _ALL_WAIT] for trace in traces]
    offsets = []
    for trace, own in zip(traces, meetings, strict=True):
        offset = traces[0].began - trace.began
        if pairs := list(zip(meetings[0], own, strict=False)):
            offset = max(offset, max(first.start - call.end for first, call in pairs))
            offset = min(offset, min(first.end - call.start for first, call in pairs))
        offsets.append(offset if trace.clock_offset is None else trace.clock_offset)
    return offsets
