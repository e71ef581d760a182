import pytest

from framewire.decode.audio import track
from tests.support.sounds import ENCODINGS, encode, sound, write_wav


@pytest.fixture(scope="session")
def sounds(tmp_path_factory):
    """A folder with the same eight seconds in every encoding."""
    folder = tmp_path_factory.mktemp("sounds")
    encode(write_wav(folder / "source.wav", sound(8), 44_100), ENCODINGS, folder)
    return folder


@pytest.fixture
def far(monkeypatch):
    """Short files are sought in as long ones are."""
    monkeypatch.setattr(track, "_NEAR_SECONDS", 0)
