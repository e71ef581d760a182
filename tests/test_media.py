"""Clips and audio as people look at them."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support.needs import need_module

COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255)]
TONE = np.sin(np.arange(8000, dtype=np.float32) / 9) * np.float32([[0.5], [-0.25]])


@pytest.fixture
def coloured():
    return fw.load_video([np.full((60, 100, 3), colour, np.uint8) for colour in COLOURS])


def tile_corners(sheet, colour):
    rows, columns = np.nonzero((np.asarray(sheet) == colour).all(axis=2))
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def played(page):
    return fw.load_audio(re.search(r'<audio controls src="([^"]+)"', page)[1])


def test_numpy_takes_a_clip_for_its_frames(coloured):
    assert np.asarray(coloured) is coloured.frames
    assert not np.shares_memory(np.array(coloured), coloured.frames)
    assert np.asarray(coloured, np.float32)[:, 0, 0].tolist() == [list(colour) for colour in COLOURS]
    assert np.stack([coloured, coloured]).shape == (2, 5, 60, 100, 3)


def test_a_contact_sheet_has_the_frames_in_reading_order(coloured):
    sheet = coloured.contact_sheet(columns=2, width=200)
    boxes = [tile_corners(sheet, colour) for colour in COLOURS]
    assert {(right - left, bottom - top) for left, top, right, bottom in boxes} == {(200, 120)}
    assert boxes == sorted(boxes, key=lambda box: (box[1], box[0]))
    assert (len({box[0] for box in boxes}), len({box[1] for box in boxes})) == (2, 3)


@pytest.mark.parametrize("keywords", [{"columns": 0}, {"width": 1.5}])
def test_a_senseless_sheet_is_refused(coloured, keywords):
    with pytest.raises(fw.InvalidRequest, match=next(iter(keywords))):
        coloured.contact_sheet(**keywords)


def test_a_notebook_is_given_no_more_of_a_long_clip_than_of_a_short_one():
    sizes = {
        Image.open(io.BytesIO(fw.load_video(frames, num_frames=len(frames))._repr_jpeg_())).size
        for frames in (np.zeros((32, 8, 8, 3), np.uint8), np.zeros((500, 8, 8, 3), np.uint8))
    }
    assert len(sizes) == 1


def test_the_player_holds_the_samples():
    heard = played(fw.Audio(samples=TONE, sample_rate=8000)._repr_html_())
    assert heard.sample_rate == 8000
    assert np.abs(heard.samples - TONE).max() < 1e-4


def test_the_player_of_long_audio_says_that_it_has_only_the_start():
    page = fw.Audio(samples=np.tile(TONE, 70), sample_rate=8000)._repr_html_()
    assert played(page).duration == 60
    assert "&lt;Audio of 70.00 s" in page
    assert "first 60 s" in page


def test_the_player_stays_small_whatever_the_rate_and_channels():
    page = fw.Audio(samples=np.zeros((6, 48_000 * 30), np.float32), sample_rate=48_000)._repr_html_()
    assert len(page) < 6e6
    assert f"first {played(page).duration:g} s" in page


@pytest.mark.extras
def test_a_real_notebook_shows_both(clip, tmp_path, monkeypatch):
    need_module("ipykernel")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    kernel, client = need_module("jupyter_client.manager").start_new_kernel(kernel_name="python3")
    messages = []
    try:
        for cell in (
            f"import framewire as fw, numpy as np; fw.load_video({str(clip)!r}, num_frames=4)",
            "fw.Audio(samples=np.zeros((1, 800), np.float32), sample_rate=8000)",
        ):
            client.execute_interactive(cell, timeout=60, output_hook=messages.append)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    frames, audio = (each["content"]["data"] for each in messages if each["msg_type"] == "execute_result")
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(frames["image/jpeg"]))), np.float32)
    assert np.abs(shown - np.asarray(fw.load_video(clip, num_frames=4).contact_sheet())).mean() < 6
    assert played(audio["text/html"]).duration == 0.1
