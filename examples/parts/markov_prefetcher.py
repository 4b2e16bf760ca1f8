"""A prefetcher: it remembers which miss followed which (Joseph and Grunwald, 1997), and so can chase pointers."""

import numpy as np

import jitterlab as jl

KEY = "machine.memory.caches.l1.prefetcher"


@jl.register("markov")
class Markov(jl.Prefetcher):
    entries: int = 8192
    depth: int = 4
    cross_pages: bool = True

    def setup(self, cache):
        self.follower = np.zeros(self.entries, np.int64)
        self.last = 0

    def on_access(self, access):
        if access.hit and not access.was_prefetched:
            return
        self.follower[self.last % self.entries] = access.line
        self.last = line = access.line
        for _ in range(self.depth):
            line = self.follower[line % self.entries]
            if line:
                self.prefetch(line)


def experiment(jobs):
    """Which prefetcher helps a program that walks a scattered list again and again?"""
    nodes = {"size": "256KiB", "pattern": "calls", "recurrence": 1, "stride": 64}
    memory = {"latency": "60ns", "caches": {"l1": {"level": 1, "size": "32KiB", "ways": 8}}}
    workload = jl.Phases(phases=1, work="100us", profile={"data": {"nodes": nodes}})
    scenario = jl.Scenario(machine={"cores": 1, "memory": memory}, workload=workload)
    return jl.sweep(scenario, factors={KEY: ["next-line", "stride", "markov"]}, replications=2, jobs=jobs)


if __name__ == "__main__":
    trials = experiment(jobs=2).tables["results"]
    print(trials.groupby(KEY)[["runtime_ns", "mpki"]].mean())
