"""Figures, and the report in a real browser."""

import io
import os
import shutil
import subprocess

import numpy as np
import pytest
import scenarios
from cases import MIXTURES, simulated
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.image import imread

import unswitch as us
from unswitch.plots.style import colour
from unswitch.report.page import write_report

HOSTILE = "<script>document.title='run'</script>$x^$"


def relabelled(k, name="mu"):
    rng = np.random.default_rng(0)
    draws, _ = scenarios.switched(scenarios.mixture(rng, k, gap=12), scenarios.by_chain(rng, k))
    return us.relabel({name if key == "mu" else key: values for key, values in draws.items()})


def pixels_of(figure):
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=40)
    buffer.seek(0)
    return imread(buffer)


def drawn(figure):
    """Whether each panel shows data: its pixels change when its marks are hidden."""
    assert isinstance(figure, Figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    panels = [
        axis for axis in figure.axes if axis.get_visible() and (axis.axison or axis.has_data())
    ]
    full = pixels_of(figure)
    marks = [m for a in panels for m in (*a.lines, *a.collections, *a.patches, *a.images)]
    for mark in marks:
        mark.set_visible(False)
    changed = (pixels_of(figure) != full).any(axis=2)[::-1]
    for mark in marks:
        mark.set_visible(True)
    boxes = [
        np.rint(a.get_position().get_points() * changed.shape[::-1]).astype(int) for a in panels
    ]
    return bool(boxes) and all(changed[y0:y1, x0:x1].any() for (x0, y0), (x1, y1) in boxes)


@pytest.mark.parametrize("second", [None, [], [np.nan, np.nan], [5, 6]])
def test_a_panel_with_nothing_to_see_is_not_drawn(second):
    figure = Figure()
    assert not drawn(figure)
    left, right = figure.subplots(1, 2)
    left.plot([0, 1])
    right.set(title="a title", ylim=(0, 1))
    if second is not None:
        right.plot(second)
    assert not drawn(figure)
    right.plot([0, 1])
    assert drawn(figure)


@pytest.mark.parametrize("name", MIXTURES)
def test_every_family_plots_its_fit(name):
    mixture, y, _, x = simulated(name, 200)
    assert drawn(us.fit(y, mixture.k, mixture.family, x=x, rng=0).plot())


def test_a_component_keeps_its_colour():
    result = relabelled(3)
    after = result.plot().axes[2].lines[:3]
    assert [to_hex(line.get_color()) for line in after] == [colour(k) for k in range(3)]
    np.testing.assert_allclose(
        [line.get_ydata().mean() for line in after], result.draws["mu"].mean(axis=(0, 1))
    )
    assert all(map(drawn, result.figures().values()))


def test_results_with_little_to_show_still_plot():
    still = us.relabel({"x": np.random.default_rng(0).normal(size=(2, 100))})
    single = us.study(MIXTURES["poisson"], 50, 20, rng=0)
    assert all(
        map(drawn, (still.plot(), still.plot("points"), still.plot("permutations"), single.plot()))
    )


def test_names_stay_text_in_a_notebook():
    page = relabelled(2, HOSTILE)._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
@pytest.mark.parametrize(("k", "name"), [(2, HOSTILE), (15, "mu")])
def test_the_report_in_a_browser(k, name, tmp_path):
    write_report(relabelled(k, name), page := tmp_path / "report.html", "a report", {"note": name})
    quiet = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    browser = [
        shutil.which("chromium"),
        *quiet.split(),
        *root,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--window-size=1200,3000",
    ]
    shot = tmp_path / "report.png"
    dom = subprocess.run(
        [*browser, f"--screenshot={shot}", "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout
    assert (
        "<script" not in dom
        and "<title>a report</title>" in dom
        and "http" not in dom.replace("http-equiv", "").split("<img")[0]
    )
    assert (
        dom.index("resolved: the chains agree")
        < dom.index("<table")
        < dom.index("<img")
        < dom.index("Settings")
        < dom.index("Versions")
    )
    pixels = imread(shot)[..., :3]
    assert np.mean(np.ptp(pixels, axis=2) > 0.3) > 0.01  # the coloured figures are there
