"""Frame interpolation and upscaling, as filters over a stream of frames."""

from framewire.enhance.enhancer import Enhancer
from framewire.enhance.options import Enhancement

__all__ = ["Enhancement", "Enhancer"]
