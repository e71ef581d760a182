"""What clients send to say which video to read, and how."""

from pydantic import Field

from framewire.decode.options import Decoding
from framewire.sampling.options import Sampling, Sizing
from framewire.server.http.schemas import REFERENCE_HELP, Body, Reference, Upload, model_of

# Threads and devices are the operator's to spend.
ReadingOptions = model_of("ReadingOptions", Sampling, Sizing, Decoding, omit=("threads", "device"))


class SourceBody(Body):
    source: Reference | None = Field(None, description=REFERENCE_HELP)
    file_id: str | None = Field(None, description="Instead of source: a file from /v1/files.")
    file: Upload | None = Field(None, description="Instead of source: an upload.")
