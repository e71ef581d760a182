"""Objects behind a URL, read by range.

An origin (origin.py) is a web server (http.py, over connections.py) or an object store (stores.py).
opening.py learns the object's version. source.py then serves reads from blocks.py, and plans what to fetch.
"""
