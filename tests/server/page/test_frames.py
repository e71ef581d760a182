"""The Understand tab: the source, its sampling and its player."""

import re
from pathlib import Path

import pytest

from tests.server.page.actions import (
    beside_player,
    drop,
    enter,
    expect,
    in_player,
    open_video,
    shown_frames,
)
from tests.support.clips import ffmpeg
from tests.support.scenes import scenes, write
from tests.support.server import eventually

SOUND = "-f", "lavfi", "-i", "sine=duration=4"
COPY = "-c:v", "copy"


def test_only_the_fields_in_use_are_checked(page, clip, slides):
    open_video(page, clip)
    page.get_by_text("By rate").click()
    enter(page, "fps", "")
    expect(page, "#read-error").to_contain_text("“Frames a second”")
    drop(page, slides)
    expect(page, "#source-facts").to_have_text("Not read")
    expect(page, "#read-error").to_contain_text("“Frames a second”")
    page.get_by_text("Even", exact=True).click()
    expect(page, "#stat-frames").to_have_text("12 of 20")
    expect(page, "#read-error").to_be_hidden()

    page.select_option("[name=preset]", "qwen3-vl")
    enter(page, "max_visual_tokens", "-1")
    expect(page, "#read-error").to_contain_text("“Token budget”")
    page.select_option("[name=preset]", "")
    page.get_by_role("slider", name="Frames", exact=True).fill("3")
    expect(page, "#stat-frames").to_have_text("3 of 20")


def test_frames_are_spread_over_the_shots(page, tmp_path):
    open_video(page, write(tmp_path / "shots.mp4", scenes(10, 50, 10)))
    page.get_by_text("Take cheaper frames nearby").click()
    page.get_by_text("Shots", exact=True).click()
    expect(page, "[name=tolerance]").to_be_hidden()
    page.get_by_role("slider", name="Frames", exact=True).fill("3")
    expect(page, "#stat-frames").to_have_text("3 of 70")
    expect(page, "#frames button").to_have_text([re.compile(at) for at in (r"0\.2", r"1\.4", r"2\.6")])


def test_a_rate_has_its_own_ceiling_and_a_note_says_what_thinned_it(page, clip):
    open_video(page, clip)
    page.get_by_text("By rate").click()
    enter(page, "fps", "10")
    expect(page, "#stat-frames").to_have_text("20 of 60")
    expect(page, "#read-notes").to_be_hidden()
    enter(page, "max_frames", "5")
    expect(page, "#read-notes").to_have_text(
        "This rate gives 20 frames. “At most” thins them to 5, about 2.5 a second."
    )
    enter(page, "max_frames", "20")
    expect(page, "#read-notes").to_be_hidden()
    page.select_option("[name=preset]", "llava-next-video")
    enter(page, "max_visual_tokens", "576")
    expect(page, "#read-notes").to_contain_text(
        "“Token budget”, this gives 4 frames, about 2 a second, not 20"
    )


def test_messages_name_the_file_and_the_fields_and_a_span_goes_with_its_video(page, clip, tmp_path):
    drop(page, Path(__file__), "the end must $& max_frames .mp4")
    expect(page, "#read-error").to_contain_text(
        "Cannot read the end must $& max_frames .mp4: it is plain text"
    )
    ffmpeg(*SOUND, tmp_path / "song.wav")
    page.set_input_files("#file", tmp_path / "song.wav")
    expect(page, "#read-error").to_have_text(
        "There is no video in song.wav: it holds only audio. Choose a file that has a picture."
    )
    open_video(page, clip)
    expect(page, "#read-error").to_be_hidden()
    page.select_option("[name=preset]", "qwen3-vl")
    enter(page, "max_visual_tokens", "1")
    expect(page, "#read-error").to_have_text(re.compile("^“Token budget” is 1, but"))
    page.select_option("[name=preset]", "")
    enter(page, "start", "50")
    expect(page, "#read-error").to_have_text("“From” is 50.0 s, but the video ends at 2.000 s.")
    enter(page, "end", "3")
    expect(page, "#read-error").to_have_text("“To” (3.0) must come after “From” (50.0).")
    open_video(page, clip)
    assert [page.input_value(f"[name={name}]") for name in ("start", "end")] == ["", ""]
    assert shown_frames(page)[::11] == [0, 59]


def test_an_upload_that_is_gone_is_to_be_chosen_again(page, server, clip):
    with page.expect_response("**/v1/files") as uploaded:
        open_video(page, clip)
    server.http.delete(f"/v1/files/{uploaded.value.json()['id']}").raise_for_status()
    enter(page, "start", "1")
    expect(page, "#read-error").to_have_text(re.compile("'clip.mp4'.*Choose it again"))


def test_a_url_is_read_by_the_server_and_named_without_its_query(page, web, clip):
    page.fill("#url", web.serve("/talk.mp4", clip.read_bytes()) + "?token=1")
    page.press("#url", "Enter")
    expect(page, "#stat-frames").to_have_text("12 of 60")
    expect(page, "#source-name").to_have_text("talk.mp4")
    expect(page, "#source-screen").to_be_hidden()


@pytest.fixture(scope="module")
def late(clip, tmp_path_factory):
    """Copies of `clip` whose clocks do not begin with the first frame."""
    folder, offset = tmp_path_factory.mktemp("late"), ("-output_ts_offset", 5)
    ffmpeg("-itsoffset", 1.5, "-i", clip, *SOUND, *COPY, folder / "after the sound.mp4")
    ffmpeg("-i", clip, *COPY, *offset, folder / "after zero.mkv")
    ffmpeg("-itsoffset", 0.5, "-i", clip, *SOUND, *COPY, "-c:a", "aac", *offset, folder / "after both.mkv")
    ffmpeg("-i", clip, "-itsoffset", 1, *SOUND, *COPY, "-c:a", "aac", *offset, folder / "sound last.mkv")
    return folder


def test_the_player_paints_the_frame_beside_it_wherever_the_picture_starts(page, late):
    for name in ("after the sound.mp4", "after zero.mkv", "after both.mkv", "sound last.mkv"):
        open_video(page, late / name, name)
        for position, number in [(10, 53), (7, 37)]:
            page.locator("#frames button").nth(position).click()
            assert beside_player(page) == number
            eventually(lambda: in_player(page) == beside_player(page))
            expect(page, "#source-mismatch").to_be_hidden()
        # The user drags the player from frame 37 to frame 48.
        page.locator("#player").evaluate("(video) => video.currentTime += 11 / 30 + 0.002")
        eventually(lambda: in_player(page) == beside_player(page) == 48)
    enter(page, "start", "1.9")
    eventually(lambda: in_player(page) == beside_player(page) == 57)


def test_a_moment_that_the_browser_does_not_reach_is_said_to_be_so(page, late):
    # Chromium starts this file with its sound.
    open_video(page, late / "sound last.mkv", "clip.mkv")
    expect(page, "#source-mismatch").to_be_visible()
    assert beside_player(page) == 0 != in_player(page)
