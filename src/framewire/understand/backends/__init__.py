"""The vision-language models that answer: in this process, or behind a server."""
