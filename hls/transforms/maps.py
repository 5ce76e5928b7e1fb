"""Marks as a map each loop whose iterations are independent."""

from dataclasses import replace

from tilewright.hls.analysis.dependences import Dependences
from tilewright.hls.ir.form import Ordering, Program, with_loops


def find_maps(program: Program) -> Program:
    independent = Dependences(program.body).is_independent
    return with_loops(
        program, lambda loop: [replace(loop, ordering=Ordering.MAP)] if independent(loop) else None
    )
