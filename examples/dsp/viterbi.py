"""A soft-decision Viterbi decoder for the convolutional code of rate 1/2 and K = 7. It gives a bit for each symbol."""

import numpy as np

from tilewright.hls import Stream, Unsigned, procedure

POLYNOMIALS, STATES, DEPTH = (0o171, 0o133), 64, 40  # a bit is decided DEPTH symbols after it was sent
# The two bits that are sent while the encoder holds each 7 bits, the newest lowest.
SENT = np.array([[(held & taps).bit_count() & 1 for taps in POLYNOMIALS] for held in range(128)], np.uint8)


def encode(bits):
    return SENT[np.convolve(bits, 1 << np.arange(7))[: len(bits)]]


@procedure
def viterbi(parts: Stream[Unsigned(3)[2]]) -> Unsigned(1):
    """Each state keeps the cost of the best path to it, modulo 256, and that path's last bits."""
    costs, new_costs = np.zeros(STATES, np.uint8), np.zeros(STATES, np.uint8)
    paths, new_paths = np.zeros(STATES, np.uint64), np.zeros(STATES, np.uint64)
    for first, second in parts:
        for state in range(STATES):
            early, late = state >> 1, state >> 1 | STATES // 2
            # The two ways into a state send opposite bits.
            misfit = (int(first) ^ 7 * int(SENT[state, 0])) + (int(second) ^ 7 * int(SENT[state, 1]))
            by_early, by_late = int(costs[early]) + misfit, int(costs[late]) + 14 - misfit
            cost, origin = (by_early, early) if (by_early - by_late) & 128 else (by_late, late)
            new_costs[state] = cost & 255
            new_paths[state] = (int(paths[origin]) << 1 | state & 1) & (2 << DEPTH) - 1
        costs, new_costs, paths, new_paths = new_costs, costs, new_paths, paths
        yield int(paths[0]) >> DEPTH & 1
