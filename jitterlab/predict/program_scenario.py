"""The scenario of `run --program`."""

from jitterlab.base import files
from jitterlab.recordings.mpi.reading import is_goal, read_program
from jitterlab.simulation import presets
from jitterlab.simulation.scenario import Scenario


def with_program(scenario: Scenario | None, program: files.PathLike) -> Scenario:
    """Return the scenario with this workload. Without one, it is the example noise on a machine that suits the program.

    That is the program's own ranks, or 16 cores under Linux's scheduler, with caches if it has addresses.
    """
    recording = None if is_goal(program) else read_program(program)
    changes: dict[str, object] = {"workload": {"kind": "replay", "file": program}}
    if scenario is not None:
        return scenario.update(changes)
    if recording is None or recording.mpi is not None:
        changes["machine"] = None
    else:
        server = Scenario.preset("server").to_dict()
        keys = ("scheduler",) if recording.instructions is None else ("scheduler", "machine", "replications")
        changes |= {key: server[key] for key in keys}
    return Scenario.preset(presets.DEFAULT).update(changes | {"description": None})
