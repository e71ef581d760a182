"""The page, in a real Chromium."""

import base64
import json
from pathlib import Path

import pytest

from tests.server.helpers import KEY, completion, number_on, numbers_in, passing_first_step
from tests.support.browser import chromium
from tests.support.needs import need_module
from tests.support.server import PATIENCE, eventually
from tests.understand.workbooks import workbook

_DROP = """async ([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, server):
    """It fails a test in which a script breaks, or anything is asked of another host."""
    problems = []
    with browser.new_context(http_credentials={"username": "", "password": KEY}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda message: "Content Security" in message.text and problems.append(message.text)
        )
        page.on(
            "request",
            lambda it: "127.0.0.1" in it.url or it.url.startswith("data:") or problems.append(it.url),
        )
        page.goto(server.url)
        page.wait_for_selector("body[data-ready]")
        yield page
    assert not problems


def expect(page, selector):
    api = need_module("playwright.sync_api")
    api.expect.set_options(timeout=PATIENCE * 1000)
    return api.expect(page.locator(selector))


def drop(page, path, name="clip.mp4"):
    page.evaluate(_DROP, [name, base64.b64encode(path.read_bytes()).decode()])


def shown_frames(page):
    return [number_on(image.get_attribute("src")) for image in page.locator("#frames img").all()]


def playing_at(page, selector="#player"):
    return page.locator(selector).evaluate("(video) => video.currentTime")


def test_the_model_is_asked_about_the_very_frames_on_the_page(page, upstream, clip):
    drop(page, clip, f"{MARKUP}.mp4")
    expect(page, "#frames button").to_have_count(12)
    expect(page, "#source-name").to_have_text(f"{MARKUP}.mp4")
    page.locator("[name=count]").fill("4")
    expect(page, "#stat-frames").to_have_text("4 of 60")
    assert shown_frames(page) == [0, 19, 39, 59]
    expect(page, "#frames span").to_have_text(["0:00.00", "0:00.633333", "0:01.30", "0:01.966667"])
    page.select_option("[name=preset]", "llava-next-video")
    expect(page, "#stat-tokens").to_have_text("576")
    page.select_option("[name=preset]", "")
    page.get_by_text("By rate").click()
    expect(page, "#frames button").to_have_count(2)
    assert shown_frames(page) == [0, 30]
    page.locator("#frames button").last.click()
    expect(page, "#shown-caption").to_contain_text("frame 30 at 0:01.00")
    page.click("#ask button")
    expect(page, "#answer").to_have_text("I see [0, 30]")
    expect(page, "#ask button").to_have_text("Ask")
    upstream.replies = [completion(MARKUP)]
    page.click("#ask button")
    expect(page, "#answer").to_have_text(MARKUP)
    for width in (1400, 340):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_file_that_is_no_video_gives_an_error_and_the_next_one_works(page, clip):
    page.set_input_files("#file", Path(__file__))
    expect(page, "#read-error").to_be_visible()
    page.set_input_files("#file", clip)
    expect(page, "#frames button").to_have_count(12)
    expect(page, "#read-error").to_be_hidden()


def test_clicking_a_graded_step_jumps_to_its_evidence(page, upstream, slides):
    upstream.replies = [completion(passing_first_step)]
    drop(page, slides)
    page.fill("[name=rubric]", f"1. Show two\n2. {MARKUP}")
    page.click("#grade .row button")
    expect(page, "#grade-status").to_contain_text("1 of 2 completed")
    expect(page, "#steps li:last-child").to_contain_text(MARKUP)
    expect(page, "#player").to_be_visible()
    assert number_on(page.get_attribute("#shown", "src")) == 341
    page.locator("#steps button").first.click()
    expect(page, "#shown-caption").to_contain_text("Evidence for step 1")
    assert number_on(page.get_attribute("#shown", "src")) == 682
    assert 1 <= playing_at(page) < 2


def test_a_rubric_may_be_a_workbook_and_a_weak_model_is_named_as_such(page, upstream, slides, tmp_path):
    yes = {str(number): {"notes": "", "status": "done", "picture": 2} for number in (1, 2, 3)}
    upstream.replies = [completion(lambda body: json.dumps(yes))]
    (tmp_path / "r.xlsx").write_bytes(workbook(Steps=[["Step", "Task"], [1, "Show two"], [2, "Sing"]]))
    drop(page, slides)
    page.set_input_files("#grade [name=file]", tmp_path / "r.xlsx")
    page.click("#grade .row button")
    expect(page, "#grade-status").to_contain_text("0 of 2 completed · 2 could not be told")
    expect(page, "#steps li:last-child").to_contain_text("2. Sing")
    expect(page, "#grade-notes").to_contain_text("needs a larger vision-language model")


def test_a_generated_video_plays_before_it_is_finished_and_can_be_steered(page, tmp_path):
    page.click("#tab-generate")
    page.fill("#generate-form [name=prompt]", f"hold {tmp_path}/latch")
    page.fill("[name=seed]", "3")
    page.fill("[name=seconds]", "2")
    page.click("#generate-form button")
    eventually(lambda: playing_at(page, "#live") > 0.1)
    expect(page, "#live-frames").to_have_text("4")
    page.fill("#steer input", "a dog")
    page.click("#steer button")
    (tmp_path / "latch").touch()
    with page.expect_download() as download:
        page.click("#download")
    numbers = numbers_in(download.value.path().read_bytes())
    assert (numbers[:4], numbers[-1]) == ([3, 4, 5, 6], 518)
    eventually(lambda: page.locator("#live").evaluate("(video) => video.ended"))
    page.fill("#generate-form [name=prompt]", "fail")
    page.click("#generate-form button")
    expect(page, "#generate-error").to_contain_text("strings broke")


def test_without_models_the_page_names_the_flags_and_the_reference_lists_the_routes(page, bare):
    page.goto(bare.url)
    expect(page, "#ask [data-needs]").to_be_visible()
    expect(page, "#ask").to_contain_text("--vlm")
    page.get_by_role("link", name="API").click()
    paths = bare.http.get("/openapi.json").json()["paths"]
    expect(page, "summary").to_have_count(sum(map(len, paths.values())))
