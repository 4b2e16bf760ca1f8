"""A user's policy or prefetcher is plain Python, and a mistake in it is named with its line."""

import enum
import inspect

import numba
import numpy as np
import pytest

import jitterlab as jl
from jitterlab.parts.memory.compiler import CompiledModule
from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.parts.memory.modules import CacheShape
from jitterlab.workloads.references import READ
from tests.parts.memory.machines import block, cache, lines_of, memory
from tests.test_examples import means

LOOP = block(*((READ, 64 * (line % 5)) for line in range(20)))


def kept(module, seed=1):
    key = "prefetcher" if isinstance(module, jl.Prefetcher) else "replacement"
    caches = Hierarchy(memory({"l1": cache(1, 1, 4, **{key: module})}), seed=seed)
    caches.feed(LOOP)
    return [line.number for line in lines_of(caches.chip)]


def scenario_of(**keys):
    machine = {"cores": 2, "memory": {"caches": {"l1": cache(1, 4, 4, **keys)}, "latency": "50ns"}}
    workload = jl.Phases(phases=1, work="5us", profile={"data": {"heap": {"size": "2KiB"}}})
    return jl.Scenario(machine=machine, workload=workload, replications=1)


def last(count):
    return count - 1


class Plain(jl.SrripReplacement):
    """Evicts the last way, by every means that a hook has."""

    weights: tuple[float, ...] = (0.5, 1.0)

    def setup(self, cache):
        super().setup(cache)
        self.fills, self.table, self.name = 0, [[0, 1], [2, 3]], "of no use to a hook"

    def on_fill(self, access):
        super().on_fill(access)
        self.fills += 1

    @staticmethod
    def double(number):
        return 2 * number

    def scores(self, count):
        return np.array([self.weights[1] * way for way in range(count)])

    def victim(self, access):
        if self.fills < 4 or self.rrpv[access.set, 3] != 2 or self.double(self.table[1, 0]) != 4:
            return np.int8(-1)
        return np.int8(min(np.argmax(self.scores(count=4)), last(access.end_way)))


def test_hooks_can_use_methods_super_functions_and_numpy():
    assert kept(Plain()) == [0, 1, 2, 4]


class Oldest(jl.ReplacementPolicy):
    """FIFO, as it is first written down."""

    def setup(self, cache):
        self.cache, self.ages = cache, np.zeros(cache.ways, int)

    def on_fill(self, access):
        self.ages += 1
        self.ages[access.way] = 0

    def age(self, way, *, scale=2):
        return scale * self.ages[way]

    def victim(self, access):
        return np.argmax(np.array([self.age(way) for way in range(self.cache.ways)]))


def test_hooks_can_keep_the_shape_change_an_array_in_place_and_call_methods_in_a_comprehension():
    assert kept(Oldest()) == kept("fifo") != kept(Plain())


def test_a_class_that_calls_its_own_methods_is_compiled_once():
    first, second = (
        CompiledModule(jl.NextLinePrefetcher(degree=degree)).instantiate(CacheShape(1, 4, 64, 1), 0)
        for degree in (1, 2)
    )
    assert first.functions[0] == second.functions[0] != 0


@pytest.mark.parametrize("held", ["WAY.LAST.value", "WAY[0][2500]"])
def test_a_change_that_a_global_does_not_print_is_compiled_anew(held):
    for way in (0, 3):
        table = (np.eye(1, 5000, 2500, int)[0] * way,)
        scope = {"__name__": "__main__", "WAY": table if "[" in held else enum.IntEnum("Way", {"LAST": way})}
        exec(compile(CELL.replace("WAY", held), "<cell>", "exec"), scope)
        assert kept("test-cell").index(4) == way


class Dice(jl.RandomReplacement):
    pass


def test_random_numbers_follow_from_the_seed():
    assert kept(Dice()) == kept(Dice())
    assert len({tuple(kept(Dice(), seed)) for seed in range(5)}) > 2


class Base(jl.ReplacementPolicy):
    def setup(self, cache):
        self.ages, self.count, self.names = np.zeros(4, int), 0, {}

    def victim(self, access):
        return 0


class Raises(Base):
    def on_fill(self, access):
        if access.line == 3:
            raise ValueError("not that one")  # here


class OutOfRange(Base):
    def age(self, way):
        return self.ages[way + 4]  # here

    def victim(self, access):
        return self.age(0)


@numba.njit
def beyond(ages):
    return ages[4]


class OwnNumba(Base):
    def victim(self, access):
        return beyond(self.ages)  # here


class Flat(Base):
    def victim(self, access):
        return self.ages.flat[10**12]  # here


class Indexes(Base):
    def victim(self, access):
        return access[10**12].way  # here


class Prints(Base):
    def on_fill(self, access):
        print(access)  # here


class Lambda(Base):
    def victim(self, access):
        return min(range(4), key=lambda way: self.ages[way])  # here


class Divides(Base):
    def victim(self, access):
        first = last(2)
        return first // self.count  # here


class NoWay(Base):
    def victim(self, access):
        return access.end_way  # here


class Loops(Base):
    def victim(self, access):
        while self.ages[0] == 0: self.count += 1  # here  # fmt: skip  # noqa: E701
        return 0


class Spins(Base):
    def on_fill(self, access):
        while True: pass  # here  # fmt: skip  # noqa: E701


class Recurses(Base):
    def victim(self, access):  # here
        return self.victim(access)


class NoNumba(Base):
    def helper(self):
        return open("file")  # here

    def victim(self, access):
        return self.helper()


class FloatIndex(Base):
    def victim(self, access):
        return self.ages[access.line / 2]  # here


class MisspeltField(Base):
    def victim(self, access):
        return access.frist_way  # here


class MisspeltState(Base):
    def on_fill(self, access):
        self.cuont = 1  # here


class MisspeltMethod(Base):
    def victim(self, access):
        return int(self.randon())  # here


class UsesADict(Base):
    def victim(self, access):
        return self.names[1]  # here


class Truncates(Base):
    def on_fill(self, access):
        self.count += 0.5  # here


class ChangesTheAccess(Base):
    def on_fill(self, access):
        access.way = 9  # here


class Forgets(Base):
    def victim(self, access):  # here
        return 0 if access.hit else None


class Unseeded(Base):
    def victim(self, access):  # here
        return np.random.randint(4)  # noqa: NPY002


class MisspeltHook(Base):
    def on_hti(self, access):  # here
        pass


class Signature(Base):
    def on_hit(self, set, way):  # here
        pass


class BadSetup(Base):
    def setup(self, cache):
        self.ages = np.zeros(cache.wayz)  # here


class Greedy(jl.Prefetcher):
    def on_access(self, access):
        for ahead in range(65):
            self.prefetch(access.line + ahead)  # here


MISTAKES = {
    Raises: "Raises.on_fill raised ValueError: not that one",
    OutOfRange: "OutOfRange.age raised IndexError",
    OwnNumba: "OwnNumba.victim raised IndexError",
    Flat: r"Flat.victim .* use .ravel\(\)",
    Indexes: "Indexes.victim .* cannot be indexed",
    Prints: "Prints.on_fill .* only numbers and arrays can be printed",
    Lambda: "Lambda.victim .* write a loop or use np.argmin",
    Divides: "Divides.victim raised ZeroDivisionError",
    NoWay: "NoWay.victim chose way 4, and must choose one from 0 to 3",
    Loops: "Loops.victim keeps looping",
    Spins: "Spins.on_fill keeps looping",
    Recurses: "Recurses.victim calls itself",
    NoNumba: "NoNumba.helper cannot be compiled: .*'open'",
    FloatIndex: r"FloatIndex.victim cannot be compiled: Numba has no getitem\(.*float64\)",
    MisspeltField: "MisspeltField.victim .* an access has no frist_way. Did you mean 'first_way'",
    MisspeltState: "MisspeltState.on_fill .* self.cuont is no number .* Did you mean 'count'",
    MisspeltMethod: "MisspeltMethod.victim calls randon.* Did you mean 'random'",
    UsesADict: "UsesADict.victim .* self.names is no number or array",
    Truncates: "Truncates.on_fill .* self.count began as int64 and cannot hold float64",
    ChangesTheAccess: "ChangesTheAccess.on_fill .* an access cannot be changed",
    Forgets: "Forgets.victim must return a way.* nothing on some path",
    Unseeded: r"Unseeded.victim draws random numbers .* self.random\(\)",
    MisspeltHook: "MisspeltHook.on_hti is no hook.* Did you mean 'on_hit'",
    Signature: r"Signature.on_hit has other arguments than \(self, access\)",
    BadSetup: "BadSetup.setup raised AttributeError",
    Greedy: "Greedy.on_access raised ValueError: .* at most 64",
}


@pytest.mark.parametrize("mistaken", MISTAKES, ids=lambda each: each.__name__)
def test_a_mistake_is_named_with_its_class_hook_and_line(mistaken):
    source, first = inspect.getsourcelines(mistaken)
    line = first + next(number for number, text in enumerate(source) if "# here" in text)
    with pytest.raises(jl.JitterlabError, match=MISTAKES[mistaken]) as caught:
        kept(mistaken())
    message = str(caught.value)
    assert f"test_compiler.py, line {line}" in message
    assert len(message) < 400
    assert "\n" not in message


def test_a_policy_needs_a_victim():
    with pytest.raises(jl.InputError, match=r"Idle has no victim\(self, access\)"):
        type("Idle", (jl.ReplacementPolicy,), {"__module__": __name__})()


def test_a_mistake_is_named_in_a_simulation_too():
    with pytest.raises(jl.PlugInError, match=r"^OutOfRange\.age raised IndexError"):
        jl.simulate(scenario_of(replacement=OutOfRange()))


CELL = """
import jitterlab as jl

@jl.register("test-cell")
class Fixed(jl.ReplacementPolicy):
    def victim(self, access):
        return WAY
"""


def run_cell(way):
    scope = {"__name__": "__main__", "WAY": way}
    exec(compile(CELL, "<cell>", "exec"), scope)
    return scope


def test_a_cell_without_a_file_can_be_run_again_and_its_globals_changed():
    for way, lines in ((0, [4, 1, 2, 3]), (3, [0, 1, 2, 4])):
        scope = run_cell(way)
        assert kept("test-cell") == lines
    scope["WAY"] = 7
    with pytest.raises(jl.PlugInError, match=r"Fixed.victim chose way 7.*\(<cell>, line 7\)"):
        kept("test-cell")


@pytest.mark.slow
def test_a_cells_policy_runs_in_a_parallel_sweep_and_its_code_names_the_trials(tmp_path):
    found = []
    for way in (0, 3):
        run_cell(way)
        scenario = scenario_of(replacement="test-cell")
        swept = jl.sweep(scenario, factors={"machine.cores": [2, 1]}, replications=1, jobs=2, out=tmp_path / "store")
        found.append(swept.tables["results"]["mpki"][0])
        assert found[-1] == jl.simulate(scenario).summary["mpki"]
    assert found[0] != found[1]


@pytest.mark.slow
def test_the_examples_srrip_misses_as_the_built_in_one_does_and_less_than_lru():
    lru, built_in, plug_in = means("srrip")["mpki"]
    assert plug_in == built_in < 0.8 * lru


@pytest.mark.slow
def test_the_examples_prefetcher_follows_a_list_that_the_built_in_ones_cannot():
    *built_in, markov = means("markov_prefetcher")["mpki"]
    assert markov < 0.1 * min(built_in)
