"""Reusable kernels, written in the language."""
