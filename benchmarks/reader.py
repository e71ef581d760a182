"""A reader that is kept open, beside torchcodec and decord: python -m benchmarks.reader [NAME...]

A name also stands for every row that begins with it, so `clip` runs the four rows of clips. Each peer's
settings get a trial first. Then all parties take turns at the same requests, and are compared in CPU time.
"""

import argparse
import math
import random
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import framewire as fw
from benchmarks import turns
from benchmarks.reader_parties import Decord, LoadVideo, OpenVideo, Request, Torchcodec, import_all
from benchmarks.turns import Player, cheapest, row, setting, speed_up, table
from benchmarks.workloads import (
    ANDROID,
    CAMERA_AV1,
    CAMERA_H264,
    H264,
    H264_2S,
    HEVC_2S,
    ROBOT_AV1,
    ROBOT_H264,
    SHORT,
    real,
)

CLIP_FRAMES, STRIDE, BURST, RUN = 16, 4, 16, 50


def random_frames(path, info, chance):
    while True:
        yield Request(path, chance.randrange(info.num_frames))


def consecutive_frames(path, info, chance):
    """The file's last frames, from a keyframe. decord decodes far ahead on a thread, so a turn that ended
    sooner would leave it frames to hand out for nothing in the next.
    """
    while True:
        yield from (Request(path, index) for index in range(info.num_frames - RUN, info.num_frames))


def bursts(path, info, chance):
    while True:
        start = chance.randrange(info.num_frames - BURST + 1)
        yield from (Request(path, index) for index in range(start, start + BURST))


def random_crop(width, height, chance):
    """As RandomResizedCrop draws it: 8% to 100% of the area, in a shape from 3:4 to 4:3."""
    while True:
        area, shape = width * height * chance.uniform(0.08, 1), (4 / 3) ** chance.uniform(-1, 1)
        across, down = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        if across <= width and down <= height:
            return chance.randint(0, width - across), chance.randint(0, height - down), across, down


def clips(path, info, chance):
    span = (CLIP_FRAMES - 1) * STRIDE + 1
    while True:
        start = chance.randint(0, info.num_frames - span)
        yield Request(path, range(start, start + span, STRIDE), random_crop(info.width, info.height, chance))


@dataclass(frozen=True)
class Task:
    title: str
    path: Callable[[], Path]
    requests: Callable
    per_turn: int
    keep: int = 1


_ROBOT, _720P = partial(ROBOT_H264.clip, 600), partial(H264_2S.clip, 60)
TASKS = {
    "frame-h264": Task("Random frame, H.264 640x480", _ROBOT, random_frames, 30),
    "frame-av1": Task("Random frame, AV1 640x480", partial(ROBOT_AV1.clip, 600), random_frames, 20),
    "frame-camera-h264": Task(
        "The same from a camera, H.264", partial(CAMERA_H264.clip, 600), random_frames, 60
    ),
    "frame-camera-av1": Task("The same from a camera, AV1", partial(CAMERA_AV1.clip, 600), random_frames, 60),
    "clip-h264": Task("Clip, H.264 720p, keyframe every 250", partial(H264.clip, 60), clips, 2),
    "clip-2s": Task("Clip, H.264 720p, keyframe every 50", _720P, clips, 1),
    "clip-hevc": Task("Clip, HEVC 720p, keyframe every 50", partial(HEVC_2S.clip, 60), clips, 1),
    "clip-real": Task("Clip, Android's H.264 720p, keyframe every 30", partial(real, ANDROID), clips, 1),
    "next-480": Task("Next frame, H.264 640x480", _ROBOT, consecutive_frames, RUN),
    "next-720": Task("Next frame, H.264 720p", _720P, consecutive_frames, RUN),
    "burst-480": Task("Frame of a burst, H.264 640x480", _ROBOT, bursts, 3 * BURST),
    "burst-720": Task("Frame of a burst, H.264 720p", _720P, bursts, BURST),
    "cold-long": Task("Open and one frame, ten minutes", _ROBOT, random_frames, 3, keep=0),
    "cold-short": Task("Open and one frame, 2 s of 360p", partial(SHORT.clip, 2), random_frames, 5, keep=0),
}


def our_parties(keep):
    return {
        "`threads=1`": OpenVideo(keep=keep),
        "Default threads": OpenVideo(keep=keep, threads=0),
        "`load_video`": LoadVideo(cache=fw.Cache() if keep else None),
        "torchcodec drop-in": Torchcodec(keep=keep, drop_in=True),
        "decord drop-in": Decord(keep=keep, drop_in=True),
    }


def peers_and_choices(task, info):
    """Each peer, and the values to try for its fields."""
    threads, seek_mode = {"threads": (1, 2, 0)}, {"seek_mode": ("approximate", "exact")}
    resize = {"resize": ("torch", "opencv", "decoder")} if task.requests is clips else {}
    return {
        "torchcodec": (Torchcodec(keep=task.keep), seek_mode | threads | resize),
        "decord": (
            Decord(keep=task.keep, size=(info.width, info.height)),
            threads | (resize or {"call": ("index", "get_batch")}),
        ),
    }


def _probe(_, path):
    return fw.probe(path)


def compare(task, num_turns, tune):
    """Print one row. Gives its rows for the table of our other ways and for that of the peers' settings."""
    path = str(task.path())
    # This process decodes nothing, so that no party inherits threads or a warm allocator.
    with Player("probe") as player:
        info = player.call(_probe, path)

    def draw(seed, count, size):
        requests = task.requests(path, info, random.Random(seed))
        return [[next(requests) for _ in range(size)] for _ in range(count)]

    checked, *measured = draw(0, 1 + num_turns, task.per_turn)
    checked = checked[-(1 if task.requests is clips else 8 if task.keep else 3) :]
    trial = draw(1, turns.TRIAL_TURNS, 1 if task.requests is clips else task.per_turn)
    truth = turns.true_sketches(checked)
    rank = partial(turns.ranked, checked=checked, truth=truth, turns=trial)
    peers = peers_and_choices(task, info)
    best = {name: turns.tuned(peer, tried if tune else {}, rank) for name, (peer, tried) in peers.items()}

    with ExitStack() as stack:

        def enter(party):
            player = stack.enter_context(Player(party))
            player.check(checked, truth)
            return player

        ours = [enter(party) for party in our_parties(task.keep).values()]
        theirs = {name: enter(party) for name, party in best.items()}
        # OpenCV's resize does not antialias, so the peers that chose it also run with torch's, which does.
        smooth = [
            p if p.party.antialiases else enter(replace(p.party, resize="torch")) for p in theirs.values()
        ]
        players = list(dict.fromkeys([*ours[::-1], *theirs.values(), *smooth]))
        for number, requests in enumerate(measured):
            turns.take_turn(players, number, requests)

    def cost(player):
        if player.failure:
            return player.failure
        cpu, wall = (1000 * seconds / num_turns / task.per_turn for seconds in player.total)
        return f"{cpu:.2f} ({wall:.2f})" if cpu < 10 else f"{cpu:.1f} ({wall:.1f})"

    rival = cheapest([*theirs.values(), *smooth])
    cells = [f"**{cost(p)}**" if p is rival else cost(p) for p in theirs.values()]
    marks = ["" if p.party.antialiases else " †" for p in theirs.values()]
    row(task.title, *map(cost, ours[:2]), *map(str.__add__, cells, marks), speed_up(ours[0], rival))
    antialiased = cheapest(smooth) if task.requests is clips else None
    return (
        [task.title, *(speed_up(player, rival) for player in ours[1:])],
        [
            task.title,
            *("" if theirs[name].failure else setting(best[name], peers[name][1]) for name in peers),
            f"{cost(antialiased)}: {speed_up(ours[0], antialiased)}" if antialiased else "",
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(TASKS))
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--no-trials", action="store_true", help="keep the peers at one thread, untuned")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if not any(task.startswith(name) for task in TASKS)]:
        parser.error(f"no row is called {unknown[0]}; there are {', '.join(TASKS)}")
    tasks = [task for name, task in TASKS.items() if name.startswith(tuple(arguments.names) or "")]
    for task in tasks:
        task.path()
    print(f"{import_all()}. Milliseconds a call: CPU (wall).")
    print("The speed-up is that of `threads=1` over the better peer (bold), in CPU time. †: no antialiasing.")
    table("Read", "framewire, `threads=1`", "Default threads", "torchcodec", "decord", "Speed-up")
    others, settings = zip(
        *(compare(t, arguments.turns, not arguments.no_trials) for t in tasks), strict=True
    )
    print("\nOur other ways, over the same peer. `load_video` has a cache, except where each call opens.")
    table("Read", *list(our_parties(1))[1:])
    for cells in others:
        row(*cells)
    table("Read", "torchcodec's best", "decord's best", "Best with antialiasing: our speed-up")
    for cells in settings:
        row(*cells)


if __name__ == "__main__":
    main()
