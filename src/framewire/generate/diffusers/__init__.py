"""A diffusers pipeline as a `Generator`. Torch and diffusers are imported only when one is used.

`loading` reads a pipeline as `options` say, and `generator` wraps it. `families` works out its `Traits`,
and `call` turns a task into its keywords and runs it under the temporary changes in `hooks`;
`helios` does so chunk by chunk. `adapters` keeps track of LoRAs, and `networks` applies them to layers.
"""
