"""Controllers that go by utilisation, domains of several cores, and subclasses of the built-in kinds."""

import pytest

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import thread
from tests.parts.dvfs.runs import US, lateness, once, simulate
from tests.parts.dvfs.test_control import changes, worker
from tests.test_examples import means

SHARED = {"kind": "compensate", "shared_by": 2}


def governor(choose, **keys):
    class Governor(jl.DvfsController):
        def govern(self, load):
            return choose(load)

    return {"dvfs": Governor(**{"subframe": "100us"} | keys)}


def pinned(*works):
    return [thread(str(core), ops.compute(work * US), cores=[core]) for core, work in enumerate(works)]


def test_a_governor_is_asked_each_subframe_whatever_the_core_does():
    loads = []
    daemon = thread("daemon", ops.sleep("120us"), ops.compute("110us"), cores=[1], background=True)
    result = simulate(
        [*pinned(350), daemon], 2, machine=governor(lambda load: loads.append(load) or 1), a=once(10, 25, 1)
    )
    own = [(load.now / US, round(load.utilisation, 9), load.running) for load in loads if load.core == 1]
    assert own == [(100, 0.25, None), (200, 0.8, "daemon"), (300, 0.3, None)]
    assert [load.utilisation for load in loads if load.core == 0] == [1, 1, 1]
    assert "jitter" not in result.tables


def test_a_governors_level_takes_effect_and_its_transition_is_no_load():
    loads = []
    result = simulate(pinned(340), 2, machine=governor(lambda load: loads.append(load) or 1.2, transition="10us"))
    assert result.summary["runtime_ns"] == (100 + 10 + 200) * US
    assert [(load.utilisation, load.factor) for load in loads[2:4]] == [(1, 1.2), (0, 1.2)]
    assert not any("jitter is at or beyond" in warning for warning in result.warnings)


def test_a_governor_is_first_asked_a_subframe_after_the_warm_up():
    assert changes(simulate(worker(), machine=governor(lambda load: 1.1, warm_up_subframes=3))) == [(400, 1.1)]


def test_a_governor_that_returns_no_number_is_named():
    with pytest.raises(jl.InputError, match=r"Governor\.govern"):
        simulate(worker(), machine=governor(lambda load: None))


def test_compensate_with_a_governor_saves_while_idle_and_still_makes_up_debts():
    class Both(jl.Compensate):
        def govern(self, load):
            return load.factor if load.running else 0.8

    result = simulate(pinned(2000), 2, machine={"dvfs": Both()}, a=once(100, 33))
    assert (changes(result, 0), changes(result, 1)) == ([(330, 1.1), (660, 1)], [(330, 0.8)])


def test_a_domain_runs_at_the_highest_request_and_changes_once():
    machine = governor(lambda load: (0.8, 1.1, 0.9, 0.85)[load.core], shared_by=2, transition="5us")
    result = simulate(pinned(1000), 4, machine=machine)
    assert [changes(result, core) for core in range(4)] == [[(100, 1.1)]] * 2 + [[(100, 0.9)]] * 2
    assert result.summary["transitions"] == 2
    assert list(result.tables["ledger"].query("account == 'dvfs transition'")["time_ns"]) == [5 * US] * 4


def test_each_core_type_can_be_a_domain():
    machine = governor(lambda load: 0.8 + load.core / 10, shared_by="type")
    result = simulate(
        pinned(150), 4, machine=machine | {"core_types": {"little": {"cores": "1-2", "frequency": "1GHz"}}}
    )
    assert [changes(result, core) for core in range(4)] == [[(100, 1.1)], [], [], [(100, 1.1)]]


def test_a_neighbours_debt_costs_energy_and_puts_a_core_ahead():
    result = simulate(pinned(2000, 2000), 2, SHARED, a=once(100, 33))
    assert changes(result, 0) == changes(result, 1) == [(330, 1.1), (660, 1)]
    assert list(result.tables["energy"]["busy_ns"] / US) == [2000, 1967]
    assert lateness(result) == (0, 0)


def test_the_request_of_a_thread_that_has_left_holds_no_domain_up():
    result = simulate(pinned(300, 2000), 2, SHARED, a=once(100, 66))
    assert changes(result, 1) == [(330, 1.2), (660, 0.8), (990, 1)]


def test_a_domain_must_divide_the_cores():
    with pytest.raises(jl.InputError, match=r"machine\.dvfs\.shared_by: 2 does not divide"):
        simulate(worker(), 3, SHARED)


@pytest.mark.parametrize("base", [jl.FixedFrequency, jl.JitterMonitor, jl.Compensate])
def test_a_subclass_is_its_base_until_it_overrides_decide(base):
    class Same(base):
        pass

    class Fast(base):
        def decide(self, estimate):
            return 1.2 if estimate.now else 1

    plain, same, fast = (simulate(worker(), machine={"dvfs": kind()}, a=once(100, 33)) for kind in (base, Same, Fast))
    assert same.summary == pytest.approx(plain.summary, nan_ok=True)
    assert changes(fast) == [(330, 1.2)]


@pytest.mark.slow
def test_the_example_governor_settles_at_the_lowest_level_with_its_headroom():
    table = means("utilisation_governor")
    assert list(table["frame_max_ns"]) == pytest.approx([3e6, 3e6 / 0.5, 3e6 / 0.75], abs=2)
    assert list(table["energy_overhead"]) == pytest.approx([0, 0.5**2 - 1, 0.75**2 - 1], abs=0.04)
    assert not table["deadline_misses"].any()
