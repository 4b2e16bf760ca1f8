"""The streams of detailed memory: a profile's generator, or a place in a looping trace."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.config import ConfigError
from jitterlab.base.streams import Streams, below, fold
from jitterlab.base.structs import entry_point
from jitterlab.parts.memory import caveats
from jitterlab.parts.memory.chip import Chip
from jitterlab.parts.memory.contention import USUAL_TRANSFER_NS
from jitterlab.parts.memory.kernel_code import RecordedCode
from jitterlab.parts.memory.kernels import maintenance
from jitterlab.parts.memory.kernels.layout import Stream
from jitterlab.parts.memory.kernels.window import REMEMBERED, Window
from jitterlab.recordings.instructions.system import KERNEL, OWN, PER_CPU, PROGRAM, SPACES
from jitterlab.workloads import generator
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.references import REFERENCE
from jitterlab.workloads.synthetic import regions_of
from jitterlab.workloads.trace import Trace

Block = NDArray[Any]
_ROOM = 64  # references generated at a time
_MOST_KEPT = 2**20  # references of a trace that is held in memory; a longer one is read again on each lap
_SHORTEST_LAP = 2**12  # a shorter trace is repeated, to spare calls
_LONGEST_FETCH = 64  # bytes
_KERNELS_PAGES = 2**32  # folded into a key, it keeps those apart from any region's


class _Start(NamedTuple):
    """What the start of a trace tells."""

    whole: Block | None
    has_fetches: bool
    warnings: tuple[str, ...]


@lru_cache(maxsize=8)
def _start_of(file: Path, format: str | None, version: tuple[int, int]) -> _Start:
    from jitterlab.workloads.traces.reader import Reader

    reader, blocks, has_fetches = Reader(file, format), [], False
    for block in reader:
        blocks.append(block.view(np.uint8))  # joining by fields is far slower
        has_fetches = has_fetches or bool(block["instructions"].any())
        if reader.references > _MOST_KEPT:
            return _Start(None, has_fetches, ())
    whole = np.concatenate(blocks * -(-_SHORTEST_LAP // reader.references)).view(block.dtype)
    if not has_fetches:
        whole["instructions"] = 1
    return _Start(whole, has_fetches, tuple(reader.warnings))


class Feeds:
    """Opens streams, and hands traces their next blocks."""

    def __init__(self, chip: Chip, cycle_ns: float, key: int, warnings: list[str]) -> None:
        self._chip, self._cycle_ns, self._shared_key, self._warnings = chip, cycle_ns, key, warnings
        lines = [cache.line for cache in chip.config.geometries.values()]
        self._grain = chip.config.grain
        self.blurs_tlbs = False  # some region is too small to shrink with them
        # Regions that `sample` has shrunk would crowd into the first sets of each whole page.
        self._alignment = max(*lines, chip.config.page // chip.config.sample)
        self._regions: dict[int, tuple[Profile, NDArray[Any]]] = {}  # a profile that is kept keeps its id
        self._if_shared: dict[int, dict[str, str]] = {}  # by profile and region, the warning if two threads use it
        self._first_users: dict[str, int] = {}
        self._opened: Counter[int] = Counter()
        self._begin = entry_point(maintenance.begin_stream, Stream, int, int, int, int)
        self._rivals = np.zeros(REMEMBERED)
        self._traces: dict[Stream, Iterator[Block]] = {}

    def open(self, owner: int, key: int, references: Profile | Trace, privileged: bool) -> Stream:
        """Return a new stream."""
        config, overlap = self._chip.config, getattr(references, "overlap", None)
        stream = Stream()
        stream.account = 2 * owner + privileged
        stream.exposed = 1 - (config.overlap if overlap is None else overlap)
        stream.instruction_ns = references.cpi * self._cycle_ns * config.sample
        if isinstance(references, Profile):
            self._lay_out(stream, references)
            if references is not config.kernel:  # free transfers cannot shorten a detour
                self._check_sharing(key, self._if_shared[id(references)])
            self._opened[key] += 1
            self._begin(stream, self._shared_key, key, self._opened[key], self._alignment)
        else:
            pages = (
                key if references.shared is None else int(fold(self._shared_key, Streams(0, 0).key(references.shared)))
            )
            stream.offsets = np.full(len(SPACES), generator.base_address(pages, self._alignment))
            self._check_sharing(key, caveats.of_sharing(config, references, self._chip.core_count))
            self._traces[stream] = self._laps(references, self._start(references))
        return stream

    def open_recorded(self, owner: int, window: Window | None, blocks: Iterator[Block]) -> Stream:
        """Return a new stream in the one address space of a recorded program."""
        config, offset = self._chip.config, generator.base_address(self._shared_key, self._alignment)
        stream = Stream(
            account=2 * owner, window=window, offsets=(offset,) * len(SPACES), exposed=float(window is None)
        )
        if window is not None:
            self._connect(window)
        self._check_sharing(owner, caveats.of_recorded_sharing(config, self._chip.core_count))
        self._traces[stream] = blocks
        return stream

    def open_handler(self, owner: int, key: int, code: RecordedCode) -> Stream:
        """Return a new stream that goes round a recorded handler, from a stint and in own pages that `key` gives."""
        from jitterlab.workloads.instructions.decoding import Decoded
        from jitterlab.workloads.kernel import handlers

        config, handler = self._chip.config, code.handler
        stream = Stream(account=2 * owner + 1, instruction_ns=code.cpi * self._cycle_ns * config.sample)
        keys = {OWN: key} | dict.fromkeys((PROGRAM, KERNEL, PER_CPU), self._shared_key)
        bases = [generator.base_address(fold(keys[each], _KERNELS_PAGES + each), self._alignment) for each in SPACES]
        stream.offsets, stream.per_cpu = np.array(bases), bases[PER_CPU]
        if config.sample == 1:
            lap = handlers.lap_of(handler, min(self._grain, _LONGEST_FETCH))
        else:
            lap = handlers.sampled_lap_of(handler, config.sample)
        start = lap.starts[below(fold(key, _KERNELS_PAGES), len(lap.starts))]
        blocks = chain([Decoded(lap.references[start:], lap.rows[start:])], repeat(Decoded(lap.references, lap.rows)))
        if code.pipeline is None or config.sample != 1:
            stream.exposed = 1 - config.overlap * (code.pipeline is None)
            self._traces[stream] = (block.references for block in blocks)
        else:
            stream.window, self._traces[stream] = window, _ = code.pipeline._window_on(handler, blocks, self._cycle_ns)
            self._connect(window)
        self._check_sharing(key, caveats.of_kernel_sharing(config, self._chip.core_count))
        return stream

    def _connect(self, window: Window) -> None:
        config = self._chip.config
        window.line_shift, window.turn_ns = self._grain.bit_length() - 1, config.quantum_ns
        window.quantum_ns, window.rivals = config.quantum_ns, self._rivals
        window.transfer = round((config.transfer or USUAL_TRANSFER_NS) / window.slot_ns)

    def _lay_out(self, stream: Stream, profile: Profile) -> None:
        if id(profile) not in self._regions:
            regions = regions_of(profile, self._chip.config.sample, self._grain)
            self._regions[id(profile)] = profile, regions
            self._if_shared[id(profile)] = caveats.of_sharing(self._chip.config, profile, self._chip.core_count)
            self._warn(*(blurred := caveats.of_sampling(self._chip.config, profile)))
            self.blurs_tlbs |= bool(blurred)
        stream.is_generated, stream.regions = True, self._regions[id(profile)][1]
        stream.cursor, stream.places = np.zeros(1, generator.CURSOR), np.zeros(len(stream.regions), generator.PLACE)
        stream.references = stream.buffer = np.zeros(_ROOM, REFERENCE)

    def _check_sharing(self, key: int, warnings: dict[str, str]) -> None:
        for region, warning in warnings.items():
            if self._first_users.setdefault(region, key) != key and self._chip.core_count > 1:
                self._warn(warning)

    def _start(self, trace: Trace) -> _Start:
        if self._chip.config.sample != 1:
            problem = f"it shrinks profiles, and cannot shrink the trace {trace.file.name}. Remove this key."
            raise ConfigError("machine.memory.sample", problem)
        files.require_file(trace.file)
        status = trace.file.stat()
        start = _start_of(trace.file, trace.format, (status.st_mtime_ns, status.st_size))
        self._warn(*start.warnings)
        if not start.has_fetches:
            self._warn(f"{trace.file.name} shows no instruction fetches, so each reference counts as one instruction.")
        return start

    def _laps(self, trace: Trace, start: _Start) -> Iterator[Block]:
        from jitterlab.workloads.traces.reader import Reader

        while start.whole is not None:
            yield start.whole
        while True:
            reader = Reader(trace.file, trace.format)
            for block in reader:
                if not start.has_fetches:
                    block["instructions"] = 1
                yield block
            self._warn(*reader.warnings)

    def _warn(self, *warnings: str) -> None:
        self._warnings += [warning for warning in warnings if warning not in self._warnings]

    def refill(self, stream: Stream) -> None:
        """Give a stream its next block, if it is a trace at the end of one."""
        if stream.at == stream.end and not stream.is_generated:
            stream.references = block = next(self._traces[stream])
            stream.at, stream.end = 0, len(block)
