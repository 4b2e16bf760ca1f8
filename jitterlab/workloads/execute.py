"""The operation by which a thread goes through its recorded instructions."""

from dataclasses import dataclass

from jitterlab.workloads.ops import Operation


@dataclass(slots=True)
class Execute(Operation):
    """Run the next so many `instructions` of the recorded `thread`. The core works out how long they take."""

    thread: int
    instructions: int
