"""What a ping-pong would measure on a known network, by following the rules for messages one step at a time."""

import numpy as np

from jitterlab.analysis.loggops import Parameters, Timings

NETWORKS = {
    "rdma": Parameters(L=1300, o=150, g=1500, G=0.086, O=0),
    "copy": Parameters(L=100, o=200, g=50, G=0.2, O=0.1),
    "cpu-bound": Parameters(L=9000, o=4000, g=0, G=0.1, O=0.5),
    "no overhead": Parameters(L=28000, o=0, g=0, G=0.17, O=0),
}


def train(network, count, size):
    """Return when the last of some eager messages is received, and the CPU time that both ends spent."""
    cpu, wire = (size - 1) * network.O, (size - 1) * network.G
    sender = receiver = can_leave = can_take = busy = 0
    for _ in range(count):
        start = max(sender, can_leave)
        left = start + network.o
        sender, can_leave = left + cpu, start + network.g + wire
        taken = max(left + network.L, can_take)
        can_take = taken + network.g + wire
        begun = max(taken + max(wire - cpu, 0), receiver)
        receiver = begun + network.o + cpu
        busy += sender - start + receiver - begun
    return receiver, busy


def timings(network, spread=0, disturbed=0, seed=1, rounds=120):
    """Each sample varies by `spread`, and a share of them meets a detour of about a millisecond."""
    random, sizes = np.random.default_rng(seed), 2 ** np.arange(21)

    def sampled(exact):
        shape = (rounds, *np.shape(exact))
        detours = random.exponential(1e6, shape) * (random.random(shape) < disturbed)
        return exact * random.lognormal(0, spread, shape) + detours

    one_way, busy = np.transpose([train(network, 1, size) for size in sizes])
    gap = (train(network, 16, 1)[0] - one_way[0]) / 15
    return Timings(sizes, sampled(one_way), sampled(busy / 2), sampled(gap), 4096, 1.0)
