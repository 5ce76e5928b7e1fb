"""Memory accelerators from index expressions: a map, a reduction, and apart from them tiles and unrolling."""
