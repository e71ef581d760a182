"""decord 0.6's interface, over `framewire.open_video`.

The files have the names of decord's, since programs import from those too. `standing_in.py` and
`path_entry/` make `import decord` give this package.
"""

from framewire.integrations.decord import bridge as bridge
from framewire.integrations.decord import logging as logging
from framewire.integrations.decord import ndarray as ndarray
from framewire.integrations.decord._ffi.base import DECORDError, DECORDLimitReachedError
from framewire.integrations.decord.ndarray import cpu, gpu
from framewire.integrations.decord.standing_in import install
from framewire.integrations.decord.unsupported import AudioReader as AudioReader
from framewire.integrations.decord.unsupported import AVReader as AVReader
from framewire.integrations.decord.unsupported import VideoLoader as VideoLoader
from framewire.integrations.decord.video_reader import VideoReader

__all__ = ["DECORDError", "DECORDLimitReachedError", "VideoReader", "bridge", "cpu", "gpu", "install", "nd"]
__version__ = "0.6.0"

nd = ndarray
