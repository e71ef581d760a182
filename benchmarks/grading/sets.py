"""The sets of recordings, with their truth."""

import json
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
FOLDERS = {
    "shared": HERE.parents[2] / "shared" / "recordings",
    "tuning": HERE / "recordings" / "tuning",
    "untuned": HERE / "recordings" / "untuned",
}


@dataclass(frozen=True)
class Take:
    """A recording. `truth` has an entry for each step, and each of `states` has a start and an end."""

    name: str
    video: Path
    rubric: Path
    truth: list
    states: list


def takes(set_name):
    found = []
    for truth in sorted(FOLDERS[set_name].glob("*.truth.json")):
        name = truth.name.removesuffix(".truth.json")
        [video] = (path for path in truth.parent.glob(f"{name}.*") if path.suffix in (".mp4", ".webm"))
        states = json.loads((HERE / "states" / f"{name}.json").read_text("utf-8"))
        rubric = truth.with_name(f"{name}.rubric.txt")
        found.append(Take(name, video, rubric, json.loads(truth.read_text("utf-8")), states))
    return found
