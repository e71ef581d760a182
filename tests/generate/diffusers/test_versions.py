"""Models that are newer than the installed diffusers, whichever that is."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import framewire as fw
from framewire.generate import Engine, GenerationFailed
from tests.support.pipelines import diffusers, frames_of, own_frames, tiny_pipeline

INSTALLED = f"diffusers {re.escape(diffusers.__version__)}"


def changed(folder, **entries):
    """The tiny Wan pipeline with other entries in its index."""
    shutil.copytree(tiny_pipeline("wan"), folder)
    index = folder / "model_index.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | entries))
    return folder


@pytest.mark.parametrize(
    "entry",
    [
        {"_class_name": "Later"},
        {"transformer": ["diffusers", "Later"]},
        {"vae": ["wan", "Later"]},
    ],
    ids=["pipeline", "network", "network of a family"],
)
def test_an_unknown_class_is_named_with_both_versions(tmp_path, entry):
    folder = changed(tmp_path / "model", _diffusers_version="99.1.0.dev0", **entry)
    with pytest.raises(fw.MissingExtra, match=rf'needs Later, which {INSTALLED} .*"diffusers>=99\.1\.0"'):
        Engine(folder)


@pytest.mark.parametrize("saved", ["0.1.0", "unknown", None])
def test_no_version_is_named_that_would_not_help(tmp_path, saved):
    with pytest.raises(fw.MissingExtra, match=f"{INSTALLED} does not have. A newer one may"):
        Engine(changed(tmp_path / "model", _class_name="Later", _diffusers_version=saved))


def test_a_real_family_is_refused_only_by_a_diffusers_from_before_it(tmp_path):
    index = {"_class_name": "Cosmos3OmniPipeline", "_diffusers_version": "0.39.0"}
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    is_old = tuple(map(int, diffusers.__version__.split(".")[:2])) < (0, 39)
    # A diffusers that knows the class goes on to find that the folder has no networks.
    error, words = (fw.MissingExtra, r"diffusers>=0\.39\.0") if is_old else (GenerationFailed, "expected")
    with pytest.raises(error, match=words):
        Engine(tmp_path)


@pytest.mark.parametrize("online", [False, True])
def test_a_hub_model_is_refused_in_the_same_words(tmp_path, monkeypatch, online):
    from huggingface_hub import constants

    repo, commit = tmp_path / "models--someone--later", "a" * 40
    changed(repo / "snapshots" / commit, _class_name="Later", _diffusers_version="99.1.0")
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    if online:
        # Given the hub's list of files, diffusers looks the class up before it downloads, and fails there.
        listing = SimpleNamespace(sha=commit, siblings=[SimpleNamespace(rfilename="model_index.json")])
        monkeypatch.setattr("diffusers.pipelines.pipeline_utils.model_info", lambda *_, **__: listing)
    with pytest.raises(fw.MissingExtra, match=f"someone/later needs Later, which {INSTALLED}") as refusal:
        Engine("someone/later")
    assert isinstance(refusal.value.__context__, AttributeError) == online


def test_a_newer_model_runs_if_it_can_and_names_its_version_if_not(tmp_path):
    folder = changed(tmp_path / "model", _diffusers_version="99.1.0")
    with Engine(folder) as engine:
        assert np.array_equal(frames_of(engine), own_frames("wan"))
    config = folder / "transformer" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"ffn_dim": 8}))
    with pytest.raises(GenerationFailed, match=r"saved by diffusers 99\.1\.0, and this is"):
        Engine(folder)
