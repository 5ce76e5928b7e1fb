"""The network compiler, and the engine that runs what it writes."""
