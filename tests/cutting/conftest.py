import pytest

from tests.cutting.judging import with_sound
from tests.support.clips import numbered_clip


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """4 s at 25 frames a second with B-frames, a keyframe each second, and AAC."""
    folder = tmp_path_factory.mktemp("talk")
    options = {"x264-params": "keyint=25:min-keyint=25:scenecut=0:b-adapt=0:bframes=3"}
    return with_sound(
        numbered_clip(folder / "mute.mp4", 100, fps=25, options=options), folder / "talk.mp4", 4
    )


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.mp4"
