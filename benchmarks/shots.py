"""`find_shots` beside PySceneDetect: python -m benchmarks.shots

`--fetch` first takes the footage out of Debian's packages, and `--tune` searches PySceneDetect's settings on
the tuning set. In a joined clip a cut counts only at its exact frame. Each file is a turn for every party.
"""

import argparse
import itertools
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import scenedetect
from scenedetect.detector import FlashFilter

import framewire as fw
from benchmarks import shot_clips
from benchmarks.turns import Player, Timing, row, speed_up, table

CLIPS_A_SET = 4
BACKENDS = (("opencv", None), ("pyav", "AUTO"), ("pyav", "NONE"))
# None is its own choice, which is 256.
WIDTHS = (None, 128, 64)
LENGTHS = (0, 2, 3, 5, 8, 15)
GRIDS = {
    "ContentDetector": {
        "threshold": (15, 20, 27, 33, 40, 50, 60),
        "min_scene_len": LENGTHS,
        "filter_mode": tuple(FlashFilter.Mode),
    },
    "AdaptiveDetector": {
        "adaptive_threshold": (1.5, 2, 2.5, 3, 4, 5),
        "min_scene_len": LENGTHS,
        "window_width": (1, 2, 3, 4),
        "min_content_val": (5, 10, 15, 25),
    },
}


class Framewire:
    def __str__(self):
        return "framewire"

    def cuts(self, path):
        return {shot.first_index for shot in fw.find_shots(path)[1:]}


@dataclass(frozen=True)
class SceneDetect:
    detector: str
    settings: dict = field(default_factory=dict)
    width: int | None = None
    backend: tuple[str, str | None] = BACKENDS[0]

    def __str__(self):
        return f"{self.detector}, {'tuned' if self.settings else 'defaults'}"

    def cuts(self, path, detector=None):
        name, threading = self.backend
        options = {"threading_mode": threading, "suppress_output": True} if threading else {}
        video = scenedetect.open_video(str(path), backend=name, **options)
        manager = scenedetect.SceneManager()
        if self.width:
            manager.auto_downscale, manager.downscale = False, max(1, video.frame_size[0] // self.width)
        manager.add_detector(detector or getattr(scenedetect, self.detector)(**self.settings))
        manager.detect_scenes(video)
        return {start.frame_num for start, _ in manager.get_scene_list()[1:]}


# What --tune prints.
TUNED = (
    SceneDetect(
        "ContentDetector", {"threshold": 40, "min_scene_len": 5, "filter_mode": FlashFilter.Mode.SUPPRESS}
    ),
    SceneDetect(
        "AdaptiveDetector", {"adaptive_threshold": 2.5, "min_scene_len": 5, "window_width": 1}, width=128
    ),
)


def tally(found, clip):
    right = {cut for cut in clip.cuts if any(abs(cut - each) <= clip.slack for each in found)}
    return Counter(
        right=len(right),
        wrong=len(found) - len(right),
        cuts=len(clip.cuts),
        right_jumps=len(right & clip.jumps),
        jumps=len(clip.jumps),
    )


def f1(counts):
    return 2 * counts["right"] / (counts["right"] + counts["wrong"] + counts["cuts"])


def frame_scores(clip, width, luma_only):
    """What both detectors decide by, with each frame's time."""
    scores = []

    class Recording(scenedetect.ContentDetector):
        def _calculate_frame_score(self, timecode, frame_img):
            scores.append((timecode, super()._calculate_frame_score(timecode, frame_img)))
            return scores[-1][1]

    SceneDetect("ContentDetector", width=width).cuts(clip.path, Recording(luma_only=luma_only))
    return scores


def replayed(name, settings, scores):
    """The detector's own decisions, without decoding again."""
    detector = getattr(scenedetect, name)(**settings)
    detector._calculate_frame_score = lambda _, score: score
    return {cut.frame_num for timecode, score in scores for cut in detector.process_frame(timecode, score)}


def tune():
    """One setting after another, twice over, for each width and with and without colour."""
    clips, best = shot_clips.joined_clips("tuning", CLIPS_A_SET), {}
    for width, luma_only in itertools.product(WIDTHS, (False, True)):
        scores = [frame_scores(clip, width, luma_only) for clip in clips]
        for name, grid in GRIDS.items():

            def quality(settings, name=name, scores=scores):
                found = (replayed(name, settings, each) for each in scores)
                return f1(sum(map(tally, found, clips), Counter()))

            settings = {"luma_only": luma_only}
            for key in [*grid] * 2:
                settings = max(({**settings, key: value} for value in grid[key]), key=quality)
            score, party = quality(settings), SceneDetect(name, settings, width)
            print(f"F1 {score:.3f}: {party!r}")
            best[name] = max(best.get(name, (0, party)), (score, party), key=lambda pair: pair[0])
    for _, party in best.values():
        print(repr(party))


def timed_cuts(party, path):
    cpu, wall = time.process_time(), time.perf_counter()
    cuts = party.cuts(path)
    return cuts, Timing(time.process_time() - cpu, time.perf_counter() - wall)


def contest(parties, clips):
    """The players, with their timings, and each one's counts."""
    with ExitStack() as stack:
        players = [stack.enter_context(Player(party)) for party in parties]
        counts = {player: Counter() for player in players}
        for player in players:
            player.call(timed_cuts, shot_clips.SETS["tuning"][0].path)
        for number, clip in enumerate(clips):
            for player in players[:: -1 if number % 2 else 1]:
                if result := player.call(timed_cuts, clip.path):
                    counts[player] += tally(result[0], clip)
                    player.timings.append(result[1])
    return counts


def fastest_backend(clips):
    players = contest([replace(TUNED[-1], backend=backend) for backend in BACKENDS], clips)
    table("Backend", "CPU, s", "Elapsed, s")
    working = [player for player in players if not player.failure]
    for player in working:
        row(player.party.backend, *(f"{seconds:.2f}" for seconds in player.total))
    return min(working, key=lambda player: player.total.wall).party.backend


def show(title, counts):
    heads = "Precision", "Recall", "Jump cuts", "CPU, s", "Elapsed, s", "Our speed-up", "In CPU time"
    table(title, *heads)
    ours = next(iter(counts))
    for player, it in counts.items():
        if player.failure or ours.failure:
            row(player.party, player.failure or "")
            continue
        row(
            player.party,
            *(_share(it["right"], total) for total in (it["right"] + it["wrong"], it["cuts"])),
            f"{it['right_jumps']} of {it['jumps']}" if it["jumps"] else "",
            *(f"{seconds:.1f}" for seconds in player.total),
            *("" if player is ours else speed_up(ours, player, clock) for clock in ("wall", "cpu")),
        )


def _share(part, total):
    return f"{part / max(total, 1):.1%} ({part} of {total})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fetch", action="store_true")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--sets", nargs="+", choices=shot_clips.SETS, default=list(shot_clips.SETS))
    asked = parser.parse_args()
    if asked.fetch:
        shot_clips.fetch()
    if asked.tune:
        tune()
        return
    joined = {name: shot_clips.joined_clips(name, CLIPS_A_SET) for name in asked.sets}
    large = {name: shot_clips.joined_clips(name, 1, shot_clips.LARGE) for name in asked.sets}
    print(f"PySceneDetect {scenedetect.__version__}")
    backend = fastest_backend(joined[asked.sets[0]][:2])
    peers = [replace(peer, backend=backend) for peer in (*TUNED, *map(SceneDetect, GRIDS))]
    for name, clips in joined.items():
        show(f"Joined at 360p, {name}", contest([Framewire(), *peers], clips))
        show(f"Joined at 720p, {name}", contest([Framewire(), *peers], large[name]))
        show(f"Whole files, {name}", contest([Framewire(), *peers[:2]], shot_clips.as_they_are(name)))


if __name__ == "__main__":
    main()
