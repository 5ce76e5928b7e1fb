import random

import pytest
from amaranth.hdl import Const
from block_bench import run

from tilewright.hdl.regroup import BeatsToWords, DenseArray, WordsToBeats
from tilewright.hls.analysis.area import area_of
from tilewright.hls.targets import TARGETS

# The bits of a word and of an item, the lanes, the lines and the items of each.
SHAPES = [
    (32, 4, 8, 5, 11),
    (32, 4, 3, 4, 7),
    (32, 8, 2, 1, 9),
    (32, 8, 4, 1, 8),
    (16, 12, 4, 3, 6),
    (16, 8, 5, 2, 11),
    (16, 32, 1, 2, 3),
    (32, 24, 1, 1, 7),
]


def joined(items, bits):
    return sum(item << n * bits for n, item in enumerate(items))


@pytest.mark.parametrize("stall", [0, 0.4])
@pytest.mark.parametrize(("word", "bits", "lanes", "lines", "count"), SHAPES)
def test_words_and_beats_hold_the_same_items_at_the_full_rate(word, bits, lanes, lines, count, stall):
    array, rng = DenseArray(word, bits, lanes, Const(lines), Const(count)), random.Random(0)
    rows = [[rng.getrandbits(bits) for _ in range(count)] for _ in range(lines)]
    parts = [row[n : n + lanes] for row in rows for n in range(0, count, lanes)]
    whole, size = joined([item for row in rows for item in row], bits), lines * count * bits
    words = [whole >> n & (1 << word) - 1 for n in range(0, size, word)]

    block = WordsToBeats(array)
    ((beats, times),) = run(block, [(block.i, words)], [(block.o, len(parts))], stall=stall)
    for beat, part in zip(beats, parts, strict=True):
        assert beat % (1 << len(part) * bits) == joined(part, bits)
    assert stall or times[-1] <= max(len(words), len(parts)) + 2 + lines * (lanes * bits > word)

    block = BeatsToWords(array)
    ((got, times),) = run(block, [(block.i, beats)], [(block.o, len(words))], stall=stall)
    assert [each >> word for each in got] == [0] * (len(words) - 1) + [1]
    assert joined([each % (1 << word) for each in got], word) % (1 << size) == whole
    assert stall or times[-1] <= sum(-(-len(part) * bits // word) for part in parts) + 2


@pytest.mark.parametrize("block", [WordsToBeats, BeatsToWords])
def test_rows_that_start_anywhere_in_512_bits_take_few_luts(block):
    assert area_of(block(DenseArray(512, 32, 16, Const(90), Const(130))), TARGETS["xcup"]).luts < 3000
