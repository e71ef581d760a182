"""The Generate tab."""

import re

from tests.server.helpers import number_on, numbers_in
from tests.server.page.actions import download, expect, generate
from tests.support.server import eventually


def saved_numbers(page):
    return numbers_in(download(page, "#download")[1])


def test_a_generated_video_plays_before_it_is_finished_and_can_be_steered(page, tmp_path):
    generate(page, f"hold {tmp_path}/latch", seed="3", seconds="2")
    eventually(lambda: page.locator("#live").evaluate("(video) => video.currentTime") > 0.1)
    expect(page, "#live-frames").to_have_text("4")
    expect(page, "#made").to_have_js_property("position", 0.25)
    # Only Stop ends the video.
    page.press("[name=seed]", "Enter")
    page.fill("#steer input", "a dog")
    page.click("#steer button")
    # The field empties when the server has the prompt.
    expect(page, "#steer input").to_have_value("")
    (tmp_path / "latch").touch()
    numbers = saved_numbers(page)
    assert (numbers[:4], numbers[-1]) == ([3, 4, 5, 6], 518)
    expect(page, "#live-notes").to_be_hidden()
    eventually(lambda: page.locator("#live").evaluate("(video) => video.ended"))


def test_a_video_keeps_its_whole_seed_and_outlasts_a_refusal_and_the_other_tabs(page):
    seed = 2**63 - 25
    generate(page, "a lighthouse", seed=str(seed))
    expect(page, "#download").to_be_visible()
    generate(page, "another", seed=str(2**63))
    expect(page, "#stage .error").to_contain_text(f"“Seed” must be a whole number from 0 to {2**63 - 1}")
    generate(page, "another", seed="", seconds="100000")
    expect(page, "#stage .error").to_contain_text("the server's --max-output-frames allows")
    generate(page, "another", seconds="", size="0x64")
    expect(page, "#stage .error").to_contain_text("The width in “Size” must")
    generate(page, "another", size="9000x9000")
    expect(page, "#stage .error").to_contain_text("--max-generated-pixels")
    for tab in ("api", "generate"):
        page.click(f"#tab-{tab}")
    expect(page, "#live").to_be_visible()
    expect(page, "#live-seed").to_have_text(str(seed))
    assert saved_numbers(page) == [seed % 400 + number for number in range(8)]


def test_a_wait_shows_as_busy_and_a_video_without_its_end_says_so(page, server, tmp_path):
    job = server.hold(tmp_path / "latch")
    try:
        generate(page, f"hold {tmp_path}/never")
        expect(page, "#stage .status").to_have_text(re.compile(r"The model is working… \d+ s"))
        expect(page, "#made:indeterminate").to_be_visible()
    finally:
        (tmp_path / "latch").touch()
    server.finished(job)
    expect(page, "#live-frames").to_have_text("4")
    page.click("#generate-form .stop")
    expect(page, "#live-notes").to_have_text("This video was stopped after 4 frames.")
    expect(page, "#made").to_be_hidden()
    assert len(saved_numbers(page)) == 4
    generate(page, "fail")
    expect(page, "#stage .error").to_contain_text("strings broke")
    expect(page, "#live-notes").to_have_text("This video broke off after 4 frames.")


def test_an_image_keeps_its_whole_seed_and_outlasts_a_refusal(blank, server):
    # The puppet makes images too, but is listed as a video model.
    listed, seed = server.http.get("/v1/models").json(), 2**63 - 25
    listed["data"][-1]["task"] = "image"
    blank.route("**/v1/models", lambda route: route.fulfill(json=listed))
    blank.goto(server.url)
    generate(blank, "a lighthouse", seed=str(seed))
    expect(blank, "#still").to_have_js_property("naturalWidth", 96)
    expect(blank, "[name=seconds]").to_be_hidden()
    generate(blank, " ")
    expect(blank, "#stage .error").to_have_text("The prompt is empty. Say what to show.")
    expect(blank, "#live-seed").to_have_text(str(seed))
    assert number_on(download(blank, "#download")[1]) == seed % 400
