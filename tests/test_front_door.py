"""What is public, what importing costs, and whether the docs hold together."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import framewire as fw
from tests.support.clips import numbered_clip

ROOT = Path(__file__).parents[1]
SECTIONS = [part.split("`", 1) for part in (ROOT / "docs/api.md").read_text().split("\n## `")[1:]]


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


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.+)", path.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name} links to {target}#{anchor}"


def test_the_readmes_first_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbered_clip("talk.mp4", 100, size=(160, 90))
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {})
    assert fw.probe("preview.mp4").num_frames == 16
