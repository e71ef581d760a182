# The public API of generation. Each name is imported when it is first used.

from .diffusers.options import ModelOptions as ModelOptions
from .engine import Engine as Engine
from .errors import Cancelled as Cancelled
from .errors import GenerationFailed as GenerationFailed
from .lora import Lora as Lora
from .lora import LoraState as LoraState
from .plan import Plan as Plan
from .protocol import Chunk as Chunk
from .protocol import Event as Event
from .protocol import Generator as Generator
from .protocol import Step as Step
from .protocol import Task as Task
from .protocol import Traits as Traits
from .request import Request as Request
from .results import Output as Output
from .results import Result as Result
from .results import StreamChunk as StreamChunk
from .runtime.job import Job as Job
from .runtime.stream import Stream as Stream
