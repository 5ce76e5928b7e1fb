"""The folder that a simulation runs in."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tilewright.errors import ToolError
from tilewright.formats.files import replacing


@contextmanager
def scratch_folder(waves: Path | None) -> Iterator[Path]:
    """Nothing in it is kept but the waveform, which goes to `waves` if the block ends well."""
    try:
        with tempfile.TemporaryDirectory(prefix="tilewright-") as name:
            yield Path(name)
            if waves:
                with replacing(waves) as target:
                    shutil.move(Path(name, "dump.vcd"), target)
    except OSError as error:
        raise ToolError(
            f"Cannot use the bench's files in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with free space."
        ) from error
