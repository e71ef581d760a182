import io
import sys
from pathlib import Path

import pytest

import framewire as fw
from framewire.cli.app import main
from tests.support.clips import painted_numbers


@pytest.fixture
def cut(clip, tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(flags, source=clip):
        monkeypatch.setattr(sys, "argv", ["framewire", "cut", str(source), *flags.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        return (exit.value.code or 0, *capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("flags", "how", "note"),
    [
        ("a.mp4 --quality 60 --codec-options preset=fast --no-audio", "re-encoded", ""),
        ("a.mp4 --copy", "copied", "note: the file also holds"),
        ("a.mkv --prefer-copy", "re-encoded", "note: re-encoded, because"),
    ],
)
def test_it_says_what_it_wrote(cut, flags, how, note):
    name = flags.split()[0]
    status, output, errors = cut(f"--start 0:00.5 --end 1 -o {flags}")
    assert (status, output) == (0, f"{name}: 15 frames from 0.50 s to 1.00 s, {how}\n")
    assert errors.startswith(note) if note else not errors
    assert painted_numbers(fw.load_video(name).frames) == list(range(15, 30))


def test_standard_input(cut, clip, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(clip.read_bytes())))
    assert cut("-o a.mp4 --end 0.01", "-")[:2] == (
        0,
        "a.mp4: 1 frame from 0.00 s to 0.033333 s, re-encoded\n",
    )


@pytest.mark.parametrize(
    ("flags", "status", "advice"),
    [
        (
            "-o a.mkv --start 0.5 --copy",
            2,
            "start=0.4 or start=0.8, with end=2. Or write a .mp4 file. Or use --prefer-copy",
        ),
        ("-o a.mp4 --copy --prefer-copy", 2, "contradict"),
        ("-o a.mp4 --max-source-bytes 10", 1, "max_source_bytes"),
        ("-o a.mp4 --deadline-seconds 0.000001", 1, "did not finish"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_file(cut, flags, status, advice):
    got, _, errors = cut(flags)
    assert (got, errors.count("\n"), list(Path().iterdir())) == (status, 1, [])
    assert advice in errors
