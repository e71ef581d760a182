"""HLS: a playlist that names the segments of a stream.

playlist.py reads the text, addresses.py says what it may name, and fetcher.py gets that under the policy.
variants.py chooses among a master playlist's streams. source.py makes a `ByteSource` of a complete playlist,
over the downloads in segments.py, and live.py follows a playlist as it grows.
"""
