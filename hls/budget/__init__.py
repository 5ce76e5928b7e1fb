"""Chooses lanes, words and places for a budget. docs/architecture.md describes the search."""
