"""`@procedure`: reads a Python function's source into the structured form, with Python's and NumPy's meaning."""
