"""Each bad program, with the exact message that its author sees."""

import re

import pytest

from tilewright.errors import CompileError

PRELUDE = """import numpy as np
from tilewright.hls.kernel import *
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Complex, Signed, Unsigned
@kernel
def f{signature}:
    {body}
compile_kernel(f.trace(), Platform("ecp5", {clock}))
"""
BYTE = "(x: Signed(8))"
BRANCH = (
    "Python cannot branch on a signal, because its value is not known until the hardware runs.",
    "Use select(condition, a, b) for `if`; &, | and ~ for `and`, `or` and `not`; "
    "and minimum(a, b) or maximum(a, b) for `min` and `max`.",
)
IN_BODY = [
    (
        BYTE,
        "return x % 4",
        "There is no `%` of signals.",
        "For a power of two, mask, as in x & 3. Or else use divide() from tilewright.hls.library.arithmetic.",
    ),
    (
        BYTE,
        "from tilewright.hls import window; return window(x, 3)",
        "This takes a stream, and a kernel sees only one token.",
        "Call it in a @design function, and pass the stream that it gives to the kernel.",
    ),
    (
        BYTE,
        "from tilewright.hls import register; return x * register('g', Signed(8))",
        "Only a kernel in a design can compute with a register like this.",
        "Pass it to the kernel from a @design function, or make it an argument's default.",
    ),
    (
        BYTE + " -> Signed(8)",
        "return (x / 2) ^ 5",
        "Output y needs Signed(8, 1), so it would lose bits as Signed(8).",
        'Say how to lose them, as in cast(value, Signed(8), rounding="half_even", overflow="saturate"), '
        "or widen the type.",
    ),
    (BYTE, "return x if x > 0 else 0", *BRANCH),
    (BYTE, "return max(x, 3)", *BRANCH),
    (
        BYTE,
        "return [4, 5][x]",
        "A signal cannot be a Python number, because its value is not known until the hardware runs.",
        "Use lookup(table, index) to index by a signal, or to tabulate a function of one.",
    ),
    (
        BYTE,
        "return x * 0.3",
        "The constant 0.3 has no fixed-point format.",
        "Give it one, as in const(0.3, Signed(16, 15)).",
    ),
    (
        "(x: Signed(8)[2])",
        "return np.array([2.5, 1]) @ x",
        "The constant 2.5 has no fixed-point format.",
        "Give it one, as in const(2.5, Signed(16, 13)).",
    ),
    (
        BYTE + " -> Signed(8)",
        "return x + 1",
        "Output y needs Signed(9), so it would lose bits as Signed(8).",
        'Say how to lose them, as in cast(value, Signed(8), overflow="saturate"), or widen the type.',
    ),
    (
        "(x: Signed(8, 7)) -> Signed(8, 7)",
        "return x * x",
        "Output y needs Unsigned(15, 14), so it would lose bits as Signed(8, 7).",
        'Say how to lose them, as in cast(value, Signed(8, 7), rounding="half_even", overflow="saturate"), '
        "or widen the type.",
    ),
    (
        BYTE,
        "return x * const(1, Signed(16, 15))",
        "The constant 1 does not fit Signed(16, 15).",
        "Use Signed(17, 15).",
    ),
    (
        BYTE,
        "return x / 3",
        "The only division is `/` by a constant power of two, which is exact.",
        "Multiply by a reciprocal from const() or lookup(), or use divide() from tilewright.hls.library.arithmetic.",
    ),
    (
        BYTE,
        "return round(x)",
        "Only cast() loses bits.",
        'Write cast(value, Signed(16), rounding="half_even").',
    ),
    (
        BYTE,
        'return cast(x, Signed(4), "nearest")',
        "There is no rounding mode 'nearest'.",
        "Use one of floor, toward_zero, half_up, half_away, half_even.",
    ),
    (BYTE, "return cast(x, 4)", "cast() needs a type, not 4.", "Write cast(value, Signed(16, 14))."),
    (
        BYTE,
        "return lookup(range(256), x)",
        "This index runs from -128 to 127, but the table has 256 entries.",
        "Extend the table, or use minimum(maximum(index, 0), 255).",
    ),
    (
        BYTE,
        "return delay(x, -1)",
        "delay() needs a constant count from 0 to 1048576, not -1.",
        "To choose among counts at run time, list the results and use lookup().",
    ),
    (
        BYTE,
        "return x << x",
        "A shift needs a whole amount from 0 to 255, not a Signed(8).",
        "Shift the other way, or narrow the amount, as in cast(amount, Unsigned(5)).",
    ),
    (
        "(x: Complex[Signed(8)])",
        "return abs(x)",
        "This operation needs a real value, not a complex one.",
        "Apply it to .real and .imag.",
    ),
    (
        BYTE,
        "return np.sin(x)",
        "numpy.sin has no hardware.",
        "Tabulate it, and use lookup(table, index); "
        "or see sqrt, cos_sin and atan2 in tilewright.hls.library.arithmetic.",
    ),
    (
        "(x: Signed(8)[4])",
        "return x @ [1, 2, 3]",
        "The shapes (4,) and (3,) do not suit numpy.matmul.",
        "Slice or reshape one of them.",
    ),
]
AT_DEFINITION = [
    ("(x)", "return x", "Argument x of f has no type.", "Annotate it, as in x: Signed(16, 14)."),
    (BYTE, "x + 1", "f returns nothing.", "End it with `return` and a value."),
    ("(*x)", "return x", "A kernel's ports need names, but *x has none.", "Take an array instead."),
    (
        BYTE + " -> Signed(8)",
        "return [x, x]",
        "Output y is a Signed(8)[2], but is declared Signed(8).",
        "Make the two shapes agree.",
    ),
    (
        BYTE,
        'return {"y); endmodule": x}',
        "'y); endmodule' cannot be the name of a port.",
        "Use ASCII letters, digits and underscores, with a letter first, such as y_1.",
    ),
]


def run(folder, signature, body, clock=100):
    path = folder / "mine.py"
    path.write_text(PRELUDE.format(signature=signature, body=body, clock=clock))
    exec(compile(path.read_text(), str(path), "exec"), {})


def message(*arguments):
    with pytest.raises(CompileError) as error:
        run(*arguments)
    return str(error.value)


@pytest.mark.parametrize(("signature", "body", "problem", "fix"), IN_BODY, ids=[case[1] for case in IN_BODY])
def test_mistake_in_the_body(tmp_path, signature, body, problem, fix):
    assert message(tmp_path, signature, body) == f"mine.py:7: {problem}\n    {body}\n{fix}"


@pytest.mark.parametrize(("signature", "body", "problem", "fix"), AT_DEFINITION)
def test_mistake_in_the_definition(tmp_path, signature, body, problem, fix):
    assert message(tmp_path, signature, body) == f"mine.py:6: {problem}\n    def f{signature}:\n{fix}"


def test_an_impossible_clock_is_answered_with_the_fastest_one(tmp_path):
    program = tmp_path, "(x: Signed(16))", "return x * x + 1"
    text = message(*program, 400)
    assert re.sub(r"\d\.\d ns|\d+ MHz\.", "#", text) == (
        "mine.py:7: f cannot run at 400 MHz on ecp5, because this line's multiply takes about #.\n"
        "    return x * x + 1\n"
        "The fastest possible clock is # With multipliers=logic it may be faster."
    )
    fastest = int(re.search(r"is (\d+) MHz", text)[1])
    run(*program, fastest)
    assert f"cannot run at {fastest + 1} MHz" in message(*program, fastest + 1)
