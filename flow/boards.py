"""The `board` command: a design, a serial bridge and a PLL, as a board's bitstream."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tilewright.errors import InputError
from tilewright.flow.building import build
from tilewright.flow.examples import Example
from tilewright.flow.sources import blaming_user_code
from tilewright.flow.text import pairs, sections, usage, versions
from tilewright.formats.generated import check_replaceable, write_generated
from tilewright.sim import Progress
from tilewright.soc import Accelerator
from tilewright.soc.board import BoardSystem, choose_pll, find_board
from tilewright.soc.board.system import BAUD
from tilewright.synth.bitstream import pack

SEEDS = 3
_WORTH_ANOTHER_SEED = 0.85


@dataclass(frozen=True)
class Bitstream:
    """What `board` built. A bitstream that misses its clock is not written."""

    board: str
    device: str
    clock_mhz: float
    """What the PLL gives."""
    fmax_mhz: float
    """What nextpnr reached."""
    met: bool
    seed: int
    baud: int
    memory_bytes: int
    resources: dict[str, dict[str, int]]
    """What is `used` and `available`, bridge and memory included."""
    tools: dict[str, str]
    path: Path | None
    loader: str | None
    """The command that loads it."""
    files: list[Path]

    def to_json(self) -> dict[str, object]:
        paths = {"path": self.path and str(self.path), "files": list(map(str, self.files))}
        return {"passed": self.met} | vars(self) | paths

    def to_text(self) -> str:
        verdict = "meets" if self.met else "MISSES"
        facts = {
            "Board": f"{self.board}, {self.device}, at {self.baud:,} baud",
            "Clock": f"{self.fmax_mhz:g} MHz routed with seed {self.seed}: {verdict} the PLL's {self.clock_mhz:g} MHz",
            "Memory": f"{self.memory_bytes >> 10} KiB" * bool(self.memory_bytes),
            "Uses": usage(self.resources),
            "Tools": versions(self.tools),
            "To load it": self.loader or "",
        }
        advice = f"Nothing was written. Try --clock {int(0.9 * self.fmax_mhz)}."
        return sections(pairs(facts), "" if self.met else advice)


def build_board(
    design: object,
    board: str,
    parameters: Mapping[str, object] | None = None,
    *,
    config: str | Path | None = None,
    name: str | None = None,
    clock: float | None = None,
    device: str | None = None,
    baud: int = BAUD,
    memory: int | None = None,
    example: Example = None,
    calibration: str | Path | None = None,
) -> BoardSystem:
    """Compile `design`, as `build` does, for `board`. `board` and `sim` take the result.

    The PLL gives `clock` MHz, or the nearest below. `memory` is in KiB. `device` picks a variant of the board.
    """
    if isinstance(design, Accelerator):
        raise InputError("A board sets the target and the clock. Give build_board what you gave build.")
    chosen = find_board(board, device)
    pll = choose_pll(chosen.target, chosen.oscillator_mhz, chosen.clock_mhz if clock is None else clock)
    scheduled = round(pll.mhz * chosen.headroom, 3)
    built = build(
        design,
        parameters,
        config=config,
        name=name,
        target=chosen.target,
        clock=scheduled,
        example=example,
        calibration=calibration,
    )
    with blaming_user_code():
        return BoardSystem(built, chosen, pll, baud, memory)


@blaming_user_code()
def board(system: BoardSystem, folder: str | Path, *, progress: Progress | None = None) -> Bitstream:
    """Write the bitstream of what `build_board` gave into `folder`, with its sources and its Python driver."""
    if not isinstance(system, BoardSystem):
        raise InputError('Choose the board first, as in board(build_board(design, "ulx3s"), folder).')
    folder, files = Path(folder), system.files()
    check_replaceable(folder, files)
    best = pack(system, 1, progress)
    for seed in range(2, SEEDS + 1):
        if not best.met and best.fmax_mhz > _WORTH_ANOTHER_SEED * best.clock_mhz:
            best = max(best, pack(system, seed, progress), key=lambda packed: packed.fmax_mhz)
    path = folder / best.name if best.met else None
    return Bitstream(
        board=system.board.title,
        device=system.board.device,
        clock_mhz=best.clock_mhz,
        fmax_mhz=best.fmax_mhz,
        met=best.met,
        seed=best.seed,
        baud=system.baud,
        memory_bytes=system.memory_bytes,
        resources=best.resources,
        tools=best.tools,
        path=path,
        loader=system.board.loader.format(shlex.quote(str(path))) if path else None,
        files=write_generated(folder, {best.name: best.bitstream} | files) if path else [],
    )
