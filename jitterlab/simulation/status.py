"""A paused run as it stands: what its cores and tasks are doing."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from jitterlab.base.units import counted, format_time
from jitterlab.display.result import Result
from jitterlab.display.text import format_frequency
from jitterlab.engine import ledger
from jitterlab.engine.core import Core
from jitterlab.engine.run import Run
from jitterlab.engine.simulator import Simulator
from jitterlab.engine.sync import describe
from jitterlab.engine.task import Task

_ROWS = 32


def _core(run: Run, core: Core) -> dict[str, Any]:
    detour = core.next_detour
    source = run.accounts[ledger.FIRST_SOURCE + detour.source] if detour.start <= run.now else None
    return {
        "core": core.number,
        "state": "in a detour" if source is not None else "idle" if core.running is None else "busy",
        "task": core.running,
        "source": source,
        "frequency": format_frequency(core.clock * run.board.frequency),
    }


def of_cores(run: Run) -> pd.DataFrame:
    """Return what each core is doing, and its time in those accounts that have any."""
    times = run.counters("cores")
    times = times.loc[:, times.any() | times.columns.isin(["work_ns", "idle_ns"])]
    return pd.DataFrame([_core(run, core) for core in run.cores]).join(times, on="core")


def _state(task: Task) -> str:
    if task.ended or task.queued:
        return "ended" if task.ended else "ready"
    if task.blocked:
        return "asleep" if task.asleep else "blocked"
    return "running" if task.awaited is None else "spinning"


def of_tasks(run: Run) -> pd.DataFrame:
    """Return what each task is doing, and the core on which it last ran."""
    rows = [
        (task.name, _state(task), task.core, None if task.awaited is None or task.asleep else describe(task.awaited))
        for task in run.tasks
    ]
    table = pd.DataFrame(rows, columns=["task", "state", "core", "waits_for"]).astype({"core": "Int64"})
    return table.assign(cpu_ns=run.counters("tasks")["cpu_ns"].to_numpy())


def _event(run: Run, event: Any) -> tuple[str, str]:
    """Return an event's type, and its fields but for the time."""
    fields = event._asdict() if hasattr(event, "_asdict") else {"value": event}
    if type(fields.get("source")) is int and type(event).__module__.startswith("jitterlab."):
        fields["source"] = run.noise.names[fields["source"]]
    if len(threads := fields.get("threads") or ()) > 3:
        fields["threads"] = counted(len(threads), "thread")
    return type(event).__name__, ", ".join(f"{key}={value}" for key, value in fields.items() if key != "time")


def of_run(run: Simulator, happened: Sequence[object]) -> Result:
    """Return all of that, in the form that terminals and notebooks can show."""
    now = format_time(run.now, 10) if run.now else "time zero"
    if run.failed:
        return Result({}, headline=f"Cut off by an error at {now}.")
    events = pd.DataFrame([_event(run, event) for event in happened], columns=["event", "details"])
    tables = {"happened": events, "cores": of_cores(run), "tasks": of_tasks(run)}
    metrics = {name if key == "run" else f"{key}: {name}": value for (key, name), value in run.metrics.items()}
    return Result(metrics, tables, headline=f"Ended at {now}. Call finish()." if run.ended else f"Paused at {now}.")


def html(result: Result) -> str:
    """Return a result for a notebook, with its tables open."""
    from jitterlab.display.html import render

    return render(result, standalone=False, open_rows=_ROWS)


class Listing(Sequence[Any]):
    """A live list, which shows itself as a table."""

    def __init__(self, items: Sequence[Any], table: Callable[[], pd.DataFrame]) -> None:
        self._items, self._table = items, table

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def _result(self) -> Result:
        table = self._table()
        return Result({}, {f"{table.columns[0]}s": table})

    def __repr__(self) -> str:
        return repr(self._result()).lstrip("\n")

    def _repr_html_(self) -> str:
        return html(self._result())
