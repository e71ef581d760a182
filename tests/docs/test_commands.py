"""The docs' `framewire ...` commands. Each is run, unless `NOT_RUN` gives a reason, and all must exist."""

import csv
import io
import runpy
import signal
import sys
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import framewire as fw
from tests.docs.pages import ROOT, RUN_ELSEWHERE, command_names, commands, mentions, words_of
from tests.promises.commands import root_command, subcommand
from tests.support.generators import PLASMA
from tests.support.needs import need_module
from tests.support.server import Server

COMMANDS = commands()
NOT_RUN = {
    "--ray ": "It needs a Ray cluster. tests/workers/ray starts one for the server and for a batch.",
    "worker --dynamo": "It waits for Dynamo's requests. tests/cli/test_worker.py runs it with its client.",
    "serve --vlm ": "It loads a model of 1 GB. tests/server/test_real_models.py serves the same one.",
}
WAN = "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"
MODULES_FOR = {"framewire serve": "fastapi", "--interpolation-exp": "cv2", WAN: "diffusers"}
command_named = cache(subcommand)


def to_run(*, serves):
    return [
        pytest.param(
            each, id=str(each), marks=[pytest.mark.extras] * any(it in each.text for it in MODULES_FOR)
        )
        for each in COMMANDS
        if (words_of(each.text)[0] == "serve") == serves
        and each.page.name not in RUN_ELSEWHERE
        and not any(piece in each.text for piece in NOT_RUN)
    ]


def local_words(example, model, camera=None):
    for piece, module in MODULES_FOR.items():
        if piece in example.text:
            need_module(module)
    swaps = {"http://localhost:8000": model.url, "http://gpu-host:8000": model.url, **(camera or {})}
    swaps |= {"examples/plasma.py:Plasma": PLASMA, " MODEL ": f" {PLASMA} "}
    if WAN in example.text:
        from tests.support.pipelines import tiny_pipeline

        swaps[WAN] = f"{tiny_pipeline('wan')} --size 32x32 --steps 2"
    words = words_of(example.local(swaps))
    # Otherwise the default model would be downloaded.
    needs_model = (words[0] in ("ask", "grade") or "--window" in words) and "--upstream" not in words
    return [*words, *["--upstream", model.url] * needs_model]


@pytest.mark.parametrize("example", [*COMMANDS, *mentions()], ids=str)
def test_the_command_and_its_flags_exist(example):
    words = words_of(example.text)
    command = root_command() if words[0].startswith("-") else command_named(words.pop(0))
    assert command is not None
    known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    assert {
        word.partition("=")[0] for word in words if word.lstrip("-")[:1].isalpha() and word[0] == "-"
    } <= known


@pytest.mark.parametrize("example", to_run(serves=False))
def test_the_command_does_its_work(example, folder, model, request, monkeypatch, capsys):
    words = local_words(
        example, model, request.getfixturevalue("camera") if "camera" in example.text else None
    )
    if "CTHW" in words:
        np.save("frames.npy", np.load("frames.npy").transpose(3, 0, 1, 2) / 127.5 - 1)
    if "<" in words:
        *words, _, name = words
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))
    assert run(words) == 0, capsys.readouterr().err
    if "-o" in words:
        assert_whole(Path(words[words.index("-o") + 1]))
    else:
        expected = {
            "probe": "160",
            "sample": "visual tokens",
            "ask": "pictures.",
            "grade": "completed, at 0:02",
            "subtitles": "Hello, world.",
            "shots": "99",
            "watch": "I see 8 pictures.",
            "--version": "framewire",
        }
        assert expected[words[0]] in capsys.readouterr().out


def run(words):
    """In this process, which saves a second each and lets `folder` keep it from other hosts."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with mock.patch.object(sys, "argv", ["framewire", *words]), pytest.raises(SystemExit) as ended:
            runpy.run_module("framewire", run_name="__main__")
    finally:
        signal.signal(signal.SIGTERM, handler)
    return ended.value.code


def assert_whole(output):
    """It opens as what its name says, and has something in it."""
    if output.is_dir():
        paths = [path for path in output.iterdir() if path.suffix not in (".json", ".jsonl")]
        assert paths
        for path in paths:
            assert_whole(path)
    elif output.suffix == ".npz":
        with np.load(output) as arrays:
            assert len(arrays["frames"]) == len(arrays["timestamps"]) > 1
    elif output.suffix == ".csv":
        rows = csv.DictReader(output.read_text("utf-8-sig").splitlines())
        assert [row["verdict"] for row in rows] == ["completed", "completed", "not_completed"]
    elif output.suffix in (".html", ".json"):
        assert "saw Type 1250" in output.read_text("utf-8")
    elif output.suffix in (".jpg", ".png"):
        assert np.std(fw.load_image(output)) > 10
    else:
        assert len(fw.load_video(output, strict=True)) > 1


@pytest.mark.parametrize("example", to_run(serves=True))
def test_the_server_starts_with_its_model(example, model, tmp_path):
    flags = local_words(example, model)[1:]
    keys = flags[flags.index("--client-keys") + 1].split(",") if "--client-keys" in flags else []
    headers = {"Authorization": f"Bearer {keys[-1]}"} if keys else {}
    with Server(tmp_path, *flags, env={"HF_HUB_OFFLINE": "1"}) as server:
        tasks = [each["task"] for each in server.http.get("/v1/models", headers=headers).json()["data"]]
    assert tasks == ["chat"] * ("--upstream" in flags) + ["video"] * ("--generator" in flags)


def test_the_table_in_the_readme_shows_every_command():
    shown = {words_of(each.text)[0] for each in COMMANDS if each.page == ROOT / "README.md"}
    assert shown == set(command_names())


def test_no_reason_has_lost_its_command():
    assert [piece for piece in NOT_RUN if not any(piece in each.text for each in COMMANDS)] == []
