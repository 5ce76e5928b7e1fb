"""The list of commands as it grows, and the image that holds such lists and their data."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tilewright.errors import InputError
from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hls.networks import engine as e
from tilewright.hls.networks.engine import CommandKind, Engine, When
from tilewright.hls.networks.hardware.fetcher import COMMAND_CYCLES


@dataclass(frozen=True)
class Command:
    """`records` and `stores` count those from the start of the list that must have finished."""

    layer: int
    kind: CommandKind
    base: int = e.IMAGE
    offset: int = 0
    length: int = 1
    address: int = 0
    records: int = 0
    stores: int = 0
    repeats: int = 1
    stride: int = 0
    when: When = When.ALWAYS
    least: int = 0
    member: int = 0
    zero: int = 0

    @property
    def loads_constants(self) -> bool:
        """Weights, scales or a table, from the image."""
        return CommandKind.WEIGHTS <= self.kind < CommandKind.STORE and self.base == e.IMAGE

    @property
    def counts(self) -> bool:
        """Of the two commands that stand in for each other, only one is counted."""
        return self.when != When.FEW


def transfers(first: Command, repeats: Sequence[tuple[int, int]]) -> Iterator[Command]:
    """The commands that move runs like that of `first`, for the `Footprint.repeats`."""
    address = first.address
    if repeats and first.length <= e.LONGEST and repeats[0][0] <= e.LONGEST:
        first, repeats = replace(first, repeats=repeats[0][0], stride=repeats[0][1]), repeats[1:]
    for offsets in itertools.product(*(range(0, count * step, step) for count, step in reversed(repeats))):
        for done in range(0, first.length, e.LONGEST):
            length = min(first.length - done, e.LONGEST)
            yield replace(first, offset=first.offset + sum(offsets) + done, length=length, address=address)
            address += length * first.repeats


def by_member(command: Command, size: int, spare: int) -> Iterator[Command]:
    """For a transfer within the inputs or outputs of several inferences, of `size` bytes each.

    Where the job has too few left, the first one's input stands in, and an output goes to `spare` in the
    scratch memory.
    """
    address = command.address
    for run in range(command.repeats):
        start = command.offset + run * command.stride
        for low, high in itertools.pairwise(
            [start, *range(start - start % size + size, start + command.length, size), start + command.length]
        ):
            member, offset = divmod(low, size)
            own = replace(command, offset=offset, length=high - low, address=address, repeats=1)
            if member:
                absent = replace(own, when=When.FEW, least=member)
                yield (
                    replace(absent, base=e.SCRATCH, offset=spare)
                    if command.kind == CommandKind.STORE
                    else absent
                )
            yield replace(own, when=When.MANY, least=member, member=member) if member else own
            address += high - low


class CommandList:
    """A store is held back until a later command would have waited as long, so that it delays no load."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.stores = 0
        """So far, with those held back."""
        self._held: list[tuple[int, Command]] = []

    def add(self, command: Command) -> None:
        if command.kind == CommandKind.STORE:
            self._held.append((self.stores, command))
            self.stores += command.counts
            return
        while self._held and (
            self._held[0][0] < command.stores or self._held[0][1].records <= command.records
        ):
            self.commands.append(self._held.pop(0)[1])
        self.commands.append(command)


def prefetched(commands: Sequence[Command], cycles: Sequence[int], bus_bytes: int) -> list[Command]:
    """Where the bus would stand idle behind a command that waits, later loads of constants go first.

    `cycles` are those of each record. Constants keep their own order, and a load moves only if it ends within the wait.
    """
    constant = deque(n for n, each in enumerate(commands) if each.loads_constants)
    ordered, ends, stored, bus = list[Command](), [0], [0], 0

    def beats(command: Command) -> int:
        is_wide = command.kind in (CommandKind.WEIGHTS, CommandKind.ACTIVATIONS, CommandKind.STORE)
        return (
            command.repeats * (command.length // (bus_bytes if is_wide else min(bus_bytes, e.WORD)) + 1)
            + COMMAND_CYCLES
        )

    for number, command in enumerate(commands):
        ready = max(ends[command.records], stored[command.stores])
        if command.loads_constants:
            if not constant or constant[0] != number:
                continue
            constant.popleft()
        else:
            while constant and (early := commands[constant[0]]).records < len(ends):
                if (done := max(bus, ends[early.records]) + beats(early)) > ready:
                    break
                ordered.append(commands[constant.popleft()])
                bus = done
        ordered.append(command)
        bus = max(bus, ready)
        if command.kind == CommandKind.STORE:
            stored += [max(bus, stored[-1]) + beats(command)] * command.counts
        elif command.kind == CommandKind.RECORD:
            ends.append(max(bus, ends[-1]) + cycles[len(ends) - 1])
        else:
            # Results have the RAM's port first, so activations may take until the last record ends.
            bus = max(bus + beats(command), ends[-1] * (command.kind == CommandKind.ACTIVATIONS))
    return ordered


class Image:
    """A header, the data of the commands with each content once, and their lists."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._offsets = engine, dict[bytes, int]()
        self.content = bytearray(LINE_BYTES)

    def keep(self, content: bytes) -> int:
        """Gives its offset."""
        if content not in self._offsets:
            self._offsets[content] = len(self.content)
            self.content += content + bytes(-len(content) % LINE_BYTES)
            check_reach(len(self.content))
        return self._offsets[content]

    def keep_list(self, commands: Sequence[Command]) -> list[Command]:
        """Gives them as they run: from the one that loads the first few, and each few after one that loads the next."""
        rows, counts = list[tuple[Command, bytes]](), {CommandKind.RECORD: 0, CommandKind.STORE: 0}
        for command in commands:
            if command.repeats > 1:
                prefix = Command(
                    command.layer, CommandKind.REPEAT, offset=command.stride, length=command.repeats
                )
                prefix = replace(prefix, when=command.when, least=command.least)
                rows.append((prefix, _packed(prefix)))
            unfinished = (
                counts[CommandKind.RECORD] - command.records,
                counts[CommandKind.STORE] - command.stores,
            )
            rows.append((command, _packed(command, *unfinished)))
            if command.kind in counts:
                counts[command.kind] += command.counts
        runs: list[list[tuple[Command, bytes]]] = [[]]
        for row in rows:
            # A prefix stays with its command.
            if len(runs[-1]) >= e.COMMANDS_AT_ONCE - 1 - (row[0].kind == CommandKind.REPEAT):
                runs.append([])
            runs[-1].append(row)
        following: list[tuple[Command, bytes]] = []
        for run in reversed(runs):
            run[:0] = following
            content = b"".join(packed for _, packed in run)
            load = Command(
                run[-1][0].layer, CommandKind.COMMANDS, offset=self.keep(content), length=len(content)
            )
            following = [(load, _packed(load))]
        return [command for run in (following, *runs) for command, _ in run]

    def finish(self, single: Command, several: Command | None, least: int) -> bytes:
        """With the header, which loads the list for `several` while more than `least` inferences are left."""
        lists = (
            [replace(single, when=When.FEW, least=least), replace(several, when=When.MANY, least=least)]
            if several
            else [single]
        )
        unused = [replace(single, when=When.FEW)] * (e.HEADER_COMMANDS - 1 - len(lists))
        header = self.engine.signature + b"".join(map(_packed, [*lists, *unused]))
        self.content[: len(header)] = header
        return bytes(self.content)


def check_reach(size: int) -> None:
    if size >> e.OFFSET_BITS:
        raise InputError(
            f"The network's image or scratch memory needs at least {size:,} bytes, and the engine reaches "
            f"{1 << e.OFFSET_BITS:,}. Use a smaller model."
        )


def _packed(command: Command, records: int = e.LONGEST, stores: int = e.LONGEST) -> bytes:
    """With how many of each may be unfinished."""
    waits = {
        name: min(count, (1 << e.COMMAND[name]) - 1)
        for name, count in (("records", records), ("stores", stores))
    }
    return e.pack(e.COMMAND, vars(command) | waits | {"mark": e.MARK, "last_byte": command.length - 1})
