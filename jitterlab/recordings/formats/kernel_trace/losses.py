"""What the lines between a trace's events say about the events that it lacks."""

import re
from collections import Counter

from jitterlab.recordings.completeness import UNKNOWN_LOSS

_LOST = re.compile(r"CPU: ?(\d{1,9}) \[(?:LOST (\d*) ?EVENTS|(\d*) ?EVENTS DROPPED)\]")
_BUFFER = re.compile(r"#.*(?:entries-in-buffer/entries-written: |latency: \d+ us, #)(\d+)/(\d+)")
_RESTART = re.compile(r"#+ CPU \d+ buffer started")
_NODE_CPUS = re.compile(r"(?:#.*#P:|cpus=|# nrcpus online : )([1-9]\d{0,4})\b")
# A prompt or a title: words, and nothing that looks like a part of an event.
_OTHER_TEXT = re.compile(r"(?!.*(?:\[\d{3}|\d\.\d{6}|\w=\S|duration \d|timer_latency))\S* ?[A-Za-z]{2}.* ")
_HARMLESS = re.compile(r"#|```|cpus=\d|version = \d|CPU \d+ is empty|TRACE:|capturing trace|\[ perf |=> ")


class Losses:
    """Counts of lost events and of unreadable lines."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.example: str | None = None  # the first unreadable line
        self.details: dict[str, int] = {}  # what else the header says

    @property
    def overwritten(self) -> bool:
        """Whether the ring buffer wrapped, so that each CPU's events begin at a time of their own."""
        return bool(self.counts["overwritten events"] or self.counts["overwritten buffers"])

    def note(self, line: str, *, excused: bool = False) -> int | None:
        """Count a line that is no event, and return the CPU on which it reports a loss, if it does."""
        if lost := _LOST.search(line):
            self._add(lost[2] or lost[3])
            return int(lost[1])
        if cpus := _NODE_CPUS.match(line):
            self.details["node_cpus"] = int(cpus[1])
        if buffer := _BUFFER.match(line):
            self.counts["overwritten events"] += max(int(buffer[2]) - int(buffer[1]), 0)
        elif _RESTART.match(line):
            self.counts["overwritten buffers"] += not self.counts["overwritten events"]
        elif line and not excused and not _HARMLESS.match(line):
            self.counts["lines of other text" if _OTHER_TEXT.match(line) else "unreadable lines"] += 1
            self.example = self.example or line
        return None

    def note_perf(self, payload: str) -> None:
        """Count a line of perf script --show-lost-events."""
        number = re.search(r"lost:? ?(\d+)", payload)
        self._add(number[1] if number else "")

    def _add(self, number: str | None) -> None:
        self.counts["lost events" if number else UNKNOWN_LOSS] += int(number or 1)
