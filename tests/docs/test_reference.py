"""What the reference pages say, against the code and against FFmpeg."""

import inspect
import re
import runpy
import subprocess

import numpy as np
import pytest

import framewire as fw
from tests.docs.pages import ROOT, command_names
from tests.promises.commands import subcommand
from tests.support.needs import need_module, need_program
from tests.test_keywords import GATHERING


@pytest.fixture(scope="module")
def hooks():
    need_module("mkdocs")
    return runpy.run_path(str(ROOT / "docs/hooks.py"))


def test_every_keyword_of_a_call_is_described_or_linked(hooks):
    page = hooks["python_reference"]((ROOT / "docs/reference/python.md").read_text("utf-8"))
    # The drop-ins come last, and one of them has a VideoReader too.
    sections = dict(reversed(re.findall(r"(?ms)^#+ ([\w.]+) \{(.*?)(?=^#|\Z)", page)))
    for name, call in GATHERING:
        # A constructor stands under its class, and an inherited method under the class that defines it.
        section = sections[name.removesuffix(".__init__").replace("RayLoader.", "Loader.")]
        keywords = set(inspect.signature(call).parameters) - {"self", "cls"}
        assert keywords <= set(re.findall(r"`(\w+)`", section)), name
    assert "| `strict` | `bool` | `False` | Fail on damage" in sections["load_video"]


def test_every_flag_is_described(hooks):
    sections = dict(re.findall(r"(?ms)^## (\w+)(.*?)(?=^#|\Z)", "\n".join(hooks["command_reference"]())))
    assert list(sections) == command_names()
    for name, section in sections.items():
        flags = {flag for each in subcommand(name).params for flag in each.opts if flag.startswith("--")}
        assert flags <= set(re.findall(r"--[\w-]+", section)), name


@pytest.mark.parametrize(
    ("size", "tags", "agrees"),
    [("640x360", [], True), ("1280x720", ["-colorspace", "bt709"], True), ("1280x720", [], False)],
    ids=["untagged SD", "tagged HD", "untagged HD"],
)
def test_pixels_equal_ffmpegs_unless_hd_is_untagged(tmp_path, size, tags, agrees):
    def ffmpeg(*arguments):
        return subprocess.check_output([need_program("ffmpeg"), "-v", "error", *arguments])

    def equals(*filters):
        theirs = ffmpeg("-i", path, *filters, "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
        return np.array_equal(fw.load_video(path).frames.ravel(), np.frombuffer(theirs, np.uint8))

    path = tmp_path / "bars.mp4"
    ffmpeg("-f", "lavfi", "-i", f"testsrc2=size={size}", "-frames:v", "1", "-pix_fmt", "yuv420p", *tags, path)
    assert equals() == agrees
    assert agrees or equals("-vf", "scale=in_color_matrix=bt709")
