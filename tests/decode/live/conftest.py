import threading
from functools import cache

import pytest

from tests.support.clips import numbered_clip
from tests.support.live import wait_until

FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}
# A file's name, and how it is written.
STREAMS = {
    "h264.ts": {},
    "plain.ts": {"options": {"g": "15", "bf": "0", "sc_threshold": "0"}},
    "open.ts": {"options": {"g": "15", "x264-params": "open-gop=1"}},
    "refresh.ts": {"options": {"g": "15", "bf": "0", "intra-refresh": "1"}},
    "hevc.ts": {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=15:pools=none"}},
    "mpeg2.ts": {"codec": "mpeg2video", "options": {"g": "15", "bf": "2"}},
    "h264.mp4": {"mux": FRAGMENTS},
    "relative.mp4": {"mux": {"movflags": "frag_every_frame+empty_moov+default_base_moof"}},
    "cmaf.mp4": {"mux": {"movflags": "empty_moov+negative_cts_offsets", "frag_duration": "130000"}},
    "head-start.mp4": {"mux": {"movflags": "frag_keyframe"}},
    "vp8.webm": {"codec": "libvpx", "options": {"g": "15", "deadline": "realtime"}, "mux": {"live": "1"}},
    "h264.mkv": {"mux": {"live": "1"}},
    "h264.flv": {},
    "h264.nut": {},
    "jpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
}


@pytest.fixture(scope="session")
def stream(tmp_path_factory):
    """The bytes of three seconds at 30 frames a second, by name."""
    folder = tmp_path_factory.mktemp("live")

    @cache
    def make(name):
        how = {"options": {"g": "15", "sc_threshold": "0"}, **STREAMS[name]}
        return numbered_clip(folder / name, 90, **how).read_bytes()

    make.names = list(STREAMS)
    return make


@pytest.fixture(autouse=True)
def leaves_no_thread():
    yield
    wait_until(lambda: "framewire-watch" not in [thread.name for thread in threading.enumerate()])
