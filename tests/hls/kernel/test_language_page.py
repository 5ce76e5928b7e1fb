import doctest
from pathlib import Path


def test_the_examples_run():
    result = doctest.testfile(str(Path(__file__).parents[3] / "docs" / "language.md"), module_relative=False)
    assert result.attempted > 5
    assert result.failed == 0
