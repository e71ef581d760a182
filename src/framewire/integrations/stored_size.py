"""The size at which other decoders give frames: they do not make pixels square, as a player does."""

from framewire.decode.video.base import OpenedVideo
from framewire.sampling.size import Size


def stored_size(video: OpenedVideo) -> Size:
    """After the container's crop and rotation."""
    view = video.view
    if view.pixel_aspect == 1:
        return view.size
    width = view.crop.width if view.crop else video.info().stored_width
    shown = view.orientation.turn(view.size)
    return view.orientation.turn(Size(width or shown.width, shown.height))
