"""/v1/grade."""

import asyncio
import dataclasses
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from pydantic import Field, Strict

from framewire._core.progress import Progress
from framewire.server.chat.blocking import ModelCall
from framewire.server.chat.replies import GRADE_REPLIES
from framewire.server.chat.words import SUBTITLES_HELP, WordFields, word_options
from framewire.server.http import sse
from framewire.server.http.bodies import read_body
from framewire.server.http.errors import invalid
from framewire.server.http.schemas import Upload, given, model_of, request_body
from framewire.server.media.references import SourceBody, source_in
from framewire.server.services import public_name, services_of
from framewire.understand.grading.grader import grade
from framewire.understand.grading.grades import Grades, csv_report
from framewire.understand.grading.options import GradeOptions
from framewire.understand.grading.rubric.parsing import MAX_BYTES, parse_rubric

router = APIRouter(tags=["Understanding"])
_Options = model_of("GradeOptions", GradeOptions)
# Proxies drop a connection that is silent for long, and a model may be.
_HEARTBEAT_SECONDS = 10
_EXAMPLE = {"source": "https://media.example/attempt.mp4", "rubric": ["Open the settings", "Press Save"]}


class GradeBody(_Options, WordFields, SourceBody):  # type: ignore[misc,valid-type]
    subtitles: bool | str | Upload | None = Field(None, description=f"{SUBTITLES_HELP} It may be an upload.")  # type: ignore[assignment]
    rubric: Upload | str | Annotated[list[Any], Strict()] | dict[str, Any] = Field(
        description="A list of steps, or the text or upload of a rubric: lines, .xlsx, CSV, JSON or YAML."
    )
    format: Literal["json", "text", "html"] = "json"
    evidence: bool = Field(False, description="Give each step's pictures in the JSON, as data URLs.")
    stream: bool = Field(False, description="Send events of progress, and then the JSON as the last.")
    report_name: str | None = Field(
        None,
        max_length=1024,
        description="The video's name. It adds `reports`: the `json` and `csv` files of `framewire grade`.",
    )


@router.post(
    "/v1/grade",
    openapi_extra=request_body(GradeBody, example=_EXAMPLE),
    responses=GRADE_REPLIES,
)
async def grade_video(request: Request) -> Response:
    """Say of each step of a rubric whether, and when, the video shows it done."""
    services, call = services_of(request), ModelCall(request)
    body = await read_body(request, GradeBody, bare="file")
    if body.stream and body.format != "json":
        raise invalid("A stream carries JSON. Leave out format or stream.", "format")
    source, steps = await source_in(request, body), await asyncio.to_thread(_steps, body.rubric)
    words = await word_options(request, body)

    def work(report: Progress[int | None]) -> Grades:
        def progress(done: int, total: int | None) -> None:
            call.check()
            report(done, total)

        with services.metrics.stage("grade", "total"):
            options = given(body, _Options.model_fields) | words
            grades = grade(source, steps, backend=call.backend, reader=call, progress=progress, **options)
        return dataclasses.replace(grades, model=public_name(grades.model))

    if body.stream:
        return await sse.respond(_events(partial(call.run, work), body))
    grades = await call.run(work, lambda done, total: None)
    if body.format == "html":
        return HTMLResponse(await asyncio.to_thread(grades.to_html))
    if body.format == "text":
        return PlainTextResponse(grades.to_text())
    return await asyncio.to_thread(lambda: JSONResponse(_result(grades, body)))


def _steps(rubric: Any) -> Any:
    if isinstance(rubric, io.FileIO):
        return parse_rubric(rubric.read(MAX_BYTES + 1), name=str(rubric.name))
    return parse_rubric(rubric)


def _result(grades: Grades, body: GradeBody) -> dict[str, Any]:
    result = {"object": "grades", **grades.to_dict(evidence=body.evidence)}
    if body.report_name is not None:
        result["reports"] = {"json": grades.to_json(), "csv": csv_report([(body.report_name, grades)], ())}
    return result


async def _events(
    work: Callable[[Progress[int | None]], Awaitable[Grades]], body: GradeBody
) -> AsyncIterator[bytes]:
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    latest: dict[str, int | None] = {"done": 0, "total": None}

    def report(done: int, total: int | None) -> None:
        latest.update(done=done, total=total)
        loop.call_soon_threadsafe(changed.set)

    grading = asyncio.ensure_future(work(report))
    # Once the client has left nobody awaits it, and asyncio would log an error that was never retrieved.
    grading.add_done_callback(lambda done: done.cancelled() or done.exception())
    grading.add_done_callback(lambda _: changed.set())
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), _HEARTBEAT_SECONDS)
        changed.clear()
        if grading.done():
            break
        yield sse.event({"object": "grades.progress", **latest})
    grades = grading.result()
    yield await asyncio.to_thread(lambda: sse.event(_result(grades, body)))
