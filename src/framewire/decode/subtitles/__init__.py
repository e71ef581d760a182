"""Subtitles as plain text on the video's clock."""
