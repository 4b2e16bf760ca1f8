"""A plug-in that raises, or loops with no time passing, ends in an error that names it and its line."""

import inspect

import pytest

import jitterlab as jl
from jitterlab import ops

QUIET = jl.Scenario(machine={"cores": 2}, workload=jl.Phases(phases=10, work="1ms"), replications=1)


class InProcess(jl.Part):
    def attach(self, run):
        run.env.process(self.loop(run))

    def loop(self, run):
        yield run.env.timeout("1ms")
        return 1 / 0  # here


class InListener(jl.Part):
    def attach(self, run):
        run.listen(jl.events.Switched, lambda event: 1 / 0)  # here


class InCheck(jl.Part):
    def check_board(self, board):
        return 1 / 0  # here


class InReport(jl.Part):
    def attach(self, run):
        pass

    def report_summary(self, runs):
        return 1 / 0  # here


class InWarnings(jl.Part):
    def attach(self, run):
        pass

    def board_warnings(self, board):
        return 1 / 0  # here


class PicksFromNothing(jl.Fifo):
    def pick(self, core):
        return next(iter([]))  # here


class TooHotError(Exception):
    """SimPy cannot copy it."""

    def __init__(self, core, degrees):
        super().__init__(f"core {core} is at {degrees}")


class RaisesItsOwn(jl.Fifo):
    def pick(self, core):
        raise TooHotError(core, 99)  # here


class InPick(jl.Fifo):
    def pick(self, core):
        return 1 / 0  # here


class InDecide(jl.DvfsController):
    def decide(self, estimate):
        return 1 / 0  # here


class InProgram(jl.Workload):
    def start(self, cores):
        def program(me):
            yield ops.compute(1 / 0)  # here

        return [ops.Thread("t", program)]


class InReduce(jl.NoiseSource):
    def reduce(self):
        return 1 / 0  # here


class WaitsForNothing(jl.Part):
    def attach(self, run):
        run.env.process(self.loop(run))

    def loop(self, run):
        yield run.env.timeout("2ms")
        while True: yield run.env.timeout(0)  # here  # fmt: skip  # noqa: E701


class NeverYields(jl.Part):
    def attach(self, run):
        while True: pass  # here  # fmt: skip  # noqa: E701


class CallsItself(jl.Fifo):
    def setup(self):
        super().setup()
        self.again()

    def again(self): self.system.after(0, self.again)  # here  # fmt: skip


KEYS = {
    jl.Scheduler: "scheduler",
    jl.DvfsController: "machine.dvfs",
    jl.Workload: "workload",
    jl.NoiseSource: "noise.a",
}


def error_of(plug_in):
    key = next((key for base, key in KEYS.items() if issubclass(plug_in, base)), "parts.mine")
    with pytest.raises(jl.PlugInError) as caught:
        jl.simulate(QUIET.update({key: plug_in()}))
    lines, first = inspect.getsourcelines(plug_in)
    line = first + next(number for number, text in enumerate(lines) if "# here" in text)
    assert plug_in.__name__ in str(caught.value)
    assert f"test_plug_ins.py, line {line}: " in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    "plug_in", [InProcess, InListener, InCheck, InReport, InWarnings, InPick, InDecide, InProgram, InReduce]
)
def test_one_that_raises_is_named_with_its_line_and_keeps_its_cause(plug_in):
    assert isinstance(error_of(plug_in).__cause__, ZeroDivisionError)


@pytest.mark.parametrize(("plug_in", "raised"), [(PicksFromNothing, StopIteration), (RaisesItsOwn, TooHotError)])
def test_so_is_an_exception_that_simpy_cannot_hand_on(plug_in, raised):
    error = error_of(plug_in)
    assert isinstance(error.__cause__, raised)
    assert f"raised {raised.__name__}" in str(error)


@pytest.mark.parametrize(("body", "problem"), [("1 / 0", "raised Zero"), ("while True: pass", "keeps looping")])
def test_so_is_a_class_that_has_neither_a_file_nor_a_module(body, problem, monkeypatch):
    monkeypatch.setenv("JITTERLAB_PATIENCE", "0.1")
    exec(f"class Bare(jl.Part):\n def attach(self, run):\n  {body}", names := {"jl": jl})
    with pytest.raises(jl.PlugInError, match=f"Bare.attach {problem}.*line 3"):
        jl.simulate(QUIET.update({"parts.mine": names["Bare"]()}))


def test_a_patience_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("JITTERLAB_PATIENCE", "60s")
    with pytest.raises(jl.InputError, match="JITTERLAB_PATIENCE is '60s'"):
        jl.simulate(QUIET.update({"parts.mine": InReport()}))


@pytest.mark.parametrize("plug_in", [WaitsForNothing, NeverYields, CallsItself])
def test_one_that_lets_no_time_pass_is_named_with_its_line(plug_in, monkeypatch):
    monkeypatch.setenv("JITTERLAB_PATIENCE", "0.3")
    assert "no time passes" in str(error_of(plug_in))


def test_a_sweep_gives_that_as_the_trials_reason():
    result = jl.sweep(QUIET.update({"parts.mine": InProcess()}), factors={"workload.phases": [1, 2]}, replications=1)
    assert "InProcess.loop raised ZeroDivisionError" in result.to_json()
