"""A jitter estimator that needs no help from the kernel: busy time that retired no work is lost."""

import jitterlab as jl


@jl.register("retirement")
class Retirement(jl.JitterEstimator):
    floor: jl.Time = "0ns"  # a smaller gap is taken for the counters' own error

    def sample(self, counters: jl.CounterSample) -> float:
        if counters.thread is None:  # whatever the core did, it was not the program
            return counters.busy_ns
        gap = counters.busy_ns - counters.stall_ns - counters.spin_ns - counters.work_ns / counters.factor
        return gap if gap >= self.floor else 0


def experiment(jobs):
    """A hypervisor's pauses leave no event for the paper's unit to see. Do counters see them?"""
    recorded = jl.Scenario(
        machine={"cores": 2},
        noise={
            "timer": jl.Periodic(period="1ms", duration="10us"),
            "unattributed": jl.Poisson(rate="200Hz", duration=jl.Exponential(mean="80us")),
        },
    ).record_noise("300ms")
    machine = {"cores": 2, "dvfs": {"kind": "compensate", "feedback": False}}  # so that each count stands alone
    scenario = jl.Scenario(machine=machine, workload=jl.Phases(phases=25, work="1ms")).with_noise(recorded)
    estimators = [{"kind": "jitter-units"}, {"kind": "retirement"}, {"kind": "retirement", "floor": "100us"}]
    return jl.sweep(scenario, factors={"machine.jitter_estimator": estimators}, replications=2, jobs=jobs)


if __name__ == "__main__":
    print(experiment(jobs=2))
