"""What a message costs, between nodes and within one."""

from typing import NamedTuple

import numpy as np

from jitterlab.cluster.network import Costs, Network, for_bytes


class Fabric(NamedTuple):
    """A network as kernels take it. Each node has `node_ranks` ranks in a row."""

    between_nodes: Costs
    within_node: Costs
    node_ranks: int = 1

    @classmethod
    def of(cls, network: Network | None, ranks: int, node_ranks: int) -> "Fabric":
        network = network or Network()
        within = network._node_costs()
        return cls(network._costs() if ranks > node_ranks else within, within, node_ranks)

    @property
    def is_uniform(self) -> bool:
        return self.between_nodes == self.within_node

    @property
    def largest_eager(self) -> int:
        """The largest message that is eager wherever it goes."""
        return min(self.between_nodes.largest_eager, self.within_node.largest_eager)


class MessageCost(NamedTuple):
    """What one message costs."""

    latency: int
    overhead: int
    cpu: int  # for its bytes
    wire: int  # for its bytes
    spacing: int  # between messages on one NIC
    rendezvous: bool

    @classmethod
    def of(cls, network: Costs, size: int) -> "MessageCost":
        wire, cpu = for_bytes(network.wire_per_byte, size), for_bytes(network.cpu_per_byte, size)
        return cls(network.latency, network.overhead, cpu, wire, network.gap + wire, size > network.largest_eager)

    @property
    def total(self) -> int:
        """The most that it can add to an undisturbed run."""
        return self.latency + 2 * self.overhead + self.cpu + self.spacing


MESSAGE_COST = np.dtype([(name, "i8") for name in MessageCost._fields])
