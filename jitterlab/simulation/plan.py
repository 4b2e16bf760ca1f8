"""A scenario made ready to run: its engine chosen, its size checked and its noise compiled."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from jitterlab.base import limits
from jitterlab.base.config import ConfigError
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import has_plug_in, is_built_in
from jitterlab.base.plug_ins import naming_plug_ins
from jitterlab.base.streams import Streams
from jitterlab.base.units import counted, format_time
from jitterlab.cluster.collectives import collective, message_size
from jitterlab.cluster.fabric import Fabric
from jitterlab.cluster.messages import Messaging
from jitterlab.cluster.runners import InStep, Scheduled
from jitterlab.cluster.work import Work
from jitterlab.engine.board import Board
from jitterlab.engine.part import Part
from jitterlab.engine.report import Outcome
from jitterlab.engine.simulator import Simulator
from jitterlab.noise.model import NoiseModel
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.unseen import Program
from jitterlab.workloads.phases import Phases

if TYPE_CHECKING:
    from jitterlab.cluster.programs.programs import Sized

Engine = Literal["auto", "events", "arrays"]
_BYTES_A_RANK = 200
_BYTES_AN_EVENT_CORE = 60_000
_STEPS_TO_START = 20_000  # what any run costs, in compiled steps
_EVENT_STEP = 300
_OPERATION_STEP = 1000  # a thread's operation runs in Python
_DETOUR_STEP = 10
_WORTH_REPORTING = 5e7  # compiled steps, in a run whose progress is shown


def _why_not_arrays(board: Board, of_parts: Iterable[str]) -> str | None:
    """Return what keeps the array engine from giving this scenario's answer, if anything does."""
    workload = board.workload
    reasons = {"it has synchronisation delays": board.noise.has_sync_delays}
    if type(workload) is Phases:
        reasons = {
            "it has a fixed duration": workload.duration is not None,
            "its threads are not pinned one to a core": not workload.pinned or (workload.threads or 0) > board.cores,
            **reasons,
            "it has background tasks": bool(workload.tasks),
        }
    elif not workload._passes_messages:
        return "its workload is not phases"
    reasons |= dict.fromkeys(of_parts, True)
    return next((reason for reason, holds in reasons.items() if holds), None)


def _may_disturb(part: Part) -> bool:
    """A plug-in that is in the ideal run can still act otherwise there, if it has the run to ask."""
    return not (part.in_ideal_run and str(part.attach.__module__).startswith("jitterlab."))


class Plan:
    """Runs single replications of a scenario. Making one finds every error that needs no run."""

    @naming_plug_ins()
    def __init__(self, scenario: Scenario, engine: str = "auto") -> None:
        if engine not in ("auto", "events", "arrays"):
            raise InputError(f"{shown(engine)} is not an engine. Use auto, events or arrays.")
        self.board = board = scenario._board()
        self.noise = board.noise
        reasons = {key: why for key, part in board.parts.items() if (why := part.needs_event_engine(board))}
        self.parts = {key: board.parts[key] for key in reasons}  # those that can have something to report
        obstacle = _why_not_arrays(board, reasons.values())
        if engine == "arrays" and obstacle:
            raise InputError(f"The array engine cannot run this scenario, because {obstacle}. Use the engine auto.")
        is_replay = scenario.workload._passes_messages
        if (is_replay or scenario._passes_messages) and (engine == "events" or obstacle):
            why = f"it cannot run this scenario, because {obstacle}" if obstacle else "it keeps no ledger or timeline"
            fix = "Remove the network and the collective to use the event engine."
            if is_replay:
                fix = "Leave that out." if obstacle else "Use run or scale, with no window, interval or timeline."
            raise InputError(f"Only the array engine passes messages, and {why}. {fix}")
        self.scenario = scenario
        self.is_count_named = "replications" in scenario.model_fields_set
        self.engine = "events" if engine == "events" or obstacle else "arrays"
        self._has_choice = obstacle is None
        self._require_space(obstacle)
        self.silence = NoiseModel({}, scenario.cores)
        self._undisturbed: dict[int, Outcome] = {}
        self.first_observers: list[Callable[[Simulator], object]] = []  # of the next run of replication 1
        self.fabric: Fabric | None = None
        self.sized: Sized | None = None  # a replayed program that passes messages
        self.runner = self._runner() if self._has_choice else None
        self.time_ns, self.steps, self.instructions = self._estimate_size()

    def _runner(self) -> InStep | Scheduled:
        scenario, workload = self.scenario, self.scenario.workload
        ranks = getattr(workload, "threads", None) or scenario._ranks
        if scenario._passes_messages:
            node_ranks = max(self.noise.node_cores * scenario._ranks // scenario.cores, 1)
            self.fabric = Fabric.of(scenario._network, ranks, node_ranks)
        if programs := scenario._programs:
            self.sized = programs.at(ranks, self.fabric)
            programs.require_fit(self.noise, self.fabric, self.board.work_factor)
            return self.sized.runner
        assert isinstance(workload, Phases)
        messaging, name = None, workload.collective or "barrier"
        if self.fabric:
            messaging = Messaging.of(collective(name, ranks), ranks, self.fabric, message_size(name, workload.size))
        return InStep(partial(Work.of, workload.work), messaging, ranks, workload.phases, workload.work.reduced.mean)

    def other_guesses(self) -> Iterator["Plan"]:
        """Yield the plans that bound what an extrapolated program might do instead."""
        if self.sized and self.sized.origin and (programs := self.scenario._programs):
            for sized in programs.other_guesses(self.scenario._ranks, self.fabric):
                plan = copy.copy(self)
                plan.sized, plan.runner = sized, sized.runner
                yield plan

    @property
    def cost(self) -> float:
        """An estimate of one run's work, in compiled steps."""
        detours = self.scenario.cores * self.time_ns / 1e9 * self.noise.rate_hz
        if self.engine == "arrays":
            return _STEPS_TO_START + self.steps + _DETOUR_STEP * detours
        return (_STEPS_TO_START + self.steps) * _EVENT_STEP + self.instructions

    def cost_like(self, run: Outcome) -> float:
        """Return that estimate, corrected by a run. Nothing else shows how large a user's own program is."""
        if isinstance(self.scenario.workload, Phases) or self.sized:
            return self.cost
        detours = self.scenario.cores * run.runtime / 1e9 * self.noise.rate_hz
        return max(self.cost, (_STEPS_TO_START + detours) * _EVENT_STEP + _OPERATION_STEP * run.operations)

    @property
    def quickest(self) -> "Plan":
        """This plan on the array engine, if that gives the same times."""
        if self.engine == "arrays" or not self._has_choice:
            return self
        plan = copy.copy(self)
        plan.engine = "arrays"
        return plan

    def with_usual_count(self) -> "Plan":
        """Return this plan as if its scenario named no count of replications."""
        plan = copy.copy(self)
        plan.scenario = self.scenario.model_copy(update={"replications": Scenario.model_fields["replications"].default})
        plan.is_count_named = False
        return plan

    @property
    def program(self) -> Program:
        """How a rare detour tells on the workload."""
        scenario, workload = self.scenario, self.scenario.workload
        if self.sized:
            return Program(True, scenario._ranks * self.sized.step_ns * self.board.work_factor)
        if not isinstance(workload, Phases):
            return Program(False)
        work = workload.work.reduced.mean * self.board.work_factor
        return Program(True, (workload.threads or scenario.cores) * work)

    def _require_space(self, obstacle: str | None) -> None:
        scenario = self.scenario
        size = f"A simulation of {counted(scenario.cores, 'core')}"
        if self.engine == "arrays":
            limits.require_memory(scenario.cores * _BYTES_A_RANK, size, "Simulate fewer.")
            return
        if scenario.cores > limits.MAX_EVENT_CORES:
            why = f"needs the event engine, because {obstacle}," if obstacle else "was given to the event engine,"
            raise InputError(f"{size} {why} and its limit is {limits.MAX_EVENT_CORES:,}. Simulate fewer.")
        threads = scenario.workload.threads if isinstance(scenario.workload, Phases) else None
        if (threads or 0) > limits.MAX_THREADS:
            raise ConfigError(
                "workload.threads", f"{threads:,} is above the limit of {limits.MAX_THREADS:,}. Give fewer."
            )
        limits.require_memory(max(scenario.cores, threads or 0) * _BYTES_AN_EVENT_CORE, size, "Simulate fewer.")

    def _estimate_size(self) -> tuple[float, float, float]:
        """Estimate one run's time, steps and simulated instructions. Refuse a simulation that would never end."""
        scenario, workload = self.scenario, self.board.workload
        time, steps = float(workload.duration or 0), 0.0
        if isinstance(workload, Phases):
            threads = workload.threads or scenario.cores
            work = workload.work.reduced.mean * self.board.work_factor
            phase = (work + self.noise.mean_delay_ns) * max(threads / scenario.cores, 1)
            time = time or workload.phases * phase / (1 - self.noise.worst_share)
            steps = threads * min(workload.phases, time / phase if phase else workload.phases)
            if isinstance(self.runner, InStep) and (messaging := self.runner.messaging):
                time += workload.phases * messaging.phase_ns
                steps += workload.phases * messaging.messages
        elif sized := self.sized:
            time = sized.work_ns * self.board.work_factor / (1 - self.noise.worst_share) + sized.messages_ns
            steps = sized.cost
        elif size := workload._size():
            time, steps = time or size[0] * self.board.work_factor, size[1]
        if time > limits.MAX_TIME_NS:
            raise ConfigError(
                "workload", f"it would run for {format_time(time)}, past the limit of 36 years. Shorten it."
            )
        steps += scenario.cores * (time + self.noise.warm_up_ns) / 1e9 * self.noise.rate_hz
        costs = [part.estimate_cost(self.board, time) for part in self.parts.values()]
        steps += sum(cost.events for cost in costs)
        limit = limits.MAX_STEPS if self.engine == "arrays" else limits.MAX_EVENT_STEPS
        if steps * scenario.replications > limit:
            raise ConfigError(
                "workload",
                f"{counted(scenario.replications, 'replication')} of {format_time(time)} on "
                f"{counted(scenario.cores, 'core')} take about {steps * scenario.replications:.1e} phases, messages "
                f"and detours, and the limit is {limit:.0e}. Use fewer phases, cores or replications.",
            )
        return time, steps, sum(cost.instructions for cost in costs)

    def run(
        self,
        replication: int,
        *,
        noise: NoiseModel | None = None,
        observers: Iterable[Callable[[Simulator], object]] = (),
        report: Callable[[float], None] = lambda done: None,
        work_factor: float = 1.0,
    ) -> Outcome:
        """Run one replication, numbered from 1, under the scenario's noise or a variant of it.

        `report` hears what part is done, and in the array engine `work_factor` lengthens the phases.
        """
        noise = noise or self.noise
        if self.engine == "events":
            return self._run_events(replication, noise, observers, report)
        assert self.runner is not None
        streams = Streams(self.scenario.seed, replication)
        finish, stolen, calls = self.runner.run(noise, streams, work_factor * self.board.work_factor, report)
        if finish.max() > limits.MAX_TIME_NS:
            raise ConfigError("workload", "the run passed the limit of 36 years. Give heavy tails a maximum.")
        findings: dict[str, object] = {"calls": calls} if self.sized else {}
        if self.sized and self.fabric and not self.sized.origin:
            findings["finish"] = finish
        return Outcome(int(finish.max()), stolen, findings=findings)

    def _run_events(
        self,
        replication: int,
        noise: NoiseModel,
        observers: Iterable[Callable[[Simulator], object]],
        report: Callable[[float], None],
    ) -> Outcome:
        ideal = noise is self.silence
        if ideal and replication in self._undisturbed:
            return self._undisturbed.pop(replication)
        if replication == 1 and noise is self.noise:
            observers, self.first_observers = [*observers, *self.first_observers], []
        run = Simulator(self.board, noise, Streams(self.scenario.seed, replication), ideal=ideal, observers=observers)
        if self.time_ns and (self.instructions or self.cost > _WORTH_REPORTING):
            run.report_progress(int(self.time_ns), report)
        outcome = run.outcome()
        is_disturbed = noise.names or outcome.had_background or any(map(_may_disturb, self.parts.values()))
        if noise is self.noise and not is_disturbed:
            self._undisturbed[replication] = outcome  # so it is its own ideal run
        return outcome

    def run_ideal(self, replication: int) -> Outcome:
        """Run the same draws and scheduler without noise and without background tasks."""
        return self.run(replication, noise=self.silence)

    @property
    def ideal_varies(self) -> bool:
        """Whether the ideal run can differ between replications."""
        workload = self.board.workload
        if any(part.in_ideal_run and (part.draws_at_random or has_plug_in(part)) for part in self.parts.values()):
            return True
        if type(workload) is not Phases:
            return workload._draws or not is_built_in(type(workload))
        return Work.of(workload.work, Streams(0, 0)).fixed < 0
