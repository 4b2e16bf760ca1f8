"""The description of an out-of-order core: `[machine.pipeline]`."""

from typing import Annotated

from pydantic import Field

from jitterlab.base.config import Config, Count, Integer, Parsed

Cycles = Annotated[Integer, Field(ge=0, le=10_000)]


class Latencies(Config):
    """The cycles from an instruction's operands to its result. A load's come on top, and a branch takes one."""

    integer: Cycles = 1
    move: Cycles = 0
    multiply: Cycles = 3
    divide: Cycles = 15
    float_add: Cycles = 3
    float_multiply: Cycles = 4
    float_divide: Cycles = 13
    vector: Cycles = 1
    atomic: Cycles = 18


class CoreConfig(Config):
    """The keys of `OutOfOrderCore`."""

    width: Annotated[Count, Field(le=64)] = 4
    in_order: bool = False
    window: Annotated[Count, Field(le=2**14)] = 192
    miss_buffers: Annotated[Count, Field(le=256)] = 10
    store_buffer: Annotated[Count, Field(le=2**12)] = 56
    load_latency: Cycles = 4
    mispredict_penalty: Cycles = 15
    latencies: Parsed[Latencies] = Latencies()
