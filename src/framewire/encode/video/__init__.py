"""Frames and audio to a video file."""
