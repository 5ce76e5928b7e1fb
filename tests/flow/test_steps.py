import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from tiny_designs import adder_design

from tilewright import flow
from tilewright.flow.text import simulation
from tilewright.hls.interface.design import Clip, Generator
from tilewright.hls.values.types import Signed
from tilewright.sim import Result


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid")
    taps: Path | None = None
    label: str = ""


def test_the_api_takes_arrays_and_returns_typed_results():
    generator = Generator("adder", "Adds", Choices, lambda p, _: adder_design(Signed(64)))
    assert flow.model(generator, {"x": [1, 2]}).outputs["y"].tolist() == [2, 3]
    result = flow.sim(generator, {"x": [1, 2]}, simulator="icarus", sink_stall=0.5)
    assert result.passed and result.outputs["y"].tolist() == [2, 3]


def test_files_in_a_config_are_relative_to_it_and_text_stays_text(tmp_path):
    seen = []
    generator = Generator("adder", "Adds", Choices, lambda p, _: seen.append(p) or adder_design())
    (tmp_path / "c.toml").write_text('taps = "taps.csv"\n')
    built = flow.build(generator, {"label": "12"}, config=tmp_path / "c.toml")
    assert seen == [Choices(taps=tmp_path / "taps.csv", label="12")]
    assert built.manifest["parameters"] == {"taps": "taps.csv", "label": "12"}


def test_clips_and_warnings_are_shown():
    clips = (Clip("fir.py:7", "saturate", 3, 1000), Clip("fir.py:9", "wrap", 0, 1000))
    result = Result(
        checked_against="model", predicted_cycles=5, cycles=5, clips=clips, warnings=("too loud",)
    )
    shown = simulation(result)
    assert "fir.py:7" in shown and "fir.py:9" not in shown and "Warning: too loud" in shown


def test_a_users_kernel_is_found_and_its_report_shows_source_lines(tmp_path):
    (tmp_path / "scale.py").write_text(
        "from tilewright.hls import Signed, kernel\n"
        "@kernel\n"
        "def scale(x: Signed(8), gain: Signed(8)) -> Signed(16):\n"
        "    return x * gain\n"
    )
    report = flow.run(flow.build(tmp_path / "scale.py", target="ice40"), tmp_path, simulator="icarus")
    assert report.passed and report.synth.luts > 0
    assert re.search(r"\d  scale.py:4 +return x \* gain", (tmp_path / "scale.report.txt").read_text())
