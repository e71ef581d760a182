import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import framewire as fw
from framewire._core.logs import escaped
from framewire.cli.app import main
from framewire.server.telemetry.logs import log as server_log
from tests.support.generators import PLASMA

ODD, SPELT = "a\x1b[2J\x9b\u202eb", r"a\x1b[2J\x9b\u202eb"


def test_only_what_could_steer_a_terminal_or_forge_a_line_is_escaped():
    assert escaped(f"{ODD}\r\n\u2028\udc9b") == SPELT + r"\r\n\u2028\udc9b"
    plain = "C:\\видео\u3000撮影 10.00\u202fPM 👩\u200d💻.mov"
    assert escaped(plain) == plain


def test_a_batch_logs_an_odd_name_on_one_line(tmp_path, caplog):
    (tmp_path / f"{ODD}\n.mp4").write_text("not a video")
    assert fw.run_batch(tmp_path, tmp_path / "out", workers=1).failed == 1
    (line,) = caplog.messages
    assert line.isprintable()
    assert line.startswith(rf"{tmp_path}/{SPELT}\n.mp4 failed")


def test_the_server_logs_paths_and_errors_likewise(caplog):
    with mock.patch.object(server_log, "handlers", [caplog.handler]):
        server_log.error("%s: %s (%d)", Path(ODD), OSError(ODD), 3)
    assert caplog.messages[0] == f"{SPELT}: {SPELT} (3)"


@pytest.mark.parametrize(
    "words",
    [
        ["sample", "CLIP", "--first", "1", "-o", f"{ODD}.npz"],
        ["sample", "CLIP", "-o", f"a.{ODD}"],
        ["encode", "frames.npy", "--fps", "8", "-o", f"{ODD}.gif"],
        ["generate", PLASMA, "sea", "--size", "64x64", "--num-frames", "1", "-o", f"{ODD}.mp4"],
        ["ask", ODD, "What?"],
    ],
    ids=lambda words: words[0],
)
def test_a_command_spells_out_an_odd_name(words, clip, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("frames.npy", np.zeros((2, 16, 16, 3), np.uint8))
    monkeypatch.setattr(sys, "argv", ["framewire", *(str(clip) if it == "CLIP" else it for it in words)])
    with pytest.raises(SystemExit):
        main()
    printed = "".join(capsys.readouterr()).replace("\n", " ")
    assert printed.isprintable()
    assert SPELT.lower() in printed.lower()
