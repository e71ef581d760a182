"""Record one program and write its video, truth and states: `python -m benchmarks.grading.record NAME`.

Needs NumPy and these Debian 12 packages: xvfb openbox xdotool ffmpeg dbus-x11 fonts-dejavu-core
adwaita-icon-theme librsvg2-common locales-all geany sqlitebrowser dia keepassxc chromium python3-django
abiword homebank featherpad xfe fossil bubblewrap.
The coordinates fit those versions. A script can miss a click, so check a new recording against its frames.

Each program runs under bubblewrap, where its lesson folder is the only host folder that it can change.
To keep the programs on loopback, run it as `unshare -rn sh -c 'ip link set lo up; python -m ...'`.
"""

import argparse
import importlib

from .driver import Desktop
from .labels import SET, publish

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    names = sorted(path.name.split(".")[0] for path in SET.glob("recordings/*/*.rubric.txt"))
    parser.add_argument("name", choices=names)
    name = parser.parse_args().name
    script = importlib.import_module(f"{__package__}.{name}")
    with Desktop(name, *script.SCREEN) as desktop:
        script.start(desktop)
        desktop.record(script.play)
    publish(desktop.home, script)
