"""Choose the simplest model of a recording whose slowdown is close to replay's, and write it as a scenario."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from jitterlab.base import files
from jitterlab.base.config import ConfigError
from jitterlab.base.progress import progress
from jitterlab.base.units import format_time, parse_time
from jitterlab.display import privacy
from jitterlab.noise.primitives import Clusters
from jitterlab.noise.replay import Bursts, Replay
from jitterlab.predict.fit_check import Check, Comparison, Noise
from jitterlab.predict.fit_sources import SourceModel
from jitterlab.recordings.recording import Recording
from jitterlab.simulation.scenario import Scenario

TOLERANCE = 0.2
# A model is accepted at once only with room to spare, since the user's own runs have a sampling error too.
_COMFORTABLE = 0.15
_GAPS = ("100us", "300us", "600us", "1ms", "2ms", "4ms", "10ms")
_LONGEST_CLUSTER = 0.25  # of the recording; beyond that the gap no longer separates anything
RECORDED = "recording"  # the name of a source that reads the recording


class Candidate(NamedTuple):
    """A model that was checked: `fitted`, `empirical`, `bursts` or `replay`."""

    kind: str
    noise: Noise
    comparisons: list[Comparison]

    @property
    def gap_ns(self) -> int | None:
        """For bursts, what separates two clusters."""
        source = self.noise.get(RECORDED)
        return source.gap if isinstance(source, Bursts) else None

    @property
    def label(self) -> str:
        """What plots and messages call it."""
        return self.kind if self.gap_ns is None else f"bursts ({format_time(self.gap_ns)} gap)"

    @property
    def worst(self) -> Comparison | None:
        """The case in which it is furthest from replay. There is none if it could not be run."""
        known = (comparison for comparison in self.comparisons if not math.isnan(comparison.error))
        return max(known, key=lambda comparison: abs(comparison.error), default=None)

    @property
    def distance(self) -> float:
        """The size of its worst error."""
        return math.inf if self.worst is None else abs(self.worst.error)


def choose(replay: Replay, models: Mapping[str, SourceModel], seed: int) -> tuple[Candidate, list[Candidate]]:
    """Return the model to write, and the best of each kind that was tried, in order."""
    tried: dict[str, Candidate] = {}
    with progress("Checking against replay", 3 + len(_GAPS)) as advance:
        check = Check({RECORDED: replay}, seed)
        for done, (kind, noise) in enumerate(_ladder(replay, models), 1):
            advance(done)
            try:
                candidate = Candidate(kind, noise, check.compare(noise))
            except ConfigError:  # a poor fit can take more than the whole core
                candidate = Candidate(kind, noise, [])
            if kind not in tried or candidate.distance < tried[kind].distance:
                tried[kind] = candidate
            elif tried[kind].distance <= _COMFORTABLE:
                break  # longer gaps only make it worse from here
            if kind != "bursts" and candidate.distance <= _COMFORTABLE:
                break
    closest = min(tried.values(), key=lambda candidate: candidate.distance)
    if closest.distance > TOLERANCE and replay._recordings()[0].timed:
        closest = Candidate("replay", {RECORDED: replay}, [])
    return closest, list(tried.values())


def _ladder(replay: Replay, models: Mapping[str, SourceModel]) -> Iterator[tuple[str, Noise]]:
    if any(model.fit for model in models.values()):
        yield "fitted", {name: model.with_sizes(model.fitted) for name, model in models.items()}
    yield "empirical", {name: model.with_sizes(model.empirical) for name, model in models.items()}
    assert replay.recording is not None
    (recording,) = replay.recording
    for gap in _GAPS if recording.timed else ():
        bursts = Bursts(recording=replay.recording, without=replay.without, gap=parse_time(gap))
        (clusters,) = bursts._primitives()
        assert isinstance(clusters, Clusters)
        if clusters.track.starts.max() > _LONGEST_CLUSTER * (recording.span_ns or 0):
            return
        yield "bursts", {RECORDED: bursts}


def write(path: files.PathLike, chosen: Candidate, description: str, origin: Mapping[str, Any]) -> Path | None:
    """Write the scenario, and return the recording that it needs, if any.

    `origin` holds the recording's `file` and how to read it. See `refer_to`.
    """
    tables = Scenario(description=description, noise=dict(chosen.noise)).to_dict()
    needed = None
    if isinstance(source := chosen.noise.get(RECORDED), Bursts | Replay):
        assert source.recording is not None
        needed, keys = refer_to(source.recording[0], origin, path)
        own = {key: value for key, value in source.to_dict().items() if key != "recording" and value != []}
        tables["noise"][RECORDED] = own | keys
    files.write_text(path, tomli_w.dumps(tables))
    return needed


def refer_to(recording: Recording, origin: Mapping[str, Any], scenario: files.PathLike) -> tuple[Path, dict[str, Any]]:
    """Return the file from which a scenario is to read a recording, and the keys that say so.

    The path is relative. A recording without a file is saved beside the scenario, and so is one whose relative path
    would spell out its whole one, unless private text is kept.
    """
    folder = Path(os.path.realpath(os.path.dirname(os.path.abspath(scenario))))
    if "file" in origin:
        file = Path(origin["file"])
        whole = Path(os.path.realpath(file.parent)) / file.name
        if len(whole.parts) > 2 and whole.parts[:2] == folder.parts[:2]:
            relative = Path(os.path.relpath(whole, folder)).as_posix()
            return file, dict(origin) | {"file": f"./{relative}" if relative.startswith("~") else relative}
        if privacy.is_kept():
            return file, dict(origin) | {"file": str(whole)}
    copy = Path(scenario).with_name(f"{Path(scenario).stem}.recording.parquet")
    files.require_writable(copy, inputs=[recording.path])
    recording.save(copy)
    return copy, {"file": f"./{copy.name}" if copy.name.startswith("~") else copy.name}
