"""Plants a bug in a block's source, for the length of one test."""

import inspect
import textwrap


def plant(monkeypatch, block, method, old, new):
    """Make `block.method` run as if the one `old` in its source read `new`."""
    function = getattr(block, method)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, f"{block.__name__}.{method} must hold {old!r} once"
    scope = dict(function.__globals__)
    exec(source.replace(old, new).replace("super()", f"super({block.__name__}, self)"), scope)
    monkeypatch.setattr(block, method, scope[method])
