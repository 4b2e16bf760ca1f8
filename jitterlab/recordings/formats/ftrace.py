"""Kernel traces as text: ftrace, trace-cmd report, systrace and atrace."""

import re
from typing import ClassVar

from jitterlab.base.kinds import register
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.kernel_trace.blocks import blocks, is_deflated, is_html, is_json
from jitterlab.recordings.formats.text import plain, starts_a_line
from jitterlab.recordings.recording import Recording

# A task's name may hold anything, so this is searched for, from the dash before the pid.
PREFIX = re.compile(
    r"-(?P<pid>\d{1,7}) +(?:\([ \d-]+\) +)?"
    r"(?:\[(?P<cpu>\d{3,5})\] +(?:\S+ +)??|(?P<glued_cpu>\d{1,5})[A-Za-z.][\w.]{3,} +)"
    r"(?P<time>\d{1,18}(?:\.\d{1,9})?)(?P<microseconds>us.?)?: +(?:\(\+\d+\) +)?"
)


@register("ftrace")
class Ftrace(Format):
    """What ran on each CPU, from scheduler, IRQ, softirq, NMI and workqueue events."""

    fallback: ClassVar[bool] = True  # the osnoise, timerlat and hwlat tracers' lines begin alike

    def recognises(self, file: InputFile) -> bool:
        if is_html(file):
            return any(blocks(file))
        wrapped = is_deflated(file) or is_json(file)
        return wrapped or starts_a_line("# tracer: ", file) or bool(PREFIX.search(plain(file.start)))

    def read(self, file: InputFile) -> Recording:
        from jitterlab.recordings.formats.kernel_trace.activity import read_activity

        return read_activity(file, "ftrace", perf=False)
