"""Puts neighbouring elements of a buffer in one word, so that a row of lanes takes one load or one store.

A word has the buffer's `wanted_lanes`. A row of lanes that may start anywhere in a word is slid into place.
"""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tilewright.hls.analysis.uses import definitions_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import (
    Assign,
    Body,
    Buffer,
    Element,
    Fill,
    If,
    Load,
    Place,
    Program,
    Statement,
    Store,
    WordLayout,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Type, Unsigned

MOST_WORD_BITS = 2048
SHORT_AXES = 4
"""The last axes count as part of the row while they have no more elements than this."""


def row_axes(buffer: Buffer) -> int:
    """How many of the last axes make one row. On chip, a short axis of 3 is better padded to a word of its own."""
    count, size = 1, buffer.sizes[-1]
    while count < len(buffer.shape) and size <= SHORT_AXES and isinstance(buffer.shape[-count], int):
        if size.bit_count() > 1 and buffer.place is not Place.MEMORY:
            break
        count += 1
        size *= buffer.sizes[-count]
    return count


def most_lanes(buffer: Buffer, bus: int) -> int:
    """In one word."""
    if buffer.place is Place.REGISTERS or buffer.contents is not None or buffer.type.width > 64:
        return 1
    if buffer.place is Place.MEMORY:
        return max(bus // buffer.type.width, 1) if buffer.type.width == 8 * buffer.type.dtype.itemsize else 1
    row = math.prod(buffer.sizes[-row_axes(buffer) :])
    return min(1 << (MOST_WORD_BITS // buffer.type.width).bit_length() - 1, 1 << (row - 1).bit_length())


class _Site(NamedTuple):
    """An access, as the sum that gives its place along its row. That place is cut to `bits`, if they are given."""

    access: Load | Store
    when: Node
    outer: tuple[Node, ...]
    terms: frozenset[tuple[Node, int]]
    offset: int
    bits: int | None
    key: Hashable
    """Equal for accesses of one kind that are a constant apart in one row."""


def _access_in(statement: Statement) -> tuple[Load | Store, Node] | None:
    match statement:
        case Load() | Store():
            return statement, ex.TRUE
        case If(body=[Store() as store], otherwise=[]):
            return store, statement.test
    return None


def _site(access: Load | Store, when: Node, definitions: Mapping[Node, Node]) -> _Site:
    buffer, widths = access.buffer, list[int]()
    first = len(buffer.shape) - row_axes(buffer)

    def through(node: Node) -> Node | None:
        return found if (found := definitions.get(node)) and isinstance(found.op, ops.Linear) else None

    lead = access.subscripts[first]
    lead = found if (found := definitions.get(lead)) and isinstance(found.op, ops.Bits) else lead
    if isinstance(cut := lead.op, ops.Bits) and not cut.to.signed and first == len(buffer.shape) - 1:
        if 1 << cut.to.width >= buffer.wanted_lanes:
            widths, lead = [cut.to.width], lead.args[0]
    place: ex.Affine = {}
    for axis, subscript in enumerate([lead, *access.subscripts[first + 1 :]], first):
        place = ex.plus(place, ex.affine(subscript, through), math.prod(buffer.sizes[axis + 1 :]))
    offset, outer = place.pop(None, 0), access.subscripts[:first]
    terms = frozenset((node, factor) for node, factor in place.items() if node)
    rows = (frozenset(ex.affine(each, through).items()) for each in outer)
    key = (buffer, isinstance(access, Load), terms, *widths, *rows)
    return _Site(access, when, outer, terms, offset, next(iter(widths), None), key)


def _groups(
    body: Body, buffers: Mapping[Buffer, Buffer], definitions: Mapping[Node, Node]
) -> list[list[_Site]]:
    """The accesses of `body` itself that can be made together: loads at the first one's place, stores at the last's."""
    groups: list[list[_Site]] = []
    open_: dict[Hashable, list[_Site]] = {}

    def close(buffer: Buffer, stays: Callable[[_Site], bool]) -> None:
        for key in [key for key, group in open_.items() if group[0].access.buffer is buffer]:
            if not stays(open_[key][0]):
                del open_[key]

    for statement in body:
        if not (found := _access_in(statement)):
            for each in (
                each for each in form.walk([statement]) if isinstance(each, Element | Fill | form.Put)
            ):
                close(each.buffer, lambda _: False)
            if any(isinstance(each, form.Leave | form.While) for each in form.walk([statement])):
                open_.clear()
        elif found[0].buffer in buffers:
            site = _site(*found, definitions)
            close(site.access.buffer, functools.partial(_may_pass, site))
            if site.key not in open_:
                groups.append(open_.setdefault(site.key, []))
            open_[site.key].append(site)
    return groups


def _may_pass(site: _Site, other: _Site) -> bool:
    """Whether the two may change places, or join."""
    if site.key == other.key or (isinstance(site.access, Load) and isinstance(other.access, Load)):
        return True
    pairs = zip(site.outer, other.outer, strict=True)
    return any(ex.gap(ex.affine(a), ex.affine(b)) for a, b in pairs)


def pack(program: Program) -> Program:
    packed = {each: _packed(each, each.wanted_lanes) for each in program.buffers if each.wanted_lanes > 1}
    if not packed:
        return program
    body = _Packer(packed, definitions_in(program.body)).body(program.body)
    return form.renamed(replace(program, body=body), packed)


def _packed(buffer: Buffer, lanes: int) -> Buffer:
    first = len(buffer.shape) - row_axes(buffer)
    row = functools.reduce(operator.mul, buffer.shape[first:])
    return replace(
        buffer,
        type=Unsigned(lanes * buffer.type.width),
        shape=(*buffer.shape[:first], (row + lanes - 1) // lanes),
        given_shape=buffer.port_shape,
        given_place=buffer.place,
        wanted_lanes=1,
        packing=WordLayout(buffer.type, lanes, row),
    )


class _Span(NamedTuple):
    """Where a group lies: from element `first` of the sum, which is `shift` granules into the first of `words`."""

    first: int
    granule: int
    shift: Node
    words: list[Node]


class _Packer(NamedTuple):
    packed: Mapping[Buffer, Buffer]
    definitions: Mapping[Node, Node]

    def body(self, body: Body) -> Body:
        new: dict[Statement, Body] = {}
        for group in (
            run for each in _groups(body, self.packed, self.definitions) for run in self.runs(each)
        ):
            new |= {site.access: [] for site in group}
            if isinstance(group[0].access, Load):
                new[group[0].access] = self.load(group)
            else:
                new[group[-1].access] = self.store(group)
        result: Body = []
        for each in body:
            if (found := _access_in(each)) and found[0] in new:
                result += new[found[0]]
            elif isinstance(each, Fill) and each.buffer in self.packed:
                result.append(self.fill(each))
            else:
                inner = {name: self.body(part) for name, part in form.bodies_of(each).items()}
                result.append(replace(each, **inner) if inner else each)  # type: ignore[arg-type]
        return result

    def runs(self, group: list[_Site]) -> list[list[_Site]]:
        """A group, cut where its elements are over a word apart."""
        offsets, lanes = sorted({site.offset for site in group}), group[0].access.buffer.wanted_lanes
        starts = [b for a, b in zip([-math.inf, *offsets], offsets, strict=False) if b - a > lanes]
        ends = [*starts[1:], math.inf]
        return [[s for s in group if a <= s.offset < b] for a, b in zip(starts, ends, strict=True)]

    def span(self, group: list[_Site]) -> _Span:
        site, offsets = group[0], [site.offset for site in group]
        lanes, low = site.access.buffer.wanted_lanes, site.access.buffer.wanted_lanes.bit_length() - 1
        granule = math.gcd(lanes, *(factor for _, factor in site.terms))
        first = min(offsets) // granule * granule
        terms = sorted(site.terms, key=lambda term: term[0].serial)
        whole = ex.total({node: factor // lanes for node, factor in terms if not factor % lanes})
        rest = ex.total({node: factor for node, factor in terms if factor % lanes} | {None: first})
        shift = ex.and_(ex.shr(rest, granule.bit_length() - 1), lanes // granule - 1)
        count = (shift.high * granule + max(offsets) - first) // lanes + 1
        words = [ex.add(ex.add(whole, ex.shr(rest, low)), n) for n in range(count)]
        if site.bits is not None:
            words = [ex.and_(word, (1 << max(site.bits - low, 0)) - 1) for word in words]
        return _Span(first, granule, shift, words)

    def load(self, group: list[_Site]) -> Body:
        access, span = group[0].access, self.span(group)
        buffer, type = self.packed[access.buffer], access.buffer.type
        loads = [
            Load(buffer, (*group[0].outer, at), access.line, buffer.element(), spacing=access.spacing)
            for at in span.words
        ]
        count = max(site.offset for site in group) - span.first + 1
        body, row = list[Statement](loads), ex.make(ops.Word(buffer.type), *(each.target for each in loads))
        if span.shift is not ex.FALSE:
            slid = ex.make(ops.Funnel(span.granule * type.width, count * type.width), row, span.shift)
            body.append(Assign(row := ex.variable(buffer.name, slid.range), slid))
        for site in group:
            assert isinstance(site.access, Load)
            word, lane = divmod(site.offset - span.first, access.buffer.wanted_lanes)
            source = (loads[word].target, lane) if span.shift is ex.FALSE else (row, site.offset - span.first)
            body.append(Assign(site.access.target, ex.make(ops.Lane(type, source[1]), source[0])))
        return body

    def store(self, group: list[_Site]) -> Body:
        access, span = group[0].access, self.span(group)
        buffer, type, lanes = self.packed[access.buffer], access.buffer.type, access.buffer.wanted_lanes
        values, flags = dict[int, Node](), defaultdict[int, Node](lambda: ex.FALSE)
        for site in group:
            assert isinstance(site.access, Store)
            place, value = site.offset - span.first, site.access.value
            values[place] = ex.select(site.when, value, values.get(place, value))
            flags[place] = ex.or_(flags[place], site.when)
        places, spare = range(len(span.words) * lanes), ex.const(0, access.buffer.format)
        # One granule is offered to every place in the word, and the mask picks.
        repeats = max(values) < span.granule
        row = [values.get(place % span.granule if repeats else place, spare) for place in places]
        body: Body = []
        for number, at in enumerate(span.words):
            parts = []
            for items, each in ((row, type), ([flags[place] for place in places], Unsigned(1))):
                if span.shift is ex.FALSE or (repeats and items is row):
                    parts.append(ex.make(ops.Word(each), *items[number * lanes : (number + 1) * lanes]))
                    continue
                slide = ops.Funnel(span.granule * each.width, len(places) * each.width, up=True)
                slid = ex.make(slide, ex.make(ops.Word(each), *items), span.shift)
                parts.append(ex.make(ops.Lane(Type(lanes * each.width, signed=False), number), slid))
            mask = None if parts[1] is ex.const((1 << lanes) - 1) else parts[1]
            body.append(
                Store(buffer, (*group[0].outer, at), access.line, parts[0], mask, spacing=access.spacing)
            )
        return body

    def fill(self, fill: Fill) -> Fill:
        lanes, spared = fill.buffer.wanted_lanes, fill.spared if row_axes(fill.buffer) == 1 else None
        if spared:
            row, whole = spared[-1], spared[-1].stop == fill.buffer.sizes[-1]
            spared = (*spared[:-1], range(-(-row.start // lanes), (row.stop + (lanes - 1) * whole) // lanes))
        word = ex.make(ops.Word(fill.buffer.type), *[fill.value] * lanes)
        return replace(fill, value=word, spared=spared if spared and all(spared) else None)
