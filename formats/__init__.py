"""Reads and writes users' data files. The file's extension, in any letter case, picks the format."""

from tilewright.formats.arrays import check_writable, read_array, read_table, write_array
from tilewright.formats.config import read_config
from tilewright.formats.layout import Layout

__all__ = ["Layout", "check_writable", "read_array", "read_config", "read_table", "write_array"]
