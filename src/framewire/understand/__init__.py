"""Asking vision-language models about media, and grading recordings against rubrics."""

from framewire.integrations.huggingface import EndpointHandler
from framewire.understand.asking import ask
from framewire.understand.backends.base import Backend, Finish, Message, ModelError, Reply, ReplyOptions
from framewire.understand.backends.opening import open_backend
from framewire.understand.grading.grader import grade
from framewire.understand.grading.grades import Grades, StepGrade
from framewire.understand.grading.rubric import parse_rubric

__all__ = [
    "Backend",
    "EndpointHandler",
    "Finish",
    "Grades",
    "Message",
    "ModelError",
    "Reply",
    "ReplyOptions",
    "StepGrade",
    "ask",
    "grade",
    "open_backend",
    "parse_rubric",
]
