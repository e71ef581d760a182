"""What chat and grading answer with, as the OpenAPI file describes it.

The routes do not go through these models: an upstream's reply is passed on whole, and `Grades` has its own
JSON. The examples hold no null, since FastAPI drops those from the file.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from framewire.server.http import sse
from framewire.server.http.schemas import described
from framewire.understand.grading.grades import FORMAT_VERSION

_HEAD = {"id": "chatcmpl-1", "created": 1790000000, "model": "Qwen/Qwen3-VL-8B-Instruct"}
_ANSWER = {"role": "assistant", "content": "A fox crosses the road."}
_COMPLETION = {
    **_HEAD,
    "object": "chat.completion",
    "choices": [{"index": 0, "message": _ANSWER, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 4120, "completion_tokens": 7, "total_tokens": 4127},
}
_CHUNKS = [
    {**_HEAD, "object": "chat.completion.chunk", "choices": [{"index": 0, **choice}]}
    for choice in ({"delta": _ANSWER}, {"delta": {}, "finish_reason": "stop"})
]
_GRADES = {
    "object": "grades",
    "version": FORMAT_VERSION,
    "model": _HEAD["model"],
    "method": "judge",
    "duration": 42.0,
    "changes": 9,
    "warnings": [],
    "steps": [
        {
            "step": 1,
            "description": "Open the settings",
            "completed": True,
            "timestamp": 3.2,
            "frame_index": 96,
            "notes": "The settings dialog is open.",
            "out_of_order": False,
            "undone": False,
        }
    ],
}
_STREAM_END = "A failure after the first event is an event with `error`. The last event is `[DONE]`."


class _Extensible(BaseModel):
    """An upstream may add fields, and leave some out."""

    model_config = ConfigDict(extra="allow")


class ChatMessage(_Extensible):
    role: str = "assistant"
    content: str | None = Field(None, description="The answer. An upstream may give tool calls instead.")


class ChatChoice(_Extensible):
    index: int = 0
    message: ChatMessage
    finish_reason: str | None = Field(None, description='"stop", or "length" if max_tokens cut the answer.')


class ChatUsage(_Extensible):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatCompletion(_Extensible):
    id: str | None = None
    object: Literal["chat.completion"] = "chat.completion"
    created: int | None = None
    model: str | None = None
    choices: list[ChatChoice] = Field(description="The answer is the first one's `message.content`.")
    usage: ChatUsage | None = None


class StepEvidence(BaseModel):
    frame: str = Field(description="The frame at the step's timestamp, as a data URL.")
    close_up: str | None = Field(description="The place that changed, before beside after.")


class GradedStep(BaseModel):
    step: int | str = Field(description="Its number or name in the rubric.")
    description: str
    completed: bool | None = Field(description='Null means "cannot tell".')
    timestamp: float | None = Field(description="Seconds into the video; null if nothing of it was seen.")
    frame_index: int | None
    notes: str
    out_of_order: bool
    undone: bool = Field(description="It was done, and then taken back.")
    evidence: StepEvidence | None = Field(None, description="Only with `evidence=true`.")


class GradeReports(BaseModel):
    json_: str = Field(alias="json", description="The text of the JSON file.")
    csv: str = Field(description="The text of the CSV file.")


class GradesReply(BaseModel):
    object: Literal["grades"]
    version: int = Field(description="Of this format.")
    model: str
    method: str = Field(description='"judge" or "read".')
    duration: float = Field(description="The video's length in seconds.")
    changes: int = Field(description="How many changes were found in the video.")
    warnings: list[str]
    steps: list[GradedStep] = Field(description="One for each step of the rubric, in its order.")
    reports: GradeReports | None = Field(None, description="Only with `report_name`.")


def _events(description: str, *events: dict[str, Any]) -> dict[str, Any]:
    example = b"".join([*map(sse.event, events), b"data: [DONE]\n\n"]).decode()
    # It has no type, since tools differ on whether a stream's schema is of the whole or of each event.
    return {"schema": {"description": f"{description} {_STREAM_END}"}, "example": example}


CHAT_REPLIES = described(
    ChatCompletion,
    _COMPLETION,
    {
        sse.MEDIA_TYPE: _events(
            "With `stream`: `chat.completion.chunk` events, whose choices have a `delta` for a `message`.",
            *_CHUNKS,
        )
    },
)
GRADE_REPLIES = described(
    GradesReply,
    _GRADES,
    {
        sse.MEDIA_TYPE: _events(
            "With `stream`: `grades.progress` events with `done` and `total`, and then the grades.",
            {"object": "grades.progress", "done": 0, "total": 9},
            _GRADES,
        ),
        "text/plain": {"schema": {"type": "string", "description": "With `format=text`."}},
        "text/html": {"schema": {"type": "string", "description": "With `format=html`: one whole page."}},
    },
)
