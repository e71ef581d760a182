"""Running a generation model: requests in; videos, images and live chunks out."""

from framewire.generate.engine import Engine
from framewire.generate.errors import Cancelled, GenerationFailed
from framewire.generate.job import Job
from framewire.generate.loading import ModelOptions
from framewire.generate.lora import Lora, LoraState
from framewire.generate.plan import Plan
from framewire.generate.protocol import Chunk, Event, Generator, Step, Task, Traits
from framewire.generate.request import Request
from framewire.generate.results import Output, Result, StreamChunk
from framewire.generate.stream import Stream

__all__ = [
    "Cancelled",
    "Chunk",
    "Engine",
    "Event",
    "GenerationFailed",
    "Generator",
    "Job",
    "Lora",
    "LoraState",
    "ModelOptions",
    "Output",
    "Plan",
    "Request",
    "Result",
    "Step",
    "Stream",
    "StreamChunk",
    "Task",
    "Traits",
]
