"""Types, words, register expressions, tensors, ports and source lines: what every other layer is written in."""
