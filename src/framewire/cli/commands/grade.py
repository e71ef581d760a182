"""`framewire grade`."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import framewire as fw
from framewire._core.logs import escaped
from framewire._core.options import field_names, pick
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import source_of, warn, with_limits
from framewire.cli.words import SubtitleFileFlag, SubtitlesFlag, word_keywords
from framewire.sources.signatures import holds_video
from framewire.understand.backends.opening import BackendOptions, open_backend
from framewire.understand.grading.grades import Grades, csv_report
from framewire.understand.grading.options import GradeOptions
from framewire.understand.grading.rubric.parsing import load_rubric
from framewire.understand.grading.rubric.steps import RubricStep
from framewire.understand.words.options import WordOptions

_FORMATS = {".json": "json", ".txt": "text", ".html": "html", ".htm": "html", ".csv": "csv"}
# A damaged recording has no signature, and must be reported, not passed over.
_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".gif")


@with_flags(BackendOptions, GradeOptions, WordOptions, fw.Limits)
def command(
    video: Annotated[
        str,
        typer.Argument(
            metavar="VIDEO", help="A path, a URL, - for standard input, or a folder of recordings."
        ),
    ],
    rubric: Annotated[
        str, typer.Argument(metavar="RUBRIC", help="The steps: text, .xlsx, CSV, JSON or YAML.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="PATH", help="Write to this file instead of printing."),
    ] = None,
    format: Annotated[
        Literal["text", "json", "html", "csv"] | None,
        typer.Option(help="Default: by the output's suffix, else text; a folder always gives CSV."),
    ] = None,
    subtitles: SubtitlesFlag = None,
    subtitle_file: SubtitleFileFlag = None,
    **flags: Any,
) -> None:
    """Check a recording against a rubric, step by step."""
    from framewire.encode.destination import writing
    from framewire.understand.grading.grader import choose_judge

    flags = given(flags)
    method = pick(GradeOptions, flags).method
    steps = _load_steps(Path(rubric))
    is_folder = os.path.isdir(video)  # noqa: PTH112 (it does not raise for a long data URL)
    chosen = _choose_format(format, output, is_folder)
    if output and output.exists() and os.path.realpath(output) in map(os.path.realpath, (video, rubric)):
        raise fw.InvalidRequest(f"The output {output} is one of the inputs. Name another with -o.")
    options = with_limits({name: it for name, it in flags.items() if name not in field_names(BackendOptions)})
    if is_folder and subtitle_file:
        raise fw.InvalidRequest("A subtitle file belongs to one video. Grade that one, or give --subtitles.")
    options |= word_keywords(subtitles, subtitle_file, flags)
    videos = _find_videos(Path(video)) if is_folder else []
    # Loading a model and grading take long, so find the mistakes that can be found without them first.
    if not is_folder and video != "-":
        fw.probe(video, exact=False, limits=options["limits"])
    if output:
        with writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
        if output.is_dir():
            raise fw.InvalidRequest(f"The output {output} is a folder. Add a file name.")
    named = {name: flags[name] for name in field_names(BackendOptions) if name in flags}
    options["backend"] = choose_judge(open_backend(**named) if named and method != "read" else None, method)
    options["method"] = "judge" if options["backend"] else "read"
    if is_folder:
        _grade_folder(Path(video), videos, steps, options, output)
        return
    with progress_bar("Grading") as progress:
        grades = fw.grade(source_of(video), steps, progress=progress, **options)
    name = "video" if video == "-" or video.startswith("data:") else Path(video.split("?")[0]).name[:200]
    reports: dict[str, Callable[[], str]] = {
        "text": grades.to_text,
        "json": grades.to_json,
        "html": lambda: grades.to_html(name),
        "csv": lambda: csv_report([(name, grades)], steps),
    }
    _write(reports[chosen](), output, chosen)
    if output or chosen != "text":
        _warn_once_each(grades.warnings)


def _load_steps(path: Path) -> list[RubricStep]:
    try:
        return load_rubric(path)
    except fw.FramewireError as exc:
        if os.path.isdir(path) or _is_video(path):  # noqa: PTH112 (it does not raise for a long name)
            raise fw.InvalidRequest(
                f"{str(path)[:200]} is not a rubric. The recording comes first: framewire grade VIDEO RUBRIC"
            ) from exc
        raise


def _is_video(path: Path) -> bool:
    # Opening a pipe could block.
    return path.suffix.lower() in _VIDEO_SUFFIXES or (os.path.isfile(path) and holds_video(path))  # noqa: PTH113


def _choose_format(format: str | None, output: Path | None, is_folder: bool) -> str:
    named = _FORMATS.get(output.suffix.lower()) if output else None
    if output and not (format or named or is_folder):
        raise fw.InvalidRequest(
            f"The name {output} tells no format. End it in {', '.join(_FORMATS)}, or give --format."
        )
    chosen = format or named or ("csv" if is_folder else "text")
    if is_folder and chosen != "csv":
        raise fw.InvalidRequest(f"A folder is graded to one CSV file, not to {chosen}. Use -o grades.csv.")
    return chosen


def _find_videos(folder: Path) -> list[Path]:
    """The files at any depth that hold video or are named as if they did, without hidden ones."""
    videos = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and _is_video(path)
    ]
    if not videos:
        raise fw.InvalidRequest(f"There are no videos in {folder}.")
    return videos


def _grade_folder(
    folder: Path, videos: list[Path], steps: list[RubricStep], options: dict[str, Any], output: Path | None
) -> None:
    results: list[tuple[str, Grades | Exception]] = []
    try:
        for number, path in enumerate(videos, 1):
            name = path.relative_to(folder).as_posix()
            try:
                with progress_bar(f"{number}/{len(videos)} {name}") as progress:
                    grades = fw.grade(path, steps, progress=progress, **options)
                results.append((name, grades.without_evidence()))
            except fw.FramewireError as exc:
                print(escaped(f"error: {name}: {exc}"), file=sys.stderr)
                results.append((name, exc))
                # A server that is down would fail every other video too, each after its retries.
                if len(results) >= 3 and all(isinstance(it, fw.ModelError) for _, it in results[-3:]):
                    results += [(it.relative_to(folder).as_posix(), exc) for it in videos[number:]]
                    break
            if output:
                _write(csv_report(results, steps), output, "csv")
    finally:
        if results:
            _write(csv_report(results, steps), output, "csv")
    _warn_once_each(text for _, result in results if isinstance(result, Grades) for text in result.warnings)
    if any(isinstance(result, Exception) for _, result in results):
        raise typer.Exit(1)


def _warn_once_each(warnings: Iterable[str]) -> None:
    for text in dict.fromkeys(warnings):
        warn(text)


def _write(report: str, output: Path | None, format: str) -> None:
    from framewire.encode.destination import replacing, writing

    if output is None:
        sys.stdout.buffer.write(report.encode(errors="replace"))
        sys.stdout.buffer.flush()
        return
    with replacing(output) as draft, writing(output):
        # Without the byte-order mark, Excel reads UTF-8 as its own code page.
        draft.write_bytes(report.encode("utf-8-sig" if format == "csv" else "utf-8", errors="replace"))
