"""What a user does and sees on the page."""

import base64

from tests.server.helpers import number_on
from tests.support.needs import need_module
from tests.support.server import PATIENCE

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 560}
_DROP = """async ([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
_PAINTED = """(video) => {
    const size = {width: video.videoWidth, height: video.videoHeight};
    const canvas = Object.assign(document.createElement("canvas"), size);
    canvas.getContext("2d").drawImage(video, 0, 0);
    return canvas.toDataURL();
}"""


def expect(page, selector):
    api = need_module("playwright.sync_api")
    api.expect.set_options(timeout=PATIENCE * 1000)
    return api.expect(page.locator(selector))


def drop(page, path, name="clip.mp4"):
    page.evaluate(_DROP, [name, base64.b64encode(path.read_bytes()).decode()])


def open_video(page, path, name="clip.mp4"):
    drop(page, path, name)
    expect(page, "#result").to_be_visible()


def enter(page, name, value):
    """Type into a field, and leave it."""
    page.fill(f"[name={name}]", value)
    page.locator(f"[name={name}]").blur()


def generate(page, prompt, **fields):
    page.click("#tab-generate")
    for name, value in {"prompt": prompt, **fields}.items():
        page.fill(f"#generate-form [name={name}]", value)
    page.click("#generate-form .start")


def download(page, selector):
    """The name and the bytes of what a link saves."""
    with page.expect_download() as saved:
        page.click(selector)
    return saved.value.suggested_filename, saved.value.path().read_bytes()


def shown_frames(page):
    return [number_on(image.get_attribute("src")) for image in page.locator("#frames img").all()]


def beside_player(page):
    return number_on(page.get_attribute("#shown", "src"))


def in_player(page):
    """The number on the frame that the Source player has painted."""
    expect(page, "#player").to_be_visible()
    return number_on(page.locator("#player").evaluate(_PAINTED))
