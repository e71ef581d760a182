"""What reading an opened video would give and cost, found without decoding its frames."""

import numpy as np

from framewire.decode.context import ReadContext
from framewire.decode.video.base import Video
from framewire.decode.video.selection import chooser, recipe_for, scanned_frames
from framewire.media import Indices, Plan
from framewire.presets.models import PRESETS, form_of
from framewire.sampling.options import Sampling, Sizing


def plan_video(context: ReadContext, video: Video, sampling: Sampling, sizing: Sizing) -> Plan:
    sampling, size, _ = recipe_for(context, video, sampling, sizing)
    info, model = video.info(), PRESETS[sampling.preset]
    if sampling.select == "changes":
        scanned = scanned_frames(context, video, sampling)
        indices, timestamps, count, form = None, None, min(sampling.budget, len(scanned)), model.uneven
        frames_to_decode = video.frames_to_decode(scanned) + _worst_cost(video, scanned, count)
    else:
        indices = chooser(context, video, sampling)()
        timestamps, count = video.timeline.times[indices], len(indices)
        form = form_of(sampling.preset, timestamps, indices, info.fps)
        frames_to_decode = video.frames_to_decode(np.unique(indices))
    return Plan(
        num_frames=count,
        width=size.width,
        height=size.height,
        indices=indices,
        timestamps=timestamps,
        preset=sampling.preset,
        form=form,
        visual_tokens=model.tokens(count, *size, form),
        frames_to_decode=frames_to_decode,
        exact=indices is not None,
        info=info,
        report=context.report,
    )


def _worst_cost(video: Video, candidates: Indices, count: int) -> int:
    """The most frames that have to be decoded to get any `count` of the candidates."""
    cost_of_all, costs = video.frames_to_decode(candidates), video.costs()
    if costs is None:
        return cost_of_all
    each = costs.last_packet[candidates] - costs.first_packet[candidates] + 1
    return min(cost_of_all, int(np.sort(each)[-count:].sum()))
