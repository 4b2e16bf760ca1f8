"""The LogGOPS network model (Hoefler, Schneider and Lumsdaine, 2010)."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, PlainValidator, model_validator

from jitterlab.base import notation
from jitterlab.base.compiled import inlined
from jitterlab.base.config import Config, ConfigError, FilePath, Parsed, Size, Time
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.toml import read_toml
from jitterlab.base.units import parse_fractional_time
from jitterlab.display.result import Result

DEFAULT_PRESET = "loggopsim"
PRESETS: dict[str, dict[str, float]] = {
    # The defaults of spcl/LogGOPSim.
    "loggopsim": {"L": 2500, "o": 1500, "g": 1000, "G": 6, "O": 0, "S": 65535},
    # Within one rack, from simulations/loggp_params.py in the artefact (DanieleDeSensi/cloud_noise) of
    # De Sensi et al., "Noise in the Clouds", POMACS 6(3), 2022.
    "alps": {"L": 1900, "o": 230, "g": 0, "G": 0.079, "O": 0, "S": 4096},
    "aws-hpc": {"L": 28000, "o": 0, "g": 0, "G": 0.17, "O": 0, "S": 65536},
    "azure-hpc": {"L": 1300, "o": 150, "g": 1500, "G": 0.086, "O": 0, "S": 4096},
    "piz-daint": {"L": 500, "o": 0, "g": 6000, "G": 0.11, "O": 0, "S": 4096},
}
_ORIGINS = {"preset", "file"}


def with_nanoseconds(value: object) -> object:
    """Read a bare number as nanoseconds, as LogGOPSim's users write them."""
    bare = not isinstance(value, bool) and re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", str(value).strip())
    return f"{value}ns" if bare else value


_BARE = notation.defined("nanoseconds", type=["string", "number"], pattern=f"^{notation.NUMBER}$", minimum=0)
_BARE_OR_TIME = BeforeValidator(with_nanoseconds, notation.TIME | _BARE)
Cost = Annotated[Time, _BARE_OR_TIME]
ByteCost = Annotated[Parsed[float], PlainValidator(parse_fractional_time), _BARE_OR_TIME]


class Costs(NamedTuple):
    """A network as kernels take it."""

    latency: int
    overhead: int
    gap: int
    wire_per_byte: float
    cpu_per_byte: float
    largest_eager: int


@inlined
def for_bytes(per_byte: float, size: int) -> int:
    """Return the cost of a message's bytes after the first, to the nearest nanosecond."""
    return int(min(per_byte * max(size - 1, 0), 2.0**56) + 0.5)


class Link(Config):
    """Latency `L`, CPU overhead `o` and NIC gap `g` for each message; `G` (NIC) and `O` (CPU) for each byte.

    Messages above `S` bytes are rendezvous. What is not given comes from `preset`, or else from `file`.
    """

    preset: str | None = None
    file: FilePath | None = None
    L: Cost = "0ns"
    o: Cost = "0ns"
    g: Cost = "0ns"
    G: ByteCost = 0.0
    O: ByteCost = 0.0  # noqa: E741
    S: Size = 65535

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if self.preset is not None and self.preset not in PRESETS:
            raise ConfigError(
                "preset", f"{shown(self.preset)} is not a network. {suggest(self.preset, PRESETS, 'presets')}"
            )
        if self.file is not None:
            _read(self.file)
        return self

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the values that were given. A cost that was not has no default, but that of the network around it."""
        return super().to_dict()

    def _over(self, below: Mapping[str, Any]) -> dict[str, Any]:
        """Return all six costs: those that were given, or else the preset's, or else those `below`, or else zero."""
        costs = {**below, **PRESETS.get(self.preset or "", {}), **self.to_dict()}
        return Config.to_dict(Link.of({key: costs[key] for key in "LogGOS" if key in costs}), defaults=True)


def _as_table(network: object) -> object:
    """Return the keys that a result, a path or words such as "alps,L=900,node=local.toml" stand for."""
    match network:
        case Link():
            return network.to_dict()
        case Result():
            if "network" not in network.provenance:
                raise InputError("This result holds no network. Give one of record_network.")
            return network.provenance["network"]
        case os.PathLike():
            return {"file": network}
        case str() if network not in PRESETS and os.path.isfile(network):  # its name may have a comma
            return {"file": network}
        case str():
            table: dict[str, Any] = {}
            for word in network.split(","):
                key, equals, value = (part.strip() for part in word.partition("="))
                if not equals:
                    key, value = "preset" if key in PRESETS else "file", key
                    if key in table:
                        raise InputError(f"{shown(table[key])} and {shown(value)} are both given. Keep one {key}.")
                table = _merged(table, {"node": {key[5:]: value}} if key.startswith("node.") else {key: value})
            return table
    return network


def _as_node(network: object) -> object:
    """Of a result of `record_network`, take what holds within a node, as of its file."""
    table = _as_table(network)
    if isinstance(network, Result) and isinstance(table, Mapping):
        return Network.of(table)._within()
    if isinstance(table, Mapping) and "node" in table:
        raise ConfigError("node", "a node has no nodes in it. Give its costs one level up.")
    return table


def _merged(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Change single keys, those of `node` too."""
    old, new = _as_node(table.get("node")), changes.get("node")
    if isinstance(old, Mapping) and isinstance(new, Mapping) and not new.keys() & _ORIGINS:
        return {**table, **changes, "node": {**old, **new}}
    return {**table, **changes}


class Network(Link):
    """Latency `L`, CPU overhead `o` and NIC gap `g` for each message; `G` (NIC) and `O` (CPU) for each byte.

    Messages above `S` bytes are rendezvous. What is not given comes from `preset`, or else from `file`, or else is
    zero. `node` has the costs of messages within a node, where they differ. `measured` is what `record network` saw,
    so that a result which rests on the other costs can say so.
    """

    node: Annotated[Parsed[Link], BeforeValidator(_as_node, Link | notation.FILE)] | None = None
    measured: Literal["within-node", "between-nodes", "both"] | None = None

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the values that were given, or with `defaults` all that apply, which then need no file."""
        if not defaults:
            return super().to_dict()
        stored = _read(self.file) if self.file else Network()
        below = stored._over({})
        costs = self._over(below)
        node = None if stored.node is None else stored.node._over(below)
        if self.node is not None:
            node = self.node._over(_read(self.node.file)._within() if self.node.file else node or costs)
        # A preset or a node that is named beside the file takes the place of what the file could only assume.
        is_replaced = self.preset if stored.measured == "within-node" else self.node
        measured = self.measured or (None if is_replaced else stored.measured)
        full = {"preset": self.preset or stored.preset, **costs, "node": node, "measured": measured}
        return {key: value for key, value in full.items() if value is not None}

    def _within(self) -> dict[str, Any]:
        full = self.to_dict(defaults=True)
        return {key: full.get("node", full)[key] for key in "LogGOS"}

    def _costs(self) -> Costs:
        full = Network.of(self.to_dict(defaults=True))
        return Costs(int(full.L), int(full.o), int(full.g), full.G, full.O, full.S)

    def _node_costs(self) -> Costs:
        return Network.of(self._within())._costs()

    def _warnings(self, spans_nodes: bool) -> list[str]:
        """Say if a program on several nodes, or on one, rests on costs that `record network` did not measure."""
        full = self.to_dict(defaults=True)
        if spans_nodes and full.get("measured") == "within-node":
            origin = f", from the preset {full['preset']}" if "preset" in full else ""
            return [
                f"The network was measured within one node only, so the costs between nodes are assumed{origin}. "
                "Run record network on two hosts, or choose a preset, as in --network FILE,aws-hpc."
            ]
        if not spans_nodes and full.get("measured") == "between-nodes" and "node" not in full:
            return [
                "The network was measured between nodes only, and all these ranks are on one node. "
                "Run record network with two ranks on one host."
            ]
        return []


# A scenario's network: a table, or what --network takes.
NamedNetwork = Annotated[Parsed[Network], BeforeValidator(_as_table, Network | notation.FILE)]


def _read(path: Path) -> Network:
    if not path.suffix and not os.path.lexists(path):
        raise InputError(f"{shown(path.name)} is not a network or a file. {suggest(path.name, PRESETS, 'presets')}")
    table = read_toml(path)
    node = table.get("node", {})
    if "file" in table or not isinstance(node, dict) or "file" in node:
        raise InputError(f"{path} names another file or network. Write the costs in it, those of a node under [node].")
    try:
        network = Network.of(table)
    except ConfigError as error:
        raise InputError(f"{path}: {error}") from None
    for name, given in ({"": table} | ({" under [node]": node} if "node" in table else {})).items():
        if not given.keys() - {"node", "measured"}:
            raise InputError(f"{path} has no costs{name}. Give L, o, g, G, O and S or a preset, or run record network.")
    if network.measured and "preset" not in (last := table if network.measured == "between-nodes" else node):
        for key in (key for key in "LogGOS" if key not in last):
            raise InputError(f"{path} lacks a measured cost, {key}, and may be cut short. Add it, or record again.")
    return network


def parse_network(network: object, base: Network | None) -> Network:
    """Return `base` changed by "L=2500,node.L=300" or a mapping. A preset, a file or a result takes its place."""
    try:
        changes = _as_table(network)
        if not isinstance(changes, Mapping):
            raise InputError("Give costs such as L=2500, a preset or a file.")
        is_whole = isinstance(network, Network | Result) or changes.keys() & _ORIGINS
        return Network.of(changes if is_whole or base is None else _merged(base.to_dict(), changes))
    except InputError as error:
        raise InputError(f"network{'' if isinstance(network, Result) else ' ' + shown(network)}: {error}") from None
