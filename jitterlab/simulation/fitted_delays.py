"""Fit a recorded program's delays for the workload that replays it. Workloads and analyses do not know each other."""

from functools import lru_cache
from typing import TYPE_CHECKING

from jitterlab.noise.sources import NoiseSource
from jitterlab.workloads.workload import Workload

if TYPE_CHECKING:
    from jitterlab.recordings.sync.program import RecordedProgram

_TOLERANCE = 0.2


def fitted_delays(workload: Workload) -> tuple[dict[str, NoiseSource], list[str]]:
    """Return the noise source of the delays that a workload wants fitted, if any, and what a user must know of it."""
    program = workload._program_to_fit()
    return ({}, []) if program is None else _fit(program)


@lru_cache(maxsize=4)
def _fit(program: "RecordedProgram") -> tuple[dict[str, NoiseSource], list[str]]:
    from jitterlab.analysis.sync.fitting import delays_of, fit_kinds

    fits = fit_kinds(program)
    poor = [each.kind for each in fits if abs(each.sizes.reduced.mean / each.times.mean() - 1) > _TOLERANCE]
    warning = (
        f"A log-normal misses the mean of the recorded {', '.join(poor)} delays by more than a fifth. "
        "jitterlab fit -o writes a scenario with the recorded lengths where those do better."
    )
    return {"fitted": source} if (source := delays_of(fits)) else {}, [warning] if poor else []
