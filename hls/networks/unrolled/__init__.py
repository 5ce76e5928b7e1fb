"""A small network as one kernel, with its weights as constants: `-p arch=unrolled`."""
