"""What is public, and what importing costs."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import framewire as fw

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/reference/python.md").read_text("utf-8")
SECTIONS = [part.split("`", 1) for part in PAGE.split("\n## `")[1:]]


@pytest.mark.parametrize(("name", "table"), SECTIONS, ids=[name for name, _ in SECTIONS])
def test_the_docs_list_exactly_what_is_exported(name, table):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(re.findall(r"`(\w+)`", table))
    assert all(getattr(module, exported) for exported in module.__all__)


def test_every_exported_error_is_in_the_tree():
    errors = [
        value
        for name in fw.__all__
        if isinstance(value := getattr(fw, name), type) and issubclass(value, Exception)
    ]
    assert len(errors) > 10
    assert all(issubclass(error, fw.FramewireError) for error in errors)


def test_the_core_loads_no_extra_and_starts_no_thread():
    code = (
        "import sys, threading; from framewire import *\n"
        "from framewire.cli.app import build_app; build_app()\n"
        "extras = {'torch', 'transformers', 'diffusers', 'cv2', 'fastapi', 'ray', 'nixl', 'fsspec'}\n"
        "print(sorted(extras & set(sys.modules)), threading.active_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[] 1\n"


@pytest.mark.parametrize("flag", ["--version", "--help"])
def test_asking_the_command_about_itself_loads_no_decoder(flag):
    run = [sys.executable, "-X", "importtime", "-m", "framewire", flag]
    done = subprocess.run(run, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "framewire" in done.stdout
    assert imported & {"typer", "av", "PIL.Image", "pillow_heif"} == {"typer"}
