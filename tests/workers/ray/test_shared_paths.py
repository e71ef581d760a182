from pathlib import Path

import pytest

import framewire as fw
from framewire.limits import Deadline
from framewire.workers.pool import WorkItem
from framewire.workers.ray import shared_paths


def test_listed_pictures_that_are_files_here_are_sent_if_allowed_and_small(tmp_path, monkeypatch):
    def located(*pictures):
        keywords = {"access": fw.Access.untrusted(allow_folders=[tmp_path]), "limits": fw.Limits()}
        return shared_paths.locate(WorkItem(fw.load_video, (list(pictures),), keywords, Deadline(None)))

    here, elsewhere, url = tmp_path / "a.png", tmp_path / "b.png", "http://127.0.0.1/c.png"
    here.write_bytes(b"here")
    assert located(str(here), elsewhere, url, b"given") == ([b"here", elsewhere, url, b"given"], None)
    with pytest.raises(fw.AccessDenied):
        located(here, Path(__file__))
    monkeypatch.setattr(shared_paths, "MAX_SENT_BYTES", 6)
    with pytest.raises(fw.LimitExceeded, match="list of pictures"):
        located(here, here)


def test_a_playlist_that_the_workers_cannot_see_is_not_sent_without_its_segments(tmp_path):
    (path := tmp_path / "a.m3u8").write_text("#EXTM3U\n#EXTINF:2,\na.ts\n#EXT-X-ENDLIST\n")
    keywords = {"access": fw.Access.trusted(), "limits": fw.Limits()}
    with pytest.raises(fw.SourceUnavailable, match="mounted on every node"):
        shared_paths.content_of(WorkItem(fw.load_video, (path,), keywords, Deadline(None)), path)
