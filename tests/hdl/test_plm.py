import pytest
from block_bench import run

from tilewright.hdl.pattern import TripCount
from tilewright.hdl.plm import AccessOrder, Geometry, Plm
from tilewright.hdl.verilog import to_verilog

ROWS, COLUMNS, TILES = 4, 6, 3


def element(tile, row, column):
    return tile * 50 + row * 10 + column


def through_plm(*, stall=0.0, quick=False, **options):
    """Writes tiles two elements a clock, and reads each twice over, three elements a clock."""
    write, read = (
        AccessOrder((("y", 1), ("x", 2)), {"x": 2}),
        AccessOrder((("again", 1), ("y", 1), ("x", 3)), {"x": 3}),
    )
    geometry = Geometry(8, {"y": ROWS, "x": COLUMNS}, (), (write,), read, **options)
    plm = Plm(geometry, [TripCount.to(last) for last in (1, ROWS - 1, 1)], {}, quick=quick)
    tokens = [
        element(tile, y, x) | element(tile, y, x + 1) << 8 | (y == ROWS - 1) << 16 | (x == 4) << 17
        for tile in range(TILES)
        for y in range(ROWS)
        for x in (0, 2, 4)
    ]
    ((items, cycles),) = run(plm, [(plm.i, tokens)], [(plm.o, TILES * 16)], stall=stall)
    assert [byte for item in items for byte in (item % 2**24).to_bytes(3, "little")] == [
        element(tile, y, x)
        for tile in range(TILES)
        for _ in (0, 1)
        for y in range(ROWS)
        for x in range(COLUMNS)
    ]
    return cycles


@pytest.mark.parametrize("options", [{}, {"slots": 1}, {"slots": 4, "row_axis": "y"}, {"row_axis": "y"}])
def test_reorders_under_stalls(options):
    through_plm(stall=0.5, **options)


@pytest.mark.parametrize("slots", [2, 32], ids=["distributed RAM", "block RAM"])
def test_a_quick_one_takes_a_cycle_less(slots):
    through_plm(stall=0.5, quick=True, slots=slots)
    assert through_plm(quick=True, slots=slots)[0] == 11 + Plm.LATENCY - 1


def test_two_slots_leave_no_gap():
    assert through_plm() == [11 + Plm.LATENCY + n for n in range(TILES * 16)]


def test_the_reader_can_start_after_the_first_row():
    assert through_plm(row_axis="y")[0] == 3 + Plm.LATENCY


@pytest.mark.parametrize(
    ("words", "prefer_luts", "block"),
    [(32, False, False), (64, False, True), (64, True, False), (65, True, True)],
)
def test_a_wide_one_is_block_ram_unless_it_prefers_luts_and_is_shallow(words, prefer_luts, block):
    order = AccessOrder((("x", 1),), {})
    geometry = Geometry(512, {"x": words}, (), (order,), order, slots=1, prefer_luts=prefer_luts)
    verilog = to_verilog(Plm(geometry, [TripCount.to(words - 1)], {}, quick=True), "plm")
    assert (geometry.in_block_ram, 'ram_style = "block"' in verilog) == (block, block)
