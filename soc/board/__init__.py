"""A design on an FPGA board: a PLL, on-chip memory, and a serial bridge to the host."""

from tilewright.soc.board.boards import BOARDS, Board, find_board
from tilewright.soc.board.pll import Pll, choose_pll
from tilewright.soc.board.system import BoardSystem

__all__ = ["BOARDS", "Board", "BoardSystem", "Pll", "choose_pll", "find_board"]
