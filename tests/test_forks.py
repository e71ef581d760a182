"""A child that frees an FFmpeg object with threads waits for ever for threads that it does not have."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pillow_heif
import pytest
from PIL import Image

import framewire as fw
from framewire import generate
from framewire.encode.video.codecs import CODECS, FORMATS
from framewire.integrations import qwen, transformers
from tests.fork_cases import ANIMATIONS, CASES, FRAMES, PILLOW_STILLS
from tests.support import pictures
from tests.support.clips import ffmpeg, numbered_clip
from tests.support.needs import need_module
from tests.support.subtitles import subtitled

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
WITHOUT_A_CASE = {
    "Backend": "an interface",
    "Generator": "an interface",
    "Reply": "what `ask` gives",
    "RayLoader": "Ray's connection does not survive a fork",
    "NixlLink": "nor does NIXL's agent",
    "EncodeWorker": "it needs a NixlLink",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forks")
    outputs = {
        "clip.mp4": "-g 10",
        "reordered.avi": "-c:v libx264 -bf 2 -c:a mp2",
        "interlaced.mkv": "-c:v mpeg2video -flags +ildct+ilme -top 1 -an",
        "vp9.webm": "-deadline realtime",
        "moving.gif": "",
        "sound.flac": "",
    }
    arguments = [part for name, flags in outputs.items() for part in (*flags.split(), folder / name)]
    ffmpeg("-i", numbered_clip(folder / "silent.mp4", 30), "-f", "lavfi", "-i", "sine=d=1", *arguments)
    for name in ("subtitled.mp4", "subtitled.mkv"):
        subtitled(folder / "clip.mp4", folder / name)
    numbered_clip(folder / "av1.mp4", 12, codec="libsvtav1")
    numbered_clip(folder / "hevc.mov", 12, codec="libx265")
    images = [Image.fromarray(frame) for frame in FRAMES]
    for suffix in PILLOW_STILLS:
        images[0].save(folder / f"still.{suffix}")
    for codec, layout in pictures.FFMPEG_STILLS.items():
        (folder / f"still.{codec}").write_bytes(pictures.by_ffmpeg(FRAMES[0], codec, layout))
    pillow_heif.from_pillow(images[0]).save(folder / "still.heic")
    for name in ANIMATIONS:
        first, *rest = (image.copy() for image in images)
        for image in (first, *rest) if name.startswith("alpha") else ():
            image.putalpha(128)
        options = {"icc_profile": pictures.rgb_profile(1.8)} if name.startswith("profile") else {}
        first.save(folder / name, save_all=True, append_images=rest, duration=40, speed=10, **options)
    (folder / "bare.gif").write_bytes(
        pictures.gif((80, 80), [(it[..., 0] // 2, 0, 0, 1, None) for it in FRAMES])
    )
    return folder


@pytest.fixture(scope="module")
def outcome_of(folder):
    command, pipe = [sys.executable, "-m", "tests.fork_cases"], subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdin=pipe, stdout=pipe, text=True) as server:

        def ask(name):
            print(name, file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield ask


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.extras] if it.needs else []) for name, it in CASES.items()]
)
def test_no_thread_is_left_and_a_forked_child_works(outcome_of, name):
    if CASES[name].needs:
        need_module(CASES[name].needs)
    outcome = outcome_of(name)
    assert outcome == {"threads left": 0, "child's exit code": 0}, outcome


def test_every_public_callable_has_a_case():
    public = {
        name: getattr(module, name)
        for module in (fw, generate, qwen, transformers)
        for name in module.__all__
    }
    acting = {
        name
        for name, it in public.items()
        if not (dataclasses.is_dataclass(it) or (isinstance(it, type) and issubclass(it, Exception)))
    }
    covered = {name for it in CASES.values() for name in it.covers}
    assert acting - covered == set(WITHOUT_A_CASE)
    assert covered <= set(public)


def test_every_format_and_codec_is_written():
    written = [name.removeprefix("writing-").split(".") for name in CASES if name.startswith("writing-")]
    assert [set(names) for names in zip(*written, strict=True)] == [set(CODECS), set(FORMATS)]
