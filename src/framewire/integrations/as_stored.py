"""How decord, torchcodec and LeRobot read a video: as it is stored, where framewire follows a player."""

from framewire.decode.options import VideoKeywords
from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.coded import CodedVideo
from framewire.limits import Limits
from framewire.sampling.size import Size

# They leave HDR as it is coded, and take untagged video of any size for BT.601. They bound neither a source
# nor a result, and their signatures have no place to raise a limit.
AS_STORED = VideoKeywords(
    tone_map=False,
    color_matrix="bt601",
    limits=Limits(max_source_bytes=None, max_output_frames=None, max_output_bytes=None),
)


def stored_start(video: OpenedVideo) -> float:
    """The first frame's time on the stream's own clock."""
    return video.index.origin if isinstance(video, CodedVideo) else 0.0


def stored_size(video: OpenedVideo) -> Size:
    """After the container's crop and rotation, and without making the pixels square."""
    view = video.view
    if view.pixel_aspect == 1:
        return view.size
    width = view.crop.width if view.crop else video.info().stored_width
    shown = view.orientation.turn(view.size)
    return view.orientation.turn(Size(width or shown.width, shown.height))
