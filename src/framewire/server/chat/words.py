"""How a client asks for a video's words. Which model transcribes is the operator's choice."""

from typing import Any

from pydantic import Field
from starlette.requests import Request

from framewire.server.http.errors import invalid
from framewire.server.http.schemas import Body, given
from framewire.server.media.references import resolve
from framewire.server.services import services_of

SUBTITLES_HELP = "true for the video's own subtitles, or a subtitle file: a URL, a data URL or a file id."


class WordFields(Body):
    subtitles: bool | str | None = Field(None, description=SUBTITLES_HELP)
    transcribe: bool | None = Field(
        None,
        description="Use Whisper's words if there are no subtitles. It needs --transcriber.",
    )
    language: str | None = Field(
        None, max_length=64, description="The language of the subtitle track or the speech, such as en."
    )


async def word_options(request: Request, fields: WordFields) -> dict[str, Any]:
    """The library's keywords for `fields`."""
    options, settings = given(fields, WordFields.model_fields), services_of(request).settings
    if isinstance(fields.subtitles, str) and fields.subtitles.lower() in ("true", "false"):
        # A form has only text.
        options["subtitles"] = fields.subtitles.lower() == "true"
    elif isinstance(fields.subtitles, str):
        options["subtitles"] = await resolve(request, fields.subtitles)
    if fields.transcribe:
        if not settings.transcriber:
            raise invalid(
                "This server does not transcribe. Start it with --transcriber default.", "transcribe"
            )
        options["transcriber"] = settings.transcriber_name
    return options
