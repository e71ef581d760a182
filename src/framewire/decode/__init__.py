"""Reading: from bytes to an index, a plan, decoded frames, and pictures or sound."""

from framewire.decode.calls import iter_video, load, load_audio, load_image, load_video, plan, probe

__all__ = ["iter_video", "load", "load_audio", "load_image", "load_video", "plan", "probe"]
