"""What a slip of the hand is answered with."""

import errno
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import framewire as fw
from framewire.errors import error_name


@pytest.mark.parametrize("call", [fw.probe, fw.load_video, fw.load_image, fw.load_audio, fw.load])
def test_a_missing_file_is_also_a_file_not_found_error(call, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"^Cannot read .*absent\.mp4: No such file") as caught:
        call(tmp_path / "absent.mp4")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, fw.SourceUnavailable)
        assert (error.errno, error_name(error)) == (errno.ENOENT, "SourceUnavailable")


def test_it_is_so_through_a_loader(tmp_path):
    with fw.Loader(1, access=fw.Access.trusted()) as loader, pytest.raises(FileNotFoundError):
        loader.probe(tmp_path / "absent.mp4")


def test_a_folder_is_not_said_to_be_missing(tmp_path):
    with pytest.raises(fw.SourceUnavailable) as caught:
        fw.probe(tmp_path)
    assert not isinstance(caught.value, OSError)


@pytest.mark.parametrize(
    ("keywords", "ending"),
    [
        ({"resize": 224}, "Did you mean width or height?"),
        ({"nframes": 8}, "Did you mean num_frames?"),
        ({"num_threads": 2}, "Did you mean threads?"),
        ({"heigth": 8}, "Did you mean height?"),
        ({"indices": [-1]}, "must be a whole number of at least 0, not -1."),
        ({"num_frames": 0}, "must be a whole number of at least 1, not 0."),
    ],
)
def test_a_refusal_says_what_to_write(clip, keywords, ending):
    with pytest.raises(fw.InvalidRequest) as caught:
        fw.load_video(clip, **keywords)
    assert str(caught.value).endswith(ending)


def test_advice_names_no_keyword_that_the_call_lacks(clip):
    with pytest.raises(fw.InvalidRequest, match="The options are exact, stream, strict"):
        fw.probe(clip, resize=224)


def test_a_missing_batch_input_or_rubric_is_one_too(clip, tmp_path):
    with pytest.raises(FileNotFoundError) as batch:
        fw.run_batch(tmp_path / "absent.csv", tmp_path / "out")
    with pytest.raises(FileNotFoundError) as rubric:
        fw.grade(clip, tmp_path / "absent.txt")
    assert [error_name(it.value) for it in (batch, rubric)] == ["SourceUnavailable", "InvalidRequest"]


def test_a_calls_own_parameters_are_suggested_too(clip):
    with pytest.raises(fw.InvalidRequest, match="Did you mean batch_size"):
        fw.iter_video(clip, batchsize=1)
    with pytest.raises(fw.InvalidRequest, match="Did you mean backend"):
        fw.ask(clip, "What?", backnd="a")


@pytest.mark.parametrize("name", ["crf", "qp", "bitrate", "bit_rate", "gop"])
def test_the_encoder_takes_the_setting_that_is_advised(name):
    frames, value = np.zeros((2, 16, 16, 3), np.uint8), 50_000 if "rate" in name else 18
    with pytest.raises(fw.InvalidRequest) as caught:
        fw.encode_video(frames, fps=8, **{name: value})
    advised = re.search(r'codec_options={"(\w+)"', str(caught.value))[1]
    assert fw.probe(fw.encode_video(frames, fps=8, codec_options={advised: value})).num_frames == 2


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [
        ("sample a.mp4 --resize 224", {"--width", "--height"}),
        ("encode a.npy --crf 18", {"--quality", "--codec-options"}),
        ("sample a.mp4 --num-frame 8", {"--num-frames"}),
    ],
)
def test_the_commands_give_the_same_advice(arguments, flags):
    said = subprocess.run(
        [sys.executable, "-m", "framewire", *arguments.split()], capture_output=True, text=True
    )
    assert set(re.findall(r"--[\w-]+", said.stderr)) == {*flags, arguments.split()[2], "--help"}


def test_a_private_class_is_named_by_its_public_base():
    for base in (fw.AccessDenied, MemoryError):
        assert error_name(type("_Refused", (base,), {})()) == base.__name__
