"""Random procedures that loop over a stream and yield."""

import random

HEAD = """
import numpy as np
from tilewright.hls import *

def pair(x, salt):
    yield salt & 7
    for byte in x:
        yield byte ^ salt & 255
        break

@procedure
def drawn(x: Stream[Unsigned(8)], level: Unsigned(8) = 99) -> Signed(24):
    a, b, table = 1, 2, np.zeros(32, np.uint8)
"""


def generator_source(seed):
    rng, lines = random.Random(seed), []

    def value():
        return rng.choice(
            ["a", "b", "(a + b) & 255", "a * b >> 8", "int(table[a & 31])", "level", "a ^ 85", "a // (b | 1)"]
        )

    def block(depth, looping):
        for _ in range(rng.randint(1, 4)):
            pad, kind = (
                "    " * depth,
                rng.choice("aayyynstif" + "ifrxe" * (depth < 4) + "bc" * looping + "q" * (seed % 5 == 0)),
            )
            test = f"{value()} {rng.choice(['& 1', '& 3', '> 128', '< b'])}"
            simple = {
                "a": f"{rng.choice('ab')} = {value()}",
                "y": f"yield {value()}",
                "n": f"{rng.choice('ab')} = next(x, 7)",
                "s": f"table[b & 31] = {value()}",
                "t": rng.choice(
                    ["yield from pair(x, a)", "yield from table[a & 7 : 9]", "yield from (a, -b)"]
                ),
                "b": f"if {test}: break",
                "c": f"if {test}: continue",
                "q": rng.choice(["assert a != 77", "b = next(x)", "if a == 200: return"]),
            }
            if kind in simple or depth > 3:
                lines.append(pad + simple.get(kind, simple["y"]))
                continue
            heads = {
                "r": f"for _ in range({value()} & 3):",
                "x": "for a in x:",
                "e": "for place, b in enumerate(x):",
            }
            lines.append(pad + heads.get(kind, f"if {test}:"))
            block(depth + 1, looping or kind in heads)
            lines.extend([f"{pad}    if place > 4: break"] * (kind == "e"))
            if rng.random() < 0.3:
                lines.append(pad + "else:")
                block(depth + 1, looping)

    lines.extend(["    yield 5", "    for a in x:"])
    block(2, True)
    block(1, False)
    return HEAD + "\n".join(lines) + "\n"
