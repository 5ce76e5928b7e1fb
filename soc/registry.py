"""The sockets, by their names."""

from tilewright.soc.axi import AxiSocket
from tilewright.soc.esp import EspSocket
from tilewright.soc.litex import LitexSocket
from tilewright.soc.plain import PlainSocket
from tilewright.soc.socket import Socket

_ALL: list[type[Socket]] = [AxiSocket, EspSocket, LitexSocket, PlainSocket]
SOCKETS = {socket.name: socket for socket in _ALL}
