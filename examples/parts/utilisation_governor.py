"""A DVFS governor in the manner of Linux's schedutil: just fast enough for the load, with some headroom."""

import jitterlab as jl
from jitterlab import ops


@jl.register("schedutil")
class Schedutil(jl.DvfsController):
    headroom: float = 1.25
    half_life: jl.Time = "32ms"  # of the load's average

    def setup(self) -> None:
        self.demand = 1.0  # until it knows better

    def govern(self, load: jl.Load) -> float:
        kept = 0.5 ** (self.subframe / self.half_life)
        # Utilisation times the level is the same whatever the level, as long as the core keeps up.
        self.demand = kept * self.demand + (1 - kept) * load.utilisation * load.factor
        return next((level for level in self.levels if level >= self.headroom * self.demand), self.levels[-1])


@jl.register("ticker")
class Ticker(jl.Workload):
    def start(self, cores):
        def program(context):
            while True:
                yield ops.frame(period="10ms")
                yield ops.compute("3ms")

        return [ops.Thread("ticker", program)]


def experiment(jobs):
    """A job needs 3 ms in every 10. What does each governor save, and how long does the job then take?"""
    scenario = jl.Scenario(machine={"cores": 1}, workload=Ticker(duration="2s"))
    keys = {"subframe": "1ms", "levels": [0.25, 0.5, 0.75, 1]}
    governors = [{"kind": "fixed"}, {"kind": "schedutil"} | keys, {"kind": "schedutil", "headroom": 2} | keys]
    return jl.sweep(scenario, factors={"machine.dvfs": governors}, replications=1, jobs=jobs)


if __name__ == "__main__":
    print(experiment(jobs=2))
