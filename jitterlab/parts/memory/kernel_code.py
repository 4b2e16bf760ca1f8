"""What the kernel runs in each account of the ledger: the one profile, or a recording's handlers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.errors import InputError
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.noise.model import NoiseModel
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.workloads.kernel.config import RecordedKernel
from jitterlab.workloads.profile import Profile

if TYPE_CHECKING:
    from jitterlab.parts.memory.kernels.window import Window
    from jitterlab.workloads.instructions.decoding import Decoded
    from jitterlab.workloads.kernel.handlers import Handler

_KEY = "machine.memory.kernel"
ROLES = DETOURS, DELAYS, SCHEDULER = "detours", "delays", "scheduler"


@runtime_checkable
class Pipeline(Protocol):
    """A model of the core, which times recorded instructions."""

    def _cpi_of(self, handler: "Handler") -> float:
        """Return the cycles an instruction, without misses."""

    def _window_on(
        self, handler: "Handler", blocks: Iterable["Decoded"], cycle_ns: float
    ) -> tuple["Window", Iterator[NDArray[Any]]]:
        """Return an empty window, and the references of the blocks as it takes them."""


@dataclass(frozen=True)
class RecordedCode:
    """The handler that `names` give, on the machine's `pipeline` if it has one. An error names the scenario's `key`."""

    kernel: RecordedKernel
    names: tuple[str, ...]
    pipeline: Pipeline | None = field(compare=False)
    key: str = field(compare=False)

    @property
    def handler(self) -> "Handler":
        from jitterlab.workloads.kernel.handlers import handler_of, read_kernel

        try:
            recording = read_kernel(self.kernel.path)
        except InputError as error:
            raise ConfigError(f"{_KEY}.file", str(error)) from None
        try:
            return handler_of(recording, self.names)
        except InputError as error:
            raise ConfigError(self.key, str(error)) from None

    @property
    def cpi(self) -> float:
        return self.kernel.cpi if self.pipeline is None else self.pipeline._cpi_of(self.handler)


KernelCode = Profile | RecordedCode


def code_of(board: Board, memory: MemoryConfig, role: str) -> KernelCode:
    """Return what runs in one of the ROLES."""
    if isinstance(kernel := memory.kernel, Profile):
        return kernel
    return RecordedCode(kernel, getattr(kernel, role), pipeline_of(board), f"{_KEY}.{role}")


def code_by_account(board: Board, memory: MemoryConfig, noise: NoiseModel) -> list[KernelCode | None]:
    """Return what runs in each account, or None if the kernel does not. Accounts with the same code have one object."""
    kernel = memory.kernel
    codes: list[KernelCode | None] = [None] * ledger.FIRST_SOURCE
    codes[ledger.SCHEDULING] = code_of(board, memory, SCHEDULER)
    for is_detour, is_delay, own in zip(noise.in_kernel, noise.is_kernel_delay, noise.handlers, strict=True):
        code = code_of(board, memory, DELAYS if is_delay else DETOURS) if is_detour or is_delay else None
        if code and own and isinstance(kernel, RecordedKernel):
            code = RecordedCode(kernel, own.names, pipeline_of(board), dotted("noise", own.source, "handler"))
        codes.append(next((each for each in codes if each is code or each == code), code))
    return codes


def require_handlers(board: Board, memory: MemoryConfig) -> None:
    """Refuse a handler that the scenario names or its noise needs, and that its recording lacks."""
    named = [code_of(board, memory, role) for role in ROLES if role in memory.kernel.model_fields_set]
    for code in (*named, *code_by_account(board, memory, board.noise)[ledger.FIRST_SOURCE :]):
        if isinstance(code, RecordedCode):
            _ = code.handler


def pipeline_of(board: Board) -> Pipeline | None:
    """Return the machine's model of a core, if it has one."""
    return next((part for part in board.parts.values() if isinstance(part, Pipeline)), None)
