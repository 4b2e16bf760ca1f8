"""A program's use of memory, described by the regions that it touches."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from jitterlab.base import notation
from jitterlab.base.config import Config, ConfigError, Count, FilePath, Number, Parsed, PositiveTime, Size, dotted
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.toml import read_toml

Fraction = Annotated[Number, Field(ge=0, le=1)]
Cpi = Annotated[Number, Field(ge=0.01)]  # it bounds the instructions that a nanosecond takes to simulate
MAX_REGION_BYTES = 2**40
_BUILT_IN = Path(__file__).parent / "programs"
_INSTRUCTION_BYTES, _WORD_BYTES, _CODE_BURST = 4, 8, 16


def _within_limit(size: int) -> int:
    if not 0 < size <= MAX_REGION_BYTES:
        raise InputError(f"{size:,} bytes is not allowed. Give from 1 byte to {MAX_REGION_BYTES >> 30:,}GiB.")
    return size


Extent = Annotated[Size, AfterValidator(_within_limit)]


class Region(Config):
    """`size` bytes of code or data, which get a `share` of the references of their sort.

    A visit makes `burst` references `stride` bytes apart, within one aligned block of burst x stride bytes. The next
    visit takes any block (`random`), the following one (`loop`), or with probability `recurrence` the next in a fixed,
    scattered order and else any (`calls`). Regions with the same `shared` name are the same physical pages, in any
    thread; others belong to their thread. `with_kernel` marks pages that both sides use.
    """

    size: Extent
    share: Fraction | None = None  # regions without one divide what is left equally
    pattern: Literal["random", "loop", "calls"] = "random"
    burst: Annotated[Count, Field(le=2**20)] | None = None  # 16 instructions, or 1 data reference
    stride: Extent | None = None  # 4 bytes of code, or 8 of data
    skew: Annotated[Number, Field(ge=1, le=100)] = 1.0  # "any block" is number floor(blocks x u^skew), for uniform u
    repeats: Annotated[Number, Field(ge=1, le=10**6)] = 1.0  # the mean of a geometric number of passes in a visit
    recurrence: Fraction = 0.75
    writes: Fraction = 0.0
    shared: str | None = None
    with_kernel: bool = False


class Use(NamedTuple):
    """A region with every default filled in."""

    name: str  # a thread's regions of one name and sort are the same pages, in any of its profiles
    is_code: bool
    region: Region
    rate: float  # references an instruction
    burst: int
    stride: int


class Stage(Config):
    """A phase of a program: for this much stall-free `work`, the keys given here replace the profile's."""

    work: PositiveTime
    cpi: Cpi | None = None
    overlap: Fraction | None = None
    references: Annotated[Number, Field(ge=0, le=8)] | None = None
    fetches: Fraction | None = None
    code: dict[str, Region] | None = None
    data: dict[str, Region] | None = None


class Profile(Config):
    """Instructions that take `cpi` cycles each without stalls, and make `references` data references each.

    Without `code`, fetches are not simulated. With `phases`, the program goes through them again and again.
    """

    description: str | None = None
    cpi: Cpi = 1.0
    overlap: Fraction | None = None  # the share of its data stalls that the core hides, if not the machine's
    references: Annotated[Number, Field(ge=0, le=8)] = 0.3
    fetches: Fraction = 1.0  # accesses to code, for each instruction
    code: Parsed[dict[str, Region]] = Field(default_factory=dict)
    data: Parsed[dict[str, Region]] = Field(default_factory=dict)
    phases: Parsed[tuple[Stage, ...]] = ()

    @model_validator(mode="after")
    def _check_regions(self) -> Self:
        for use in self.uses():
            if (use.region.burst or 1) > 1 and use.burst * use.stride > use.region.size:
                raise ConfigError(
                    dotted("code" if use.is_code else "data", use.name, "burst"),
                    f"{use.burst:,} references, {use.stride:,} bytes apart, do not fit in the region's "
                    f"{use.region.size:,} bytes. Lower `burst` or `stride`, or use `repeats`.",
                )
        for name, region in self.code.items():
            if region.writes:
                raise ConfigError(dotted("code", name, "writes"), "code is not written. Remove this key.")
        self.stages()
        return self

    def uses(self) -> list[Use]:
        """Return the regions of code and then of data, with their rates."""
        sorts = (
            ("code", self.fetches, _CODE_BURST, _INSTRUCTION_BYTES),
            ("data", self.references, 1, _WORD_BYTES),
        )
        return [
            Use(name, sort == "code", region, rate * share, region.burst or burst, region.stride or stride)
            for sort, rate, burst, stride in sorts
            for (name, region), share in zip(
                getattr(self, sort).items(), _shares(sort, getattr(self, sort)), strict=True
            )
        ]

    def stretched(self, factor: float) -> Self:
        """Return the profile with each phase's work this many times as long."""
        if factor == 1 or not self.phases:
            return self
        phases = [stage.model_copy(update={"work": max(round(stage.work * factor), 1)}) for stage in self.phases]
        return self.model_copy(update={"phases": tuple(phases)})

    def stages(self) -> list[tuple[int, "Profile"]]:
        """Return each phase's work, and its profile without phases."""
        stages = []
        for number, stage in enumerate(self.phases):
            own = {key: value for key, value in stage if value is not None and key != "work"}
            try:
                stages.append((int(stage.work), Profile.of(dict(self) | own | {"phases": ()})))
            except ConfigError as error:
                raise ConfigError(f"phases.{number}.{error.path}", error.problem) from None
        return stages


def _shares(sort: str, regions: dict[str, Region]) -> list[float]:
    given = [region.share for region in regions.values() if region.share is not None]
    rest, others = 1 - sum(given), len(regions) - len(given)
    if rest < -1e-6 or (regions and not others and rest > 1e-6):
        raise ConfigError(sort, f"the regions' shares sum to {sum(given):.6g}. Make them sum to 1.")
    return [max(rest, 0) / others if region.share is None else region.share for region in regions.values()]


def built_in_profiles() -> list[str]:
    """Return the names that `profile` takes."""
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


@lru_cache(maxsize=64)
def _built_in(name: str) -> Profile:
    return Profile.of(read_toml(_BUILT_IN / f"{name}.toml"))


class _File(Config):
    file: FilePath


def as_profile(value: object) -> Profile:
    """Return the profile itself, or the one that a table, a built-in name or a TOML file gives."""
    if isinstance(value, Profile):
        return value
    if isinstance(value, dict):
        return Profile.of(value)
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{shown(value)} is not a profile. Give a table, a TOML file or a built-in name.")
    if value in built_in_profiles():
        return _built_in(value)
    path = _File(file=value).file
    if not path.exists() and not path.suffix:
        raise InputError(
            f"There is no profile called {shown(value)}. {suggest(value, built_in_profiles(), 'profiles')}"
        )
    if not (table := read_toml(path)):
        raise InputError(f"{value} is empty. Give it regions under [data] or [code], or at least a cpi.")
    try:
        return Profile.of(table)
    except ConfigError as error:
        raise InputError(f"{value}: {error}") from None


AnyProfile = Annotated[
    Parsed[Profile], PlainValidator(as_profile, notation.one_of(built_in_profiles) | notation.FILE | Profile)
]
