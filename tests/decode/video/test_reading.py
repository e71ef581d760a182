"""One open video, read more than once."""

import pytest

from framewire.decode.context import start_read
from framewire.decode.options import PROBE
from framewire.decode.video.reading import open_reader
from framewire.sampling.options import Sampling, Sizing
from tests.support.clips import numbered_clip, painted_numbers


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("reading") / "clip.mp4", 60, options={"g": "20"})


def test_an_open_video_serves_several_reads(video):
    with open_reader(start_read({}, PROBE), video) as reader:
        for indices in ([45, 3], [21], [3, 59]):
            assert painted_numbers(reader.read(Sampling(indices=indices), Sizing()).frames) == indices


def test_a_failed_read_does_not_stop_the_next(video):
    faults = [ZeroDivisionError()]

    def progress(done, total):
        if faults:
            raise faults.pop()

    sampling = Sampling(indices=[5, 25, 45])
    with open_reader(start_read({"progress": progress, "threads": 2}, PROBE), video) as reader:
        with pytest.raises(ZeroDivisionError):
            reader.read(sampling, Sizing())
        assert painted_numbers(reader.read(sampling, Sizing()).frames) == [5, 25, 45]
