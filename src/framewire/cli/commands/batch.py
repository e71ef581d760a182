"""`framewire batch`."""

import signal
import sys
import time
from collections.abc import Callable
from typing import Annotated, Any

import typer

from framewire._core.logs import escaped
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import with_limits
from framewire.decode.options import Colors, Decoding, SoundOptions
from framewire.limits import Limits
from framewire.sampling.options import Sampling, Sizing

_SOME_FAILED = 3
_LOG_SECONDS = 10.0


@with_flags(Sampling, Sizing, Colors, SoundOptions, Decoding, Limits)
def command(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Folders, globs, JSONL, CSV or text lists, videos or URLs."),
    ],
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="FOLDER", help="For a .npz each, and manifest.jsonl.")
    ],
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Videos to sample at once. Default: one for each CPU.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of a list that holds the sources.")
    ] = None,
    **flags: Any,
) -> None:
    """Sample many videos into one .npz each. Run it again to resume.

    Each gives 32 frames, unless flags choose others. Exits with 3 if it finished but some videos failed.
    """
    from framewire.batch.run import run_batch

    options = with_limits(given(flags))
    # A scheduler's SIGTERM should end the workers and tidy up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress_bar("Sampling") as bar:
            progress = bar if sys.stderr.isatty() else _progress_lines()
            result = run_batch(
                inputs, output, workers=workers, ray=ray, column=column, progress=progress, **options
            )
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    counts = {"done before": result.kept, "failed": result.failed, "ignored as not video": result.ignored}
    parts = [f"{result.written:,} written", *(f"{n:,} {words}" for words, n in counts.items() if n)]
    print(f"{', '.join(parts)} -> {escaped(result.manifest)}")
    if result.failed:
        raise typer.Exit(_SOME_FAILED)


def _progress_lines() -> Callable[[int, int], None]:
    """For a log file, where a bar would be noise."""
    last = time.monotonic()

    def tell(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_SECONDS:
            last = time.monotonic()
            print(f"{done:,} of {total:,} videos", file=sys.stderr)

    return tell
