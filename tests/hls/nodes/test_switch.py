import pytest
from packet_bench import WORD, built, words
from small_jobs import assert_passed

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import Register, Video, design, downsample, merge, repeat, switch
from tilewright.sim import Options, simulate_jobs

WAY, WAYS = Register("way", 0, 1, 0), Register("way", 0, 2, 0)


def outputs(accelerator, jobs, **options):
    jobs = [accelerator.job(inputs, {"way": way}) for way, inputs in jobs]
    results = simulate_jobs(accelerator, jobs, Options(simulator="icarus", stall=0.3, **options))
    assert_passed(results)
    return [{name: array.tolist() for name, array in result.outputs.items()} for result in results]


def test_packets_go_to_the_output_that_the_register_names():
    x = words(2, 5)
    found = outputs(built(lambda x: switch(x, WAYS), lanes=2), [(way, {"x": x}) for way in (2, 0, 1)])
    assert found == [{f"y{n}": x.tolist() if n == way else [] for n in range(3)} for way in (2, 0, 1)]


def test_an_input_that_is_not_chosen_is_not_waited_for():
    a, b = words(5, seed=1), words(2, 3, seed=2)
    accelerator = built(lambda a, b: merge([a, b], WAY), inputs="ab")
    found = outputs(accelerator, [(1, {"b": b}), (0, {"a": a}), (1, {"b": b})])
    assert [each["y"] for each in found] == [b.tolist(), a.tolist(), b.tolist()]
    with pytest.raises(InputError, match="input a leads to no output"):
        accelerator.job({"a": a}, {"way": 1})


def ways(x, first):
    a, b, c = first(x)
    return merge([a, downsample(b, 2), repeat(c, 3)], WAYS)


@pytest.mark.full
@pytest.mark.parametrize("first", [lambda x: switch(x, WAYS), lambda x: (x, x, x)], ids=["switch", "fork"])
def test_ways_of_different_rates_meet_again(first):
    x = words(2, 6)
    found = outputs(
        built(lambda x: ways(x, first)), [(way, {"x": x}) for way in (1, 2, 0)], write_ahead=False
    )
    assert [each["y"] for each in found] == [x[:, ::2].tolist(), x.repeat(3, 1).tolist(), x.tolist()]


@pytest.mark.full
def test_video_and_a_reference_that_leaves_idle_ports_out():
    @design(reference=lambda x, way: {f"y{way}": x})
    def two(x: Video(WORD)):
        return switch(x, WAY)

    assert flow.sim(two, {"x": words(2, 3, 4)}, {"way": 1}, simulator="icarus").passed


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda x: switch(x, WAY)[0] + x, "With way = 1, switch -> op_add is idle"),
        (lambda x: merge([x, x], WAYS), "lie from 0 to 1, and this is from 0 to 2"),
        (lambda x: merge([x, 2 * x], WAY), "needs streams of one kind"),
        (lambda x: switch(x, 1), "no whole register"),
    ],
)
def test_mistakes(make, text):
    with pytest.raises(CompileError, match=text):
        built(lambda x: {"y": make(x), "z": x})


def test_dma_needs_every_port_busy():
    with pytest.raises(InputError, match="can leave a port idle"):
        flow.build(design(two_ways), {"dma": True})


def test_an_idle_output_is_not_written(tmp_path):
    accelerator = flow.build(design(two_ways))
    with pytest.raises(InputError, match="output y1 is idle"):
        flow.write_outputs(accelerator, flow.model(accelerator).outputs, {"y1": tmp_path / "y.csv"})


def two_ways(x: WORD):
    return switch(x, WAY)
