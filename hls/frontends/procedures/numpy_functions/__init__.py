"""NumPy's functions on data, written with a few primitives: a view, a map and a fold. `table` lists them."""
