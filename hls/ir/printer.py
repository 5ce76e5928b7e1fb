"""A program as text that reads like Python."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.graph import Node

_LONGEST = 80
"""A longer part of an expression gets a line of its own."""


def printed(program: form.Program) -> str:
    printer = _Printer()
    lines = [printer.declaration(buffer, program) for buffer in program.buffers]
    lines += [f"{printer.text(node)}: {node.type}  # register" for node in program.arguments.values()]
    printer.body(program.body, 0)
    return "\n".join([*lines, *printer.lines]) + "\n"


def printed_steps(steps: Iterable[tuple[str, form.Program]]) -> list[tuple[str, str]]:
    """The name of each step that changed the program, and the text after it. This is what `Design.forms` gives."""
    texts = [(name, printed(program)) for name, program in steps]
    return [step for number, step in enumerate(texts) if not number or step[1] != texts[number - 1][1]]


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[object, str] = {}
        self.taken = Counter[str]()
        self.depth = 0

    def name(self, item: object, wanted: str) -> str:
        """The second thing of one name is NAME.1, and so on."""
        if item not in self.names:
            self.names[item] = f"{wanted}.{self.taken[wanted]}" if self.taken[wanted] else wanted
            self.taken[wanted] += 1
        return self.names[item]

    def declaration(self, buffer: form.Buffer, program: form.Program) -> str:
        facts = ["input"] * buffer.is_input + ["constant"] * (buffer.contents is not None)
        facts += [f"output {name}" for name, each in program.outputs.items() if each is buffer]
        facts.append(buffer.role.value if buffer.role else f"in {buffer.place.value}")
        facts += [f"{' x '.join(map(str, buffer.banks))} banks"] * bool(buffer.banks)
        shape = ", ".join(map(str, buffer.shape)) or "()"
        type = f"({buffer.packing.lanes} x {buffer.packing.type})" if buffer.packing else buffer.type
        return f"{self.name(buffer, buffer.name)}: {type}[{shape}]  # {', '.join(facts)}"

    def add(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def text(self, node: Node) -> str:
        texts: dict[Node, str] = {}
        for part in ex.in_order([node]):
            texts[part] = (
                self.name(part, part.op.kind)
                if ex.is_variable(part)
                else part.op.text([_grouped(texts[arg], part) for arg in part.args])
            )
            if flag := ex.inverted(part):
                relation = (
                    {"less": " >= ", "equal": " != "}.get(flag.op.kind)
                    if isinstance(flag.op, ops.Test)
                    else None
                )
                sides = (_grouped(texts[arg], part) for arg in flag.args)
                texts[part] = relation.join(sides) if relation else f"not {_grouped(texts[flag], part)}"
            if extreme := _extreme(part):
                texts[part] = f"{extreme}({', '.join(texts[arg] for arg in part.args[0].args)})"
            if len(texts[part]) > _LONGEST and part is not node:
                self.add(f"{(name := self.name(object(), 'part'))} = {texts[part]}")
                texts[part] = name
        return texts[node]

    def element(self, access: form.Element) -> str:
        return f"{self.names[access.buffer]}[{', '.join(map(self.text, access.subscripts)) or '()'}]"

    def moves(self, moves: dict[Node, Node]) -> None:
        if moves:
            self.add(" = ".join(", ".join(map(self.text, side)) for side in (moves, moves.values())))

    def body(self, body: form.Body, depth: int, ending: dict[Node, Node] | None = None) -> None:
        for statement in body:
            self.depth = depth
            for line, inner in self.statement(statement):
                self.add(line)
                if inner is not None:
                    self.body(inner, depth + 1, getattr(statement, "following", None))
                    self.depth = depth
        self.depth = depth
        self.moves(ending or {})
        if depth and not body and not ending:
            self.add("pass")

    def statement(self, each: form.Statement) -> Iterator[tuple[str, form.Body | None]]:
        """Its lines, each with the body that is indented below it."""
        match each:
            case form.Assign():
                self.moves({each.target: each.value})
            case form.Load():
                flag = f", if {self.text(each.when)}" if each.when is not ex.TRUE else ""
                yield f"{self.text(each.target)} = {self.element(each)}{flag}", None
            case form.Store():
                mask = f", in the lanes of {self.text(each.mask)}" if each.mask else ""
                yield f"{self.element(each)} = {self.text(each.value)}{mask}", None
            case form.Fill():
                box = ", ".join(f"{span.start}:{span.stop}" for span in each.spared or ())
                note = f"  # except [{box}]" if box else ""
                yield f"{self.names[each.buffer]}[...] = {self.text(each.value)}{note}", None
            case form.Put():
                yield f"put {self.names[each.buffer]}[:{self.text(each.rows)}]", None
            case form.Assert():
                yield f"assert {self.text(each.holds)}, {each.fault.what.partition('.')[0]!r}", None
            case form.Leave():
                yield f"leave {self.name(each.label, each.label.name)}", None
            case form.Block():
                yield f"block {self.name(each.label, each.label.name)}:", each.body
            case form.If():
                yield f"if {self.text(each.test)}:", each.body
                if each.otherwise:
                    yield "else:", each.otherwise
            case form.While():
                self.moves(each.first)
                head = self.head(each) if isinstance(each, form.For) else "while True"
                lanes = [f"{each.lanes} lanes"] if isinstance(each, form.For) and each.lanes > 1 else []
                note = ", ".join(filter(None, [*lanes, each.note]))
                yield f"{head}:{f'  # {note}' if note else ''}", each.body

    def head(self, loop: form.For) -> str:
        bounds = [self.text(loop.start), self.text(loop.stop), str(loop.step)]
        bounds = bounds if loop.step != 1 else bounds[bounds[0] == "0" : 2]
        over = f"range({', '.join(bounds)})"
        over = f"unroll({over}, by={loop.unroll})" if loop.unroll > 1 else over
        over = f"lanes({over}, by={loop.wanted_lanes})" if loop.wanted_lanes > 1 else over
        over = f"turns({over}, threads={loop.threads})" if loop.threads > 1 else over
        return f"{loop.ordering.value} {self.text(loop.counter)} in {over}"


def _extreme(node: Node) -> str | None:
    """Whether `node` chooses the "min" or the "max" of the two integers that it compares."""
    if not isinstance(node.op, ops.Select) or not isinstance(node.args[0].op, ops.Less) or node.format:
        return None
    return {node.args[1:]: "min", node.args[:0:-1]: "max"}.get(node.args[0].args)


def _grouped(text: str, reader: Node) -> str:
    """In parentheses, unless it is one name, number or call, or an argument of a call."""
    depth, in_call = 0, reader.op.text(["_"] * len(reader.args)).endswith(")")
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == " " and not depth and not in_call:
            return f"({text})"
    return text
