"""A finished file that is watched. The reader for files does the work, since it can look ahead and mend."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from framewire.changes.finder import SCAN_PIXELS
from framewire.changes.regions import ChangeFilter, to_grey
from framewire.decode import calls
from framewire.decode.live.options import WatchRequest
from framewire.decode.reader import opened_once
from framewire.media import Clip, Report
from framewire.sampling.size import Size, region_of


def clips_of_file(source: Any, request: WatchRequest) -> Iterator[Clip | bool]:
    """True stands for a look at the file that gave no clip."""
    options, sizing = request.options, request.sizing
    reading: dict[str, Any] = {"access": request.access, "limits": request.limits, "headers": request.headers}
    reading |= vars(request.decoding)
    chosen: dict[str, Any] = {"fps": request.rate, "end": options.end}
    with opened_once(calls, source, reading) as data:
        if options.select == "changes":
            changes, indices = ChangeFilter(), []
            looking = {"batch_size": 1, "crop": sizing.crop, "max_pixels": SCAN_PIXELS, **reading}
            for looks in (chosen, {"last": 1, "end": options.end}):
                for look in calls.iter_video(data, **looks, **looking):
                    indices += look.indices.tolist() * changes.passes(to_grey(look.frames[0]))
                    yield True
            chosen = {"indices": indices}
        if options.preset is not None:
            info = calls.probe(data, exact=False, **reading)
            _, size, fit = request.recipe(region_of(Size(info.width, info.height), sizing).size)
            chosen |= {"crop": sizing.crop, "width": size.width, "height": size.height, "fit": fit}
        else:
            chosen |= vars(sizing)
        chosen |= vars(request.colors) | vars(request.sound)
        before = Report()
        with closing(calls.iter_video(data, batch_size=options.batch_size, **chosen, **reading)) as clips:
            for clip in clips:
                news, before = _since(before, clip.report), clip.report
                yield replace(clip, report=news, preset=options.preset)


def _since(before: Report, now: Report) -> Report:
    return Report(
        frames_decoded=now.frames_decoded - before.frames_decoded,
        bytes_read=now.bytes_read - before.bytes_read,
        fallback=None if now.fallback == before.fallback else now.fallback,
        repairs=[it for it in now.repairs if it not in before.repairs],
        damage=[it for it in now.damage if it not in before.damage],
    )
