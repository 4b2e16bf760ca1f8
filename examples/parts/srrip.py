"""A replacement policy: SRRIP (Jaleel et al., 2010), which keeps a scan from flushing the lines that are used again."""

import numpy as np

import jitterlab as jl

KEY = "machine.memory.caches.l1.replacement"


@jl.register("my-srrip")
class Srrip(jl.ReplacementPolicy):
    bits: int = 2

    def setup(self, cache):
        self.distant = 2**self.bits - 1
        self.rrpv = np.zeros((cache.sets, cache.ways), np.int8)  # how far off each line's next use is predicted

    def on_hit(self, access):
        self.rrpv[access.set, access.way] = 0

    def on_fill(self, access):
        self.rrpv[access.set, access.way] = self.distant - 1

    def victim(self, access):
        while True:
            for way in range(access.first_way, access.end_way):
                if self.rrpv[access.set, way] == self.distant:
                    return way
            for way in range(access.first_way, access.end_way):
                self.rrpv[access.set, way] += 1


def experiment(jobs):
    """How often does a program miss whose table fits in the cache, while it also scans a file?"""
    data = {"table": {"size": "48KiB", "share": 0.7}, "file": {"size": "1GiB", "pattern": "loop", "stride": 64}}
    memory = {"latency": "60ns", "caches": {"l1": {"level": 1, "size": "64KiB", "ways": 16}}}
    workload = jl.Phases(phases=1, work="100us", profile={"data": data})
    scenario = jl.Scenario(machine={"cores": 1, "memory": memory}, workload=workload)
    return jl.sweep(scenario, factors={KEY: ["lru", "srrip", "my-srrip"]}, replications=2, jobs=jobs)


if __name__ == "__main__":
    trials = experiment(jobs=2).tables["results"]
    print(trials.groupby(KEY)[["runtime_ns", "mpki"]].mean())
