"""Reading what an OpenAI-compatible server replies. A status of 200 does not yet make it an answer."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from framewire.errors import ModelError
from framewire.understand.backends.base import Finish, OnlyReasoning

# What reading JSON of the wrong shape raises.
MALFORMED = (ValueError, AttributeError, TypeError, LookupError, RecursionError)
# Servers have many words for a proper end, so it is the others that are listed.
_FAILURES = ("abort", "aborted", "cancelled", "error", "insufficient_system_resource", "repetition")
_REASONING = ("reasoning", "reasoning_content", "reasoning_details")
_OTHER_ANSWERS = ("tool_calls", "function_call", "audio", "images")


@dataclass
class _Choice:
    text: list[str] = field(default_factory=list)
    refusal: str = ""
    has_reasoning: bool = False
    has_other_answer: bool = False
    reason: str | None = None

    def add(self, choice: Any) -> str:
        message = choice.get("delta") or choice.get("message") or {}
        content = message.get("content") or ""
        if isinstance(content, list):
            self.has_reasoning |= any(part.get("type") == "thinking" for part in content)
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self.text.append(str(content))
        self.refusal += message.get("refusal") or ""
        self.has_reasoning |= any(map(message.get, _REASONING))
        self.has_other_answer |= any(map(message.get, _OTHER_ANSWERS))
        self.reason = choice.get("finish_reason") or self.reason
        return self.text[-1]

    def is_only_reasoning(self, has_hidden_reasoning: bool) -> bool:
        answer = "".join(self.text).strip()
        # A server without a reasoning parser leaves the thoughts in the text. A chat template may open them.
        if is_inline := answer.startswith("<think>") or answer.endswith("\n</think>"):
            answer = answer.partition("</think>")[2]
        # OpenAI tells of its hidden thoughts only in the usage, which a stream need not have.
        spent_unseen = self.reason == "length" and not any(self.text)
        has_reasoning = is_inline or spent_unseen or self.has_reasoning or has_hidden_reasoning
        return has_reasoning and not (answer or self.has_other_answer)


class ReplyReader:
    """Takes a whole reply, or each event of a streamed one, and raises `ModelError` if it is no answer.

    Errors call the server `label`, and the caller's limit on tokens `limit_name`.
    """

    def __init__(self, label: str, limit_name: str) -> None:
        self._label, self._limit_name = label, limit_name
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)
        self._usage: dict[str, Any] = {}

    @property
    def is_empty(self) -> bool:
        return not self._choices

    @property
    def has_ended(self) -> bool:
        return not self.is_empty and all(choice.reason for choice in self._choices.values())

    @property
    def finish(self) -> Finish:
        return Finish(
            reason=self._choices.get(0, _Choice()).reason or "stop",
            prompt_tokens=self._usage.get("prompt_tokens"),
            completion_tokens=self._usage.get("completion_tokens"),
        )

    def add(self, event: Any) -> str:
        """The text that `event` adds to the first choice."""
        if event.get("error"):
            raise ModelError(f"{self._label} failed while it answered: {error_message(event)}")
        self._usage = dict(event.get("usage") or self._usage)
        added = {}
        for choice in event.get("choices") or ():
            index = choice.get("index") or 0
            added[index] = self._choices[index].add(choice)
        return added.get(0, "")

    def check(self) -> None:
        """Judge the reply, once it has ended."""
        if self.is_empty:
            raise ModelError(f"{self._label} ended its reply before it began an answer.")
        for choice in self._choices.values():
            if choice.refusal.strip():
                raise ModelError(f"{self._label} refused to answer: {error_message(choice.refusal)}")
            if choice.reason == "content_filter":
                raise ModelError(f"{self._label} withheld the answer, or its end, by its content filter.")
            if choice.reason in _FAILURES:
                raise ModelError(
                    f"{self._label} gave up before the answer's end ({choice.reason}). Ask again."
                )
        hidden = (self._usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        # Of several samples, one that thought for too long must not cost the client the others.
        if all(choice.is_only_reasoning(bool(hidden)) for choice in self._choices.values()):
            advice = f"Raise {self._limit_name}" if self.finish.reason == "length" else "Ask again"
            error = OnlyReasoning(
                f"{self._label} gave only reasoning, and no answer. {advice}, or turn thinking off."
            )
            error.finish = self.finish
            raise error


def error_message(body: Any) -> str:
    """What a server's JSON error says, on one line."""
    for key in ("error", "detail", "message"):
        if isinstance(body, dict) and body.get(key):
            body = body[key]
    return " ".join(str(body).split())[:300]


def error_status(event: bytes) -> int | None:
    """The HTTP status that an error event states as its code, as vLLM's and SGLang's do."""
    try:
        status = int(json.loads(event)["error"]["code"])
    except (*MALFORMED, OverflowError):
        return None
    return status if 400 <= status < 600 else None


def model_names(listing: bytes) -> list[str]:
    """The ids in a reply to /models, or none if it is something else."""
    try:
        return [str(entry["id"]) for entry in json.loads(listing)["data"]]
    except MALFORMED:
        return []
