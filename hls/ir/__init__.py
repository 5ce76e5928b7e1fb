"""The expression graph, the structured form round it, and the printer and interpreter of that form."""
