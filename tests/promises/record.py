"""The record of what a release offered, and what counts as breaking it.

A line is `PART THING RELATION: word word ...`. A later release may add words and lines, except that it may
not add to what a thing `requires`, and must keep its `order`.
"""

from pathlib import Path

RELEASES = sorted(path for path in (Path(__file__).parent / "releases").glob("*") if path.is_dir())
# It cannot be a keyword, a file's suffix, a host or a hub id.
NONSENSE = "? ?"


def read(release):
    lines = (release / "offered.txt").read_text("utf-8").splitlines()
    pairs = (f"{line} ".partition(": ") for line in lines if not line.startswith("#"))
    return {subject: words.split() for subject, _, words in pairs}


def write(release, offered):
    lines = [" ".join([f"{subject}:", *words]) for subject, words in sorted(offered.items())]
    header = f"# What {release.name} offered. Written by tests/promises/write_release.py; never edit it."
    (release / "offered.txt").write_text("\n".join([header, *lines, ""]), "utf-8")


def broken(then, now, part):
    """A sentence for each promise of `then`, within `part`, that `now` does not keep."""
    found = []
    for subject, words in then.items():
        if not subject.startswith(f"{part} "):
            continue
        thing, _, relation = subject.rpartition(" ")
        # Where no values are listed any more, all are allowed.
        today = now.get(subject, words if relation == "allows" else [])
        if relation == "requires":
            found += [f"{thing} now requires {word}" for word in today if word not in words]
        elif relation == "order":
            if today[: len(words)] != words:
                found.append(f"{thing} took ({', '.join(words)}) by position, and now ({', '.join(today)})")
        else:
            found += [f"{thing} no longer {relation} {word}" for word in words if word not in today]
    return found
