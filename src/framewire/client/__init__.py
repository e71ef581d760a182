"""The client for a server's media routes, and the wire formats that both sides use. It needs no extra."""
