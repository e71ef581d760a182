"""`Client`, for a server's media routes. It needs no extra, and the server imports it, never the reverse.

Both sides use `options`, the keywords that may be sent, and `arrays`, a clip on the wire. `errors` turns an
error reply into the library's own error.
"""
