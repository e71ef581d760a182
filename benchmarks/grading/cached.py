"""The real model, with everything that it works out kept on disk by content."""

import hashlib
import json
import math
import time
from dataclasses import asdict
from functools import cached_property

from benchmarks.grading.record import CACHE
from framewire.understand.backends.base import Capacity, Finish, Reply, ReplyOptions, expand_clips
from framewire.understand.backends.local import LocalBackend


class Paused(BaseException):
    """The time given to this run is over. The next run goes on from what is on disk."""


class CachedBackend:
    def __init__(self, name, seconds=math.inf):
        self.name = name
        self.seconds = seconds
        self.folder = CACHE / "models" / name.replace("/", "--")
        self.folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def real(self):
        backend = LocalBackend(self.name)
        if backend.model.config.model_type == "smolvlm":
            self._cache_pictures(backend.model.model)
        self.pause_at = time.monotonic() + self.seconds
        return backend

    @cached_property
    def capacity(self):
        path = self.folder / "capacity.json"
        if not path.exists():
            path.write_text(json.dumps(asdict(self.real.capacity)))
        return Capacity(**json.loads(path.read_text()))

    def _check_time(self):
        if time.monotonic() > self.pause_at:
            raise Paused

    def _cache_pictures(self, model):
        import torch
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        encode = model.get_image_features

        def encoded(pixels):
            path = self.folder / f"{hashlib.sha256(pixels.float().cpu().numpy().tobytes()).hexdigest()}.pt"
            if not path.exists():
                self._check_time()
                torch.save(encode(pixels[None, None], return_dict=True).pooler_output[0].clone(), path)
            return torch.load(path, map_location=pixels.device)

        def get_image_features(pixel_values, pixel_attention_mask=None, **_):
            rows = [torch.cat([encoded(pixels) for pixels in row if pixels.any()]) for row in pixel_values]
            self._check_time()
            return BaseModelOutputWithPooling(pooler_output=rows)

        model.get_image_features = get_image_features

    def _path(self, messages, options, schema=None):
        digest = hashlib.sha256(json.dumps([asdict(options), schema]).encode())
        for message in messages:
            for part in [message.role, *expand_clips(message.parts)]:
                digest.update(part.encode() if isinstance(part, str) else part.tobytes())
        return self.folder / f"{digest.hexdigest()}.json"

    def chat(self, messages, options=None, *, schema=None):
        path = self._path(messages, options or ReplyOptions(), schema)

        def pieces():
            if not path.exists():
                path.write_text(json.dumps(self.real.chat(messages, options, schema=schema).read()))
            yield json.loads(path.read_text())
            return Finish()

        return Reply(pieces())
