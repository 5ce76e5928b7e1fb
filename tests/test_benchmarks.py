"""`make bench` measures only what has changed, and a stale figure is found."""

import re

import pytest

from benchmarks import GROUPS, figure, pages, running, store
from benchmarks.figure import Case, Figure, Summary
from tilewright import flow


class Group:
    """Two cases and their total. `taps` changes the Verilog of the first."""

    def __init__(self):
        self.taps, self.runs, self.stop_at, self.yosys, self.here = [1, 2, 1], [], None, "1", True

    def measure(self, name, value):
        if name == self.stop_at:
            raise KeyboardInterrupt
        self.runs.append(name)
        figure.TOOLS["yosys"] = self.yosys
        return [Figure(name, value, "LUTs", most=1)]

    def cases(self, _):
        first = flow.build("fir", {"taps": self.taps})
        yield Case("first", [first], self.here and (lambda: self.measure("first", 1000 * len(self.taps))))
        yield Case("second", ["module m; endmodule"], lambda: self.measure("second", 7))
        yield Summary(lambda values: [Figure("both", sum(values("LUTs")))])

    def run(self, **options):
        self.runs = []
        return [each.value for each in running.measured("group", **options)], self.runs


@pytest.fixture
def group(tmp_path, monkeypatch):
    made = Group()
    monkeypatch.setattr(store, "FILE", tmp_path / "figures.json")
    monkeypatch.setattr(running, "cases_of", made.cases)
    monkeypatch.setattr(running, "version_of", lambda tool: made.yosys)
    return made


def test_only_a_case_whose_verilog_or_tools_changed_is_measured_again(group):
    assert group.run() == ([3000, 7, 3007], ["first", "second"])
    assert group.run() == ([3000, 7, 3007], [])
    group.taps = [1, 3, 3, 1]
    assert group.run() == ([4000, 7, 4007], ["first"])
    group.yosys = "2"
    assert group.run()[1] == group.run(again=True)[1] == ["first", "second"]


def test_an_interrupted_run_goes_on_where_it_stopped(group):
    group.stop_at = "second"
    with pytest.raises(KeyboardInterrupt):
        group.run()
    assert next(running.stale("group")) == "group/second has not been measured"
    group.stop_at = None
    assert group.run() == ([3000, 7, 3007], ["second"])


def test_the_check_finds_other_verilog_and_an_edited_figure_and_measures_nothing(group):
    group.run()
    group.runs = []
    assert list(running.stale("group")) == []
    store.FILE.write_text(store.FILE.read_text().replace('"value": 3007', '"value": 3006'))
    group.taps = [1, 2, 2]
    assert list(running.stale("group")) == [
        "group/first is not of today's Verilog",
        "group/summary is not that of the stored figures",
    ]
    assert group.runs == []


def test_a_case_that_needs_outside_files_stands_only_while_its_verilog_does(group):
    group.run()
    group.here = None
    assert group.run(again=True) == ([3000, 7, 3007], ["second"])
    group.taps = [5]
    with pytest.raises(SystemExit, match="group/first must be measured again"):
        group.run()


def test_a_page_gets_the_figures_and_not_their_targets(group):
    group.run()
    text = 'It takes [1](x.md#y "group/first/LUTs").\n<!-- figures: group -->\n| old | row |\n\nMore.'
    assert pages.filled(text, store.load()) == (
        'It takes [3,000](x.md#y "group/first/LUTs").\n<!-- figures: group -->\n| | Measured |\n|---|---|\n'
        "| first | 3,000 LUTs |\n| second | 7 LUTs |\n| both | 3,007 |\n\nMore."
    )


def test_the_manual_shows_the_stored_figures_and_has_a_place_for_each_group():
    assert [page.name for page, _ in pages.outdated(store.load())] == []
    places = [name for page in pages.PAGES for name in re.findall(pages.TABLE, page.read_text())]
    assert sorted(places) == sorted(GROUPS)
