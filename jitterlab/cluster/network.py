"""The LogGOPS network model (Hoefler, Schneider and Lumsdaine, 2010)."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, PlainValidator, model_validator

from jitterlab.base import notation
from jitterlab.base.compiled import inlined
from jitterlab.base.config import Config, ConfigError, Parsed, Size, Time
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.units import parse_fractional_time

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


class Network(Config):
    """Latency `L`, CPU overhead `o` and NIC gap `g` for each message; `G` (NIC) and `O` (CPU) for each byte.

    Messages above `S` bytes are rendezvous. What is not given comes from `preset`, or else is zero.
    `node` has the costs of messages within a node, where they differ.
    """

    preset: str | None = None
    L: Cost = "0ns"
    o: Cost = "0ns"
    g: Cost = "0ns"
    G: ByteCost = 0.0
    O: ByteCost = 0.0  # noqa: E741
    S: Size = 65535
    node: "Parsed[Network] | None" = None

    @model_validator(mode="after")
    def _check_preset(self) -> Self:
        if self.preset is not None and self.preset not in PRESETS:
            raise ConfigError(
                "preset", f"{shown(self.preset)} is not a network. {suggest(self.preset, PRESETS, 'presets')}"
            )
        return self

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the values that were given, or with `defaults` all that apply, the preset's included."""
        given = super().to_dict()
        if defaults and self.preset is not None:
            return given | Network.of(PRESETS[self.preset] | given | {"preset": None}).to_dict(defaults=True)
        return super().to_dict(defaults=defaults)

    def _costs(self) -> Costs:
        full = Network.of(self.to_dict(defaults=True))
        return Costs(int(full.L), int(full.o), int(full.g), full.G, full.O, full.S)

    def _node_costs(self) -> Costs:
        return (self.node or self)._costs()


def parse_network(network: object, base: Network | None) -> Network:
    """Return `base` changed by "L=2500,o=1500", a preset's name, both ("alps,L=900") or a mapping."""
    if isinstance(network, Network):
        return network
    if isinstance(network, Mapping):
        changes = dict(network)
    else:
        words = [word.partition("=") for word in str(network).split(",")]
        changes = {
            key.strip() if equals else "preset": (value if equals else key).strip() for key, equals, value in words
        }
    try:
        return Network.of(changes if "preset" in changes or base is None else base.to_dict() | changes)
    except InputError as error:
        raise InputError(f"network {shown(network)}: {error}") from None
