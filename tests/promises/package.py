"""What the package offers: extras, entry points, and the variables that it reads by name."""

import re
import tomllib
from pathlib import Path

import framewire as fw

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
ENTRY_POINTS = {"console_scripts": PROJECT.get("scripts", {}), **PROJECT.get("entry-points", {})}


def survey(earlier):
    source = "".join(path.read_text("utf-8") for path in Path(fw.__file__).parent.rglob("*.py"))
    return {
        "package extras has": sorted(PROJECT["optional-dependencies"]),
        "package environment has": sorted(set(re.findall(r'"(FRAMEWIRE_[A-Z_]+)"', source))),
        **{f"package entry point {group} has": sorted(names) for group, names in ENTRY_POINTS.items()},
    }
