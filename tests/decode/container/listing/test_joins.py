"""Recordings that lie end to end give the frames of each, as if they had been read one by one."""

from functools import cache

import numpy as np
import pytest

import framewire as fw
from tests.support import holes
from tests.support.clips import ffmpeg, painted_numbers, plain_decode
from tests.support.holes import MPEG2, MPEG4, VP9, X264

FRAMES = 20
OTHER_PID = f"{X264} -mpegts_start_pid 400"
FRAGMENTED = f"{X264} -movflags frag_keyframe+empty_moov"
JOINS = {
    "pid.ts": (X264, OTHER_PID),
    "pid-and-back.ts": (X264, f"{OTHER_PID} -output_ts_offset 0.8", f"{X264} -output_ts_offset 1.6"),
    "programme.ts": (X264, f"{MPEG2} -mpegts_start_pid 400 -mpegts_service_id 7 -mpegts_pmt_start_pid 3000"),
    "codecs.ts": (X264, MPEG2, X264),
    "codecs.m2ts": (X264, MPEG2),
    "stream-id.mpg": (MPEG2, X264),
    "codecs.vob": (MPEG2, MPEG4),
    "chained.ogv": ("-q:v 6", "-q:v 9 -an -serial_offset 5"),
    "parameters.mkv": (X264, f"{X264} -profile:v baseline"),
    "codecs.mkv": (X264, VP9),
    "codecs.flv": (f"{X264} -an", "-q:v 4 -an"),
    "fragments.mp4": (FRAGMENTED, FRAGMENTED),
}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    @cache
    def one(suffix, place, options):
        numbers = range(FRAMES * place, FRAMES * (place + 1))
        return holes.write(tmp_path_factory.mktemp("part") / f"a.{suffix}", options, numbers)

    return lambda suffix, *options: [one(suffix, *part) for part in enumerate(options)]


def joined(paths):
    return b"".join(path.read_bytes() for path in paths)


@pytest.mark.parametrize("name", JOINS)
def test_every_recording_is_read(recordings, name):
    paths = recordings(name.split(".")[1], *JOINS[name])
    data, pixels = joined(paths), np.concatenate([plain_decode(path)[0] for path in paths])
    clip = fw.load_video(data, num_frames=1000, strict=True)
    assert np.array_equal(clip.frames, pixels)
    assert clip.timestamps == pytest.approx(np.arange(len(pixels)) / holes.RATE, abs=0.081)
    assert np.array_equal(fw.load_video(data, first=FRAMES + 3).frames, pixels[: FRAMES + 3])


def test_matroska_files_of_one_kind_keep_the_fast_path(recordings):
    clip = fw.load_video(joined(recordings("mkv", X264, X264)), indices=[3, 37], strict=True)
    assert (painted_numbers(clip.frames), clip.report.fallback) == ([3, 37], None)
    assert clip.timestamps == pytest.approx([0.12, 1.48])


def test_the_first_recording_leads_although_the_second_is_larger(recordings):
    data = joined(recordings("ts", f"{X264} -an", f"{OTHER_PID} -s 384x256"))
    assert painted_numbers(fw.load_video(data, num_frames=1000).frames) == list(range(2 * FRAMES))


def test_a_video_that_runs_beside_ours_and_outlasts_it_is_not_joined_on(recordings, tmp_path):
    [short] = recordings("ts", X264)
    long = holes.write(tmp_path / "long.ts", X264, range(100, 160))
    ffmpeg("-i", short, "-i", long, "-map", "0:v", "-map", "1:v", "-c", "copy", tmp_path / "both.ts")
    for stream, numbers in enumerate([range(FRAMES), range(100, 160)]):
        clip = fw.load_video(tmp_path / "both.ts", num_frames=1000, stream=stream, strict=True)
        assert (painted_numbers(clip.frames), clip.report.notes()) == (list(numbers), [])


def test_a_second_plain_mp4_is_reported_as_left_out(recordings):
    clip = fw.load_video(joined(recordings("mp4", X264, X264)), num_frames=1000)
    assert painted_numbers(clip.frames) == list(range(FRAMES))
    assert [(damage.start, damage.end) for damage in clip.report.damage] == [(0.8, None)]
    assert "another file" in clip.report.damage[0].reason


def test_a_cut_recording_before_a_join_is_reported(recordings):
    first, second = (path.read_bytes() for path in recordings("flv", *JOINS["codecs.flv"]))
    clip = fw.load_video(first[: len(first) * 2 // 3] + second, num_frames=1000)
    assert painted_numbers(clip.frames)[-FRAMES:] == list(range(FRAMES, 2 * FRAMES))
    assert clip.report.damage
