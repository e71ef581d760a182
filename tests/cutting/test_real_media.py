"""A cut from the middle of every real video."""

import json

import numpy as np
import pytest

import framewire as fw
from tests.cutting.judging import RATE, described, difference, time_in_noise
from tests.support.needs import media

pytestmark = pytest.mark.slow
NAMES = list(json.loads(media("expected.json").read_text()))
SMALL = {"stride": 1, "width": 64, "height": 64}


@pytest.mark.parametrize("name", NAMES)
def test_a_cut_is_its_span(name, out):
    source, info = media(name), fw.probe(media(name))
    start = min(0.3, info.duration / 3)
    span = {"start": start, "end": start + 0.15}
    quick = {} if info.codec == "vp8" else {"codec_options": {"preset": "ultrafast"}}
    cut = fw.cut(source, out, copy="auto", **quick, **span)
    wanted, got = fw.load_video(source, **span, **SMALL), fw.load_video(out, **SMALL)
    assert difference(got.frames, wanted.frames) <= (0 if cut.copied else 3)
    assert got.timestamps == pytest.approx(np.maximum(wanted.timestamps - cut.start, 0), abs=2e-5)
    assert got.info.duration == pytest.approx(cut.end - cut.start, abs=1e-4)
    for fact in ("width", "height", "rotation", "hdr", "audio_channels"):
        assert getattr(got.info, fact) == getattr(info, fact)
    (stream,) = described(out, "-select_streams", "v", "-count_frames")
    assert int(stream["nb_read_frames"]) == cut.num_frames == len(wanted)
    if info.has_audio:
        whole, part = (
            fw.load_audio(it, end=2, channels=1, sample_rate=RATE).samples[0] for it in (source, out)
        )
        own = whole[round(cut.start * RATE) :][: len(part)]
        assert np.abs(own).max() < 1e-3 or abs(time_in_noise(part, own)) <= 0.001
