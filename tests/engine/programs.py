"""Run small thread programs, and log what happened when."""

import jitterlab as jl
from jitterlab.engine.events import Occupied
from jitterlab.simulation.plan import Plan


def plan_of(threads, cores=1, scheduler=None, duration=None, groups=(), memory=None, **noise):
    class Given(jl.Workload):
        def start(self, cores):
            return threads

    machine = jl.Machine(cores=cores, groups=groups, memory=memory)
    return Plan(
        jl.Scenario(machine=machine, scheduler=scheduler or jl.Fifo(), workload=Given(duration=duration), noise=noise)
    )


def schedule(*arguments, **options):
    """Return each stretch that a task spent on a core, as (start, end, core, name), in order of start."""
    spans = []

    def note(event):
        if event.task is not None:
            before = [span for span in spans if span[1:] == (event.start, event.core, event.task)]
            start = spans.pop(spans.index(before[0]))[0] if before else event.start
            spans.append((start, event.end, event.core, event.task))

    observers = [lambda run: run.listen(Occupied, note)]
    plan_of(*arguments, **options).run(1, observers=observers)
    return sorted(spans)


def thread(name, *operations, **options):
    def program(me):
        for operation in operations:  # noqa: UP028  (a tuple cannot be sent to)
            yield operation

    return jl.ops.Thread(name, program, **options)
