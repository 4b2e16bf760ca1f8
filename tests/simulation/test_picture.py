"""A scenario's picture nests its parts' boxes by the cores that they cover."""

import xml.etree.ElementTree as ET

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.display.topology import nest
from tests.engine.test_part import QUIET, Heartbeat


class Shows(jl.Part):
    boxes: object

    def describe_boxes(self, board):
        return self.boxes


def showing(*boxes, cores=8):
    return jl.Scenario(machine={"cores": cores}, parts={"mine": Shows(boxes=boxes)}).picture()


def texts(picture):
    return [each.text for each in ET.fromstring(picture.to_svg()).iter("{http://www.w3.org/2000/svg}text")]


def test_boxes_nest_by_their_cores_and_repeats_are_counted():
    picture = showing(
        jl.Box("l1", ["small"], shared_by=1, level=1),
        jl.Box("l2", shared_by=2, level=2),
        jl.Box("little", shared_by=1, cores=range(2, 8)),
        jl.Box("memory", shared_by=8, level=30),
    )
    assert str(picture).splitlines()[:12] == [
        "Machine: 8 cores at 3 GHz",
        "cores 0-7 with",
        "  memory",
        "  cores 0-1 with",
        "    l2",
        "    cores 0-1, each with",
        "      l1 (small)",
        "  cores 2-7, in 3 sets of 2, each with",
        "    l2",
        "    cores 2-3, each with",
        "      l1 (small)",
        "      little",
    ]
    assert [texts(picture).count(name) for name in ("memory", "l2", "l1", "little", "core 7")] == [1, 4, 8, 6, 1]


@settings(max_examples=100)
@given(st.lists(st.tuples(st.none() | st.integers(1, 12), st.none() | st.sets(st.integers(0, 11))), max_size=4))
def test_each_core_is_under_just_the_boxes_that_cover_it(places):
    def over_each(node):
        below = [each for child, count in node.children for each in over_each(child) * count] or [[]]
        return [sorted(each + [box.title for box in node.boxes]) for each in below]

    boxes = [jl.Box(str(number), (), *place) for number, place in enumerate(places)]
    expected = [[box.title for box in boxes if box.cores is None or core in box.cores] for core in range(12)]
    assert over_each(nest(boxes, 12)) == expected


@pytest.mark.parametrize("name", ["core2-quad", "jitter-unit", "schedtask"])
def test_a_preset_and_its_machine_show_every_cache(name):
    scenario = jl.Scenario.preset(name)
    for shown in (scenario, scenario.machine):
        assert {*scenario.machine.memory.caches, "core 0"} <= {*texts(shown.picture())}
        assert "KiB" in shown._repr_html_()


def test_a_large_machine_stays_small():
    cluster = jl.Scenario(cluster={"ranks": 10**6, "cores_per_node": 64, "network": {"preset": "alps"}}).picture()
    assert {"network: alps", "15,625", "rank 999999"} <= {*texts(cluster)}
    uneven = showing(jl.Box("odd", shared_by=1, cores=range(1, 1024, 2)), cores=1024)
    assert "1,012 more" in texts(uneven)
    assert max(len(texts(each)) for each in (cluster, uneven)) < 100


def test_any_part_shows_up_and_users_text_stays_text(tmp_path):
    scenario = QUIET.update({"parts": {'<a href="x">&\x1b\uffff': Heartbeat(period="2ms")}})
    assert any(text.startswith('"<a href=') for text in texts(scenario.picture()))
    assert "period = 2ms" in texts(scenario.picture())
    assert "<a " not in scenario._repr_html_()
    for name in ("a.svg", "a.txt"):
        scenario.picture().save(tmp_path / name)
        assert "period = 2ms" in (text := (tmp_path / name).read_text())
        assert "\x1b" not in text
    with pytest.raises(jl.InputError, match=r"\.svg or \.txt"):
        scenario.picture().save(tmp_path / "a.png")


@pytest.mark.parametrize("box", ["text", jl.Box("a", shared_by=0), jl.Box("a", cores=[8]), jl.Box("a", cores="0-3")])
def test_a_box_without_a_place_is_refused_in_its_parts_name(box):
    with pytest.raises(jl.InputError, match=r"parts\.mine: "):
        showing(box)


def test_a_notebook_gets_the_picture_and_its_text():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    for shown in (QUIET, QUIET.machine):
        data, _ = formatter.format(shown)
        assert (data["text/plain"], data["text/html"][:4]) == (str(shown.picture()), "<img")


def test_a_machine_that_is_not_complete_yet_is_drawn():
    assert texts(jl.Machine(cores=4, numa={"remote_latency": "1us"}).picture()).count("NUMA node") == 2
