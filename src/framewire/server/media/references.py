"""How a client says which media to read, and from that to a source that a Loader takes."""

import io
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema
from starlette.requests import HTTPConnection

from framewire.client.options import OPERATOR_ONLY, REMOTE_VIDEO
from framewire.decode.options import SoundOptions
from framewire.presets.processors.loading import why_not_offered
from framewire.sampling.options import PRESET_NAMES
from framewire.server.http.errors import invalid
from framewire.server.http.schemas import (
    REFERENCE_HELP,
    Body,
    MediaLocation,
    Reference,
    Upload,
    given,
    model_of,
)
from framewire.server.jobs.store import is_id
from framewire.server.media.stored import CONTENT_FILE, find, open_stored
from framewire.server.services import services_of

Source = str | bytes | io.FileIO
_PresetName = Annotated[str, WithJsonSchema({"type": "string", "enum": list(PRESET_NAMES)})]
ReadingOptions = model_of("ReadingOptions", *REMOTE_VIDEO, omit=OPERATOR_ONLY, preset=_PresetName)
SoundFields = model_of("SoundFields", SoundOptions)


class SourceBody(Body):
    source: Reference | None = Field(None, description=REFERENCE_HELP)
    file_id: str | None = Field(None, description="Instead of source: a file from /v1/files.")
    file: Upload | None = Field(None, description="Instead of source: an upload.")


def reading_options(connection: HTTPConnection, body: Any) -> dict[str, Any]:
    """The keywords that `body` gives. Its preset is a named one or the operator's, and loads no model."""
    options, offered = given(body, ReadingOptions.model_fields), services_of(connection).presets
    if body.preset in offered:
        options["preset"] = offered[body.preset]
    elif body.preset not in (None, *PRESET_NAMES):
        raise invalid(why_not_offered(body.preset, offered, "--presets"), "preset")
    return options


async def resolve(connection: HTTPConnection, reference: Any) -> Source:
    """A stored file is opened here, so that deleting it does not disturb the request."""
    if isinstance(reference, MediaLocation):
        ways = reference.model_dump(exclude_none=True)
        if len(ways) != 1:
            raise invalid("A reference has exactly one of file_id, url, image_url, video_url and audio_url.")
        if reference.file_id is not None:
            return await _open_file(connection, reference.file_id)
        (reference,) = ways.values()
    if isinstance(reference, str) and is_id(reference, "file"):
        return await _open_file(connection, reference)
    source: Source = str(reference) if isinstance(reference, str) else reference
    return source


async def source_in(connection: HTTPConnection, body: SourceBody) -> Source:
    stored = None if body.file_id is None else MediaLocation(file_id=body.file_id)
    ways = [way for way in (body.source, stored, body.file) if way is not None]
    if len(ways) != 1:
        raise invalid(
            "Give exactly one of source (a URL or base64), file_id, and file (an upload).", "source"
        )
    return await resolve(connection, ways[0])


async def _open_file(connection: HTTPConnection, id: str) -> io.FileIO:
    record = await find(connection, id, "file")
    return open_stored(connection, record, CONTENT_FILE)
