"""What the user asks of a guest, checked before anything is built."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import format_size, parse_option_time, parse_size
from jitterlab.probes.child import own_environment
from jitterlab.probes.guest.images import Command
from jitterlab.probes.qemu.region import Region

MOST_CPUS = 64
_MEMORY = (2**28, 3 * 2**30)  # above that, a PC's memory has a hole
_FREE_DISK = (0, 2**40)


class Request(NamedTuple):
    """`paths` are to be copied, and `clients` are the programs that are left out."""

    command: Command
    region: Region
    paths: list[str]
    clients: list[str]
    cpus: int
    memory: int
    free_disk: int
    timeout_ns: int

    @property
    def name(self) -> str:
        """What messages call the command."""
        return os.path.basename(self.command.words[0])

    @property
    def options(self) -> dict[str, object]:
        """The plugin's."""
        options = {"cpus": self.cpus, "memory": self.memory, "clients": "".join(f"{name}/" for name in self.clients)}
        return {key: value for key, value in (options | {"markers": "on" * self.region.markers}).items() if value}


def request_of(
    words: list[str],
    environment: Mapping[str, str] | None,
    region: Region,
    paths: Any,
    clients: Any,
    cpus: Any,
    memory: object,
    disk: object,
    timeout: object,
) -> Request:
    """Return the request, from the arguments of `record_system`."""
    if isinstance(cpus, bool) or not hasattr(cpus, "__index__") or not 1 <= cpus <= MOST_CPUS:
        raise InputError(f"cpus: {shown(cpus)} is not a number of CPUs. Give a whole one from 1 to {MOST_CPUS}.")
    if (timeout_ns := parse_option_time("timeout", timeout)) <= 0:
        raise InputError(f"timeout: {shown(timeout)} leaves the guest no time. Give a time such as 10min.")
    if environment is None:  # the guest has no such temporary folder
        environment = {name: value for name, value in own_environment().items() if name != "TMPDIR"}
    if not all(isinstance(text, str) and "\0" not in text for entry in environment.items() for text in entry):
        raise InputError(f"environment: {shown(environment)} has a name or a value that is not text. Give text.")
    names = [*dict.fromkeys(os.path.basename(name.rstrip("/")) for name in _texts("leave_out", clients))]
    sizes = _size("memory", memory, *_MEMORY) >> 20 << 20, _size("disk", disk, *_FREE_DISK)
    return Request(Command(words, environment), region, _texts("with", paths), names, int(cpus), *sizes, timeout_ns)


def _texts(option: str, given: Any) -> list[str]:
    try:
        texts = [os.fsdecode(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
    except TypeError:
        texts = [""]
    if not all(text and "\0" not in text for text in texts):
        raise InputError(f"{option}: {shown(given)} is not a name or a list of names. Give each as text.")
    return texts


def _size(option: str, given: object, least: int, most: int) -> int:
    try:
        size = parse_size(given)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    if not least <= size <= most:
        raise InputError(f"{option}: {shown(given)} is out of range. Give {format_size(least)} to {format_size(most)}.")
    return size
