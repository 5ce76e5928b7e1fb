"""Designs that work on streams: ports, rate changes, windows, and the FIFOs between them."""
