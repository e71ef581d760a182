"""Asking vision-language models about media, and grading recordings against rubrics."""

from framewire.understand.asking import ask
from framewire.understand.backend import Backend, Finish, Message, ModelError, Reply, ReplyOptions
from framewire.understand.backends import open_backend
from framewire.understand.grading.grader import grade
from framewire.understand.grading.grades import Grades, StepGrade
from framewire.understand.grading.rubric import parse_rubric
from framewire.understand.handler import EndpointHandler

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
