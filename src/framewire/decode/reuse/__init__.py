"""Keeping a video open from one read to the next.

`reader` has the public `VideoReader`, and `handle` what it holds open, across threads, forks and failures.
`cached` does the same for the plain calls, in a `Cache`. Both read with the `ClipReader` of any other call.
"""
