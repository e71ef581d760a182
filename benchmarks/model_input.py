"""From a video file to Qwen3-VL's input: framewire, transformers on torchcodec, and qwen-vl-utils.

    python -m benchmarks.model_input [--model HUB_ID_OR_FOLDER] [--turns N] [--json FILE]

Each party has a process of its own, and they take turns. Each runs held to one CPU and free to use them all,
and its best median on each clock stands for it. qwen-vl-utils tries both of its readers on the shortest clip,
and keeps its best settings for the others. It is told the size that the processor chooses, since its own rule
is another, so that all make the same tokens.

Fresh memory is much of the processor's cost. A virtual machine that hands idle pages back to its host makes
that several times dearer now and then, so compare the ratios of one run.
"""

import argparse
import json
import os
import statistics
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import framewire as fw
from benchmarks.turns import Player, row, table, take_turn
from benchmarks.workloads import H264, HEVC, real
from framewire._core.cpus import usable_cpus
from framewire.integrations.transformers import apply_chat_template

WIDE_H264 = replace(H264, name="wide-h264.mp4", size=(1280, 544), source="bikes.mp4")
WIDE_HEVC = replace(HEVC, name="wide-hevc.mp4", size=(1920, 816), source="bikes.mp4")
CLIPS = {
    "bigbuckbunny.mp4": partial(real, "bigbuckbunny.mp4"),
    "H.264 1280x544, 20 s": partial(WIDE_H264.clip, 20),
    "HEVC 1920x816, 10 s": partial(WIDE_HEVC.clip, 10),
}
OURS, THEIRS, UTILS = NAMES = "framewire", "transformers", "qwen-vl-utils"
TABLES = {
    "cpu": "CPU seconds, best settings",
    "cpu_unpinned": "CPU seconds, on all CPUs",
    "wall": "Wall seconds, best settings",
}
PIXELS = "pixel_values_videos"
# The mean difference in level that another scaler or colour matrix may cause.
SAME_PICTURE = 4
# Only every so many patches are sent back for that comparison.
PATCH_STEP = 97


@cache
def processor(model):
    if model:
        from transformers import AutoProcessor

        return AutoProcessor.from_pretrained(model)
    from tests.presets.processors import processor

    return processor("qwen3-vl")


def conversation(video, **part):
    content = [{"type": "video", "video": video, **part}, {"type": "text", "text": "What happens?"}]
    return [{"role": "user", "content": content}]


@dataclass(frozen=True)
class Party:
    name: str
    model: str | None
    cpus: int
    reader: str | None = None

    def __str__(self):
        name = f"{self.name} on {self.reader}" if self.reader else self.name
        return f"{name}, {self.cpus} CPU{'s' * (self.cpus > 1)}"

    def start(self):
        import torch

        # transformers leaves the count of threads to FFmpeg, which goes by the CPUs that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-self.cpus :])
        torch.set_num_threads(self.cpus)
        if self.reader:
            os.environ.update(FORCE_QWENVL_VIDEO_READER=self.reader, TORCHCODEC_NUM_THREADS=str(self.cpus))

    def read(self, request):
        (path, width, height), model = request, processor(self.model)
        if self.name == OURS:
            return apply_chat_template(model, conversation(path), add_generation_prompt=True)
        if self.name == THEIRS:
            return model.apply_chat_template(
                conversation(path),
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs={"return_metadata": True},
            )
        from qwen_vl_utils import process_vision_info

        messages = conversation(path, resized_width=width, resized_height=height)
        _, [(frames, metadata)], keywords = process_vision_info(
            messages,
            return_video_kwargs=True,
            return_video_metadata=True,
            image_patch_size=model.video_processor.patch_size,
        )
        return model(
            text=model.apply_chat_template(messages, add_generation_prompt=True),
            videos=[frames],
            video_metadata=[metadata],
            do_resize=False,
            return_tensors="pt",
            return_metadata=True,
            **keywords,
        )

    def request_for(self, path):
        plan = fw.plan(path, preset=processor(self.model))
        return (path, plan.width, plan.height), plan.num_frames

    def sample(self, request):
        """The token ids, some of the patches in levels, and what is wrong by the party's own account."""
        inputs, model, fault = self.read(request), processor(self.model), None
        if self.name == OURS:
            clip = fw.load_video(request[0], preset=model)
            theirs = model.video_processor([clip.frames], do_sample_frames=False, do_resize=False)
            fault = None if inputs[PIXELS].equal(theirs[PIXELS]) else "pixels unlike the processor's"
        elif (backend := inputs["video_metadata"][0].video_backend) != (self.reader or "torchcodec"):
            fault = f"read with {backend}"
        levels = inputs[PIXELS][::PATCH_STEP].numpy() * 255 * model.video_processor.image_std[0]
        return inputs["input_ids"].numpy(), levels, fault


def check(players, request):
    """Also the warm-up. Gives the count of tokens, and how far our pixels are from transformers' own."""
    samples = {player: player.call(Party.sample, request) for player in players}
    reference = next((it for p, it in samples.items() if it and p.party.name == THEIRS), None)
    if reference is None:
        sys.exit(
            "transformers cannot read the video. torchcodec needs FFmpeg's libraries on LD_LIBRARY_PATH."
        )
    distances = {}
    for player, (ids, levels, fault) in ((p, it) for p, it in samples.items() if it):
        if fault or not np.array_equal(ids, reference[0]):
            player.fail(fault or "other token ids")
        elif (distance := float(np.abs(levels - reference[1]).mean())) > SAME_PICTURE:
            player.fail("other pictures", f"They are {distance:.1f} levels away.")
        else:
            distances[player.party.name] = distance
    if OURS not in distances:
        sys.exit(1)
    return reference[0].shape[1], distances[OURS]


def best(players, name, clock):
    medians = [
        (statistics.median(getattr(timing, clock) for timing in player.timings), str(player.party))
        for player in players
        if player.party.name == name and not player.failure
    ]
    return dict(zip(("seconds", "setting"), min(medians), strict=True)) if medians else None


def measure(parties, path, turns):
    with ExitStack() as stack:
        players = [stack.enter_context(Player(party)) for party in parties]
        for player in players:
            player.call(Party.start)
        request, frames = players[0].call(Party.request_for, str(path))
        tokens, distance = check(players, request)
        for number in range(turns):
            take_turn(players, number, [request])
        free = [player for player in players if player.party.cpus == usable_cpus()]
        times = {
            key: {name: best(among, name, clock) for name in NAMES}
            for key, among, clock in (
                ("cpu", players, "cpu"),
                ("cpu_unpinned", free, "cpu"),
                ("wall", players, "wall"),
            )
        }
    size = f"{request[1]}x{request[2]}"
    return {"frames": frames, "size": size, "tokens": tokens, "levels_from_transformers": distance, **times}


def settings_in(results, key):
    return {it["setting"] for result in results.values() for it in result[key].values() if it}


def ratio(times, name):
    return times[name] and times[name]["seconds"] / times[OURS]["seconds"]


def show(results):
    for clock, title in TABLES.items():
        table(title, "Frames", *NAMES)
        for clip, result in results.items():
            times = result[clock]
            cells = [
                f"{times[name]['seconds']:.2f} ({ratio(times, name):.2f}x)" if times[name] else "fails"
                for name in NAMES[1:]
            ]
            row(clip, f"{result['frames']} of {result['size']}", f"{times[OURS]['seconds']:.2f}", *cells)
        ratios = [[ratio(result[clock], name) for result in results.values()] for name in NAMES[1:]]
        row(
            "Geometric mean",
            "",
            "",
            *(f"{statistics.geometric_mean(it):.2f}x" if all(it) else "" for it in ratios),
        )
        print(f"\nSettings: {'; '.join(sorted(settings_in(results, clock)))}.")
    furthest = max(result["levels_from_transformers"] for result in results.values())
    print(
        "\nToken ids are equal for all. framewire's pixel values equal the processor's on the same frames. "
        f"On average they are at most {furthest:.2f} of 255 levels from those that transformers reads."
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--model", help="By default, Qwen3-VL's classes and limits with a tokenizer of bytes."
    )
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--json", type=Path, help="Also write the results here.")
    arguments = parser.parse_args()
    paths = {title: path() for title, path in CLIPS.items()}
    # Before the parties are forked, so that it is imported once.
    processor(arguments.model)
    settings = [(OURS, None), (THEIRS, None), (UTILS, "torchcodec"), (UTILS, "decord")]
    parties = [
        Party(name, arguments.model, cpus, reader)
        for name, reader in settings
        for cpus in sorted({1, usable_cpus()})
    ]
    results = {}
    for title, path in paths.items():
        results[title] = measure(parties, path, arguments.turns)
        kept = set().union(*(settings_in(results, key) for key in TABLES))
        parties = [party for party in parties if party.name != UTILS or str(party) in kept]
    show(results)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
