"""`@procedure`: reads a Python function's source into the structured form, with Python's and NumPy's meaning.

Start at `reader`. `statements` and `expressions` walk the syntax, `operations` and `calls` decide what each piece is,
and `arithmetic` and `arrays` write the form. They all work on one `state.Reader`.
"""
