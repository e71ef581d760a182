import pytest

from tests.support.browser import chromium
from tests.support.server import PATIENCE

DESKTOP = {"width": 1280, "height": 720}


@pytest.fixture(scope="package")
def _tab():
    """One for all tests, since each new tab is a new process. It comes with a list of what went wrong."""
    from tests.server.helpers import KEY

    problems = []
    with chromium() as browser, browser.new_page(http_credentials={"username": "", "password": KEY}) as page:
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda message: "Content Security" in message.text and problems.append(message.text)
        )
        page.on(
            "request",
            lambda it: "127.0.0.1" in it.url or it.url.startswith("data:") or problems.append(it.url),
        )
        yield page, problems


@pytest.fixture
def blank(_tab):
    """It fails a test in which a script breaks, or anything is asked of another host."""
    page, problems = _tab
    problems.clear()
    page.set_viewport_size(DESKTOP)
    yield page
    page.goto("about:blank")
    page.unroute_all(behavior="ignoreErrors")
    assert not problems


@pytest.fixture
def page(blank, server):
    blank.goto(server.url)
    blank.wait_for_selector("body[data-ready]")
    return blank
