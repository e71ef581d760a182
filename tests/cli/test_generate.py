import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import framewire as fw
from framewire.cli.app import main
from tests.cli.terminal import read_to_end, read_until
from tests.support.clips import plain_decode
from tests.support.generators import PATIENCE, PLASMA


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["framewire", "generate", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0, *capsys.readouterr()

    return run


def test_prompts_become_numbered_files_with_their_seeds(run):
    flags = "-n 2 --seed 7 --size 64x32 --seconds 0.5 --upscale 2 --no-sound"
    code, out, err = run(PLASMA, "sea", "sky", "-o", "out.mp4", *flags.split())
    assert (code, out.split()) == (0, [f"out_{index}.mp4" for index in range(4)])
    assert "out_3.mp4: seed 8, 128x64, 12 frames at 24 fps" in err
    assert plain_decode("out_3.mp4")[0].shape == (12, 64, 128, 3)


@pytest.mark.extras
def test_a_diffusers_folder_with_a_lora(run):
    from framewire.generate import Engine, Lora
    from tests.support.pipelines import QUICK, tiny_lora, tiny_pipeline

    flags = "--size 32x32 --num-frames 4 --steps 2 --seed 1 --extra max_sequence_length=16 --json"
    flags += " --lora-strength 3"
    code, out, err = run(
        tiny_pipeline("wan"), "a cat", "-o", "cat.mp4", "--lora", tiny_lora(1), *flags.split()
    )
    assert code == 0
    assert err.splitlines() == [
        "note: The frame count was rounded from 4 to 5: this model makes 4k+1 frames.",
        "cat.mp4: seed 1, 32x32, 5 frames at 16 fps",
    ]
    assert json.loads(out)["outputs"][0]["path"] == "cat.mp4"
    Engine(tiny_pipeline("wan")).generate(
        "a cat", "same.mp4", lora=Lora(path=tiny_lora(1), strength=3), **QUICK
    )
    assert np.array_equal(plain_decode("cat.mp4")[0], plain_decode("same.mp4")[0])


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        (["./absent", "a", "--seed", "1,2"], 2, "seeds"),
        (["./absent", "a", "--extra", "strength"], 2, "NAME=VALUE"),
        (["./absent", "a", "--lora-strength", "1"], 2, "--lora-strength"),
        (["./absent", "a"], 1, "no model"),
        ([PLASMA], 2, "prompt is empty"),
        ([PLASMA, "a", "--steps", "4"], 2, "does not take num_inference_steps"),
        # The model is missing too, and is not looked for.
        (["./absent", "a", "--image", "absent.png"], 1, "absent.png"),
        (["./absent", "a", "--video", __file__], 1, "test_generate.py"),
        (["./absent", "a", "--audio", "absent.wav"], 1, "absent.wav"),
        (["./absent", "a", "--lora", "absent.safetensors"], 1, "no weights at absent.safetensors"),
        (["./absent", "a", "--upscale-model", "absent.pth"], 1, "no weights at absent.pth"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(run, tmp_path, arguments, code, named):
    ending, out, err = run(*arguments, "-o", "out.mp4")
    assert (ending, out, len(err.splitlines())) == (code, "", 1)
    assert named in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["x.xyz"], "'.xyz' names no format"),
        (["x.webm", "--codec", "h264"], "cannot hold h264"),
        # Whether these suit depends on the model.
        (["x.PNG"], "no model"),
        (["x"], "no model"),
        (["x.xyz", "--format", "mp4"], "no model"),
    ],
)
def test_a_suffix_that_no_model_could_write_is_refused_before_one_loads(run, arguments, named):
    assert named in run("./absent", "a", "-o", *arguments)[2]


def test_a_reference_from_a_pipe_is_read_only_once(run):
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "wb") as pipe:
        pipe.write(fw.encode_image(np.zeros((16, 32, 3), np.uint8)))
        pipe.close()
        flags = "--image", f"/dev/fd/{reading}", "--width", 64, "--num-frames", 2
        code, _, err = run(PLASMA, "sea", "-o", "out.mp4", *flags)
    assert (code, "64x32" in err) == (0, True)


def test_a_terminal_shows_a_bar_and_an_interrupt_leaves_no_file(tmp_path):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "framewire",
        "generate",
        PLASMA,
        "sea",
        "-o",
        "long.mp4",
        "--seconds",
        "3000",
    ]
    with (
        os.fdopen(screen, "rb", 0) as screen,
        subprocess.Popen(
            command, cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}
        ) as process,
    ):
        os.close(terminal)
        try:
            read_until(screen, b"/72000")
            process.send_signal(signal.SIGINT)
            read_to_end(screen)
            assert process.wait(PATIENCE) != 0
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())
