import json

import numpy as np

from tests.support.clips import painted_numbers


def records(folder):
    return [json.loads(line) for line in (folder / "manifest.jsonl").read_text().splitlines()[1:]]


def contents(folder):
    """Every file below the folder, hidden or not."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def numbers(path):
    with np.load(path) as arrays:
        return painted_numbers(arrays["frames"])
