"""A recorded program, analysed once for every use."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from jitterlab.recordings.recording import Recording
from jitterlab.recordings.sync.calls import NONE, Flags, Integers, calls_of
from jitterlab.recordings.sync.dependencies import dependencies_of
from jitterlab.recordings.sync.kinds import BROADCAST, SIGNAL, SYNC_KINDS, UNLOCK
from jitterlab.recordings.sync.queueing import overtaken, own_queueing, stretches_of

THRESHOLD_NS = 10_000  # what Chandran et al. (2014) allow any call
INSTRUCTIONS_A_NS = 3  # where a rough time will do
_SLEEPS_AT_A_START, _LONGEST_AT_A_START_NS = 4, 10**8


class RecordedProgram:
    """Its `calls`, their `dependencies`, and where the time of each `gap` and each call's `tail` went."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.threshold = THRESHOLD_NS if recording.threshold_ns is None else recording.threshold_ns
        self.cores = len(recording.cpus)
        self.emulated = recording.instructions is not None  # its times then give only the order of its calls
        self.calls = calls_of(recording)
        self.dependencies = dependencies_of(self.calls)
        self.gaps, self.tails = stretches_of(self.calls, self.dependencies)

    @cached_property
    def _shared_out(self) -> tuple[Integers, Integers, Integers]:
        woken = overtaken(self.calls, self.dependencies)
        before, within, while_woken = own_queueing(self.calls, self.gaps, self.tails, woken, self.cores)
        return before, within, woken.queued - while_woken

    @property
    def lost_while_woken(self) -> Integers:
        """The time for which the machine kept each signalled wait off its CPUs, before the tail."""
        return self._shared_out[2]

    @property
    def own_queueing(self) -> tuple[Integers, Integers]:
        """The time in each gap and in each tail that went to queueing behind the program's own threads."""
        return self._shared_out[:2]

    @cached_property
    def work(self) -> tuple[Integers, Integers]:
        """The work in each gap and in each tail: time on a CPU, or under emulation instructions."""
        calls, tails = self.calls, self.tails
        if self.emulated:
            return calls.instructions_before, calls.instructions
        plain = np.where(self.spins, np.minimum(tails.running, self.threshold), tails.running)
        net = tails.length - self.own_queueing[1] - self.delay
        return self.gaps.running, np.where(self.dependencies.kind == NONE, plain, net)

    @property
    def rough_work(self) -> Integers:
        """About how much time each row's gap and tail take on a CPU."""
        return np.asarray(np.add(*self.work) // (INSTRUCTIONS_A_NS if self.emulated else 1))

    @cached_property
    def spins(self) -> Flags:
        """Which calls do nothing but wait for other threads, on a CPU or off it, even if for none that is known."""
        return self.calls.are("spin", "omp-wait") | self.calls.are("barrier") & self.calls.ended("busy")

    @cached_property
    def asleep(self) -> tuple[Integers, Integers]:
        """The time in each gap and in each tail that passed by the clock, or in waits whose end is unexplained."""
        calls = self.calls
        if self.emulated:
            return 0 * calls.gap, (calls.end - calls.start) * (calls.are("sleep") | calls.ended("late"))
        before, within = self.gaps.asleep, self.tails.asleep * (self.dependencies.kind == NONE) * ~self.spins
        # Starting a thread takes the kernel's lock on the memory map. With more threads than CPUs its holder can be
        # in a run queue, and the others then sleep for about as long as threads queue.
        turn = min(_SLEEPS_AT_A_START * max(each.max() for each in self.own_queueing), _LONGEST_AT_A_START_NS)
        is_first = np.roll(self.dependencies.creator != NONE, 1) & (calls.sleeps <= _SLEEPS_AT_A_START)
        return before * ~(is_first & (before <= turn)), within * ~(calls.are("create") & (within <= turn))

    @cached_property
    def latency(self) -> Integers:
        """For each call that has a kind: the time from the entry of what woke it, or its own, to its exit.

        A signalled wait cannot return while another thread holds its mutex, so that time is left out.
        """
        calls, found = self.calls, self.dependencies
        signalled = calls.end - np.maximum(calls.start[found.signaller], calls.start) - found.held
        return np.where(found.kind == NONE, 0, np.where(found.signaller == NONE, self.tails.length, signalled))

    @cached_property
    def delay(self) -> Integers:
        """What a replay adds to each call as noise: its tail less its own queueing, if that passes the threshold."""
        net = self.tails.length - self.own_queueing[1]
        return np.where((self.dependencies.kind != NONE) & (net > self.threshold) & (not self.emulated), net, 0)

    @cached_property
    def enters_kernel(self) -> Flags:
        """Which calls of the six kinds began before what they waited for, or ended such a wait."""
        start, found = self.calls.start, self.dependencies
        blocks, wakes = found.ready > start, np.zeros(len(start), bool)
        wakes[found.cause[blocks]] = True
        wakes[found.signaller[(found.signaller != NONE) & (start[found.signaller] > start)]] = True
        return np.where(np.isin(found.kind, (SIGNAL, BROADCAST, UNLOCK)), wakes, blocks & (found.kind != NONE))

    def jitter(self) -> Recording:
        """Return the latencies above the threshold as events, each with its kind as its source."""
        rows, recording = np.flatnonzero(self.latency > self.threshold), self.recording
        events = {
            "cpu": self.calls.cpu[rows] if "cpu" in recording.tables["sync"] else recording.cpus[0],
            "start_ns": self.calls.end[rows] - self.latency[rows],
            "duration_ns": self.latency[rows],
            "source": pd.Categorical.from_codes(self.dependencies.kind[rows], pd.Index(SYNC_KINDS)),
            "thread": self.calls.thread[rows],
        }
        return replace(
            recording, sync=None, events=pd.DataFrame(events), threshold_ns=self.threshold, span_ns=self.span
        )

    @property
    def span(self) -> int:
        """The time from the program's start to the last thing known of it."""
        return max(self.recording.span_ns or 1, int(self.calls.end.max()))
