"""What a slip of the hand is answered with."""

import errno
import pickle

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
    with pytest.raises(fw.InvalidRequest, match="The options are stream, strict"):
        fw.probe(clip, resize=224)
