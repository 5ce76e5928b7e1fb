import base64
import io
import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

from tilewright import flow
from tilewright.flow.page import charts
from tilewright.hls import Picture, Signed, kernel, register

SOURCE = """
from dataclasses import replace
from tilewright.hls import *

@kernel
def slow(x):
    return cast(x * x * x, Signed(8), overflow="wrap")  # </code><script>alert(1)</script>

@design
def forked(x: Signed(8), note="<img src=x>"):
    return slow(x) + x

def build(p, platform):
    built = forked.build(p, platform)
    built.plots = lambda job, outputs: [
        Plot("<i>Curve</i>", "n", "y", range(len(outputs["y"])), {"<b>": outputs["y"]}),
        Picture("Dots", [[0, 255, 9], [255, 0, 9]]),
    ]
    return built

shown = replace(forked, build=build)
"""
PROBE = """<iframe src="report.html" width="1100" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  document.querySelector("pre").textContent = "FOUND" + btoa(JSON.stringify({
    text: escape(page.body.innerText),
    sections: all("section").filter((s) => s.offsetHeight > 30).map((s) => s.id),
    foreign: all("script, link, i, img[src=x], [href]").length,
    images: all("img").map((image) => image.naturalWidth),
    fifos: all("#graph .fifo").map((text) => escape(text.textContent)),
    nodes: all("#graph .node").length,
    bars: all("#timeline path").filter((path) => path.getBBox().width > 0).length,
    overflow: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  }));
};
</script>"""


def in_chromium(folder):
    """What a browser makes of the report in `folder`."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This test needs Chromium on PATH.")
    (folder / "probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    command = [
        browser,
        *flags.split(),
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={folder}/profile",
    ]
    page = subprocess.run(
        [*command, (folder / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(base64.b64decode(re.search(r"<pre>FOUND(.*?)</pre>", page.stdout)[1]))


def totals(timeline):
    return {t.name: {state: sum(counts) for state, counts in t.states.items()} for t in timeline.tracks}


def test_the_page_in_a_browser(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    built = flow.build(f"{tmp_path}/mine.py:shown", target="ice40")
    report = flow.run(built, tmp_path, {"x": np.arange(700) % 100}, simulator="icarus", sink_stall=0.5)
    page = in_chromium(tmp_path)
    text, (fifo,) = unquote(page["text"]), report.to_json()["compiler"]["fifos"]
    assert {"timeline", "cycles", "area", "graph", "figures", "schedule"} <= set(page["sections"])
    for words in (
        "PASSED",
        f"{report.sim.cycles:,}",
        "a beat of x in every cycle\t700",
        "an estimate",
        "mine.py:7",
    ):
        assert words in text
    assert "<script>alert(1)</script>" in text and "<img src=x>" in text and not page["foreign"]
    assert page["images"] == [3] and page["nodes"] == 4 and page["bars"] >= 8 and not page["overflow"]
    assert [unquote(label).split()[1] for label in page["fifos"]] == [str(fifo["depth"])]
    states = totals(report.sim.timeline)
    assert [track["working"] for track in states.values()] == [700] * 4
    assert states["y"]["held up by the bus"] > 300


@pytest.mark.parametrize("socket", ["axi", pytest.param("esp", marks=pytest.mark.full)])
def test_the_timeline_shows_overlap_and_counts_every_token(socket):
    built = flow.build("gemm", {"macs": 4, "tile": 8}, socket=socket)
    result = flow.sim(built, None, {"m": 16, "n": 16, "k": 8}, simulator="icarus", timeline=True)
    states, tracks = totals(result.timeline), {track.name: track.states for track in result.timeline.tracks}
    assert result.passed and abs(result.timeline.cycles - result.cycles) <= 3
    assert states["mac_array"]["working"] == 16 * 16 * 8 // 4
    assert sum(states["mac_array"].values()) == result.timeline.cycles
    assert states["load_b"]["waits for memory"] >= 20
    # ESP has one burst in flight, so its loads never get ahead.
    assert (states["load_b"]["waits for a free slot"] > 0) == (socket == "axi")
    for mover in ("load_b", "store_c") if socket == "axi" else ():
        assert np.dot(tracks[mover]["working"], tracks["mac_array"]["working"]) > 0


@pytest.mark.parametrize(
    ("design", "parameters", "titles"),
    [
        ("farrow", {}, ["Frequency response", "Delay error"]),
        ("dft", {"n": 8, "inverse": True, "shift": 2}, ["Error by bin"]),
        ("color_detect", {}, ["Before", "After"]),
    ],
)
def test_shipped_designs_plot_their_results(design, parameters, titles):
    compiled = flow.build(design, parameters).design
    job = compiled.job({}, {})
    outputs = compiled.model(job).outputs
    figures = list(compiled.plots(job, outputs))
    assert [figure.title for figure in figures] == titles
    if design == "color_detect":
        png = base64.b64decode(charts.png_address(figures[1]).partition(",")[2])
        frame = outputs["y"].reshape(-1, *outputs["y"].shape[-3:])[0]
        assert np.array_equal(Image.open(io.BytesIO(png)), frame[..., :3])
    else:
        in_band = [np.abs(curve[:140]).max() for figure in figures for curve in figure.curves.values()]
        assert 0 < max(in_band) < (2 if design == "dft" else 0.2)


def test_a_large_picture_is_thinned_out():
    png = base64.b64decode(
        charts.png_address(Picture("4K", np.zeros((2160, 3840, 3), np.uint8))).partition(",")[2]
    )
    assert Image.open(io.BytesIO(png)).size == (640, 360)


@kernel
def scaled(x: Signed(8)):
    return x * register("gain", Signed(8, 6), 0.75)


def test_a_setting_stands_beside_its_real_value(tmp_path):
    flow.run(flow.build(scaled, target="ice40"), tmp_path, simulator="icarus")
    assert "gain=48 (0.75)" in (tmp_path / "report.html").read_text()
