"""What mypy and pyright make of a user's program."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.needs import need_module

RIGHT = """\
import asyncio
from fractions import Fraction
from pathlib import Path

import numpy as np

import framewire as fw
from framewire.generate import Engine

loader = fw.Loader()
clip = fw.load_video(Path("a.mp4"), indices=np.arange(4), fit="pad", progress=lambda done, total: print(done))
clip = loader.load_video(b"", fps=2, preset="qwen3-vl", tolerance="auto", limits=fw.Limits())
clip = fw.load_video("a.mp4", fps=Fraction(1, 2), width=np.int64(64), start=np.float32(1))
fw.encode_image(clip.frames[0], format="jpg")
clip = asyncio.run(loader.aload_video("a.mp4", num_frames=8))
fw.save_video(clip.frames, "b.mp4", fps=Fraction(30000, 1001), codec="h264", codec_options={"crf": "18"})
answer: str = fw.ask("a.mp4", "What happens?", num_frames=8, max_new_tokens=20, reader=loader).read()
fw.grade("a.mp4", ["Open the file"], method="judge", reader=fw).to_json()
Engine("model", reader=loader).generate("A cat", num_frames=9)
"""
# Each call, and a keyword of it that takes only certain words.
CALLS = {
    'fw.load_video("a.mp4"': "fit",
    'loader.load_video("a.mp4"': "spacing",
    'fw.save_video(clip.frames, "b.mp4", fps=8': "codec",
    'fw.ask("a.mp4", "What happens?"': "select",
    'fw.grade("a.mp4", ["Open the file"]': "method",
}
WRONG = [f"{call}, {slip})" for call, name in CALLS.items() for slip in ("num_frame=8", f'{name}="nonsense"')]


@pytest.mark.extras
@pytest.mark.parametrize(
    "command", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]], ids=lambda it: it[0]
)
def test_a_misspelt_keyword_and_a_wrong_literal_are_rejected_and_nothing_else(command, tmp_path):
    need_module(command[0])
    (tmp_path / "program.py").write_text(RIGHT + "\n".join(WRONG))
    # Following these takes minutes, and framewire's own types do not depend on them.
    skipped = "torch torchvision transformers diffusers peft accelerate ray cv2 spandrel huggingface_hub nixl"
    modules = ",".join(f"{name}.*" for name in skipped.split())
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n[mypy-{modules}]\nfollow_imports = skip\n")
    # Or pyright's launcher would ask the network for a newer version.
    environment = {**os.environ, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    run = [sys.executable, "-m", *command, "program.py"]
    said = subprocess.run(run, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    first = RIGHT.count("\n") + 1
    rejected = {int(line) for line in re.findall(r"program\.py:(\d+)\S* (?:- )?error", said)}
    assert rejected == set(range(first, first + len(WRONG))), said
