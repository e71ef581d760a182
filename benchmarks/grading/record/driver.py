"""A virtual desktop, worked at a person's pace, that logs every action."""

import json
import math
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

MAXIMISE = '<application type="normal"><maximized>yes</maximized></application></applications>'
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/var/cache/fontconfig"]


class Desktop:
    """Each action takes `what`, the state it leads to, `done`, the steps it completes, and a `rest`."""

    def __init__(self, name, width, height, fps, rest):
        self.size, self.fps, self.rest = f"{width}x{height}", fps, rest
        self.home = Path("/tmp/lesson", name)  # Title bars show it, so it is the same everywhere.
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "LANG": "en_US.UTF-8"}
        self.env |= {"NO_AT_BRIDGE": "1", "GTK_OVERLAY_SCROLLING": "0"}
        self.at, self.random = (width * 0.6, height * 0.6), random.Random(name)
        self.children, self.log = [], []

    def __enter__(self):
        shutil.rmtree(self.home, ignore_errors=True)
        self.write("rc.xml", Path("/etc/xdg/openbox/rc.xml").read_text().replace("</applications>", MAXIMISE))
        number = 100 + os.getpid() % 10000
        self.env["DISPLAY"] = f":{number}"
        self.spawn(f"Xvfb :{number} -screen 0 {self.size}x24 -nolisten tcp -noreset", confined=False)
        time.sleep(2)
        self.spawn("openbox --config-file rc.xml")
        return self

    def __exit__(self, *error):
        for child in reversed(self.children):
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGTERM)
                child.wait()

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def sandbox(self, user):
        """The bwrap words that leave a missed click no folder to change but the lesson's own."""
        words = ["bwrap", "--unshare-user", "--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"]
        words += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", self.home, self.home]
        for path in [*SYSTEM, f"/tmp/.X11-unix/X{self.env['DISPLAY'][1:]}"]:
            words += ["--ro-bind-try", path, path]
        return words if user is None else [*words, "--uid", str(user)]

    def spawn(self, command, confined=True, user=None):
        words = [*(self.sandbox(user) if confined else []), "sh", "-c", command]
        with (self.home / ".output").open("a") as output:
            options = {"cwd": self.home, "env": self.env, "stdout": output, "stderr": output}
            self.children.append(subprocess.Popen(words, start_new_session=True, **options))
        return self.children[-1]

    def launch(self, command, title, user=None):
        self.spawn(command, user=user)
        self.xdo("search", "--sync", "--onlyvisible", "--name", title, "mousemove", *map(int, self.at))
        time.sleep(4)

    def browse(self, url, title):
        self.write("browser/Default/Preferences", json.dumps({"credentials_enable_service": False}))
        flags = (
            "--user-data-dir=browser --no-first-run --test-type --disable-gpu --disable-quic --disable-sync"
        )
        flags += " --disable-background-networking --disable-component-update --password-store=basic"
        flags += " --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'"
        flags += " --no-sandbox" if os.geteuid() == 0 else ""
        self.launch(f"sleep 3; chromium {flags} {url}", title)

    def xdo(self, *words):
        subprocess.run(["xdotool", *map(str, words)], env=self.env, check=True, timeout=90)

    def record(self, play):
        """Capture without loss, so that the labels come from exact frame differences."""
        grab = f"-f x11grab -draw_mouse 1 -framerate {self.fps} -video_size {self.size} -i $DISPLAY"
        codec = "-vsync cfr -c:v libx264rgb -qp 0 -preset ultrafast -threads 1"
        ffmpeg = self.spawn(
            f"exec ffmpeg -nostdin -probesize 32 {grab} {codec} .raw.mkv 2>.ffmpeg", confined=False
        )
        report = self.home / ".ffmpeg"
        # x11grab stamps its first frame with the wall clock, which puts the log on the video's clock.
        while not (report.exists() and (zero := re.search(r"start: ([\d.]+),", report.read_text()))):
            if ffmpeg.poll() is not None:
                raise RuntimeError(f"ffmpeg stopped: see {report}")
            time.sleep(0.05)
        self.zero = float(zero[1])
        time.sleep(self.rest)
        play(self)
        ffmpeg.send_signal(signal.SIGINT)
        ffmpeg.wait()
        self.write(".log.json", json.dumps(self.log))

    def glide(self, x, y):
        """The xdotool words for a slightly curved move that speeds up and slows down."""
        (x0, y0), self.at = self.at, (x, y)
        steps = int(8 + math.hypot(x - x0, y - y0) ** 0.5 * 0.5)
        bow, words = self.random.uniform(-0.2, 0.2), []
        for step in range(1, steps + 1):
            t = (1 - math.cos(math.pi * step / steps)) / 2
            off = bow * t * (1 - t)
            point = x0 + (x - x0) * t + (y - y0) * off, y0 + (y - y0) * t - (x - x0) * off
            words += ["mousemove", *(max(0, round(value)) for value in point), "sleep", 0.016]
        return words

    def hover(self, x, y, rest=0.15):
        if (x, y) != self.at:
            self.xdo(*self.glide(x, y))
        time.sleep(rest)

    def act(self, words, what, done=(), rest=None):
        begin = time.time() - self.zero
        self.xdo(*words)
        sent = time.time() - self.zero
        time.sleep(rest or self.rest * self.random.uniform(0.85, 1.2))
        rested = time.time() - self.zero
        self.log.append({"what": what, "done": done, "begin": begin, "sent": sent, "rested": rested})

    def click(self, x, y, what, times=1, **options):
        self.hover(x, y)
        self.act((["sleep", 0.05, "mousedown", 1, "sleep", 0.05, "mouseup", 1] * times)[2:], what, **options)

    def drag(self, x0, y0, x1, y1, what, **options):
        self.hover(x0, y0)
        self.act(["mousedown", 1, "sleep", 0.08, *self.glide(x1, y1), "mouseup", 1], what, **options)

    def scroll(self, notches, what, at, **options):
        self.hover(*at)
        self.act(["click", "--repeat", abs(notches), "--delay", 90, 5 if notches > 0 else 4], what, **options)

    def key(self, key, what, **options):
        self.act(["key", key], what, **options)

    def type(self, text, what, **options):
        words = []
        for character in text:
            words += ["sleep", round(self.random.uniform(0.07, 0.18), 2), "key", hex(ord(character))]
        self.act(words[2:], what, **options)
