"""The routes that generate: `videos`, `images` and `loras`, and two sockets.

`bodies` has the fields that clients send. `requests` turns them into the library's request and a job, and
`paths` checks those that name a file. `fragments_socket` and `frames_socket` are built on `sessions`.
"""
