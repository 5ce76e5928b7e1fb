"""Where each register of the control block lies.

Every kind of register has a region of its own, so adding a setting or a probe after the others moves nothing.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

from tilewright.errors import InputError
from tilewright.hls.interface.design import LINE_BITS, READING_BITS, Design, Reading
from tilewright.hls.values.expr import MOST_REGISTERS, Register, Settings

ADDRESS_BITS = 12
CONTROL, GLOBAL_ENABLE, IRQ_ENABLE, IRQ_STATUS, STATUS, CYCLES = 0x00, 0x04, 0x08, 0x0C, 0x10, 0x18
ERROR_LINE = 0x14
COMMIT = CONTROL
SETTINGS, SETTING_STEP = 0x20, 8
COUNTERS, READINGS, COUNTER_STEP = 0x800, 0xC00, 4
CYCLE_BITS, COUNTER_BITS = 48, 32
assert SETTINGS + SETTING_STEP * MOST_REGISTERS <= COUNTERS


class StatusBits(enum.IntFlag):
    """The bits of the `status` register."""

    ILLEGAL_SETTING = 1
    REFUSED = 2
    READ_ERROR = 4
    WRITE_ERROR = 8
    FAULT = 64
    """A procedure met what Python would raise for. The drivers' own codes have the two bits before."""


@dataclass(frozen=True)
class Slot:
    """One register as software sees it. One wider than 32 bits takes two words, the low one first."""

    name: str
    offset: int
    width: int
    access: str
    doc: str
    setting: Register | None = None
    reading: Reading | None = None

    @property
    def signed(self) -> bool:
        """Whether it is a status register that reads as a signed 32-bit word."""
        return self.reading is not None and self.reading.type.signed

    @property
    def words(self) -> int:
        return -(-self.width // 32)

    def describe(self) -> dict[str, object]:
        entry = {"offset": self.offset, "width": self.width, "access": self.access, "doc": self.doc}
        if (r := self.setting) is not None:
            entry |= {"signed": r.type.signed, "low": r.low, "high": r.high}
            entry |= {"multiple": r.multiple, "default": r.default, "frac": r.frac}
            entry |= {"float": str(r.format)} if r.format else {}
        if self.reading:
            entry |= {"signed": self.signed, "frac": self.reading.type.frac}
        return entry


_JOB_SLOTS = (
    Slot("control", CONTROL, 3, "rw", "Bit 0: start. Bit 1: done, cleared on read. Bit 2: idle"),
    Slot("global_irq_enable", GLOBAL_ENABLE, 1, "rw", "Lets the interrupt reach the irq pin"),
    Slot("irq_enable", IRQ_ENABLE, 1, "rw", "Raises the interrupt when a job ends"),
    Slot("irq_status", IRQ_STATUS, 1, "w1c", "The interrupt is pending; write 1 to clear it"),
    Slot("status", STATUS, 4, "r", "Errors of the last job. Bits 0 to 3: illegal, refused, read, write"),
    Slot("cycles", CYCLES, CYCLE_BITS, "r", "Clock cycles of the last job"),
)
_FAULT_SLOTS = (
    *_JOB_SLOTS[:4],
    Slot("status", STATUS, 7, "r", f"{_JOB_SLOTS[4].doc}. Bit 6: a fault in the procedure"),
    Slot("error_line", ERROR_LINE, LINE_BITS, "r", "The source line of the last job's fault, or 0"),
    *_JOB_SLOTS[5:],
)
_STREAM_SLOTS = (Slot("status", STATUS, 1, "r", "A setting is illegal, so the last legal ones still hold"),)
_COMMIT_SLOTS = (
    Slot(
        "commit",
        COMMIT,
        1,
        "rw",
        "Write 1 to make the written settings take effect. It reads 1 until they have",
    ),
    *_STREAM_SLOTS,
)


@dataclass(frozen=True)
class RegisterMap:
    """All registers of a design. A stream design with no settings and no status registers has none."""

    fixed: tuple[Slot, ...] = ()
    settings: tuple[Slot, ...] = ()
    counters: tuple[Slot, ...] = ()
    readings: tuple[Slot, ...] = ()

    @classmethod
    def of(cls, design: Design) -> RegisterMap:
        fixed: tuple[Slot, ...] = (
            _JOB_SLOTS if design.uses_memory else _STREAM_SLOTS if design.registers or design.readings else ()
        )
        fixed = _FAULT_SLOTS if design.can_fault else _COMMIT_SLOTS if design.commits else fixed
        if not fixed:
            return cls()
        for kind, count, most in [
            ("registers", len(design.registers), MOST_REGISTERS),
            (
                "probes",
                len(design.probes),
                ((READINGS if design.readings else 1 << ADDRESS_BITS) - COUNTERS) // COUNTER_STEP,
            ),
            ("status registers", len(design.readings), ((1 << ADDRESS_BITS) - READINGS) // COUNTER_STEP),
        ]:
            if count > most:
                raise InputError(f"A design has at most {most} {kind}, not {count}.")
        settings = tuple(
            Slot(r.name, SETTINGS + SETTING_STEP * index, r.type.width, "rw", r.doc, r)
            for index, r in enumerate(design.registers)
        )
        counters = tuple(
            Slot(p.counter, COUNTERS + COUNTER_STEP * index, COUNTER_BITS, "r", p.doc)
            for index, p in enumerate(design.probes)
        )
        readings = tuple(
            Slot(r.name, READINGS + COUNTER_STEP * index, READING_BITS, "wc", r.doc, reading=r)
            for index, r in enumerate(design.readings)
        )
        result = cls(fixed, settings, counters, readings)
        names = [slot.name.lower() for slot in result.slots]
        for slot in (*settings, *readings):
            if names.count(slot.name.lower()) > 1:
                raise InputError(f"The register name {slot.name!r} is taken. Use one such as my_{slot.name}.")
            if slot.width > 8 * SETTING_STEP:
                raise InputError(f"Register {slot.name} may have at most 64 bits, not {slot.width}.")
        return result

    @property
    def slots(self) -> tuple[Slot, ...]:
        return (*self.fixed, *self.settings, *self.counters, *self.readings)

    @property
    def settable(self) -> list[tuple[Slot, Register]]:
        return [(slot, slot.setting) for slot in self.settings if slot.setting is not None]

    @property
    def tallies(self) -> list[Slot]:
        """Every register that counts: the job's cycles, where there are jobs, the probes', and the status registers."""
        return [*(slot for slot in self.fixed if slot.offset == CYCLES), *self.counters, *self.readings]

    def writes(self, values: Settings) -> list[tuple[int, int]]:
        """The (offset, word) pairs that give each register its value, or else its default."""
        return [
            (slot.offset + 4 * word, values.get(register.name, register.default) >> 32 * word & 0xFFFFFFFF)
            for slot, register in self.settable
            for word in range(slot.words)
        ]
