"""Tiny TFLite models with a variable, and with several inputs and outputs."""

import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_models import Model, packed, schema


def listener():
    """A model that adds x0 and x1 to what it remembers. y0 is three scores, and y1 the index of the best."""
    model = Model((1, 6), scale=0.05)
    x0, x1 = model.x, model.activation((1, 4), 0.05, 0)

    def handle():
        return model.operator(
            "VAR_HANDLE", [], model.tensor((), "resource"), "VarHandle", sharedName="kept", container=""
        )

    def act(name, inputs, *kind, **options):
        model.operator(name, inputs, None, *kind, **options)
        model.operators[-1].outputs = []

    first = model.activation((1, 4), 0.1, 0, data=[[5, -20, 40, 7]])
    act("ASSIGN_VARIABLE", [handle(), first])
    start = schema.SubGraphT()
    start.tensors, start.operators, start.inputs, start.outputs = [*model.tensors], model.operators, [], []
    model.operators = []
    act("CALL_ONCE", [], "CallOnce", initSubgraphIndex=1)
    before = model.operator("READ_VARIABLE", [kept := handle()], model.like(first, (1, 4)))
    after = model.operator(
        "ADD", [before, model.add(model.dense(x0, 4), x1)], model.like(first, (1, 4)), "Add"
    )
    act("ASSIGN_VARIABLE", [kept, after])
    scores = model.dense(after, 3)
    best = model.operator(
        "ARG_MAX", [scores, model.integers(1)], model.tensor([1], "int32"), "ArgMax", outputType=2
    )
    file = model.file()
    file.subgraphs[0].inputs, file.subgraphs[0].outputs = [x0, x1], [scores, best]
    file.subgraphs.append(start)
    return packed(file)


def heard(count):
    """Inputs of `listener` for so many inferences, and what TFLite Micro gives for them in turn."""
    rng, interpreter = (
        np.random.default_rng(1),
        runtime.Interpreter.from_bytes(listener(), arena_size=1 << 16),
    )
    inputs = {
        "x0": rng.integers(-128, 128, (count, 6), np.int8),
        "x1": rng.integers(-60, 60, (count, 4), np.int8),
    }
    outputs = {"y0": [], "y1": []}
    for step in range(count):
        for number, x in enumerate(inputs.values()):
            interpreter.set_input(x[step][None], number)
        interpreter.invoke()
        for number, y in enumerate(outputs.values()):
            y.append(interpreter.get_output(number).ravel().tolist())
    return inputs, outputs
