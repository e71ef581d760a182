"""The vision-language models that answer.

`base` defines a backend, its messages and its replies, and `opening` chooses one. `local` runs transformers
in this process. `remote` calls an OpenAI-compatible server, with the content parts that `messages` makes and
the other `fields` that its model takes. `replies` tells that server's answers from its failures.
"""
