"""A real, headless Chromium, driven by Playwright."""

import base64
from contextlib import contextmanager

import numpy as np

from tests.support.needs import need_module, need_program

_FLAGS = [
    "--autoplay-policy=no-user-gesture-required",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    """The Chromium on PATH, as a Playwright browser. Starting it takes seconds: share it within a module.

    Playwright runs an event loop on this thread until the block ends, so `asyncio.run` fails inside it.
    """
    program = need_program("chromium", "chromium-browser", "google-chrome")
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


_DRAW = """async (files) => {
    const drawn = (picture, width, height) => {
        const pen = new OffscreenCanvas(width, height).getContext("2d", {willReadFrequently: true});
        pen.fillStyle = "white";
        pen.fillRect(0, 0, width, height);
        pen.drawImage(picture, 0, 0);
        return [height, width, new Uint8Array(pen.getImageData(0, 0, width, height).data).toBase64()];
    };
    const frames = async ([text, type]) => {
        const data = Uint8Array.fromBase64(text), found = [];
        if (type) {
            const decoder = new ImageDecoder({data, type});
            await decoder.tracks.ready;
            await decoder.completed;
            while (found.length < decoder.tracks.selectedTrack.frameCount) {
                const {image} = await decoder.decode({frameIndex: found.length});
                found.push(drawn(image, image.displayWidth, image.displayHeight));
                image.close();
            }
            return found;
        }
        const image = new Image();
        image.src = URL.createObjectURL(new Blob([data]));
        await image.decode();
        return [drawn(image, image.naturalWidth, image.naturalHeight)];
    };
    const all = [];
    for (const file of files) all.push(await frames(file).catch(() => []));
    return all;
}"""


def draw_images(browser, files):
    """For each (bytes, MIME type), every frame as RGB over white. Without a type, what an <img> shows."""
    with browser.new_page() as page:
        # ImageDecoder exists only in a secure context. The page is answered here, and no socket is opened.
        page.route("**/*", lambda route: route.fulfill(body="", content_type="text/html"))
        page.goto("http://localhost/")
        drawn = page.evaluate(_DRAW, [(base64.b64encode(data).decode(), type) for data, type in files])
    return [
        [np.frombuffer(base64.b64decode(text), np.uint8).reshape(*size, 4)[..., :3] for *size, text in frames]
        for frames in drawn
    ]
