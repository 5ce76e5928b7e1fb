"""Finds frames in a stream of bytes: 0x7E, a length, that many bytes, and the CRC-16/XMODEM of those, high byte first.

It gives each byte of the payload, and then a token that says whether the CRC was right.
"""

import binascii

import numpy as np

from tilewright.hls import Stream, Unsigned, design, procedure

SYNC, GOOD, BAD = 0x7E, 0x100, 0x101
HUNT, LENGTH, PAYLOAD, CHECK, END = range(5)


def crc16(crc, byte):
    top = (crc >> 8) ^ byte
    top ^= top >> 4
    return (crc << 8 ^ top << 12 ^ top << 5 ^ top) & 0xFFFF


@procedure
def deframe(x: Stream[Unsigned(8)]) -> Unsigned(9):
    place, left, crc = HUNT, 0, 0
    for byte in x:
        if place == HUNT:
            place = LENGTH if byte == SYNC else HUNT
        elif place == LENGTH:
            place, left, crc = PAYLOAD if byte else CHECK, byte, 0
        elif place == PAYLOAD:
            yield byte
            place, left, crc = CHECK if left == 1 else PAYLOAD, (left - 1) & 0xFF, crc16(crc, byte)
        elif place == CHECK:
            place, left = END, byte
        else:
            yield GOOD if crc == left << 8 | byte else BAD
            place = HUNT


def frames(rng, shape):
    """Frames with zeros between them. One in four has a wrong CRC."""
    line = b""
    while len(line) < shape[0]:
        payload = rng.bytes(int(rng.integers(0, 40)))
        crc = binascii.crc_hqx(payload, 0) ^ int(rng.integers(4) == 0)
        line += bytes([SYNC, len(payload), *payload, crc >> 8, crc & 0xFF]) + bytes(int(rng.integers(3)))
    return np.frombuffer(line, np.uint8)


@design(stimulus={"x": frames}, reference=lambda x: np.array(list(deframe(x))))
def deframer(x: Unsigned(8)):
    return deframe(x)
