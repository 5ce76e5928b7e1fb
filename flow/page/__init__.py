"""The self-contained HTML report, and the SVG drawings that it shares with `explore`."""
