"""`make bench`: measures each figure that the docs quote, and prints it beside its target."""
