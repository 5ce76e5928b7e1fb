"""The procedure compiler: a Python function with loops and arrays in, pipelines with interlocks out.

`reader` reads the source into a `program` of `terms`. `ranges` bounds its integers, and `loops` unrolls and
interleaves. `steps` cuts it into what one clock starts, `schedule` gives each operation a stage, and `interlocks` finds
when a step must wait. `machine` builds that, and `model` runs it. docs/architecture.md lists the files.
"""
