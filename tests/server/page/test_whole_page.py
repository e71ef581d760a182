"""What holds on every tab: without a list of models, without models, and on a phone."""

from pathlib import Path

from tests.server.helpers import completion, passing_first_step
from tests.server.page.actions import PHONE, drop, enter, expect, generate, open_video
from tests.support.server import Server
from tests.support.upstream import event_stream
from tests.support.upstream import upstream as scripted_upstream


def test_a_silent_upstream_is_named_and_a_model_without_chunks_shows_its_steps(blank, clip, tmp_path):
    flags = "--generator", "tests.server.page.unchunked:Unchunked", "--workers", 1
    with scripted_upstream() as model:
        model.awake.clear()
        with Server(tmp_path, "--upstream", model.url, *flags) as server:
            blank.goto(server.url)
            open_video(blank, clip)
            expect(blank, "#models-status").to_contain_text("The upstream did not answer")
            expect(blank, "#models li").to_have_count(1)
            generate(blank, str(tmp_path / "latch"))
            expect(blank, "#made").to_have_js_property("position", 0.75)
            (tmp_path / "latch").touch()
            expect(blank, "#live-frames").to_have_text("8")

            model.awake.set()
            blank.get_by_role("button", name="Try again").click()
            expect(blank, "#models").to_contain_text("served-7B")
            expect(blank, "#models-status").to_be_hidden()


def test_the_page_works_while_the_list_of_models_is_late_or_has_failed(blank, server, upstream, clip):
    held = []
    blank.route("**/v1/models", lambda route: held.append(route), times=1)
    blank.goto(server.url)
    expect(blank, "#models-status").to_contain_text("Waiting for the list of models")
    open_video(blank, clip)
    blank.fill("[name=num_frames]", "2")
    blank.click("#ask .start")
    expect(blank, "#answer").to_have_text("I see [0, 59]")
    generate(blank, "a lighthouse")
    expect(blank, "#stage .status").to_contain_text("Waiting for the list of models")
    held[0].abort()
    expect(blank, "#models-status").to_contain_text("could not be listed")
    expect(blank, "#stage .error").to_be_visible()
    blank.get_by_role("button", name="Try again").click()
    expect(blank, "#models li").to_have_count(2)
    expect(blank, "#models-status").to_be_hidden()
    blank.click("#generate-form .start")
    expect(blank, "#live").to_be_visible()


def test_without_models_the_page_names_the_flags(blank, bare, clip):
    blank.goto(bare.url)
    expect(blank, "#ask [data-needs]").to_be_visible()
    expect(blank, "#ask").to_contain_text("--vlm")
    expect(blank, "[name=preset]").to_have_value("qwen3-vl")
    open_video(blank, clip)
    for form in ("ask", "grade", "generate-form"):
        expect(blank, f"#{form} .start").to_be_disabled()


def test_on_a_phone_each_result_and_error_comes_into_view(page, upstream, slides):
    def in_view(selector):
        expect(page, selector).to_be_in_viewport(ratio=0.95)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    page.set_viewport_size(PHONE)
    drop(page, Path(__file__))
    in_view("#read-error")
    drop(page, slides)
    in_view("#shown")
    enter(page, "start", "50")
    in_view("#read-error")
    in_view("[name=start]")
    enter(page, "start", "")
    upstream.replies = [event_stream("A long answer. " * 20)]
    page.click("#ask .start")
    in_view("#answer-facts")
    page.fill("[name=rubric]", " ")
    page.click("#grade .start")
    in_view("#grade .error")
    upstream.replies = [completion(passing_first_step)]
    page.fill("[name=rubric]", "1. Show two\n2. Sing")
    page.click("#grade .start")
    in_view("#steps")
    page.click("#steps button")
    in_view("#shown")
    generate(page, "a lighthouse", size="99999x1")
    in_view("#stage .error")
    generate(page, "a lighthouse", size="")
    in_view("#live")
