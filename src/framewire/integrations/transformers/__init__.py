"""From chat messages to a transformers model's input, in one call.

chat.py runs the processor's own method on a shallow copy of the processor, so that the prompt and the tokens
are its own work. messages.py takes the sources out of the messages, and reading.py reads them. In the copy,
videos.py stands in for the video processor: only then are the processor's settings for the call known.
layouts.py writes frames as a model takes them, and matching.py finds which layout is the processor's.
overrides.py finds a user's own methods, for which both sizing and normalising are left to the processor.
"""

from framewire.integrations.transformers.chat import apply_chat_template

__all__ = ["apply_chat_template"]
