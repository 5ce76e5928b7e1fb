"""The engine's nodes. `graph` joins them, in the order of the data:

`loader` runs the commands, `sequencer` walks a record's loops, `activations` reads the taps, `array` sums their
products, `finisher` turns sums into bytes, `vector` combines those with a second operand, and `writer` writes
them back. `storer` copies activations to memory. Their arithmetic is in `kernels`, and what they share in `part`.
"""
