"""Frames that a program marks, and whether they meet their deadlines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base.kinds import register
from jitterlab.base.units import counted
from jitterlab.display.charts import Axis, Curves, Series
from jitterlab.engine.events import Ended, Frame, Framed, Identity
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.parts.frames.releases import Releases, Skipped

_MOST_NAMES_PLOTTED = 6


@dataclass(slots=True)
class _Span:
    """A frame lasts from the first of its threads' releases until the last of them has left it."""

    start: int
    deadline: int | None
    end: int = 0  # if it is still open, the end of the run
    open: int = 0
    skipped: bool = False

    @property
    def time(self) -> float:
        return np.nan if self.open or self.skipped else self.end - self.start

    @property
    def missed(self) -> bool:
        if self.skipped or self.deadline is None:
            return self.skipped
        return self.end - self.start + bool(self.open) > self.deadline  # an open one ends later yet


Spans = dict[tuple[str, int], _Span]  # by name and number


class _Log:
    def __init__(self) -> None:
        self.spans: Spans = {}
        self.inside: dict[int, _Span] = {}

    def _span(self, frame: Frame) -> _Span:
        span = self.spans.setdefault((frame.name, frame.number), _Span(frame.release, frame.deadline_ns))
        span.start = min(span.start, frame.release)
        return span

    def mark(self, thread: Identity, frame: Frame | None, now: int) -> None:
        """The wait for a core after a release belongs to the frame that begins, and not to the one before."""
        if span := self.inside.pop(thread.number, None):
            span.end, span.open = max(span.end, frame.release if frame else now), span.open - 1
        if frame and not thread.background:
            span = self.inside[thread.number] = self._span(frame)
            span.open += 1

    def skip(self, event: Skipped) -> None:
        if not event.task.background:
            self._span(event.frame).skipped = True


@register("frames")
class Frames(Part):
    """Releases the frames that a program marks, and reports on their deadlines. The workload brings it."""

    exclusive_role = "log of frames"
    in_ideal_run = True
    draws_at_random = varies_pace = False

    def attach(self, run: Run) -> None:
        self.releases, self.log = Releases(run), (log := _Log())
        run.listen(Framed, lambda event: log.mark(event.thread, event.frame, event.time))
        run.listen(Ended, lambda event: log.mark(event.thread, None, event.time))
        run.listen(Skipped, log.skip)

    def end_run(self, run: Run) -> Spans:
        log, end = self.log, run.now
        for task in run.tasks if log.spans else ():
            if task.number in log.inside and self.releases.is_at_mark(task):
                log.mark(task, None, end)
            if not (task.ended or task.background) and (frame := self.releases.unmarked(task, end)):
                log.mark(task, frame, end)
        for span in log.spans.values():
            span.end = end if span.open else span.end
        return log.spans

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return _summarise(runs)

    def report_section(self, runs: Runs) -> Section:
        return _describe(runs)


def _frames(runs: Runs) -> pd.DataFrame:
    """Return a row for each frame that ended, was skipped, or that the end of the run found overdue."""
    rows = []
    for replication, noisy, ideal in zip(runs.numbers, runs.findings, runs.ideal_findings, strict=True):
        for key, span in noisy.items():
            if span.missed or not span.open:
                twin = ideal.get(key)
                times = span.time, twin.time if twin else np.nan, np.nan if span.deadline is None else span.deadline
                rows.append((replication, *key, span.start, *times, span.missed, span.skipped))
    names = ["replication", "name", "frame", "start_ns", "time_ns", "ideal_ns", "deadline_ns", "missed", "skipped"]
    return pd.DataFrame(rows, columns=names)


def _summarise(runs: Runs) -> dict[str, Any]:
    frames = _frames(runs)
    if frames.empty:
        return {}
    due, count, longest = frames["deadline_ns"].notna().sum(), len(runs.noisy), frames["time_ns"].max()
    unfinished = (span for spans in runs.findings for span in spans.values() if span.open)
    return {
        "frames": len(frames) / count,
        "frame_mean_ns": frames["time_ns"].mean(),
        "frame_max_ns": None if any(span.end - span.start >= longest for span in unfinished) else longest,
        "deadline_misses": frames["missed"].sum() / count if due else None,
        "deadline_miss_share": frames["missed"].sum() / due if due else None,
        "skipped_periods": frames["skipped"].sum() / count if due else None,
    }


def _missed_undisturbed_too(runs: Runs) -> int:
    return sum(
        span.missed and key in ideal and ideal[key].missed
        for noisy, ideal in zip(runs.findings, runs.ideal_findings, strict=True)
        for key, span in noisy.items()
    )


def _describe(runs: Runs) -> Section:
    frames = _frames(runs)
    if frames.empty:
        return Section()
    first = frames[frames["replication"] == runs.numbers[0]]
    series = []
    for name, own in list(first.groupby("name", sort=False))[:_MOST_NAMES_PLOTTED]:
        series.append(Series(str(name), own["frame"], own["time_ns"], "points"))
        if own["deadline_ns"].notna().any():
            series.append(Series(f"deadline of {name}", own["frame"], own["deadline_ns"], "reference"))
    chart = Curves("Length of each frame in the first run", Axis("frame", "count"), Axis("length", "time"), series)
    due = int(frames["deadline_ns"].notna().sum())
    headline = f"In all runs, {frames['missed'].sum():,} of {counted(due, 'frame')} missed the deadline." if due else ""
    if skipped := int(frames["skipped"].sum()):
        headline += f" That counts {counted(skipped, 'period')} skipped in overruns."
    warnings = []
    if hopeless := _missed_undisturbed_too(runs):
        warnings.append(
            f"{hopeless:,} of the {counted(due, 'frame')} would miss the deadline undisturbed too, so jitter is not "
            "the cause. Lengthen the deadline, or shorten the frame."
        )
    return Section({"frames": frames}, {"frames": chart}, warnings, headline, details=["frames"])
