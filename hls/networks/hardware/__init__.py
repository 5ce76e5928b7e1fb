"""The engine. `core` joins the parts, which are, in the order of the data:

`loader` runs the commands, `sequencer` walks a record's loops, `array` reads the taps and sums them, `finisher` turns
sums into bytes, with `softmax` beside it, and `writer` stores them. Their arithmetic is in `kernels`.
"""
