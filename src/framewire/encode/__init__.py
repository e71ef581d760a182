"""Writing: a model's output as files, live streams, images and realtime frames."""

from framewire.encode.destination import WriteFailed
from framewire.encode.images import encode_image, save_images
from framewire.encode.live.realtime import FrameBatch, FrameEncoder
from framewire.encode.live.realtime_decoder import FrameDecoder
from framewire.encode.live.stream import StreamEncoder
from framewire.encode.options import EncodeOptions, PixelOptions
from framewire.encode.tensors.pixels import iter_pixels
from framewire.encode.tensors.shapes import split_batch
from framewire.encode.text import to_base64, to_data_url
from framewire.encode.video.files import encode_video, save_video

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
