"""`framewire subtitles`, run as a user runs it."""

import json
import os
import subprocess
import sys

from tests.support.subtitles import srt, subtitled


def run(*arguments, text="", **environment):
    command = [sys.executable, "-m", "framewire", "subtitles", *map(str, arguments)]
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"} | environment
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", env=environment)


def test_a_track_as_timed_text(clip, tmp_path):
    path = subtitled(clip, tmp_path / "a.mkv", flags=["-metadata:s:s", "language=ger"])
    done = run(path, "--language", "de", "--start", "0:01.3")
    assert done.stdout == "0:01.500 - 0:02.500  Café au lait for two\n0:03.000 - 0:03.750  1984\n"
    assert done.stderr == ""


def test_json_from_standard_input_with_a_lost_cue():
    done = run("-", "--json", text=srt([(1, 2, "one\ntwo")]) + "2\n\x1b[2J\n")
    result = json.loads(done.stdout)
    assert result["cues"] == [{"start": 1, "end": 2, "text": "one\ntwo"}]
    assert (result["language"], result["stream"], len(result["notes"])) == (None, None, 1)
    assert done.stderr.startswith("warning: a cue was left out, since '\\x1b[2J'")


def test_a_pipe_gets_utf_8_in_any_locale():
    done = run("-", text=srt([(1, 2, "é\x1b")]), PYTHONIOENCODING="ascii")
    assert done.stdout == "0:01.000 - 0:02.000  é\n"


def test_a_video_with_none_says_so(clip):
    done = run(clip)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "note: there are no subtitles to show\n")
