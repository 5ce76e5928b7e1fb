"""The pixels round each pixel, with OpenCV's ways to go on past the edge of a frame."""

from typing import Any

import numpy as np

from tilewright.hls import Stream, array, kernel, reinterpret, select, window
from tilewright.hls.kernel import Array, Token, Value
from tilewright.hls.library.checks import need_pixels, one_of, whole
from tilewright.hls.values.source import mistake

PADDINGS = {"constant": "constant", "replicate": "edge", "reflect": "symmetric", "reflect_101": "reflect"}
"""OpenCV's borders, and NumPy's names for them."""
MOST_SIZE = 31


def sizes(block: str, size: int | tuple[int, int]) -> tuple[int, int]:
    if np.shape(size) not in ((), (2,)):
        raise mistake(f"{block}() cannot have the size {size!r}.", "Give one number, or (rows, columns).")
    rows, columns = (whole(block, "size", each, 1, MOST_SIZE) for each in np.broadcast_to(size, 2).tolist())
    return rows, columns


def neighbours(x: Stream, size: int | tuple[int, int], border: str = "reflect_101", value: int = 0) -> Stream:
    """`window(x, size)`, with pixels outside the frame as `cv2.copyMakeBorder` gives them. `value` is a raw word.

    As in OpenCV, the pixel itself is at `size // 2`.
    """
    pixel, (rows, columns) = need_pixels("neighbours", x), sizes("neighbours", size)
    if border == "wrap":
        raise mistake(
            "A wrapped border needs the end of a frame at its start.", f"Use one of {', '.join(PADDINGS)}."
        )
    one_of("border", border, PADDINGS)
    padding = rows // 2, (rows - 1) // 2, columns // 2, (columns - 1) // 2
    if border == "constant":
        return window(x, (rows, columns), padding=padding, fill=value)
    if value:
        raise mistake(f"A {border} border has no value.", 'Leave it out, or use border="constant".')
    wanted = rows, columns
    if border == "reflect_101":
        # The first pixel of an even window is mirrored by one just past its end.
        rows, columns = rows | 1, columns | 1
        padding = rows // 2, rows // 2, columns // 2, columns // 2
    width, words = pixel.width, x.type.words

    @kernel
    def tag(x: Token) -> Value | int:
        """The pixel's bits, and a 1 above them, which the window's own padding lacks."""
        return sum(word.bits(0, width) << n * width for n, word in enumerate(array([x]).flat)) + (
            1 << words * width
        )

    @kernel
    def extend(patch: Array) -> x.type[wanted]:  # type: ignore[name-defined]
        def inside(line: np.ndarray) -> list[Value]:
            return [word.bits(words * width, words * width + 1) for word in line]

        down, across = inside(patch[:, columns // 2]), inside(patch[rows // 2])
        patch = _extended(_extended(patch, down, border).T, across, border).T
        parts = [[word.bits(n * width, (n + 1) * width) for n in range(words)] for word in patch.flat]
        return reinterpret(parts, pixel).reshape(rows, columns, *x.type.dims)[: wanted[0], : wanted[1]]

    return extend(window(tag(x), (rows, columns), padding=padding))


def _extended(lines: Array, inside: list[Value], border: str) -> Array:
    """`lines`, with each that is not `inside` the frame replaced by the one that stands for it."""
    centre, count = len(lines) // 2, len(lines)

    upward, downward = range(centre, -1, -1), range(centre, count)

    def chosen(edges: range, outcomes: list[tuple[object, Token]]) -> Token:
        """The outcome for the furthest of `edges` that is inside. Only a change of outcome needs a multiplexer."""
        result = outcomes[0][1]
        for edge, (before, _), (key, line) in zip(edges[1:], outcomes, outcomes[1:], strict=False):
            result = result if key == before else select(inside[edge], line, result)
        return result

    def standing_for(place: int) -> Token:
        # The edge on a line's own side decides most. The other matters only in a frame smaller than the window.
        near, far = (upward, downward) if place < centre else (downward, upward)
        sources = [[_source(place, min(a, b), max(a, b), count, border) for b in far] for a in near]
        return chosen(near, [(row, chosen(far, [(n, lines[n]) for n in row])) for row in sources])

    return array([standing_for(place) for place in range(count)])


def _source(place: int, first: int, last: int, count: int, border: str) -> int:
    """The line that the border copies to `place`, when lines `first` to `last` of `count` are inside the frame."""
    mode: Any = PADDINGS[border]
    return int(np.pad(np.arange(first, last + 1), (first, count - 1 - last), mode)[place])
