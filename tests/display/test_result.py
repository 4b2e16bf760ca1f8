import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jitterlab as jl
from jitterlab.display.charts import Axis, Bars, Curves, Heatmap, Series
from jitterlab.display.result import Layout

NAMES = ["<script>alert(1)</script>", "[bold]x[/red]", "$\\frac{$", "\x1b[2Jgone", "=1+1", "_hidden", ":smile:"]


@pytest.fixture
def awkward():
    values = np.arange(len(NAMES)) + 1.0
    charts = {
        "bars": Bars(NAMES[2], Axis("time", "time"), NAMES, values, named_colours=True),
        "curves": Curves(
            "", Axis("x", log=True), Axis("y", "percent"), [Series(name, [1, 2], [1, 2]) for name in NAMES]
        ),
        "map": Heatmap("", Axis("x", categories=NAMES), Axis("y", categories=["a"]), Axis("z", "percent"), [values]),
    }
    table = pd.DataFrame({"source": NAMES, "total_ns": values, "share": np.nan})
    return jl.Result(
        {"host": NAMES[0], "max_ns": np.float64("inf")}, {"sources": table}, NAMES, {}, NAMES[1], Layout("t", charts)
    )


def test_json_is_strict_and_unknown_is_null(awkward):
    parsed = json.loads(awkward.to_json(), parse_constant=pytest.fail)
    assert list(parsed) == ["summary", "tables", "warnings", "provenance"]
    assert parsed["summary"] == {"host": NAMES[0], "max_ns": None}
    assert parsed["tables"]["sources"][4] == {"source": "=1+1", "total_ns": 5, "share": None}


def test_names_stay_text_in_the_terminal(awkward, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # as in a notebook
    monkeypatch.setenv("TERM", "xterm-color")
    text = repr(awkward)
    assert "\x1b" not in text
    assert all(name.replace("\x1b", "\\x1b") in text for name in NAMES)


@pytest.mark.parametrize("view", ["to_html", "_repr_html_"])
def test_names_stay_text_in_html(awkward, view):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(getattr(awkward, view)())
    assert "script" not in tags
    assert "img" in tags
    assert NAMES[0] in texts


@pytest.mark.parametrize("plot_format", ["png", "svg", "pdf"])
def test_a_saved_folder_has_inert_tables_and_every_plot(awkward, tmp_path, plot_format):
    awkward.save(tmp_path / "new", plot_format)
    plots = {f"{name}.{plot_format}" for name in awkward.plots}
    assert {path.name for path in (tmp_path / "new").glob("[!.]*")} == {"result.json", "sources.csv"} | plots
    with open(tmp_path / "new/sources.csv", newline="") as stream:
        assert [row["source"] for row in csv.DictReader(stream)][4] == "'=1+1"


def test_a_report_leads_with_its_first_sentence_alone():
    page = jl.Result({}, headline="It is 1.5% slower. That is with DVFS. It is an example.").to_html()
    assert '<p class="headline">It is 1.5% slower.</p>\n<p>That is with DVFS. It is an example.</p>' in page


def test_a_simulation_leads_with_the_slowdown_or_without_noise_with_the_speed():
    scenario = jl.Scenario.preset("minimal").update({"workload.phases": 10})
    assert "slower" in jl.simulate(scenario).headline.split(". ")[0]
    quiet = jl.simulate(scenario.update({"noise": {}}))
    assert quiet.headline == "On 16 cores, with no noise, a program with 1 ms phases takes 10 ms."


def test_a_scenario_given_for_a_recording_is_named_as_one(cli):
    Path("a.toml").write_text(jl.Scenario.preset("minimal").to_toml())
    ran = cli("compare", "a.toml", "a.toml")
    assert ran.status == 2
    assert "is a scenario, not a recording" in ran.err


def test_a_plot_goes_on_the_given_axes_with_every_name_in_its_legend(awkward):
    ax = Figure().subplots()
    assert awkward.plot("curves", ax) is ax
    assert len(ax.get_legend().get_texts()) == len(NAMES)


@pytest.mark.parametrize(
    ("requirement", "met"),
    [
        ("max_ns<=200us", True),
        ("max_ns < 200us", False),
        ("max_ns<=200000", True),
        ("slowdown<=7%", True),
        ("slowdown>0.07", False),
        ("engine==arrays", True),
        ("engine!=arrays", False),
        ("adequate==true", True),
        ("p99_ns<1s", False),
        ("p99_ns!=1s", False),
    ],
)
def test_requirements(requirement, met):
    result = jl.Result({"max_ns": 200_000, "slowdown": 0.07, "engine": "arrays", "adequate": True, "p99_ns": None})
    assert (not result.unmet(requirement)) is met


@pytest.mark.parametrize(
    ("requirement", "met"),
    [
        *((text, True) for text in ("max_ns<=60", "max_ns>=50", "max_ns!=70", "events>2", "events!=2", "lost==0")),
        *((text, False) for text in ("max_ns<=55", "max_ns>55", "max_ns!=55", "max_ns==50", "events<1e9", "events!=4")),
    ],
)
def test_a_requirement_must_hold_for_all_that_a_figure_may_be(requirement, met):
    summary = {"max_ns": 50, "max_at_most_ns": 60, "events": 3, "events_at_most": None, "lost": 0, "lost_at_most": 0}
    assert (not jl.Result(summary).unmet(requirement)) is met


@pytest.mark.parametrize(
    ("requirement", "cause"),
    [("max<1", "max_ns"), ("max_ns", "cannot be read"), ("share<1ms", "a number"), ("share<nan", "a number")],
)
def test_a_requirement_that_cannot_be_checked_is_an_error(requirement, cause):
    with pytest.raises(jl.InputError, match=cause):
        jl.Result({"max_ns": 1, "share": 0.5}).unmet(requirement)


def test_a_users_factor_is_not_read_as_a_share_or_a_time():
    runs = pd.DataFrame({"overhead": [500, 1500] * 4, "gap_ns": [2, 2, 3000, 3000] * 2, "y": [1, 2, 3, 4, 2, 3, 4, 6]})
    text = repr(jl.analyze(runs, "y", factors=["overhead", "gap_ns"]))
    assert "50,000%" not in text
    assert "3 µs" not in text
    assert re.search(r"1500 +3000", text)
