"""What real Chromium makes of the files and of the stream."""

import numpy as np
import pytest

from framewire.encode.live.stream import StreamEncoder
from framewire.encode.text import to_base64, to_data_url
from framewire.encode.video.files import encode_video
from tests.encode.playback import BARS, colour_bars, numbered, numbers, tone
from tests.support.browser import chromium

pytestmark = pytest.mark.extras

_PAGE = """<video></video><script>
const video = document.querySelector("video");
const once = (target, name) => new Promise((resolve, reject) => {
  target.addEventListener(name, resolve, {once: true});
  video.addEventListener("error", () => reject(new Error(video.error.message)));
  setTimeout(() => reject(new Error(`no ${name} event`)), 30000);
});
let source, buffer;
async function playFile(url) {
  video.src = url;
  await Promise.all([once(video, "ended"), video.play()]);
}
async function openStream(type) {
  source = new MediaSource();
  video.src = URL.createObjectURL(source);
  await once(source, "sourceopen");
  buffer = source.addSourceBuffer(type);
}
async function append(base64) {
  buffer.appendBuffer(Uint8Array.from(atob(base64), letter => letter.charCodeAt(0)));
  await once(buffer, "updateend");
  const ranges = video.buffered;
  return Array.from({length: ranges.length}, (_, i) => [ranges.start(i), ranges.end(i)]);
}
async function playToEnd() {
  source.endOfStream();
  await Promise.all([once(video, "ended"), video.play()]);
}
// On a busy machine the sound ends before the last frames are drawn.
async function drawLastFrame() {
  video.currentTime = video.duration - 0.01;
  await once(video, "seeked");
}
function row() {
  const context = new OffscreenCanvas(video.videoWidth, video.videoHeight).getContext("2d");
  context.drawImage(video, 0, 0);
  return [...context.getImageData(0, 8, video.videoWidth, 1).data];
}
</script>"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.set_content(_PAGE)
        yield page


def on_screen(page):
    """One row of the picture, as a video of one frame."""
    return np.array(page.evaluate("row()")).reshape(1, 1, -1, 4)[..., :3]


@pytest.mark.parametrize("codec", ["h264", "vp9", "av1"])
def test_a_file_plays_to_its_end_with_sound_and_true_colours(page, codec):
    data = encode_video(colour_bars(12), fps=24, codec=codec, audio=tone(1, 24000), sample_rate=24000)
    page.evaluate("playFile", to_data_url(data))
    assert page.evaluate("video.duration") == pytest.approx(0.5, abs=0.02)
    assert page.evaluate("video.getVideoPlaybackQuality().totalVideoFrames") == 12
    assert page.evaluate("video.webkitAudioDecodedByteCount") > 0
    errors = np.abs(on_screen(page)[0, 0, 16::32] - BARS).max(axis=0)
    # Chromium's software conversion caps BT.709's blue factor of 2.11 at 2. BT.601 would put green 20 out.
    assert (errors <= [3, 3, 14]).all()


@pytest.mark.parametrize("sample_rate", [None, 24000])
def test_the_first_chunk_shows_before_the_second_is_written(page, sample_rate):
    stream = StreamEncoder(fps=24, sample_rate=sample_rate)
    audio = tone(0.5, sample_rate) if sample_rate else None
    first = stream.write(numbered(12, 100), audio)
    page.evaluate("openStream", stream.mime_type)
    # The sound's last 64 ms at most are still in the AAC encoder.
    (buffered,) = page.evaluate("append", to_base64(first))
    assert buffered == pytest.approx([0, 0.5], abs=0.065 if sample_rate else 0.001)
    page.evaluate("video.play()")
    page.wait_for_function("video.currentTime > 0.2")
    assert 102 <= numbers(on_screen(page))[0] <= 111

    (buffered,) = page.evaluate("append", to_base64(stream.write(numbered(12, 112), audio) + stream.close()))
    assert buffered == pytest.approx([0, 1], abs=0.001)
    page.evaluate("playToEnd()")
    assert page.evaluate("video.getVideoPlaybackQuality().totalVideoFrames") == 24
    assert (page.evaluate("video.webkitAudioDecodedByteCount") > 0) == bool(sample_rate)
    page.evaluate("drawLastFrame()")
    assert numbers(on_screen(page)) == [123]


def test_a_viewer_joins_at_a_later_chunk(page):
    stream = StreamEncoder(fps=24, sample_rate=48000)
    # This type, from before the first write, must serve as well as the exact one.
    page.evaluate("openStream", stream.mime_type)
    chunks = [stream.write(numbered(12, start), tone(0.5, 48000)) for start in (0, 12, 24)]
    (buffered,) = page.evaluate("append", to_base64(stream.init_segment + chunks[2] + stream.close()))
    assert buffered == pytest.approx([1, 1.5], abs=0.065)
    page.evaluate("start => { video.currentTime = start }", buffered[0])
    page.evaluate("playToEnd()")
    page.evaluate("drawLastFrame()")
    assert numbers(on_screen(page)) == [35]
