"""The `import` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tilewright.cli import options as o
from tilewright.cli.console import command


def import_weights(
    design: o.Design,
    folder: o.Folder,
    weights: Annotated[
        str, Option(metavar="FILE|MODEL", help="A .safetensors or .npz file, or a Hugging Face model's name.")
    ],
    calibration: Annotated[
        list[Path], Option(metavar="FILE.npy", help="Real inputs of the block; may be repeated.")
    ],
    prefix: Annotated[str, Option(metavar="NAME", help="The block in the file, such as layer1.1.")] = "",
    norm: Annotated[
        str | None,
        Option(
            metavar="NAME|none", help="For a single layer, the batch norm to fold, where names do not tell."
        ),
    ] = None,
    epsilon: Annotated[
        float | None, Option(metavar="E", help="Batch norm's; 1e-5 by default, or 1e-3 for Keras's names.")
    ] = None,
    parameters: o.Parameters = None,
    settings: o.Settings = None,
    as_json: o.Json = False,
) -> None:
    """Turn trained weights into a design's inputs and settings."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        chosen = o.assigned("-p", parameters)
        found = flow.import_weights(
            design,
            folder,
            weights,
            prefix,
            calibration,
            chosen,
            o.registers(settings),  # type: ignore[arg-type]  # `import_weights` refuses all but integers.
            norm=norm,
            epsilon=epsilon,
        )
        console.show(found.to_json(), tables.with_files(found.to_text(), found.files))
