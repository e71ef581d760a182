"""Writing: a model's output as files, live streams, images and realtime frames."""

from framewire.encode.destination import WriteFailed
from framewire.encode.files import encode_video, save_video
from framewire.encode.images import encode_image, save_images
from framewire.encode.options import EncodeOptions, PixelOptions
from framewire.encode.pixels import iter_pixels
from framewire.encode.realtime import FrameBatch, FrameEncoder
from framewire.encode.realtime_decoder import FrameDecoder
from framewire.encode.shapes import split_batch
from framewire.encode.stream import StreamEncoder
from framewire.encode.text import to_base64, to_data_url

__all__ = [
    "EncodeOptions",
    "FrameBatch",
    "FrameDecoder",
    "FrameEncoder",
    "PixelOptions",
    "StreamEncoder",
    "WriteFailed",
    "encode_image",
    "encode_video",
    "iter_pixels",
    "save_images",
    "save_video",
    "split_batch",
    "to_base64",
    "to_data_url",
]
