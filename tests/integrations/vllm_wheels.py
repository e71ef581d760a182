"""vLLM's modules, imported from a wheel. This fetches one:

pip download --no-deps --only-binary :all: vllm==0.36.0 -d .cache/vllm
"""

import importlib
import os
import sys
import tomllib
import types
from contextlib import contextmanager
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from tests.support.needs import missing, need_module

ROOT = Path(__file__).parents[2]
FOLDER = Path(os.environ.get("FRAMEWIRE_TEST_VLLM", ROOT / ".cache" / "vllm"))
# The oldest and the newest, unless others are named.
SUPPORTED = os.environ.get("FRAMEWIRE_TEST_VLLM_VERSIONS", "0.32.0 0.36.0").split()
# The version under vLLM-Omni.
TOO_OLD = "0.30.0"
# Their `__init__` files start the whole engine. Every module below them is the real one.
_BARE_PACKAGES = ("vllm", "vllm.multimodal", "vllm.multimodal.media", "vllm.utils")


@contextmanager
def imported(version):
    need_module("torch")
    need_module("cv2")
    wheel = next(FOLDER.glob(f"vllm-{version}-*.whl"), None) or missing(f"{FOLDER} holds no vLLM {version}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_CONFIGURE_LOGGING", "0")
        for name in _BARE_PACKAGES:
            sys.modules[name] = package = types.ModuleType(name)
            package.__path__ = [str(wheel.joinpath(*name.split(".")))]
        try:
            yield types.SimpleNamespace(
                envs=importlib.import_module("vllm.envs"),
                video=importlib.import_module("vllm.multimodal.video"),
                reader=importlib.import_module("vllm.multimodal.media.video"),
                base=importlib.import_module("vllm.multimodal.media.base"),
                load_plugins=_load_plugins,
            )
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "vllm"]:
                del sys.modules[name]


def _load_plugins():
    """vLLM's own plugin loading, over the entry points that pyproject.toml declares."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    declared = [EntryPoint(name, value, key) for key in groups for name, value in groups[key].items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "importlib.metadata.entry_points",
            lambda group: [entry for entry in declared if entry.group == group],
        )
        importlib.import_module("vllm.plugins").load_general_plugins()
