"""A thermal throttle, as a part and nothing else. Each core is a resistance and a capacitance to the air."""

import jitterlab as jl


@jl.register("thermal")
class Thermal(jl.Part):
    ambient: float = 40  # degrees Celsius
    rise: float = 60  # above that, for a core that never rests at nominal speed: its power times R
    time_constant: jl.Time = "20ms"  # R times C
    limit: float = 85
    hysteresis: float = 2
    speed: float = 0.5  # while it is too hot
    period: jl.Time = "100us"

    def attach(self, run: jl.Run) -> None:
        self.peak = self.ambient
        run.metric("peak_celsius", self.peak)
        for core in run.cores:
            run.env.process(self.watch(run, core))

    def watch(self, run: jl.Run, core: jl.Core):
        celsius, busy_ns, throttled = self.ambient, 0, False
        while True:
            yield run.env.timeout(self.period)
            before, busy_ns = busy_ns, core.times.busy_ns
            steady = self.ambient + self.rise * core.clock * (busy_ns - before) / self.period
            celsius += (steady - celsius) * self.period / (self.period + self.time_constant)
            self.peak = max(self.peak, celsius)
            run.metric("peak_celsius", self.peak)
            if throttled != (celsius > self.limit - self.hysteresis * throttled):
                throttled = not throttled
                run.set_speed(core, self.speed if throttled else 1)
                run.log("throttling", core=core.number, celsius=celsius, throttled=throttled)


def experiment(jobs):
    """What does each limit cost?"""
    scenario = jl.Scenario(machine={"cores": 2}, workload=jl.Phases(phases=300, work="1ms"), parts={"heat": Thermal()})
    return jl.sweep(scenario, factors={"parts.heat.limit": [105, 90, 80]}, replications=1, jobs=jobs)


if __name__ == "__main__":
    print(experiment(jobs=2))
