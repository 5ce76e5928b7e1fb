from block_bench import run

from tilewright.hdl.gearbox import Pack, Unpack

LAST = 0x10


def test_pack_fills_a_short_word_with_its_last_piece():
    pack = Pack(4, 3)
    pieces = [1, 2, 3, 4, 5 | LAST, 6 | LAST, 7, 8, 9 | LAST]
    assert run(pack, [(pack.i, pieces)], [(pack.o, 4)], stall=0.4)[0][0] == [0x321, 0x1554, 0x1666, 0x1987]


def test_unpack_gives_a_piece_a_clock():
    unpack = Unpack(4, 3)
    assert run(unpack, [(unpack.i, [0x321, 0x654])], [(unpack.o, 6)]) == [
        ([1, 2, 3, 4, 5, 6], list(range(6)))
    ]
