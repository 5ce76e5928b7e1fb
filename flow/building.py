"""From a design's name and the user's choices to an accelerator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pydantic_core import to_jsonable_python

from tilewright.errors import InputError
from tilewright.flow.examples import Example, split, with_example
from tilewright.flow.jobs import Inputs, Settings
from tilewright.flow.parameters import anchor_paths, check_known, validate
from tilewright.flow.sockets import SocketParameters, in_socket, socket_values
from tilewright.flow.sources import blaming_user_code, find_generator
from tilewright.formats import read_config
from tilewright.hdl.keywords import KEYWORDS
from tilewright.hls.budget.limits import PARTS
from tilewright.hls.interface.design import PlainFunction
from tilewright.hls.targets import find_target
from tilewright.hls.values.platform import Platform
from tilewright.soc import Accelerator
from tilewright.soc.names import check_name
from tilewright.soc.registry import SOCKETS
from tilewright.synth.closure import Closure, read_closure

_CLOCKS_MHZ = (0.001, 2000)


def build(
    design: object,
    parameters: Mapping[str, object] | None = None,
    *,
    config: str | Path | None = None,
    name: str | None = None,
    target: str = "xcup",
    clock: float | None = None,
    socket: str = "axi",
    dma: bool = False,
    closure: Closure | str | Path | None = None,
    example: Example = None,
    calibration: str | Path | None = None,
) -> Accelerator:
    """Compile `design`: a shipped name, `FILE.py[:NAME]`, a model's file, a function, a kernel or a `Generator`.

    A plain function needs an `example`: its arguments by name, as arrays, numbers or the `Path`s of data files.
    They give the types and the shapes, and are the default job.
    `parameters` win over those in the TOML file `config`. `clock` is in MHz. `dma` acts as that parameter.
    `closure` is what `synth` or `run` found with `close`, or its file, and gives the Verilog that was routed.
    If the design or Tilewright has changed since, it is still applied, with an `InputWarning`.
    `calibration` is a .npy or .npz file of typical inputs, with which a float ONNX model is quantised.
    """
    if socket not in SOCKETS:
        raise InputError(f"The socket must be one of {', '.join(SOCKETS)}, not {socket!r}.")
    default_clock = find_target(target).clock_mhz
    clock = default_clock if clock is None else float(clock)
    if not _CLOCKS_MHZ[0] <= clock <= _CLOCKS_MHZ[1]:
        raise InputError(f"The clock must be from {_CLOCKS_MHZ[0]} to {_CLOCKS_MHZ[1]} MHz, not {clock:g}.")
    if name is not None:
        check_name(name, "module")

    generator = with_example(find_generator(design, calibration), example, config)
    own = generator.parameters.model_fields
    values = anchor_paths(generator.parameters, read_config(config), Path(config).parent) if config else {}
    values |= parameters or {}
    for_socket = socket_values(values, own)
    check_known(values.keys() - for_socket.keys(), own, generator.name)
    bus = validate(SocketParameters, for_socket)
    with blaming_user_code():
        chosen = validate(generator.parameters, values)
    # One value may leave other parameters out, whose names are then free for the socket.
    for_socket = socket_values(values, [key for key, _ in chosen])
    # Only a file's own name is recorded, so that the outputs do not depend on where it lies.
    record = {key: value.name if isinstance(value, Path) else value for key, value in chosen}
    unset = {key: "" for key in record if key.startswith("most_")} | dict.fromkeys(PARTS)
    record = {key: value for key, value in record.items() if (key, value) not in unset.items()}

    def rebuild(margins: Mapping[str, float], in_logic: Sequence[str] = ()) -> Accelerator:
        closing = tuple(margins.items()), tuple(in_logic)
        platform = Platform(target, clock, bus.address_bits, *closing, **SOCKETS[socket].platform(bus))
        with blaming_user_code():
            compiled = generator.build(chosen, platform)
        module = f"{compiled.name}_top" if name is None and compiled.name in KEYWORDS else name
        built = in_socket(
            compiled,
            socket,
            module,
            for_socket,
            to_jsonable_python({**record, **compiled.chosen}, fallback=str),
            dma=dma,
        )
        return replace(built, rebuild=rebuild)

    if closure is None:
        return rebuild({})
    closed = read_closure(closure)
    closed.check_platform(target, clock)
    built = replace(rebuild(closed.margins_ns, closed.in_logic), seed=closed.seed)
    closed.compare_verilog(built.verilog)
    return built


def as_accelerator(design: object, target: str = Platform.target) -> Accelerator:
    """`design` itself if `build` made it, and else built for `target` with every other default."""
    return design if isinstance(design, Accelerator) else build(design, target=target)


def for_job(
    design: object, inputs: Inputs, settings: Settings, **choices: Any
) -> tuple[Accelerator, Inputs, Settings]:
    """`design`, built unless it is, and what is left of the job once a plain function has taken its example."""
    if isinstance(design, Accelerator):
        return design, inputs, settings
    if not isinstance(generator := find_generator(design, choices.pop("calibration", None)), PlainFunction):
        return build(generator, **choices), inputs, settings
    example, addresses = split(generator, inputs, settings)
    example = {**(choices.pop("example", None) or {}), **example}
    return build(generator, example=example, **choices), None, cast(Settings, addresses)
