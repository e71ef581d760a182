"""The routes that ask a vision-language model: `completions`, `grade` and the Hugging Face `handler`.

`media` reads a chat's videos and images, and `gateway` passes a chat on to an upstream server. `blocking`
lets a route call the library in a thread, and stops that call when the request ends. `replies`
describes the answers for the OpenAPI file.
"""
