"""Real Chromium shows none of the frames that a copy's edit list hides."""

import numpy as np
import pytest

import framewire as fw
from tests.support.browser import chromium
from tests.support.clips import painted_numbers

pytestmark = pytest.mark.extras

_PLAY = """async url => {
    const video = document.body.appendChild(document.createElement("video")), rows = [];
    const once = name => new Promise((resolve, reject) => {
        video.addEventListener(name, resolve, {once: true});
        video.onerror = () => reject(new Error(video.error.message));
    });
    const look = () => {
        const pen = new OffscreenCanvas(video.videoWidth, video.videoHeight).getContext("2d");
        pen.drawImage(video, 0, 0);
        rows.push([...pen.getImageData(0, 8, video.videoWidth, 1).data]);
    };
    const watch = () => video.requestVideoFrameCallback(() => { look(); watch(); });
    video.src = url;
    await new Promise(resolve => video.requestVideoFrameCallback(resolve));
    look();
    watch();
    await Promise.all([once("ended"), video.play()]);
    // On a busy machine the sound ends before the last frames are drawn.
    video.currentTime = video.duration - 0.01;
    await once("seeked");
    look();
    return [video.duration, rows];
}"""


def test_a_copy_plays_from_its_first_frame_to_its_last(talk, out):
    assert "edit list hides" in fw.cut(talk, out, start=1.4, end=2.1, copy=True).report.repairs[0]
    with chromium() as browser, browser.new_page() as page:
        duration, rows = page.evaluate(_PLAY, fw.to_data_url(out.read_bytes()))
    numbers = painted_numbers(np.reshape(rows, (len(rows), 1, -1, 4)))
    assert (numbers[0], min(numbers), max(numbers), numbers[-1]) == (35, 35, 52, 52)
    # Chromium counts a hidden frame at the end, and holds the last shown one for it.
    assert 0.72 <= duration <= 0.76
