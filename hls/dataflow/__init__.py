"""Graphs of processes that hand each other tokens."""
