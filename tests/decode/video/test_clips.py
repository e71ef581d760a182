"""A single frame is given without a copy, and must still be the caller's alone."""

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import numbered_clip, plain_decode


@pytest.mark.parametrize("size", [(128, 64), (98, 64)])
@pytest.mark.parametrize(("codec", "format"), [("libx264", "yuv420p"), ("png", "rgb24"), ("ffv1", "bgr0")])
def test_frames_may_be_kept_and_changed(tmp_path, codec, format, size):
    path = numbered_clip(tmp_path / "a.nut", 20, size=size, codec=codec, pix_fmt=format)
    expected, _ = plain_decode(path)
    with fw.open_video(path) as video:
        video[3][:] = 0
        assert np.array_equal(video[3], expected[3])
        kept = [video[index][:, :] for index in range(20)]
    assert all(frame.flags.c_contiguous and frame.flags.writeable for frame in kept)
    assert np.array_equal(kept, expected)
