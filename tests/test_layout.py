"""The shape of the source. import-linter checks the direction of its imports."""

import ast
from collections import Counter
from pathlib import Path

TESTS = Path(__file__).parent
SOURCE = TESTS.parent / "src/framewire"
MODULES = {path.relative_to(SOURCE): ast.parse(path.read_bytes()) for path in SOURCE.rglob("*.py")}
DROP_INS = {"decord", "torchcodec"}


def drop_in(path):
    parts = path.with_suffix("").parts
    return parts[1] if parts[0] == "integrations" and parts[1] in DROP_INS else None


def test_no_two_classes_share_a_name():
    # A drop-in must use the names of the package that it stands in for, so each is counted apart.
    names = Counter(
        (drop_in(path), node.name)
        for path, tree in MODULES.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    # framewire.Plan and framewire.generate.Plan are both public.
    assert {name: count for (_, name), count in names.items() if count > 1} == {"Plan": 2}


def test_no_module_imports_a_private_name():
    private = [
        f"{path}: {alias.name}"
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("framewire")
        for alias in node.names
        if alias.name.startswith("_") and alias.name != "__version__"
    ]
    assert private == []


def test_the_tests_folders_mirror_the_sources():
    folders = {path.parent.relative_to(TESTS) for path in TESTS.rglob("test_*.py")}
    assert {str(folder) for folder in folders if not (SOURCE / folder).is_dir()} == {"docs", "promises"}
    assert all((TESTS / path.parts[0]).is_dir() for path in MODULES if len(path.parts) > 1)
