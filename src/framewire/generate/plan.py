"""Checking a request against a model, and completing it. Arithmetic only."""

import dataclasses
import difflib
import math
import reprlib
import secrets
from dataclasses import dataclass

from framewire.encode.options import frame_rate
from framewire.enhance.options import Enhancement
from framewire.errors import InvalidRequest
from framewire.generate.protocol import OPTIONAL_FIELDS, Traits
from framewire.generate.request import Request, has_references
from framewire.limits import Limits


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the model will be asked for, before any enhancement. `request` has its seed chosen.

    A size or count is None where it will come from a reference, or the model does not say.
    """

    request: Request
    traits: Traits
    width: int | None
    height: int | None
    fps: float
    num_frames: int | None
    notes: tuple[str, ...] = ()

    @property
    def enhancement(self) -> Enhancement:
        return self.request.enhancement or Enhancement()

    @property
    def output_fps(self) -> float:
        """The rate of the frames that come out, after interpolation."""
        return self.fps * self.enhancement.rate_multiplier

    @property
    def outputs(self) -> list[tuple[str, int]]:
        """The prompt and seed of each output, in order."""
        request, given = self.request, self.request.seed or 0
        seeds = given if isinstance(given, tuple) else range(given, given + request.num_outputs)  # type: ignore
        prompts = [prompt for prompt in request.prompts for _ in range(request.num_outputs)]
        return [(prompt, int(seeds[index % len(seeds)])) for index, prompt in enumerate(prompts)]


def make_plan(
    request: Request, traits: Traits, limits: Limits, reference_size: tuple[int, int] | None = None
) -> Plan:
    _refuse_unsupported(request, traits)
    if request.seed is None:
        # Short enough to retype, and for any random number generator.
        request = dataclasses.replace(request, seed=secrets.randbelow(2**31))
    fps = request.fps or traits.fps
    width, height = _size(request, traits, reference_size)
    num_frames, notes = _frame_count(request, traits, fps)
    plan = Plan(
        request=request,
        traits=traits,
        width=width,
        height=height,
        fps=fps,
        num_frames=num_frames,
        notes=notes,
    )
    frame_rate(plan.output_fps)
    if width and height:
        factor = plan.enhancement.upscale or 1
        limits.check_frame_size(round(width * factor), round(height * factor))
    if num_frames:
        limits.check_output_frames(plan.enhancement.frame_count(num_frames))
        if width and height and not traits.chunked:
            limits.check_output_bytes(num_frames * width * height * 3)
    return plan


def _refuse_unsupported(request: Request, traits: Traits) -> None:
    accepted = [name for name in OPTIONAL_FIELDS if name in traits.accepts]
    refused = [
        name for name in OPTIONAL_FIELDS if getattr(request, name) is not None and name not in accepted
    ]
    if refused:
        raise InvalidRequest(
            f"This model does not take {' or '.join(refused)}. "
            f"Beyond a prompt, size and seed, it takes {', '.join(accepted) or 'nothing'}."
        )
    for name in request.extra or ():
        if name not in traits.extra:
            close = difflib.get_close_matches(name[:100], traits.extra, n=1)
            known = f"Its extra arguments are: {', '.join(sorted(traits.extra)) or 'none'}."
            advice = f"Did you mean {close[0]}?" if close else known
            raise InvalidRequest(f"This model does not take {reprlib.repr(name)} in extra. {advice}")
    if len(request.images) > traits.max_images:
        raise InvalidRequest(f"This model takes {traits.max_images} image(s), not {len(request.images)}.")
    if request.sound and traits.sample_rate is None:
        raise InvalidRequest("This model makes no sound. Leave sound out.")
    if not has_references(request) and not all(map(str.strip, request.prompts)):
        raise InvalidRequest("The prompt is empty. Say what to show, or give a reference.")
    if traits.still:
        timed = {name: getattr(request, name) for name in ("fps", "seconds")}
        timed["num_frames"] = request.num_frames not in (None, 1)
        timed["interpolation_exp"] = request.enhancement and request.enhancement.interpolation_exp
        for name in ("codec", "format", "codec_options"):
            timed[name] = getattr(request.encoding, name, None)
        if given := [name for name, value in timed.items() if value]:
            raise InvalidRequest(f"This model makes still images, so it does not take {' or '.join(given)}.")


def _size(
    request: Request, traits: Traits, reference_size: tuple[int, int] | None
) -> tuple[int | None, int | None]:
    width, height, multiple = request.width, request.height, traits.size_multiple

    def nearest(side: float) -> int:
        return max(1, round(side / multiple)) * multiple

    for name, side in (("width", width), ("height", height)):
        if side and side % multiple:
            raise InvalidRequest(
                f"This model needs a {name} divisible by {multiple}, such as {nearest(side)}, not {side}."
            )
    if width and height:
        return width, height
    if reference_size is None and (request.image is not None or request.video is not None):
        return width, height
    shape = reference_size or (traits.width or 1, traits.height or 1)
    aspect = shape[0] / shape[1]
    if width:
        return width, nearest(width / aspect)
    if height:
        return nearest(height * aspect), height
    if reference_size is None or traits.width is None or traits.height is None:
        return traits.width, traits.height
    # The reference's shape, at as many pixels as the model is used to.
    area = traits.width * traits.height
    return nearest(math.sqrt(area * aspect)), nearest(math.sqrt(area / aspect))


def _frame_count(request: Request, traits: Traits, fps: float) -> tuple[int | None, tuple[str, ...]]:
    if traits.still:
        return 1, ()
    asked = request.num_frames if request.seconds is None else max(1, round(request.seconds * fps))
    wanted, step = asked or traits.num_frames, traits.frame_step
    if wanted is None:
        return None, ()
    if traits.chunk_frames:
        count = (math.ceil(wanted / traits.chunk_frames) * traits.chunk_frames - 1) // step * step + 1
        rule = f"whole chunks of {traits.chunk_frames}" + (f", cut to {step}k+1" if step > 1 else "")
    else:
        count, rule = (wanted - 1 + (step - 1) // 2) // step * step + 1, f"{step}k+1 frames"
    if asked in (None, count):
        return count, ()
    return count, (f"The frame count was rounded from {asked} to {count}: this model makes {rule}.",)
