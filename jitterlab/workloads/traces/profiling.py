"""A profile whose synthetic references miss as a trace's do, in caches of any size.

Regions affect one another's stack distances, but not one another's reuse windows: a line of a loop comes back after a
fixed number of instructions, and a line of a random region after an exponential one. A window grows by 1 / (misses an
instruction) for each further line in it (Xiang, Ding, Luo and Bao, HOTL, 2013), so the trace's curve gives the window
of each cache size, and the regions' rates follow by non-negative least squares.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tomli_w
from numpy.typing import NDArray

from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, shown
from jitterlab.workloads.profile import Profile, Region
from jitterlab.workloads.trace import Trace, as_trace
from jitterlab.workloads.traces.laps import Lap, Laps
from jitterlab.workloads.traces.reader import Reader

Floats = NDArray[np.float64]
SMALLEST_CACHE = 8  # lines; reuse within fewer is not told apart
_SIZES_AN_OCTAVE, _PERIODS_AN_OCTAVE = 8, 4
_MOST_REGIONS = 12
_MOST_REFERENCES = 8


class _Part(NamedTuple):
    """A region, before it is rounded to lines."""

    is_loop: bool
    period: float  # instructions between two visits to a line, on average
    rate: float = 0.0  # visits an instruction

    def missing(self, windows: Floats) -> Floats:
        """Return the share of its visits that miss in caches that keep a line for so many instructions."""
        return (windows < self.period).astype(float) if self.is_loop else np.exp(-windows / self.period)


def _geometric(low: float, high: float, per_octave: int) -> Floats:
    return np.geomspace(low, high, 2 + int(per_octave * np.log2(high / low)))


class _Target(NamedTuple):
    """What the regions must give, besides one hot line that takes the accesses which they leave."""

    windows: Floats
    misses: Floats  # an instruction, in each window
    lines: int
    rate: float


def _equations(parts: list[_Part], target: _Target) -> tuple[Floats, Floats]:
    """Return a column for each part's rate and then for the hot line's, and what they should sum to."""
    windows, misses, lines, rate = target
    weight = np.sqrt(len(windows))
    # A tail past the window of the whole trace would be lines that the trace does not have.
    past = np.array([1.1 * windows[-1]])
    columns = [
        [*part.missing(windows) / misses, *part.missing(past) / misses[-1], weight * part.period / lines, 100 / rate]
        for part in parts
    ]
    hot = [0] * (len(windows) + 2) + [100 / rate]
    return np.array([*columns, hot]).T, np.array([*np.ones(len(windows)), 0, weight, 100])


def _parts(target: _Target) -> list[_Part]:
    """Return a few regions that come near the target: each is chosen as the best beside the others, twice over."""
    from scipy.optimize import nnls

    windows = target.windows
    periods = _geometric(windows[0] / 2, windows[-1], _PERIODS_AN_OCTAVE)
    loops = [windows[0] / 2, *np.sqrt(windows[:-1] * windows[1:]), windows[-1] * 1.001]
    parts = [*(_Part(False, period) for period in periods), *(_Part(True, period) for period in loops)]
    matrix, wanted = _equations(parts, target)
    scale = np.linalg.norm(matrix, axis=0)

    def solve(numbers: list[int]) -> tuple[Floats, float]:
        columns = [*numbers, -1]
        rates, error = nnls(matrix[:, columns] / scale[columns], wanted, maxiter=1000)
        return (rates / scale[columns])[:-1], error

    chosen: list[int] = []
    for _ in range(2 * _MOST_REGIONS):
        others = chosen[1 - _MOST_REGIONS :]
        choices = ([*others, number] for number in range(len(parts)) if number not in others)
        chosen = min(choices, key=lambda numbers: solve(numbers)[1], default=chosen)
    found = [parts[number]._replace(rate=rate) for number, rate in zip(chosen, solve(chosen)[0], strict=True)]
    return sorted((part for part in found if part.rate * part.period >= 0.5), key=lambda part: part.period)


def _writes(parts: list[_Part], windows: Floats, writebacks: Floats, misses: Floats) -> Floats:
    """Return for each part the share of writes that best gives these write-backs an instruction."""
    from scipy.optimize import least_squares

    missing, rates = np.array([part.missing(windows) for part in parts]), np.array([part.rate for part in parts])

    def errors(writes: Floats) -> Floats:
        # A write causes a write-back if, since the last one, the line has missed.
        share = writes[:, None]
        ours = rates @ (share * missing / np.maximum(share + missing - share * missing, 1e-12))
        return np.asarray((ours - writebacks) / misses)

    usual = np.clip(np.mean(writebacks / misses), 0.01, 0.99)
    return np.asarray(least_squares(errors, np.full(len(parts), usual), bounds=(0, 1), max_nfev=100).x)


def _regions(lap: Lap, instructions: int, rate: float, line: int, is_code: bool) -> dict[str, Region]:
    """Return the regions of code or of data, which make `rate` references an instruction in all."""
    if not lap.accesses:
        return {}
    parts, writes = [], np.zeros(0)
    if lap.lines > SMALLEST_CACHE:
        every = lap.misses(np.arange(lap.lines)) / instructions
        sizes = np.unique(_geometric(SMALLEST_CACHE, lap.lines, _SIZES_AN_OCTAVE).round().clip(max=lap.lines - 1))
        sizes = sizes.astype(int)
        windows = np.cumsum(1 / every)[sizes - 1]
        parts = _parts(_Target(windows, every[sizes], lap.lines - 1, rate))
        writes = np.zeros(len(parts))
        if parts and lap.writes:
            writes = _writes(parts, windows, lap.writebacks(sizes) / instructions, every[sizes])
    visits = sum(part.rate for part in parts)
    # Code runs on through a line. Data is visited once, so that its writes are as they were fitted.
    burst = 1
    while is_code and 2 * burst * visits <= rate and 2 * burst <= line // 4:
        burst *= 2
    scale = burst / max(rate, visits)
    regions, written = {}, 0.0
    for number, (part, share_written) in enumerate(zip(parts, writes, strict=True), 1):
        pattern = "loop" if part.is_loop else "random"
        keys: dict[str, Any] = {"size": line * max(round(part.rate * part.period), 1), "pattern": pattern}
        keys |= {"share": _digits(part.rate * scale), "burst": burst, "stride": line // burst}
        keys |= {"writes": round(float(share_written), 4)} if share_written >= 1e-4 else {}
        regions[f"{pattern}_{number}"] = Region(**keys)
        written += keys["share"] * keys.get("writes", 0)
    left = 1 - sum(region.share or 0 for region in regions.values())
    keys = {"size": line * (1 if parts else lap.lines), "burst": burst, "stride": line // burst}
    if lap.writes and left > 0:
        keys["writes"] = round(min(max((lap.writes / lap.accesses - written) / left, 0), 1), 4)
    return {"hot": Region(**keys), **regions}


def _digits(share: float) -> float:
    """Round down to five significant digits, so that the shares cannot sum to more than 1."""
    return float(f"{share * (1 - 1e-4):.5g}")


def profile_of(laps: Laps, trace: Trace, warnings: Sequence[str]) -> Profile:
    """Return the profile of the references that were counted. Without fetches, each is taken as an instruction."""
    code, data = laps.close()
    instructions = laps.instructions or laps.references
    rate = data.accesses / instructions
    if rate > _MOST_REFERENCES:
        raise InputError(
            f"The trace makes {rate:,.1f} data accesses an instruction, and a profile at most {_MOST_REFERENCES}. "
            "Use the trace itself, or give one that has every fetch."
        )
    return Profile(
        description=" ".join([f"Derived from {trace.file.name}.", *warnings]),
        cpi=trace.cpi,
        references=float(f"{rate:.5g}"),
        code=_regions(code, instructions, 1.0, laps.line, True),
        data=_regions(data, instructions, rate, laps.line, False),
    )


def require_line(line: object) -> int:
    """Return the size of a line if a cache could have it."""
    if not isinstance(line, int) or not 4 <= line <= 2**16 or line & (line - 1):
        raise InputError(f"line: {shown(line)} is not a power of two from 4 to 65,536. Give one, such as 64.")
    return line


def save_profile(profile: Profile, output: files.PathLike) -> None:
    """Write a profile as the TOML file that a task's `profile` takes."""
    files.write_text(output, tomli_w.dumps(profile.to_dict()))


@guard.guarding()
def derive_profile(
    trace: Trace | files.PathLike, output: files.PathLike | None = None, *, format: str | None = None, line: int = 64
) -> Profile:
    """Return a profile that misses and writes back as a looping trace does. With `output` it is saved too, as TOML.

    It holds for lines of `line` bytes. It has neither the trace's phases, nor its conflicts, nor its use of pages.
    """
    trace, laps = as_trace(trace), Laps(require_line(line))
    if output is not None:
        files.require_writable(output, inputs=[trace.file])
    reader = Reader(trace.file, format or trace.format)
    for block in reader.watched():
        laps.add(block)
    profile = profile_of(laps, trace, reader.warnings)
    if output is not None:
        save_profile(profile, output)
    return profile
