"""An interval with one unknown end is shown as open."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jitterlab as jl
from jitterlab.display import plots
from jitterlab.display.charts import Axis, Bars, Curves, Series


@pytest.mark.parametrize(
    ("low", "high", "text"), [(0.09, None, "12% [9%, open]"), (None, 0.2, "12% [open, 20%]"), (None, None, "12%")]
)
def test_text_names_the_open_end(low, high, text):
    row = {"slowdown": 0.12, "slowdown_low": low, "slowdown_high": high}
    for result in (jl.Result(row), jl.Result({}, {"table": pd.DataFrame([row], dtype=float)})):
        assert repr(result).endswith(text)


def test_a_band_is_filled_to_the_top_where_it_is_open():
    series = Series("a", [1, 2], [1, 2], "line", [0.1, 1], [3, None])
    ax = plots.draw(Curves("", Axis(""), Axis("", log=True), [series]), Figure().subplots())
    corners = ax.collections[0].get_paths()[0].vertices
    assert ax.get_ylim()[0] < 0.1 < 3 < ax.get_ylim()[1]
    assert set(map(tuple, corners)) == {(1, 0.1), (2, 1), (1, 3), (2, ax.get_ylim()[1])}


def test_points_and_bars_get_an_arrow_to_the_edge():
    values, low, high = [1, 2, 3], [0.5, np.nan, np.nan], [np.inf, 3, np.nan]
    points = Curves("", Axis(""), Axis(""), [Series("", [5, 6, 7], values, "points", low, high)])
    for chart, heads in ((points, {(5, 1), (6, 0)}), (Bars("", Axis(""), "abc", values, low, high), {(1, 0), (0, 1)})):
        assert {text.xy for text in plots.draw(chart, Figure().subplots()).texts if text.arrow_patch} == heads


@pytest.mark.parametrize("style", ["points", "line"])
def test_only_the_open_side_gets_room(style):
    series = Series("a", [1, 2], [1, 100], style, [0.5, 50], [2, None])
    bottom, top = plots.draw(Curves("", Axis(""), Axis(""), [series]), Figure().subplots()).get_ylim()
    assert -5 < bottom < 120 < top
