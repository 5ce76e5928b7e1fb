"""Rewrites of the structured form, one in each file. Each takes a program, and gives one that computes the same."""
