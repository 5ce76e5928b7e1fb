"""Colour detection in C, for a CPU to be compared with."""

_HUES = {
    "opencv": "((top == r ? g - b : top == g ? b - r + 2 * d : r - g + 4 * d)"
    " * ((1048576 + 3 * d) / (6 * d)) + 2048) >> 12",
    "aie": "((top == g ? 171 : top == r ? 1 : 341) * 512"
    " + (top == g ? b - r : top == r ? g - b : r - g) * (43520 / d)) >> 10",
}
_SOURCE = """\
for (int n = 0; n < height * width; n++, x += 4, y += 4) {{
    const int r = x[0], g = x[1], b = x[2];
    const int top = r > g ? (r > b ? r : b) : (g > b ? g : b);
    const int d = top - (r < g ? (r < b ? r : b) : (g < b ? g : b));
    const int hue = d == 0 ? 0 : {hue};
    const int kept = (uint8_t)(hue - low1) <= (uint8_t)(high1 - low1)
                     || (uint8_t)(hue - low2) <= (uint8_t)(high2 - low2);
    y[0] = kept ? r : 0, y[1] = kept ? g : 0, y[2] = kept ? b : 0, y[3] = x[3];
}}
"""


def software(arithmetic: str) -> str:
    return _SOURCE.format(hue=_HUES[arithmetic])
