"""Makes one nest of two maps that follow each other over the same places."""

from dataclasses import replace

from tilewright.hls.analysis.uses import is_closed, maps_of, read_by, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assert, Assign, Body, Element, Program, Store


def merge(program: Program) -> Program:
    return replace(program, body=_merged(program.body))


def _merged(body: Body) -> Body:
    result: Body = []
    for each in body:
        inner = {name: _merged(part) for name, part in form.bodies_of(each).items()}
        each = replace(each, **inner) if inner != form.bodies_of(each) else each  # type: ignore[arg-type]
        place = len(result) - 1
        while place > 0 and isinstance(result[place], Assign | Assert):
            place -= 1
        between = result[place + 1 :]
        if result and (both := _joined(result[place], each)):
            own = sources_in([result[place]]).keys()
            if all(own.isdisjoint(read_by(statement)) for statement in form.walk([*between, each])):
                result[place:] = [*between, both]
                continue
        result.append(each)
    return result


def _joined(first: form.Statement, second: form.Statement) -> form.Statement | None:
    (ours, before), (theirs, after) = maps_of(first), maps_of(second)
    bounds = ([(loop.start, loop.stop, loop.step, loop.unroll) for loop in loops] for loops in (ours, theirs))
    if not ours or next(bounds) != next(bounds) or not is_closed(before + after):
        return None
    if any(isinstance(each, form.While | form.Fill) for each in form.walk(before + after)):
        return None
    after = form.renamed(after, {old.counter: new.counter for old, new in zip(theirs, ours, strict=True)})
    earlier, later = (
        [each for each in form.walk(part) if isinstance(each, Element)] for part in (before, after)
    )
    shared = [(a, b) for a in earlier for b in later if a.buffer is b.buffer]
    clashes = (a.subscripts != b.subscripts and Store in (type(a), type(b)) for a, b in shared)
    if (
        not shared
        or any(clashes)
        or sources_in(before).keys() & ex.in_order(n for a, _ in shared for n in a.subscripts)
    ):
        return None
    return form.nested(ours, before + after)[0]
