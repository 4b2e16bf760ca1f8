"""`start`: one replication that pauses, to be looked at."""

from jitterlab.base import files
from jitterlab.base.streams import Streams
from jitterlab.base.units import parse_option_time
from jitterlab.display.result import Result
from jitterlab.engine.simulator import Simulator
from jitterlab.simulation import report
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.replications import replicate
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.simulate import as_scenario


class PausedRun(Simulator):
    """A `Run` that goes on only when it is told to. Pausing and looking change no result."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.board, plan.noise, Streams(plan.scenario.seed, 1), paced=True)
        self._plan = plan
        self._result: Result | None = None

    def advance(self, time: int | str) -> None:
        """Go on for a time, such as "5ms" or whole nanoseconds, or to the end if that is sooner."""
        self.proceed(self.now + int(parse_option_time("time", f"{time}ns" if isinstance(time, int) else time)))

    def step(self) -> None:
        """Go on to the next instant at which anything is due."""
        self.proceed(int(self.env.peek()) if not self.ended else None)

    def finish(self) -> Result:
        """Run to the end, and return what `simulate` would for one replication."""
        if self._result is None:
            self._result = report.describe(self._plan, replicate(self._plan, first=self.outcome()))
        return self._result


def start(scenario: Scenario | files.PathLike | None = None) -> PausedRun:
    """Return the first replication of a scenario on the event engine, paused at time zero."""
    return PausedRun(Plan(as_scenario(scenario).update({"replications": 1}), "events"))
