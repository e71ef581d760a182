"""Frames to a viewer as they are made: fragmented MP4, and realtime frames."""
