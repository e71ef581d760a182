"""A real, headless Chromium, driven by Playwright."""

from contextlib import contextmanager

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
