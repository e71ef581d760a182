"""Parties that take turns at the same requests, each in a process of its own, and the check of their frames.

A process stays alive between its turns, so its files stay open. A crash or a hang ends only that process.
"""

import multiprocessing
import os
import signal
import statistics
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import framewire as fw

PATIENCE_SECONDS = 60
TRIAL_TURNS = 3
# A setting that costs this many times the best one's CPU time gets no more turns in a trial.
CLEARLY_SLOWER = 1.5
SKETCH_SIDE = 56
# The RMS difference in level that another scaler or colour matrix may cause in a sketch.
SAME_PICTURE = 8
# A frame is wrong if a neighbour of the wanted one is this much nearer to it. Repeated frames tie.
NEARER = 0.8


class Timing(NamedTuple):
    cpu: float
    wall: float


class Player:
    """Calls functions on its own copy of `party`. After a failure, `failure` says why and calls give None."""

    def __init__(self, party):
        self.party, self.failure, self.timings = party, None, []
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._serve, args=(theirs,))
        self._process.start()
        theirs.close()

    def _serve(self, pipe):
        self._pipe.close()
        # A group of its own, so that a DataLoader's workers end with it.
        os.setpgrp()
        # decord logs every seek that it dislikes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        for function, arguments in iter(pipe.recv, None):
            try:
                pipe.send((function(self.party, *arguments), None))
            except Exception as error:
                pipe.send((None, f"{type(error).__name__}: {' '.join(str(error).split())[-200:]}"))

    def call(self, function, *arguments):
        if self.failure:
            return None
        try:
            self._pipe.send((function, arguments))
            if not self._pipe.poll(PATIENCE_SECONDS):
                return self.fail("hangs")
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            return self.fail("crashes")
        return self.fail("fails", error) if error else result

    def fail(self, failure, detail=""):
        self.failure = failure
        print(f"{self.party}: {failure}. {detail}", file=sys.stderr)
        self.close()

    def close(self):
        if self._pipe.closed:
            return
        # A process that ends by itself removes its temporary files.
        with suppress(OSError):
            self._pipe.send(None)
        self._process.join(5)
        self._pipe.close()
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def check(self, requests, truth, read=None):
        """Also the warm-up: what a party pays only once, it pays here."""
        found = self.call(read or sketches, requests)
        if found is not None and not are_right(found, truth):
            self.fail("wrong frames")

    @property
    def total(self):
        return Timing(*map(sum, zip(*self.timings, strict=True)))


def timed(party, requests):
    cpu, wall = time.process_time(), time.perf_counter()
    for request in requests:
        party.read(request)
    timing = Timing(time.process_time() - cpu, time.perf_counter() - wall)
    _wait_until_idle()
    return timing


def _wait_until_idle():
    """decord goes on decoding after a call. That is not charged to it, but must not slow the next party."""
    while True:
        cpu = time.process_time()
        time.sleep(0.005)
        if time.process_time() - cpu < 0.001:
            return


def take_turn(players, number, requests, timed=timed):
    # The order is reversed each time, which spreads the machine's drift over all.
    for player in players[:: -1 if number % 2 else 1]:
        if timing := player.call(timed, requests):
            player.timings.append(timing)


def speed_up(ours, theirs, clock="cpu"):
    """The median of the turns' ratios, and their range."""
    if ours.failure or theirs is None:
        return ours.failure or ""
    pairs = zip(ours.timings, theirs.timings, strict=True)
    ratios = [getattr(their, clock) / getattr(our, clock) for our, their in pairs]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def cheapest(players):
    return min((p for p in players if not p.failure), key=lambda player: player.total.cpu, default=None)


def ranked(parties, checked, truth, turns, warm_up=()):
    """The parties that give the right frames, cheapest first."""
    with ExitStack() as stack:
        players = [stack.enter_context(Player(party)) for party in parties]
        for player in players:
            player.check(checked, truth)
            player.call(timed, warm_up)
        close = players
        for number, requests in enumerate(turns):
            take_turn(close, number, requests)
            if best := cheapest(close):
                close = [p for p in close if not p.failure and p.total.cpu < CLEARLY_SLOWER * best.total.cpu]
            if len(close) < 2:
                break
        working = [player for player in players if not player.failure]
        return [player.party for player in sorted(working, key=lambda p: (-len(p.timings), p.total.cpu))]


def tuned(party, choices, rank):
    """`party` with the best value of each field in `choices`, settled one after another."""
    for name, values in choices.items():
        if not (working := rank([replace(party, **{name: value}) for value in values])):
            break
        party = working[0]
    return party


def sketch(frames):
    import cv2

    frames = np.asarray(frames)
    frames = frames.reshape(-1, *frames.shape[-3:])
    grey = [cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2GRAY) for frame in frames]
    size = (SKETCH_SIDE, SKETCH_SIDE)
    small = np.stack([cv2.resize(g.astype(np.float32), size, interpolation=cv2.INTER_AREA) for g in grey])
    # Converters round differently, which moves a whole picture by a level or so.
    return small - small.mean(axis=(1, 2), keepdims=True)


def sketches(party, requests):
    return np.concatenate([sketch(party.read(request)) for request in requests])


def _true_sketches(_, requests):
    found = []
    for path, frames, crop in requests:
        wanted = np.array(frames, ndmin=1)
        around = np.clip([wanted, wanted - 1, wanted + 1], 0, fw.probe(path).num_frames - 1)
        pixels = fw.load_video(path, indices=around.ravel()).frames
        if crop:
            x, y, width, height = crop
            pixels = pixels[:, y : y + height, x : x + width]
        found.append(sketch(pixels).reshape(3, -1, SKETCH_SIDE, SKETCH_SIDE))
    return np.concatenate(found, axis=1)


def true_sketches(requests):
    """The wanted frames, those before and those after, from `load_video` with nothing kept or cropped."""
    with Player("the reference") as player:
        truth = player.call(_true_sketches, requests)
    if truth is None:
        sys.exit(1)
    return truth


def are_right(found, truth):
    if found.shape != truth.shape[1:]:
        return False
    wanted, *neighbours = np.sqrt(((found - truth) ** 2).mean(axis=(2, 3)))
    return bool((wanted < SAME_PICTURE).all() and (np.minimum(*neighbours) >= NEARER * wanted).all())


def setting(party, names):
    return ", ".join(f"{name}={getattr(party, name)}" for name in names)


def table(*heads):
    print()
    row(*heads)
    row(*["---"] * len(heads))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
