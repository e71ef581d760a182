"""The keywords of `load_subtitles`."""

from framewire._core.options import Groups
from framewire.decode.options import PROBE, ProbeKeywords

SUBTITLES: Groups = PROBE


class SubtitleKeywords(ProbeKeywords): ...
