"""Every command's report in a real browser, and every plot in it. The pages are files, and no name resolves."""

import io
import itertools
import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import typer
from matplotlib.figure import Figure
from PIL import Image

import jitterlab as jl
from jitterlab.cli.app import app
from jitterlab.display import plots, terminal
from jitterlab.display.charts import Axis, Bars
from jitterlab.display.colours import PALETTE
from jitterlab.display.result import Layout

pytestmark = pytest.mark.slow

SAMPLE = Path(__file__).parents[2] / "data/vm-attributed.parquet"
PHONE, DESKTOP = 360, 1280
THREADS = "import threading, time; t = threading.Thread(target=time.sleep, args=[0.01]); t.start(); t.join()"

# A command, and words of the sentence that answers it.
COMMANDS = {
    "run --noise node.parquet --what-if": "slower",
    "run minimal --set machine.cores=2 --set workload.phases=50 --set machine.dvfs.kind=compensate": "slower",
    "run core2-quad --set placement.kind=hybrid --set workload.duration=2s": "work done",
    "run schedtask --set machine.cores=4 --set workload.warm_up=1ms --set workload.duration=2ms": "events a second",
    "measure --duration 200ms": "lost",
    "inject --period 50ms --busy 1ms --cpu {cpu} --duration 200ms": "took",
    "inspect node.parquet": "lost",
    "inspect node.parquet tuned.parquet": "worst",
    "inspect threads.parquet": "10 µs",
    "compare node.parquet tuned.parquet": "gone: jitterd",
    "fit node.parquet --source jitterd": "best fit",
    "convert node.parquet node.csv": "Wrote",
    "scale --noise node.parquet --ranks 1,16,64 --what-if --map 100us,1ms": "slower",
    "scale --goal two.goal --noise node.parquet": "slower",
    "validate --duration 5s --cpus {cpu}": "prediction",
    "cache loop.din": "misses",
    "place mcf-like swim-like gcc-like eon-like --machine core2-quad": "more done",
    "sweep experiment.toml --out runs": "mean slowdown",
    "analyze runs.csv --response seconds": "explains",
    "reproduce noise-sources --quick": "claims",
}
FILES = {
    "two.goal": "num_ranks 2\nrank 0 {\nsend 8b to 1 tag 7\n}\nrank 1 {\nrecv 8b from 0 tag 7\n}\n",
    "loop.din": "".join(f"0 {address:x}\n" for address in range(0, 1 << 16, 32)) * 2,
    "experiment.toml": 'scenario = "minimal"\nreplications = 3\n[factors]\n"machine.cores" = [2, 8]\n',
    "runs.csv": "governor,threads,seconds\nslow,4,12.1\nfast,4,9.8\nslow,16,5.2\nfast,16,4.1\n"
    "slow,4,12.5\nfast,4,10.1\nslow,16,5.0\nfast,16,3.9\n",
}


class Report(NamedTuple):
    result: jl.Result
    page: Path
    answer: str


@pytest.fixture(scope="module", params=COMMANDS)
def report(request, tmp_path_factory):
    line, folder, results = request.param, tmp_path_factory.mktemp("report"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(terminal, "show", lambda result, _: results.append(result))
        shutil.copy(SAMPLE, "node.parquet")
        for name, text in FILES.items():
            Path(name).write_text(text)
        if "tuned.parquet" in line:
            jl.Scenario.preset("minimal").update({"machine.cores": 1}).record_noise("5s").save("tuned.parquet")
        if "threads.parquet" in line:
            if not shutil.which("cc"):
                pytest.skip("record sync needs a C compiler")
            command_line("record", "sync", "-o", "threads.parquet", "--", sys.executable, "-c", THREADS)
        command_line(*shlex.split(line.format(cpu=min(os.sched_getaffinity(0)))), "--html", "report.html")
    return Report(*results, folder / "report.html", COMMANDS[line])


def command_line(*arguments):
    assert not app(list(arguments), standalone_mode=False)


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync disable-dev-shm-usage force-color-profile=srgb" + " no-sandbox" * (os.geteuid() == 0)
    for flag in [*flags.split(), "host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


def faults(browser, page):
    """Open a page with everything unfolded, and return what is wrong with it."""
    browser.get("about:blank")
    browser.get_log("performance"), browser.get_log("browser")
    browser.get(page.as_uri())
    browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
    found = set()
    for width in (PHONE, DESKTOP):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        if browser.execute_script("const root = document.documentElement; return root.scrollWidth > root.clientWidth"):
            found.add("overflow")
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    checks = {
        "request": {url for url in urls if not url.startswith("data:")} != {page.as_uri()},
        "console": browser.get_log("browser"),  # which has whatever the page's policy refused
        "image": browser.execute_script("return [...document.images].some(each => !each.naturalWidth || !each.alt)"),
        "script": browser.execute_script("return document.scripts.length"),
    }
    return found | {fault for fault, present in checks.items() if present}


def text_of(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return browser.execute_script(script, selector)


def plot_faults(chart):
    """Return the labels that are missing, cut off, or printed over one another."""
    figure = Figure(figsize=plots._size(chart), layout="constrained")
    ax = plots.draw(chart, figure.subplots())
    figure.draw_without_rendering()
    needed = [ax.get_title("left"), ax.get_xlabel(), isinstance(chart, Bars) or ax.get_ylabel()]
    found = [] if all(needed) else ["a label is missing"]
    texts = [ax._left_title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
    texts += ax.get_legend().get_texts() if ax.get_legend() else []
    for axis in (ax.xaxis, ax.yaxis):
        low, high = sorted(axis.get_view_interval())
        ticks = [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
        texts += ticks
        for one, other in itertools.pairwise(tick for tick in ticks if not tick.get_rotation()):
            if one.get_window_extent().padded(-1).overlaps(other.get_window_extent()):
                found.append(f"{one.get_text()} is over {other.get_text()}")
    inside = figure.bbox.padded(1)
    cut = [text for text in texts if text.get_text() and inside.count_contains(text.get_window_extent().corners()) < 4]
    return found + [f"{text.get_text()} is cut off" for text in cut]


def test_in_a_browser_a_bad_page_is_noticed(browser, tmp_path):
    page = tmp_path / "bad.html"
    page.write_text('<!doctype html><script></script><img alt="x" src="absent.png"><p style="width: 500px">wide')
    assert faults(browser, page) == {"overflow", "request", "console", "image", "script"}


def test_a_bad_plot_is_noticed():
    found = plot_faults(Bars("x" * 190, Axis(""), ["a"], [1]))
    assert found == ["a label is missing", f"{'x' * 190} is cut off"]


def test_every_command_with_a_report_is_tried():
    commands = typer.main.get_command(app).commands
    reporting = {name for name, command in commands.items() if any(each.name == "html" for each in command.params)}
    assert reporting == {line.split()[0] for line in COMMANDS}


def test_a_command_answers_in_its_first_sentence(report):
    assert report.answer in report.result.headline.split(". ")[0]


def test_a_commands_plots_have_labels_that_can_be_read(report):
    charts = report.result._layout.charts
    assert not {name: found for name, chart in charts.items() if (found := plot_faults(chart))}


def test_in_a_browser_a_report_leads_with_the_answer_and_stands_alone(browser, report):
    assert not faults(browser, report.page)
    lead = text_of(browser, "p")[0]
    assert text_of(browser, ".headline") == [lead]
    assert report.answer in lead
    assert lead.endswith(".")
    assert ". " not in lead
    assert text_of(browser, ".warning") == [
        each.replace(f"{report.page.parent}/", "") for each in report.result.warnings
    ]
    assert len(text_of(browser, "img")) == len(report.result.plots)


@pytest.mark.filterwarnings("ignore:constrained_layout")  # no plot has room for a word of 300 letters
@pytest.mark.parametrize("name", ["<b>bold</b> &amp; <script></script>", '"><img src="x.png">', "{{ 1 }}", "w" * 300])
def test_in_a_browser_a_name_stays_text_wherever_it_is_shown(browser, tmp_path, name):
    layout = Layout(name, {"bars": Bars(name, Axis("x"), ["y"], [1])})
    result = jl.Result({name: name}, {name: pd.DataFrame({name: [name]})}, [name], {name: name}, name, layout)
    page = tmp_path / "report.html"
    page.write_text(result.to_html(), encoding="utf-8")
    assert not faults(browser, page)
    assert text_of(browser, ".headline, .warning, th, td") == [name] * 6
    assert browser.title == f"jitterlab: {name}"
    assert browser.execute_script("return [...document.images].map(each => each.alt)") == [f"{name}: x"]


def lab(rgb):
    """CIE 1976 L*a*b* of sRGB colours. A distance of about 2 is just noticeable."""
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    xyz = linear @ to_xyz.T / to_xyz.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def least_distance(browser, page, colours, vision):
    swatches = "".join(f'<div style="height: 20px; background: {colour}"></div>' for colour in colours)
    page.write_text(f'<!doctype html><body style="margin: 0">{swatches}')
    browser.get(page.as_uri())
    browser.execute_cdp_cmd("Emulation.setEmulatedVisionDeficiency", {"type": vision})
    seen = np.asarray(Image.open(io.BytesIO(browser.get_screenshot_as_png())).convert("RGB"))
    browser.execute_cdp_cmd("Emulation.setEmulatedVisionDeficiency", {"type": "none"})
    points = lab(seen[10 : 20 * len(colours) : 20, 10] / 255)
    return min(np.linalg.norm(one - other) for one, other in itertools.combinations(points, 2))


@pytest.mark.parametrize("vision", ["deuteranopia", "protanopia", "tritanopia"])
def test_in_a_browser_colour_blind_readers_can_tell_the_palette_apart(browser, tmp_path, vision):
    assert least_distance(browser, tmp_path / "colours.html", [*PALETTE, "#111111", "#CCCCCC"], vision) > 10


def test_in_a_browser_colour_blindness_confuses_orange_with_green(browser, tmp_path):
    pair = ["#FF7F0E", "#2CA02C"]
    assert least_distance(browser, tmp_path / "pair.html", pair, "protanopia") < 10
    assert least_distance(browser, tmp_path / "pair.html", pair, "none") > 50
