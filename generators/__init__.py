"""The shipped designs. Each package here has a `GENERATOR`, and is found by its name."""
