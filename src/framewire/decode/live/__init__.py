"""`watch`: a live source as clips.

One thread reads: receiver.py takes packets from demuxing.py, has clock.py time them, and puts them in the
queue of packets.py. Another decodes: decoding.py gives a decoder what skipping.py leaves, frames.py chooses
among its frames and converts them, and audio.py follows the sound. They wait in backlog.py for the caller,
whom watching.py serves. A source that turns out to be finished goes to files.py.
"""
