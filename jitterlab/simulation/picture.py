"""The picture of a board, from the boxes that its parts describe."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from jitterlab.base.config import ConfigError
from jitterlab.base.errors import shown
from jitterlab.base.plug_ins import naming_plug_ins
from jitterlab.base.units import counted
from jitterlab.cluster.cluster import Cluster
from jitterlab.display.boxes import Box, key_lines
from jitterlab.display.picture import Picture
from jitterlab.display.privacy import without_folders
from jitterlab.display.text import format_frequency
from jitterlab.engine.assembly import assemble
from jitterlab.engine.board import Board
from jitterlab.engine.part import Part
from jitterlab.noise.model import NoiseModel
from jitterlab.workloads.phases import Phases

_GROUP, _NODE, _NETWORK = 9, 35, 40  # levels


class Pictured:
    """Shows itself in a notebook as its picture."""

    def picture(self) -> Picture:
        """Return the machine as nested boxes, to be shown, printed or saved."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self.picture()._repr_html_()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self.picture()))


def _checked(key: str, box: object, cores: int) -> Box:
    if not isinstance(box, Box):
        raise ConfigError(key, f"describe_boxes() gave {shown(box)}. Return a list of jl.Box.")
    is_shared = box.shared_by is None or (isinstance(box.shared_by, Integral) and box.shared_by > 0)
    is_placed = box.cores is None or (isinstance(box.cores, Iterable) and all(c in range(cores) for c in box.cores))
    if not (is_shared and is_placed and isinstance(box.level, Real)):
        fix = f"Give `shared_by` as a count, `cores` as numbers from 0 to {cores - 1}, and `level` as a number."
        raise ConfigError(key, f"its box {shown(box.title)} has no place. {fix}")
    details = [box.details] if isinstance(box.details, str) else box.details
    title, *details = without_folders([str(line) for line in (box.title, *details)])
    return box._replace(title=title, details=details)


def _of_cluster(cluster: Cluster, cores: int) -> list[Box]:
    boxes = [Box("node", shared_by=cluster.cores_per_node, level=_NODE)] if cluster.cores_per_node else []
    if cluster.network is not None:
        keys = cluster.network.to_dict(defaults=True)
        title = f"network: {keys.pop('preset')}" if "preset" in keys else "network"
        links = {title: keys} | ({"network within a node": keys["node"]} if "node" in keys else {})
        for name, own in links.items():
            costs = [f"{key} = {own[key]}{'ns' * (key in 'GO')}{'B' * (key == 'S')}" for key in "LogGOS"]
            boxes.append(Box(name, [", ".join(costs[:3]), ", ".join(costs[3:])], cores, level=_NETWORK))
    return boxes


def of_program(board: Board) -> list[Box]:
    """Return the boxes of the workload and the noise."""
    keys = board.workload.to_dict()
    kind = keys.pop("kind")
    tasks = [f"tasks: {', '.join(keys.pop('tasks'))}"] if isinstance(keys.get("tasks"), dict) else []
    workload = Box(f"workload: {getattr(kind, '__name__', kind)}", tasks + key_lines(keys))
    named = {**board.sources, **board.workload._noise()}
    sources = [f"{name}: {each.kind or type(each).__name__}" for name, each in named.items() if each.enabled]
    noise = Box(f"noise: {counted(len(sources), 'source')}" if sources else "no noise", sources)
    return [_checked("workload", box, board.cores) for box in (workload, noise)]


@naming_plug_ins()
def of_board(board: Board, groups: Sequence[int], more: Sequence[Box] = (), cluster: Cluster | None = None) -> Picture:
    """Return the picture of the parts, the machine's `groups` of cores, and `more` boxes."""
    boxes = [_checked(key, box, board.cores) for key, part in board.parts.items() for box in part.describe_boxes(board)]
    boxes += [Box("group", shared_by=size, level=_GROUP) for size in groups]
    boxes += [*(_of_cluster(cluster, board.cores) if cluster else ()), *more]
    whole, noun = ("Cluster", "rank") if cluster else ("Machine", "core")
    return Picture(
        f"{whole}: {counted(board.cores, noun)} at {format_frequency(board.frequency)}", board.cores, boxes, noun
    )


def of_machine(parts: Mapping[str, Part], cores: int, groups: tuple[int, ...], frequency: float) -> Picture:
    """Return the picture of a machine that has no scenario yet."""
    board = assemble(
        parts,
        cores=cores,
        cores_per_node=cores,
        groups=groups,
        frequency=frequency,
        work_factor=1.0,
        replications=1,
        workload=Phases(),
        sources={},
        compile_noise=lambda: NoiseModel({}, cores),
        is_checked=False,
    )
    return of_board(board, groups)
