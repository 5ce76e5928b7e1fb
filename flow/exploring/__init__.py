"""Sweeps over a design's parameters."""

from tilewright.flow.exploring.points import Exploration, Point
from tilewright.flow.exploring.sweep import explore

__all__ = ["Exploration", "Point", "explore"]
