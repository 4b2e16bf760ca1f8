"""Errors that name the plug-in and the line at fault, whether it raised or never lets time pass."""

import ctypes
import linecache
import math
import os
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

from jitterlab.base.config import Config
from jitterlab.base.errors import InputError, JitterlabError, PlugInError, shown
from jitterlab.base.units import format_time

_PATIENCE_S = 10.0  # of CPU time in plug-ins at one simulated instant
_SAMPLE_EVERY_S = 0.05
_STILL_SUSPECT_S = 1.0  # a loop through SimPy is mostly outside the plug-in that keeps it going
_NOT_USERS = ("<", os.path.dirname(os.path.dirname(__file__)), *map(sysconfig.get_path, ("stdlib", "purelib")))
_Line = tuple[FrameType, int]


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "builtins")).partition(".")[0]  # as classes from `exec` have it


def _is_users(file: str) -> bool:
    return not file.startswith(_NOT_USERS) and "-packages" not in file and os.path.isfile(file)


def _packages_of(base: type) -> set[str]:
    return {base.__module__.partition(".")[0]}.union(*map(_packages_of, base.__subclasses__()))


def _place(lines: Iterable[_Line]) -> tuple[str, str] | None:
    """Return the innermost function of a plug-in among these lines, which go inwards, and where it is."""
    packages = _packages_of(Config) - {"jitterlab"} | {"__main__"}  # those that define a part or another kind
    lines = list(lines)
    ours = next((at for at, (frame, _) in enumerate(lines) if _package(frame) in ("jitterlab", "simpy")), len(lines))
    own = [line for line in lines[ours:] if _package(line[0]) in packages or _is_users(line[0].f_code.co_filename)]
    if not own:
        return None
    frame, number = own[-1]
    code, owners = frame.f_code, (each.f_locals.get("self") for each, _ in reversed(own))
    name = code.co_qualname.replace(".<locals>", "")
    owner = next((type(each).__name__ for each in owners if isinstance(each, Config)), name)
    text = linecache.getline(code.co_filename, number).strip()
    where = f"{os.path.basename(code.co_filename)}, line {number}" + (f": {text}" if text else "")
    return name if owner in name.split(".") or owner == name else f"{name}, in {owner},", where


class _Standstill(BaseException):
    """Raised in the simulation's thread by its watchdog. A plug-in's `except Exception` must not catch it."""


def _first(error: BaseException) -> BaseException:
    """SimPy raises a copy of what a process raised, or fails to make one. A generator also wraps a StopIteration."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if _package(frame) == "simpy" and frame.f_code.co_name == "step":
        failure = getattr(frame.f_locals.get("event"), "value", None)
        error = failure if isinstance(failure, BaseException) else error
    while type(cause := error.__cause__) in (type(error), StopIteration) and cause:
        error = cause
    return error


@contextmanager
def naming_plug_ins() -> Iterator[None]:
    """Turn an exception that passed through a plug-in into an error that names it and its line."""
    try:
        yield
    except PlugInError:
        raise
    except Exception as error:
        first = _first(error)
        lines = [*traceback.walk_tb(error.__traceback__), *traceback.walk_tb(first.__traceback__)]
        if (place := _place(lines)) is None:
            raise
        name, where = place
        if not isinstance(error, JitterlabError):
            raise PlugInError(f"{name} raised {type(first).__name__}: {first} ({where})") from first
        if hasattr(error, "place") or not isinstance(error, InputError):
            raise
        error.place = f"{name.removesuffix(',')}: {where}"  # type: ignore[attr-defined]
        raise


@contextmanager
def watchdog(clock: Callable[[], float], size: Callable[[], int]) -> Iterator[None]:
    """End in an error once plug-ins have kept the `clock` still for long. A run of a greater `size` may take longer.

    A loop that never yields gives the simulation no chance to count, so another thread has to look.
    """
    watched, done = threading.get_ident(), threading.Event()
    culprit: list[str] = []
    try:
        patience = float(given := os.environ.get("JITTERLAB_PATIENCE") or _PATIENCE_S)
    except ValueError:
        raise InputError(f"JITTERLAB_PATIENCE is {shown(given)}. Give a plain number of seconds, such as 60.") from None

    def watch() -> None:
        instant, spent, before, seen = clock(), 0.0, time.process_time(), -math.inf
        while not done.wait(_SAMPLE_EVERY_S):
            lines = [*traceback.walk_stack(sys._current_frames().get(watched))][::-1]
            now = time.process_time()
            if clock() != instant:
                instant, spent = clock(), 0.0
            elif not any(_package(frame) in ("numba", "importlib") for frame, _ in lines):
                if place := _place(lines):
                    culprit[:], seen = place, now
                if now - seen < _STILL_SUSPECT_S:
                    spent += now - before
            before = now
            if spent > patience * (1 + size() / 1000) and not done.is_set():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(watched), ctypes.py_object(_Standstill))
                spent = 0.0  # SimPy may resume another process that loops, before it raises this one's failure

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    except _Standstill:
        name, where = culprit
        raise PlugInError(
            f"{name} keeps looping at {format_time(clock())} while no time passes ({where}). Make it yield a timeout "
            "above zero. If it is only slow, set JITTERLAB_PATIENCE to the seconds that one instant may take."
        ) from None
    finally:
        done.set()
        thread.join()
