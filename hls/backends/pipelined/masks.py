"""What is known of the lanes that a store changes."""

from itertools import pairwise

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node


def is_leading(mask: Node) -> bool:
    """Whether its ones are sure to be its lowest bits, as at the end of a row."""
    if mask.is_const:
        return not mask.low & mask.low + 1
    match mask.op:
        case ops.Select():
            return all(map(is_leading, mask.args[1:]))
        case ops.Funnel(up=False):
            return is_leading(mask.args[0])
        case ops.Word():
            return all(_implies(later, earlier) for earlier, later in pairwise(mask.args))
    return False


def _implies(flag: Node, other: Node) -> bool:
    if flag is other or flag is ex.FALSE or other is ex.TRUE:
        return True
    if not all(isinstance(each.op, ops.Less) and not each.args[0].format for each in (flag, other)):
        return False
    own, its = (ex.plus(ex.affine(each.args[0]), ex.affine(each.args[1]), -1) for each in (flag, other))
    return ex.gap(own, its) is not None and own.get(None, 0) >= its.get(None, 0)
