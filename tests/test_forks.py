"""A child that frees an FFmpeg object with threads waits for ever for threads that it does not have."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.support.clips import ffmpeg, numbered_clip

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# In a new interpreter, and with the collector off, so that the parent's garbage is the child's to free.
PRELUDE = """
import gc, os, select, signal, sys, threading
import numpy as np
import framewire as fw

gc.disable()

def fork_and_read():
    ended, alive = os.pipe()
    if not (child := os.fork()):
        gc.collect()
        sys.exit(fw.load_video("clip.mp4", indices=[3], width=32).indices[0].item())
    os.close(alive)
    if not select.select([ended], [], [], 30)[0]:
        os.kill(child, signal.SIGKILL)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""

BEFORE_THE_FORK = {
    "another thread is reading": """
        reading, forked = threading.Event(), threading.Event()

        def pause(done, total):
            if done:
                reading.set()
                forked.wait()

        options = {"num_frames": 2, "width": 32, "threads": 1, "progress": pause}
        threading.Thread(target=fw.load_video, args=["clip.mp4"], kwargs=options, daemon=True).start()
        reading.wait()
        os.register_at_fork(after_in_parent=forked.set)
    """,
    "a read has failed": """
        def stop(done, total):
            if done:
                raise ZeroDivisionError

        try:
            fw.load_video("clip.mp4", num_frames=30, width=32, threads=2, progress=stop)
        except ZeroDivisionError:
            pass
    """,
    "a damaged video was iterated": """
        data = bytearray(open("clip.mp4", "rb").read())
        middle = (data.index(b"mdat") + data.index(b"moov")) // 2
        data[middle : middle + 300] = bytes(300)
        try:
            list(fw.iter_video(bytes(data), threads=2, strict=True))
        except fw.InvalidMedia:
            pass
        else:
            sys.exit("no damage was found")
    """,
    "errors are kept in cycles": """
        def stop(done, total):
            if done:
                raise ZeroDivisionError

        def frames():
            yield from np.zeros((8, 64, 64, 3), np.uint8)
            raise ZeroDivisionError

        def fail(call, *args, **options):
            try:
                call(*args, threads=2, **options)
            except ZeroDivisionError as error:
                error.itself = error
            else:
                sys.exit("nothing failed")

        fail(fw.load_video, "clip.mp4", num_frames=30, progress=stop)
        fail(fw.load_video, "reordered.avi", num_frames=30, progress=stop)
        fail(fw.save_video, frames(), "out.mp4", fps=8)
    """,
    "iterators were left half way": """
        left = [fw.iter_video(name, threads=2) for name in ("clip.mp4", "reordered.avi")]
        for frames in left:
            next(frames)
        left.append(left)
        del left, frames
    """,
    "a video was decoded from the start": """
        assert fw.load_video("reordered.avi", num_frames=3, threads=2).report.fallback
    """,
    "files were written, and their audio read": """
        frames, audio = np.zeros((8, 64, 64, 3), np.uint8), np.zeros((2, 11111), "f4")
        fw.save_video(frames, "out.gif", fps=8)
        for name in ("out.mp4", "out.webm"):
            fw.save_video(frames, name, fps=8, audio=audio, sample_rate=11111)
            fw.load_audio(name, sample_rate=8000)
    """,
    # As diffusers' LTX-2 does with a reference image.
    "a model has used PyAV": """
        import av
        from framewire.generate import Engine, Traits

        class Model:
            traits = Traits(width=64, height=64, num_frames=2)

            def generate(self, task):
                av.VideoFrame(64, 64, "rgb24").reformat(format="yuv420p")
                return np.zeros((2, 64, 64, 3), np.uint8)

        engine = Engine(Model())
        engine.generate("a")
    """,
}


@pytest.mark.parametrize("case", BEFORE_THE_FORK)
def test_a_forked_child_reads_a_frame_and_exits(tmp_path, case):
    numbered_clip(tmp_path / "clip.mp4", 30)
    ffmpeg("-i", tmp_path / "clip.mp4", "-c:v", "libx264", "-bf", "2", tmp_path / "reordered.avi")
    program = PRELUDE + textwrap.dedent(BEFORE_THE_FORK[case]) + "fork_and_read()"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "3\n"), done.stderr
