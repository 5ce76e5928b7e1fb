"""From the structured form to the nodes of a graph."""
