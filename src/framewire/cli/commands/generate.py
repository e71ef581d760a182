"""framewire generate: from a prompt to a file."""

import itertools
import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from framewire import generate
from framewire._core.logs import escaped
from framewire._core.options import field_names
from framewire.cli.commands.encode import CodecOptionsFlag, named_values
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import warn
from framewire.decode.reader import default_reader
from framewire.encode.destination import to_path
from framewire.encode.options import EncodeOptions
from framewire.enhance.options import Enhancement
from framewire.enhance.weights import find_weights
from framewire.errors import InvalidRequest
from framewire.generate import Lora, ModelOptions, Output, Request


@with_flags(Request, ModelOptions, Enhancement, EncodeOptions, omit=["enhancement", "encoding"])
def command(
    model: Annotated[
        str, typer.Argument(help="A diffusers pipeline's hub id or folder, or module:object of your own.")
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The file to write; several are numbered.")
    ],
    prompt: Annotated[
        list[str] | None, typer.Argument(help="What to show; each gives its own outputs.")
    ] = None,
    num_outputs: Annotated[
        int | None, typer.Option("--num-outputs", "-n", metavar="N", help="Outputs for each prompt.")
    ] = None,
    num_inference_steps: Annotated[
        int | None, typer.Option("--num-inference-steps", "--steps", metavar="N", help="Denoising steps.")
    ] = None,
    image: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE", help="A reference image; a second is the last frame, for some models."
        ),
    ] = None,
    video: Annotated[str | None, typer.Option(metavar="SOURCE", help="A reference video.")] = None,
    audio: Annotated[str | None, typer.Option(metavar="SOURCE", help="Reference audio.")] = None,
    sound: Annotated[bool | None, typer.Option(help="Insist on audio, or leave it out.")] = None,
    lora: Annotated[
        list[str] | None, typer.Option(metavar="WEIGHTS", help="A LoRA's file, folder or hub id; repeatable.")
    ] = None,
    lora_strength: Annotated[
        list[float] | None, typer.Option(metavar="NUMBER", help="Once for all LoRAs, or once for each.")
    ] = None,
    lora_target: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Likewise: all, transformer, transformer_2...")
    ] = None,
    extra: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="A further argument for the model, as JSON or text; repeatable."
        ),
    ] = None,
    codec_options: CodecOptionsFlag = None,
    device: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Torch device for the model. By default a GPU, if any.")
    ] = None,
    encode_device: Annotated[
        str | None, typer.Option(metavar="cpu|cuda|cuda:N|auto", help="Where to encode. Default: cpu.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the whole result, not only the paths.")
    ] = False,
    **flags: Any,
) -> None:
    """Generate videos or images from a prompt, with a diffusers pipeline or a generator of your own."""
    flags = given(flags | {"device": device, "encode_device": encode_device, "num_outputs": num_outputs})
    options = {name: flags.pop(name) for name in field_names(ModelOptions) if name in flags}
    # Loading a model takes minutes, so all that can be refused without it is refused first.
    path = to_path(output)
    request = Request.of(
        prompt=prompt or "",
        num_inference_steps=num_inference_steps,
        image=image,
        video=video,
        audio=audio,
        sound=sound,
        lora=_loras(lora or [], strength=lora_strength, target=lora_target),
        extra={name: _json_or_text(value) for name, value in named_values("--extra", extra).items()},
        codec_options=named_values("--codec-options", codec_options) or None,
        **flags,
    )
    with warnings.catch_warnings():
        warnings.showwarning = warn
        _check_files(path, request)
        finished: list[Output] = []
        try:
            with generate.Engine(model, **options) as engine, progress_bar(path.name) as progress:
                job = engine.submit(request, path, progress=progress)
                finished = job.outputs
                result = job.result()
        finally:
            # Outputs outlast a later one's failure, and a seed that was drawn is recorded nowhere else.
            for note in dict.fromkeys(note for made in finished for note in made.notes):
                print(f"note: {escaped(note)}", file=sys.stderr)
            for made in finished:
                print(_summary(made), file=sys.stderr)
    print(json.dumps(result.to_json(), indent=2) if as_json else "\n".join(map(escaped, result.paths)))


def _check_files(path: Path, request: Request) -> None:
    # These load FFmpeg, which --help should not wait for.
    from framewire.generate.runtime.references import try_references
    from framewire.generate.runtime.saving import check_suffix

    check_suffix(path, request)
    with warnings.catch_warnings():
        # The read that counts gives the same warnings.
        warnings.simplefilter("ignore")
        try_references(request, default_reader())
    for name in request.weights:
        find_weights(name, extra="models")


def _summary(made: Output) -> str:
    facts = [f"seed {made.seed}"]
    if made.num_frames:
        facts.append(f"{made.width}x{made.height}")
    if made.num_frames and made.fps:
        facts.append(f"{made.num_frames} frames at {made.fps:g} fps")
    return f"{escaped(made.path or made.action_path)}: {', '.join(facts)}"


def _loras(paths: list[str], **settings: list[Any] | None) -> list[Lora]:
    fields: list[dict[str, Any]] = [{"path": path} for path in paths]
    for name, values in settings.items():
        if not values:
            continue
        if not paths or len(values) not in (1, len(paths)):
            raise InvalidRequest(f"Give --lora-{name} once for all, or once for each of {len(paths)} --lora.")
        for each, value in zip(fields, itertools.cycle(values)):
            each[name] = value
    return [Lora(**each) for each in fields]


def _json_or_text(text: str) -> Any:
    try:
        # As text, Python's spelling of false would count as true.
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
