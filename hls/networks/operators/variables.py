"""Variables, which carry a value from one inference to the next. The reader follows what each holds."""

from tilewright.formats.networks.layers import (
    Layer,
    Reshape,
    require,
)
from tilewright.formats.networks.operators import reads_tflite
from tilewright.formats.networks.tflite_graph import TfliteVariable
from tilewright.formats.networks.tflite_operator import TfliteOperator


@reads_tflite("VAR_HANDLE", inputs=(0, 0))
def _tflite_handle(op: TfliteOperator) -> None:
    options = op.options("VarHandleOptions", 2)
    name = ((options.Container() or b"") + b"/" + (options.SharedName() or b"")).decode(errors="replace")
    op.reader.handles[op.outputs[0]] = op.reader.variables.setdefault(name, TfliteVariable(name))


@reads_tflite("CALL_ONCE", inputs=(0, 0), outputs=(0, 0))
def _tflite_call_once(op: TfliteOperator) -> None:
    """The graph that it calls gives the variables their first values."""
    require(
        not any(each.now for each in op.reader.variables.values()),
        "it must come before any use of a variable",
    )
    op.reader.initialise(op.options("CallOnceOptions", 1).InitSubgraphIndex())
    for variable in op.reader.variables.values():
        if variable.now:
            require(
                variable.now.constant is not None, f"the first value of {variable.name} must be a constant"
            )
            variable.initial, variable.now = variable.now.constant, None


def _variable(op: TfliteOperator) -> TfliteVariable:
    require(op.inputs[0] in op.reader.handles, "its variable does not come from a VAR_HANDLE")
    return op.reader.handles[op.inputs[0]]


@reads_tflite("READ_VARIABLE")
def _tflite_read(op: TfliteOperator) -> Layer:
    variable, y = _variable(op), op.output()
    return Reshape(inputs=(variable.now,), output=y) if variable.now else variable.recall(y)


@reads_tflite("ASSIGN_VARIABLE", inputs=(2, 2), outputs=(0, 0))
def _tflite_assign(op: TfliteOperator) -> None:
    _variable(op).now = op.activation(1)
