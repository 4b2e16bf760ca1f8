"""A bus arbiter: one core's transfers go first, and the others share what it leaves."""

import jitterlab as jl


@jl.register("favourite")
class Favourite(jl.BusArbiter):
    core: int = 0

    def check_board(self, board):
        if self.core not in range(board.cores):
            raise board.conflict(self, "machine.cores", f"there is no core {self.core}. Favour another.")

    def arbitrate(self, demand):
        first = min(demand.loads[self.core], demand.capacity)
        others = demand.loads.sum() - demand.loads[self.core]
        shares = demand.loads * (demand.capacity - first) / (others or 1)
        shares[self.core] = first
        return demand.waits_at(shares)


def scenario():
    """Four streams, each of which would take 64% of a channel that moves a line in 64 ns."""
    stream = {"references": 1 / 80, "data": {"all": {"size": "1GiB", "pattern": "loop", "stride": 64}}}
    caches = {"l1": {"level": 1, "size": "4KiB", "ways": 4}}
    memory = {"kind": "analytic", "latency": "20ns", "quantum": "10us", "bandwidth": "1GB/s", "caches": caches}
    tasks = {f"stream {core}": {"cores": [core], "profile": stream} for core in range(4)}
    machine = {"cores": 4, "frequency": "1GHz", "memory": memory}
    return jl.Scenario(machine=machine, workload=jl.Tasks(duration="10ms", tasks=tasks), replications=1)


def experiment(jobs):
    """The channel is full under both, so what the favourite gains, the others lose."""
    return jl.sweep(scenario(), factors={"machine.bus.arbiter": ["mean-value", "favourite"]}, replications=1, jobs=jobs)


if __name__ == "__main__":
    print(jl.simulate(scenario().update({"machine.bus.arbiter": "favourite"})).tables["programs"][["thread", "cpi"]])
    print(experiment(jobs=2).tables["results"][["machine.bus.arbiter", "memory_busy_share"]])
