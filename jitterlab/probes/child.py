"""Run a program as a shell would have, and outlive whatever ends it."""

import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from jitterlab.base.errors import InputError, shown

Stream = IO[Any] | int | None
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")  # PEP 538


class Run(NamedTuple):
    """How a program ran. Times are on the monotonic clock."""

    pid: int
    status: int  # as a shell gives it
    signal: int | None
    began_at: int
    ended_at: int
    cpu_ns: int  # with that of the children which it waited for
    own_cpu_ns: int | None


def words_of(command: Any) -> list[str]:
    """Return a command as its words. Text is split as a shell would, and nothing in it is expanded."""
    try:
        words = shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    except (TypeError, ValueError):
        words = []
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise InputError(f"{shown(command)} is not a command. Give a program and its arguments, each as text.")
    return words


def own_environment() -> dict[str, str]:
    """Return our variables. In the C locale Python sets LC_CTYPE for itself, which a program would see."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") in _COERCED_LOCALES:
        with suppress(OSError):
            at_start = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
            given = dict(entry.partition("=")[::2] for entry in at_start)
            del environment["LC_CTYPE"]
            environment |= {"LC_CTYPE": given["LC_CTYPE"]} if "LC_CTYPE" in given else {}
    return environment


def run_child(words: list[str], environment: Mapping[str, str], streams: Mapping[str, Any]) -> Run:
    """Run a command to its end."""
    began_at = time.monotonic_ns()
    with started(words, environment, streams, "Check that it runs by itself.") as child:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        ended_at, own_cpu_ns = time.monotonic_ns(), _cpu_ns(child.pid)
        _, status, usage = os.wait4(child.pid, 0)
        code = child.returncode = os.waitstatus_to_exitcode(status)
    cpu_ns = round((usage.ru_utime + usage.ru_stime) * 1e9)
    status, number = (128 - code, -code) if code < 0 else (code, None)
    return Run(child.pid, status, number, began_at, ended_at, cpu_ns, own_cpu_ns)


def _cpu_ns(pid: int) -> int | None:
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # the kernel's number for that process's CPU clock
    except OSError:
        return None


@contextmanager
def started(
    words: list[str], environment: Mapping[str, str], streams: Mapping[str, Any], fix: str
) -> Iterator["subprocess.Popen[bytes]"]:
    """Yield a child that ends with the block. It inherits our files, and gets the signals that would end us."""
    if subprocess.PIPE in streams.values():
        raise InputError("Nothing would read a pipe while the program runs. Give it an open file.")
    try:
        child = subprocess.Popen(words, env=environment, close_fds=False, **streams)
    except OSError as error:
        raise InputError(f"{words[0]} cannot be run: {error.strerror}. {fix}") from None

    def pass_on(number: int, _: object) -> None:
        if not (number in _FROM_THE_KEYBOARD and _has_the_keyboard()):  # else the terminal has sent it to both
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    usual = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in _PASSED_ON:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    usual[number] = signal.signal(number, pass_on)
        yield child
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        child.kill()  # if it still runs
        child.wait()


def _has_the_keyboard() -> bool:
    for stream in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
