"""Every time that is printed for a frame selects that frame."""

import csv
import io
import json
import re
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from PIL import ImageDraw

import framewire as fw
from framewire.cli.app import build_app
from framewire.sampling.frames import choose_frames
from framewire.sampling.labels import clock_label, parse_time, seconds_label
from framewire.sampling.options import Sampling
from framewire.sampling.timeline import FLOAT_SLACK, Timeline
from framewire.understand.backends.base import expand_clips
from framewire.understand.grading.grades import Evidence, csv_report
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.needs import media

RATES = ["24000/1001", "25", "30000/1001", "30", "60000/1001", "120", "240"]


def seconds_in(text):
    """Each time that stands in `text` as m:ss or with its unit."""
    found = re.findall(r"\d+(?::\d\d)+(?:\.\d+)?|\d+\.\d+(?= s\b)", text)
    return [float(sum(Fraction(part) * 60**n for n, part in enumerate(it.split(":")[::-1]))) for it in found]


def test_a_label_leaves_off_only_zeros():
    assert [seconds_label(it) for it in (0, 0.04, 1.5, 0.067, 1001 / 30000)] == [
        *("0.00", "0.04", "1.50", "0.067", "0.033367")
    ]
    assert [clock_label(it) for it in (0, 10, 59.9999999, 62.5, 3600.04)] == [
        *("0:00", "0:10", "1:00", "1:02.5", "1:00:00.04")
    ]


@pytest.mark.parametrize("ticks_a_second", [600, 1000, 30_000, 90_000, 1_000_000])
def test_on_any_clock_however_late_and_however_close_the_next_frame(ticks_a_second):
    random = np.random.default_rng(ticks_a_second)
    gaps = random.choice([1, 2, 7, ticks_a_second // 240, ticks_a_second // 30, ticks_a_second * 600], 300)
    times = np.round(np.append(0, gaps.cumsum()) / ticks_a_second, 9)
    timeline = Timeline(times, times[-1] + 1, np.zeros(len(times), bool), 0.5 / ticks_a_second + FLOAT_SLACK)
    labels = [float(seconds_label(it)) for it in times]
    assert choose_frames(timeline, Sampling(timestamps=labels), fw.Limits()).tolist() == list(
        range(len(times))
    )
    for number in range(len(times) - 1):
        assert timeline.span(labels[number], labels[number + 1]) == range(number, number + 1)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("rate", RATES)
def test_a_prompts_times_give_the_pictures_that_they_label(tmp_path, rate, suffix):
    path = numbered_clip(tmp_path / f"clip.{suffix}", 12, fps=rate)
    labels = seconds_in(" ".join(map(str, expand_clips([fw.load_video(path)]))))
    assert painted_numbers(fw.load_video(path, timestamps=labels).frames) == list(range(12))
    for number in (1, 2, 11):
        assert painted_numbers(fw.load_video(path, start=labels[number], first=1).frames) == [number]


@pytest.mark.parametrize(
    "name",
    [
        *("nasa_13013.mp4", "cursed-vfr.mp4", "chrome57.webm", "hevc.ts", "dolbyVision-hdr.MOV", "chi.gif"),
        *("iss634.webp", "partly-fragmented.mp4", "sample_edit_list.mp4"),
    ],
)
def test_every_frame_of_a_real_file(name):
    times = fw.plan(media(name), num_frames=10**6).timestamps
    labels = [float(seconds_label(it)) for it in times]
    assert np.array_equal(fw.plan(media(name), timestamps=labels).timestamps, times)
    for number in np.random.default_rng(0).choice(len(times), 2):
        assert fw.plan(media(name), start=labels[number], first=1).timestamps == times[number]


@pytest.fixture(scope="module")
def ntsc(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("labels") / "clip.mp4", 40, fps="30000/1001")


def selected(path, seconds):
    return painted_numbers(fw.load_video(path, timestamps=seconds).frames)


@pytest.mark.parametrize(
    ("preset", "indices"), [(None, [1, 2, 37]), ("llava-next-video", [1, 2, 37]), (None, [1, 37])]
)
def test_chat_content(ntsc, preset, indices):
    text = json.dumps(fw.load_video(ntsc, preset=preset, indices=indices).chat_content())
    assert selected(ntsc, seconds_in(text)) == indices


def test_a_contact_sheet_whose_labels_do_not_overlap(ntsc):
    clip = fw.load_video(ntsc, indices=[1, 2, 37])
    with mock.patch.object(ImageDraw.ImageDraw, "text") as text:
        clip.contact_sheet()
        assert selected(ntsc, seconds_in(" ".join(it.args[1] for it in text.mock_calls))) == [1, 2, 37]
        clip.timestamps[:] += 36_000
        clip.indices[:] += 1_000_000
        clip.contact_sheet(columns=3, width=8)
    (left, time, _, font), (right, index, _, _), (later, *_) = (it.args for it in text.mock_calls[-4:-1])
    within, between = right[0] - left[0] - font.getlength(time), later[0] - right[0] - font.getlength(index)
    assert 0 < 3 * within < between


def test_damage_and_each_form_of_grades(ntsc):
    clip = fw.load_video(ntsc, indices=[1, 37])
    first, last = clip.timestamps.tolist()
    assert selected(ntsc, seconds_in(str(fw.Damage(start=first, end=last, reason="a hole")))) == [1, 37]
    facts = {"timestamp": last, "frame_index": 37, "evidence": Evidence(frame=b"\xff\xd8\xff", close_up=None)}
    step = fw.StepGrade(step=1, description="Open it", completed=True, notes="", **facts)
    grades = fw.Grades(steps=(step,), model="", method="", info=clip.info, changes=1)
    (row,) = csv.DictReader(io.StringIO(csv_report([("clip", grades)], [])))
    times = [*seconds_in(grades.to_text()), *seconds_in(grades.to_html().partition("<section")[2])]
    times += [float(row["timestamp"]), json.loads(grades.to_json())["steps"][0]["timestamp"]]
    assert selected(ntsc, times) == [37] * 6


def test_the_commands(ntsc, tmp_path, capsys):
    def times_after(pattern, *arguments):
        build_app()([*map(str, arguments)], standalone_mode=False)
        return [float(it) for it in re.findall(r"[\d.]+", re.search(pattern, capsys.readouterr().out)[1])]

    sample = "sample", ntsc, "--indices", "1,37"
    assert selected(ntsc, times_after(r"seconds(.*)", *sample, "--dry-run")) == [1, 37]
    assert selected(ntsc, times_after(r", (.* to .*?) s,", *sample, "-o", tmp_path)) == [1, 37]
    listed = json.loads((tmp_path / "frames.json").read_text())
    assert selected(ntsc, [it["seconds"] for it in listed]) == [1, 37]
    assert selected(ntsc, times_after(r"duration(.*)", "probe", ntsc)) == [39]


def test_the_commands_take_a_sheets_times(ntsc, capsys):
    def indices(*arguments):
        build_app()(["sample", str(ntsc), "--dry-run", *arguments], standalone_mode=False)
        return re.findall(r"\d+", re.search(r"indices(.*)", capsys.readouterr().out)[1])

    first, second, last = map(clock_label, fw.load_video(ntsc, indices=[1, 2, 4]).timestamps)
    assert indices("--timestamps", f"{second},{first},0") == ["2", "1", "0"]
    assert indices("--start", first, "--end", last) == ["1", "2", "3"]
    assert [parse_time(it) for it in ("1:02.5", "1:00:00.033367", "90:00")] == [62.5, 3600.033367, 5400]
    for text in ("1:60", "-1:00", "1:70:00", "1:", "1:2:3:4"):
        with pytest.raises(ValueError, match="float"):
            parse_time(text)
