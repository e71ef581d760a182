import sys

import pytest

import framewire as fw
from framewire.generate import Engine, GenerationFailed

MODULE = """
import numpy as np
from framewire.generate import Traits

class Grey:
    traits = Traits(fps=8)
    def generate(self, task):
        yield np.full((2, 16, 16, 3), 0.5)

instance = Grey()
number = 3
def build():
    return Grey()
def broken():
    raise OSError("no weights")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text(MODULE)
    (tmp_path / "needy.py").write_text("import a_package_that_is_absent")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_models", None)


@pytest.mark.parametrize(
    "name", ["my_models:Grey", "my_models:instance", "my_models:build", "./my_models.py:Grey"]
)
def test_a_generator_is_found_in_the_current_folder(name):
    (output,) = Engine(name).generate("a").outputs
    assert (output.frames.shape, output.fps, output.frames.min()) == ((2, 16, 16, 3), 8, 128)


@pytest.mark.parametrize(
    ("name", "options", "error", "named"),
    [
        ("my_modles:Grey", {}, fw.SourceUnavailable, "no module my_modles"),
        ("absent.py:Grey", {}, fw.SourceUnavailable, "no file"),
        ("./absent/model", {}, fw.SourceUnavailable, "no model at"),
        ("", {}, fw.SourceUnavailable, "no model at"),
        ("needy:Grey", {}, GenerationFailed, "a_package_that_is_absent"),
        ("my_models:broken", {}, GenerationFailed, "no weights"),
        ("my_models:Gray", {}, fw.InvalidRequest, "no object named Gray"),
        ("my_models:number", {}, fw.InvalidRequest, "no generator"),
        ("my_models.py", {}, fw.InvalidRequest, r"file\.py:object"),
        ("my_models:Grey", {"offload": "model"}, fw.InvalidRequest, "offload"),
        (".", {"dtype": "int3"}, fw.InvalidRequest, "dtype"),
        (".", {}, fw.InvalidRequest, "model_index"),
    ],
)
def test_a_model_that_cannot_be_loaded_says_why(name, options, error, named):
    with pytest.raises(error, match=named):
        Engine(name, **options)
