"""Fields parse what they are given, and their defaults too."""

import pickle
from typing import ClassVar

import cloudpickle
import pytest
from jsonschema import Draft7Validator

import jitterlab as jl
from jitterlab.base.kinds import Kind, Registry

FAMILIES = [jl.Part, jl.Scheduler, jl.Workload, jl.NoiseSource, jl.Distribution, jl.Placement, jl.DvfsController]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_default_in_text_is_parsed_in_every_family(family):
    class Mine(family):
        every: jl.Time = "1ms"
        perhaps: jl.Time | None = "2us"
        several: tuple[jl.Time, ...] = ("3ns",)
        room: jl.Size = "4KiB"
        clock: jl.Frequency = "5kHz"
        where: jl.CoreList = "0-2"
        lasts: jl.RandomTime = "6ns"

    for mine in (Mine(), pickle.loads(cloudpickle.dumps(Mine))()):
        assert (mine.every, mine.perhaps, mine.several, mine.room) == (10**6, 2000, (3,), 4096)
        assert (mine.clock, mine.where, mine.lasts) == (5000, (0, 1, 2), jl.Constant(value="6ns"))
        assert "every" not in mine.to_dict()


def test_a_default_that_belies_its_annotation_is_left_alone():
    class Mine(jl.Scheduler):
        state: list = None
        slots: int = "auto"
        period: jl.Time = None

    assert (Mine().state, Mine().slots, Mine().period) == (None, "auto", None)


def test_a_default_with_no_unit_is_refused_by_its_key():
    class Mine(jl.Workload):
        period: jl.Time = 1000

    with pytest.raises(jl.InputError, match="period: 1000 has no unit"):
        Mine()


class Policy(Kind):
    registry: ClassVar[Registry] = Registry("policy")
    _bare_word = True


@jl.register("aging")
class Aging(Policy):
    bits: int = 2


class Holder(jl.Part):
    policy: jl.Parsed[Policy] = "aging"


def test_a_field_of_a_family_takes_an_object_a_table_or_a_word():
    assert Holder().policy == Holder(policy="aging").policy == Aging()
    assert Holder(policy={"kind": "aging", "bits": 3}).policy == Holder(policy=Aging(bits=3)).policy == Aging(bits=3)
    with pytest.raises(jl.InputError, match="policy: 'agin' is not a known policy. Did you mean 'aging'"):
        Holder(policy="agin")


def test_the_schema_has_the_words_and_tables_of_a_plug_ins_family(monkeypatch):
    monkeypatch.setitem(jl.Part.registry.classes, "holder", Holder)
    validator = Draft7Validator(jl.schema())
    policies = ["aging", {"kind": "aging", "bits": 3}, "agin", {"kind": "aging", "bit": 3}]
    verdicts = [validator.is_valid({"parts": {"a": {"kind": "holder", "policy": each}}}) for each in policies]
    assert verdicts == [True, True, False, False]
