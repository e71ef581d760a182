import pytest

from tests.support.playlists import film, package


@pytest.fixture(scope="session")
def movie(tmp_path_factory):
    return film(tmp_path_factory.mktemp("film"), 24)


@pytest.fixture(scope="session")
def ts(movie):
    return package(movie, movie.parent / "ts")


@pytest.fixture(scope="session")
def fmp4(movie):
    return package(movie, movie.parent / "fmp4", kind="fmp4")
