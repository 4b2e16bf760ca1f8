"""A scheduler that sees deadlines: the task whose frame is due first runs (Liu and Layland, 1973)."""

import jitterlab as jl


def due(task):
    return float("inf") if task is None or task.deadline is None else task.deadline


@jl.register("earliest-deadline")
class EarliestDeadline(jl.Scheduler):
    def setup(self):
        self.ready = []

    def enqueue(self, task, waker):
        self.ready.append(task)
        latest = max(task.cores, key=lambda core: due(self.system.running[core]))
        if not self.system.wake_idle(task) and due(task) < due(self.system.running[latest]):
            self.system.reschedule(latest)

    def pick(self, core):
        task = min((task for task in self.ready if core in task.cores), key=due, default=None)
        if task is not None:
            self.ready.remove(task)
        return task

    def deadline_changed(self, task):
        self.system.reschedule(task.core)


class Loops(jl.Workload):
    """Periodic jobs, as (work, period) in microseconds. The shorter the period, the higher the priority."""

    loops: tuple[tuple[int, int], ...] = ((2000, 5000), (4000, 7000))

    def start(self, cores):
        for number, (work, period) in enumerate(self.loops):

            def loop(me, work=work, period=period):
                while True:
                    yield jl.ops.frame(period=f"{period}us")
                    yield jl.ops.compute(f"{work}us")

            yield jl.ops.Thread(f"loop {number}", loop, priority=-period)


def experiment(jobs):
    """The core is 97% busy, and rate-monotonic priorities promise two tasks their deadlines only up to 83%."""
    scenario = jl.Scenario(machine={"cores": 1}, workload=Loops(duration="700ms"))
    return jl.sweep(scenario, factors={"scheduler.kind": ["fifo", "earliest-deadline"]}, replications=1, jobs=jobs)


if __name__ == "__main__":
    print(experiment(jobs=2).tables["results"][["scheduler.kind", "frames", "deadline_misses"]])
