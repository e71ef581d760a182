"""A torch DataLoader over many short files, beside torchcodec and decord: python -m benchmarks.dataloader

Each party has its own DataLoader, whose two workers live through all epochs. An epoch reads every file once,
in a new order. It is cut into parts, and the parties take timed turns at a quarter of each, so that drift
hits all alike. Only a party that keeps something between samples reads the rest, which changes its state.
"""

import argparse
import math
import random
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import psutil
import torch
from torch.utils.data import DataLoader, Dataset

import framewire as fw
from benchmarks import turns
from benchmarks.reader_parties import SIDE, Decord, LoadVideo, Request, Torchcodec, import_all
from benchmarks.turns import Player, Timing, cheapest, row, setting, speed_up, table
from benchmarks.workloads import SMALL, SMALL_SECONDS, small_file

WORKERS, BATCH, EPOCHS, TURNS_AN_EPOCH = 2, 8, 3, 4
COMPARED_SHARE = 1 / 4
FRAMES, STRIDE = 8, 2
# The open readers that a peer may keep in a worker: a quarter of the usual limit on open files.
KEPT_OPEN = 256
TRIAL_SAMPLES = 30


def epoch(paths, seed):
    chance, (width, height) = random.Random(seed), SMALL[0].size
    span = (FRAMES - 1) * STRIDE + 1
    requests = []
    for path in chance.sample(paths, len(paths)):
        start = chance.randint(0, SMALL_SECONDS * SMALL[0].fps - span)
        crop = chance.randint(0, width - SIDE), chance.randint(0, height - SIDE), SIDE, SIDE
        requests.append(Request(path, range(start, start + span, STRIDE), crop))
    return requests


def parts(requests, count):
    return [requests[len(requests) * n // count : len(requests) * (n + 1) // count] for n in range(count)]


class Clips(Dataset):
    def __init__(self, party):
        self.party = party

    def __getitem__(self, request):
        return torch.as_tensor(self.party.read(request))


class Training:
    """A party's DataLoader. The sampler is a list of requests, which each turn fills anew."""

    def __init__(self, party, start_method):
        self.party, self.start_method = party, start_method

    def __repr__(self):
        return f"{self.party} under {self.start_method}"

    def start(self, requests):
        """Gives the sketches of these requests' frames, as they come out of the workers."""
        self.requests = list(requests)
        self.loader = DataLoader(
            Clips(self.party),
            batch_size=BATCH,
            sampler=self.requests,
            num_workers=WORKERS,
            persistent_workers=True,
            multiprocessing_context=self.start_method,
        )
        found = turns.sketch(torch.cat(list(self.loader)))
        # Spawning also starts a resource tracker, which is not a worker.
        children = psutil.Process().children()
        self.workers = [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]
        assert len(self.workers) == WORKERS
        return found

    def _cpu_seconds(self):
        return time.process_time() + sum(sum(worker.cpu_times()[:2]) for worker in self.workers)

    def timed(self, requests):
        self.requests[:] = requests
        cpu, wall = self._cpu_seconds(), time.perf_counter()
        shapes = [batch.shape for batch in self.loader]
        timing = Timing(self._cpu_seconds() - cpu, time.perf_counter() - wall)
        assert sum(shape[0] for shape in shapes) == len(requests)
        assert {shape[1:] for shape in shapes} == {(FRAMES, SIDE, SIDE, 3)}
        return timing

    def stop(self):
        del self.loader

    def footprint(self):
        """The larger worker's resident MiB and open files."""
        memory = max(worker.memory_info().rss for worker in self.workers)
        return round(memory / 2**20), max(worker.num_fds() for worker in self.workers)


def best_peers(paths, checked, truth):
    """Each peer at its best when opened for each sample, and with readers kept open if that is cheaper."""
    trial = parts(epoch(paths, "trial")[: turns.TRIAL_TURNS * TRIAL_SAMPLES], turns.TRIAL_TURNS)
    rank = partial(turns.ranked, checked=checked, truth=truth, turns=trial)
    threads, seek_mode = {"threads": (1, 2, 0)}, {"seek_mode": ("approximate", "exact")}
    choices = {
        "torchcodec": (Torchcodec(keep=0), seek_mode | threads | {"resize": ("torch", "decoder")}),
        "decord": (Decord(keep=0), threads),
    }
    peers = {name: turns.tuned(peer, tried, rank) for name, (peer, tried) in choices.items()}
    for name, peer in peers.items():
        print(f"- {name}: {setting(peer, choices[name][1])}")
    better = rank(peers.values())[0]
    name = next(name for name, peer in peers.items() if peer == better)
    keeping = replace(better, keep=KEPT_OPEN, resize="torch")
    with Player(better) as plain, Player(keeping) as kept:
        kept.call(turns.timed, epoch(paths, "filling")[:KEPT_OPEN])
        for player in (plain, kept):
            player.check(checked, truth)
        for number, requests in enumerate(parts(epoch(paths, "keeping")[: 5 * TRIAL_SAMPLES], 5)):
            turns.take_turn([plain, kept], number, requests)
    print(f"- {name} with its latest {KEPT_OPEN} readers kept open, in one process: {speed_up(kept, plain)}")
    if not kept.failure and kept.total.cpu < 0.9 * plain.total.cpu:
        peers[f"{name}, {KEPT_OPEN} kept open"] = keeping
    return peers


def compare(ours, peers, start_method, paths, checked, truth):
    with ExitStack() as stack:
        players = {
            name: stack.enter_context(Player(Training(party, start_method)))
            for name, party in (ours | peers).items()
        }
        footprints, samples = {name: [] for name in players}, 0
        for player in players.values():
            player.check(checked, truth, Training.start)
        for seed in range(EPOCHS):
            for number, requests in enumerate(parts(epoch(paths, seed), TURNS_AN_EPOCH)):
                compared = math.ceil(len(requests) * COMPARED_SHARE)
                turns.take_turn(list(players.values()), number, requests[:compared], Training.timed)
                samples += compared
                for player in players.values():
                    if player.party.party.keep:
                        player.call(Training.timed, requests[compared:])
            for name, player in players.items():
                footprints[name].append(player.call(Training.footprint))
        for player in players.values():
            player.call(Training.stop)
    rival = cheapest(players[name] for name in peers)
    for name, player in players.items():
        if player.failure:
            row(start_method, name, player.failure, *[""] * 4)
            continue
        a_cpu_second, a_second = (f"{samples / seconds:.0f}" for seconds in player.total)
        ratio = speed_up(player, rival) if name in ours else ""
        memory, files = (", ".join(map(str, column)) for column in zip(*footprints[name], strict=True))
        row(
            start_method,
            f"**{name}**" if player is rival else name,
            a_second,
            a_cpu_second,
            ratio,
            memory,
            files,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--start", choices=("fork", "spawn"), help="only this way to start the workers")
    parser.add_argument("--no-trials", action="store_true", help="keep the peers at one thread, untuned")
    arguments = parser.parse_args()
    paths = [str(small_file(number)) for number in range(arguments.files)]
    print(f"{import_all()}. {len(paths):,} files, {EPOCHS} epochs, {WORKERS} workers.\n", flush=True)
    # Two batches, so that each worker is checked and warmed up.
    checked = epoch(paths, "check")[: WORKERS * BATCH]
    truth = turns.true_sketches(checked)
    ours = {"`load_video(cache=)`": LoadVideo(cache=fw.Cache()), "`load_video`": LoadVideo(keep=0)}
    peers = {"torchcodec": Torchcodec(keep=0), "decord": Decord(keep=0)}
    if not arguments.no_trials:
        peers = best_peers(paths, checked, truth)
    print("\nThe speed-up is over the better peer (bold), in CPU time. The last two are after each epoch.")
    heads = "Samples a second", "A CPU second", "Speed-up", "A worker's RSS, MiB", "Its open files"
    table("Start", "Reader", *heads)
    for start_method in [arguments.start] if arguments.start else ["fork", "spawn"]:
        compare(ours, peers, start_method, paths, checked, truth)


if __name__ == "__main__":
    main()
