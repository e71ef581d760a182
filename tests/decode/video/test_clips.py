"""A single frame is given without a copy, and must still be the caller's alone."""

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import numbered_clip, plain_decode
from tests.support.needs import case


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


@pytest.mark.parametrize("source", ["pixel-shape-changes.ts", "pq.mp4", "cropped.mov", "joined", "retagged"])
def test_a_loop_over_single_frames_follows_every_change(tmp_path, source):
    if source in ("joined", "retagged"):
        later = ((64, 64), "bt470bg") if source == "joined" else ((96, 64), "bt709")
        pieces = [
            numbered_clip(
                tmp_path / f"{n}.ts", 5, size=size, options={"x264-params": f"colormatrix={matrix}"}
            )
            for n, (size, matrix) in enumerate((((96, 64), "bt470bg"), later))
        ]
        data = b"".join(piece.read_bytes() for piece in pieces)
    else:
        data = case(source).read_bytes()
    with fw.open_video(data, color_matrix="bt2020") as video:
        indices = np.linspace(0, len(video) - 1, 10).astype(int).tolist()
        expected = fw.load_video(data, indices=indices, color_matrix="bt2020").frames
        assert np.array_equal([video[index] for index in indices], expected)
        assert np.array_equal([video.read(indices=[index]).frames[0] for index in indices], expected)
