"""The few places where a client may name something on the server's disk."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from framewire.errors import AccessDenied
from framewire.server.http.errors import invalid
from framewire.server.settings import Settings


def allowed_weights(name: str | None, settings: Settings) -> str | None:
    """The full path of weights in an allowed folder, or a hub id that the operator listed."""
    if name is None:
        return None
    folders = [entry for entry in settings.allow_weights if Path(entry).expanduser().is_dir()]
    if name in settings.allow_weights and name not in folders:
        return name
    inside = list(_inside(name, folders))
    if not inside:
        raise AccessDenied(f"The weights {name[:200]!r} are not in a folder or hub id of --allow-weights.")
    # A name that is no file must stop here, or it would be looked for on the model hub.
    if found := next(filter(os.path.exists, inside), None):
        return found
    raise invalid(f"There are no weights named {name[:200]!r} in the folders of --allow-weights.")


def weights_label(path: str, settings: Settings) -> str:
    """What a client would call them, which does not show where the folder is."""
    for folder in settings.allow_weights:
        if Path(path).is_relative_to(root := os.path.realpath(Path(folder).expanduser())):
            return os.fspath(Path(path).relative_to(root))
    return path


def allowed_output(name: str, settings: Settings) -> str:
    if found := next(_inside(name, settings.allow_outputs), None):
        return found
    raise AccessDenied("output_path is not in a folder of --allow-outputs. Download the result instead.")


def _inside(name: str, folders: Sequence[str]) -> Iterator[str]:
    """Where `name` leads from each folder, links followed, if that is still in the folder."""
    if not name.isprintable() or len(name) > 1024:
        return
    for folder in folders:
        root = os.path.realpath(Path(folder).expanduser())
        if Path(path := os.path.realpath(Path(root, name))).is_relative_to(root):
            yield path
