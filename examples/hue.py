"""A library kernel as a design of its own. Try `-p hue=aie -p lanes=4`."""

from tilewright.generators.color_detect.reference import hue_of
from tilewright.hls import Video, design
from tilewright.hls.library.vision import RGBA, rgba2hue


@design(reference=lambda x, hue: hue_of(x, hue))
def hue_map(x: Video(RGBA), hue="opencv"):
    """The hue of each pixel."""
    return rgba2hue(x, hue)
